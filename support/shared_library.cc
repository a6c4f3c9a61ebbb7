#include "support/shared_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace subjit {
namespace {

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

std::string Environment(const std::string& variable) {
  const char* value = variable.empty() ? nullptr : std::getenv(variable.c_str());
  return value == nullptr ? "" : value;
}

std::vector<std::string> Candidates(const LibrarySearch& search) {
  std::vector<std::string> candidates;
  const auto add_under = [&](const std::string& root) {
    if (root.empty()) return;
    for (const std::string& name : search.names) {
      candidates.push_back(absl::StrCat(root, "/", search.folder, "/", name));
    }
  };
  const std::string root = Environment(search.root_variable);
  add_under(root);
  candidates.insert(candidates.end(), search.names.begin(), search.names.end());
  if (search.default_root != root) add_under(search.default_root);
  return candidates;
}

// The loader starts its message with the file at fault, which may be a dependency of `path`.
std::string LoaderError(const std::string& path) {
  return absl::StrCat(path, ": ", absl::StripPrefix(dlerror(), path + ": "));
}

}  // namespace

absl::StatusOr<SharedLibrary> SharedLibrary::Open(const LibrarySearch& search) {
  if (const std::string path = Environment(search.variable); !path.empty()) {
    if (void* handle = dlopen(path.c_str(), kOpenFlags)) return SharedLibrary(handle, path);
    return absl::UnavailableError(absl::StrCat("cannot load the library that ", search.variable,
                                               " names: ", LoaderError(path)));
  }
  for (const std::string& name : search.names) {
    if (void* handle = dlopen(name.c_str(), kOpenFlags | RTLD_NOLOAD)) {
      return SharedLibrary(handle, name);
    }
  }
  std::string message = "cannot load the library";
  if (!search.variable.empty()) absl::StrAppend(&message, " (", search.variable, " may name it)");
  absl::StrAppend(&message, "; tried");
  for (const std::string& path : Candidates(search)) {
    if (void* handle = dlopen(path.c_str(), kOpenFlags)) return SharedLibrary(handle, path);
    absl::StrAppend(&message, "\n  ", LoaderError(path));
  }
  return absl::UnavailableError(message);
}

absl::StatusOr<void*> SharedLibrary::Address(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  return absl::UnavailableError(absl::StrCat(path_, " has no function ", symbol));
}

}  // namespace subjit
