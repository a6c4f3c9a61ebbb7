// Reading files. An error names the path and the system's reason. write_file.h writes them.

#ifndef SUBJIT_GRAPH_FILE_H_
#define SUBJIT_GRAPH_FILE_H_

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace subjit {

enum class ReadMode : uint8_t {
  kCopy,  // Into the process's own memory, which nothing that happens to the file can change.
  kMap,   // Writing to the file then changes the bytes, and cutting it short kills their reader.
};

struct FileBytes {
  std::string_view bytes;

  // Keeps `bytes` valid. Null if they are borrowed from a caller.
  std::shared_ptr<std::byte> owner;
};

// Reads the parts of a regular file that are asked for, all at once and on several threads.
class FileReader {
 public:
  static absl::StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path, ReadMode mode);
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;
  ~FileReader();

  // As long as the file. A part holds the file's bytes once it has been requested and fetched.
  const FileBytes& contents() const { return contents_; }

  // Requires a part that lies within the file.
  void Request(uint64_t offset, uint64_t length);

  // Fails if the file has been written to since it was opened.
  absl::Status Fetch();

  // Reads a part now, into other memory.
  absl::Status Read(uint64_t offset, std::span<std::byte> to) const;

 private:
  FileReader(std::string path, int descriptor, ReadMode mode)
      : path_(std::move(path)), descriptor_(descriptor), mode_(mode) {}

  const std::string path_;
  const int descriptor_;
  const ReadMode mode_;
  struct stat opened_{};
  FileBytes contents_;
  std::set<uint64_t> requested_;  // Chunks of the file, by number.
  std::set<uint64_t> fetched_;
};

absl::StatusOr<FileBytes> ReadWholeFile(const std::string& path, ReadMode mode = ReadMode::kCopy);

// Whether `data` points into a mapped file.
bool IsMapped(const std::shared_ptr<std::byte>& data);

// If `data` points into a mapped file, gives those pages and their neighbours back to the system.
// They stay readable. Other memory is left alone.
void ReleaseMappedPages(const std::shared_ptr<std::byte>& data, int64_t bytes);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_FILE_H_
