// The files that hold a model's weights beside it.

#ifndef SUBJIT_GRAPH_EXTERNAL_DATA_H_
#define SUBJIT_GRAPH_EXTERNAL_DATA_H_

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "graph/file.h"

namespace subjit {

// A model may name only files in its own folder or below it, once links are followed. If the model
// is itself a link, as in Hugging Face's cache, the folder that it points into counts as well.
class ExternalData {
 public:
  // With an empty `folder`, every file is refused. `model_path` is empty for a model in memory.
  explicit ExternalData(std::string folder = "", std::string model_path = "")
      : folder_(std::move(folder)), model_path_(std::move(model_path)) {}

  // Maps each file once.
  absl::StatusOr<FileBytes> Open(const std::string& location);

  void ReleasePages() const {
    for (const auto& [location, file] : files_) {
      ReleaseMappedPages(file.mapping, std::ssize(file.bytes));
    }
  }

 private:
  absl::StatusOr<std::string> Resolve(const std::string& location) const;

  std::string folder_;
  std::string model_path_;
  absl::flat_hash_map<std::string, FileBytes> files_;
};

}  // namespace subjit

#endif  // SUBJIT_GRAPH_EXTERNAL_DATA_H_
