#include "graph/external_data.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "support/status.h"

namespace subjit {
namespace {

namespace fs = std::filesystem;

bool Contains(const fs::path& folder, const fs::path& file) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

absl::StatusOr<std::string> ExternalData::Resolve(const std::string& location) const {
  const std::string subject = absl::StrCat("external data \"", location, "\"");
  if (folder_.empty()) {
    return InvalidArgument(subject, " has no folder to be found in; load the model from its path");
  }
  if (location.empty() || location.find('\0') != std::string::npos) {
    return InvalidArgument(subject, " is not the name of a file");
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") {
    return InvalidArgument(subject, " is outside the model's folder; it must be a relative path ",
                           "that stays inside");
  }

  std::error_code error;
  const fs::path file = fs::canonical(folder_ / relative, error);
  if (error) {
    return absl::NotFoundError(absl::StrCat("cannot read ", subject, " in \"", folder_,
                                            "\": ", error.message(), "; keep it with the model"));
  }
  if (!Contains(fs::canonical(folder_, error), file) &&
      !Contains(fs::canonical(model_path_, error).parent_path(), file)) {
    return InvalidArgument(subject, " is a link to \"", file.string(),
                           "\", outside the model's folder; copy or move it there");
  }
  return file.string();
}

absl::StatusOr<FileBytes> ExternalData::Open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  SUBJIT_ASSIGN_OR_RETURN(const std::string path, Resolve(location));
  SUBJIT_ASSIGN_OR_RETURN(FileBytes file, MapFile(path));
  return files_[location] = std::move(file);
}

}  // namespace subjit
