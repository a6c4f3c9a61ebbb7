// Whole files, in and out. An error names the path and the system's reason.

#ifndef SUBJIT_GRAPH_FILE_H_
#define SUBJIT_GRAPH_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace subjit {

struct FileBytes {
  std::string_view bytes;

  // Keeps `bytes` mapped. Null if they are borrowed from a caller.
  std::shared_ptr<std::byte> mapping;
};

// Maps a regular file, read-only.
absl::StatusOr<FileBytes> MapFile(const std::string& path);

// If `data` points into a mapping of MapFile's, gives those pages and their neighbours back to the
// system. They stay readable. Other memory is left alone.
void ReleaseMappedPages(const std::shared_ptr<std::byte>& data, int64_t bytes);

// Writes the parts beside `path` and renames them into place, so that a mapping of the file that
// was there stays valid.
absl::Status WriteFile(const std::string& path, std::span<const std::string_view> parts);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_FILE_H_
