#include "graph/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"
#include "support/status.h"

namespace subjit {
namespace {

// Touching one byte may map all of the huge page around it.
constexpr int64_t kHugePage = int64_t{2} << 20;

struct Unmap {
  std::span<std::byte> mapped;
  void operator()(std::byte* /*memory*/) const { munmap(mapped.data(), mapped.size()); }
};

absl::Status ReadError(const std::string& path) {
  const int error = errno;
  const std::string message =
      absl::StrCat("cannot read \"", path, "\": ", std::generic_category().message(error));
  return error == ENOENT ? absl::NotFoundError(message) : absl::FailedPreconditionError(message);
}

}  // namespace

void ReleaseMappedPages(const std::shared_ptr<std::byte>& data, int64_t bytes) {
  const Unmap* const owner = std::get_deleter<Unmap>(data);
  if (owner == nullptr) return;
  const int64_t offset = data.get() - owner->mapped.data();
  const int64_t begin = offset / kHugePage * kHugePage;
  const int64_t end =
      std::min((offset + bytes + kHugePage - 1) / kHugePage * kHugePage, std::ssize(owner->mapped));
  madvise(owner->mapped.data() + begin, end - begin, MADV_DONTNEED);
}

absl::StatusOr<FileBytes> MapFile(const std::string& path) {
  // Opening a pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return ReadError(path);
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat info{};
  if (fstat(descriptor, &info) != 0) return ReadError(path);
  if (!S_ISREG(info.st_mode)) {
    return InvalidArgument("cannot read \"", path, "\": it is ",
                           S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
  }
  const size_t size = info.st_size;
  if (size == 0) return FileBytes{};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) return ReadError(path);
  const std::span mapped(static_cast<std::byte*>(memory), size);
  return FileBytes{.bytes = {static_cast<const char*>(memory), size},
                   .mapping = {mapped.data(), Unmap{mapped}}};
}

absl::Status WriteFile(const std::string& path, std::span<const std::string_view> parts) {
  int descriptor = -1;
  const std::string temporary = absl::StrCat(path, ".", gettid(), ".partial");
  std::error_code error = llvm::sys::fs::openFileForWrite(temporary, descriptor);
  if (!error) {
    llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
    for (const std::string_view part : parts) out << part;
    out.close();
    error = out.has_error() ? out.error() : llvm::sys::fs::rename(temporary, path);
    out.clear_error();
    if (error) unlink(temporary.c_str());
  }
  if (!error) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write \"", path, "\": ", error.message()));
}

}  // namespace subjit
