// Optional libraries, opened at run time so that subjit builds and runs without them.
//
//   SUBJIT_ASSIGN_OR_RETURN(const SharedLibrary library,
//                           SharedLibrary::Open({.variable = "SUBJIT_NVRTC_LIBRARY",
//                                                .names = {"libnvrtc.so.13", "libnvrtc.so.12"},
//                                                .root_variable = "CUDA_PATH",
//                                                .default_root = "/usr/local/cuda",
//                                                .folder = "lib64"}));
//   int (*version)(int*, int*) = nullptr;
//   SUBJIT_RETURN_IF_ERROR(library.Find("nvrtcVersion", version));

#ifndef SUBJIT_SUPPORT_SHARED_LIBRARY_H_
#define SUBJIT_SUPPORT_SHARED_LIBRARY_H_

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "support/status.h"

// For a table of X(member, symbol, type) rows. The second fills in a member from `library`.
#define SUBJIT_DECLARE_FUNCTION(member, symbol, type) std::add_pointer_t<type> member = nullptr;
#define SUBJIT_FIND_FUNCTION(member, symbol, type) \
  SUBJIT_RETURN_IF_ERROR(library.Find(#symbol, member));

namespace subjit {

// Where to look for a library.
struct LibrarySearch {
  // An environment variable. If it is set, the library that it names is the only candidate.
  std::string variable;

  // File names, best first. A library that the process has already loaded under one of them is
  // taken before any other, so that subjit and its host use the same one.
  std::vector<std::string> names;

  // Then each name is tried in `folder` under the directory that the environment variable
  // `root_variable` names, on the loader's own path, and in `folder` under `default_root`.
  std::string root_variable;
  std::string default_root;
  std::string folder = "lib";

  // If not empty, a root may hold releases in directories such as "core" and "core-7.10", for the
  // value "core". They are tried after the root itself: the plain name, then the newest first.
  std::string release_directory;
};

// For one of the CUDA toolkit's libraries.
inline LibrarySearch InCudaToolkit(std::string variable, std::vector<std::string> names) {
  return {std::move(variable), std::move(names), "CUDA_PATH", "/usr/local/cuda", "lib64"};
}

// The toolkit's libcuda.so is a stub to link against, so that name is no candidate.
inline LibrarySearch CudaDriverSearch() { return {"SUBJIT_CUDA_LIBRARY", {"libcuda.so.1"}}; }

// For one of ROCm's libraries.
inline LibrarySearch InRocm(std::string variable, std::vector<std::string> names) {
  return {std::move(variable), std::move(names), "ROCM_PATH", "/opt/rocm", "lib", "core"};
}

// A library's symbols stay out of the global scope. It is never closed, since GPU libraries start
// threads and register exit handlers, so this is a plain value that any thread may use.
class SharedLibrary {
 public:
  // The first candidate that loads. Otherwise Unavailable, with each path tried and its reason.
  static absl::StatusOr<SharedLibrary> Open(const LibrarySearch& search);

  // The candidate that loaded.
  const std::string& path() const { return path_; }

  // Unavailable if it has no such symbol.
  absl::StatusOr<void*> Address(const char* symbol) const;

  // Points `function` at `symbol`, or returns Unavailable and leaves it as it was.
  template <typename Function>
    requires std::is_function_v<Function>
  absl::Status Find(const char* symbol, Function*& function) const {
    SUBJIT_ASSIGN_OR_RETURN(void* address, Address(symbol));
    function = reinterpret_cast<Function*>(address);
    return absl::OkStatus();
  }

 private:
  SharedLibrary(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}

  void* handle_;
  std::string path_;
};

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_SHARED_LIBRARY_H_
