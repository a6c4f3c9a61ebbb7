#include "graph/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "llvm/Support/Errno.h"
#include "llvm/Support/MathExtras.h"
#include "support/parallel.h"
#include "support/status.h"

namespace subjit {
namespace {

// Touching one byte may map all of the huge page around it. It is also the chunk that one thread
// reads, so no two threads fault on the same page.
constexpr int64_t kHugePage = int64_t{2} << 20;

struct UnmapFile {
  std::span<std::byte> mapped;
  void operator()(std::byte* /*memory*/) const { munmap(mapped.data(), mapped.size()); }
};

absl::Status ReadError(const std::string& path) {
  const int error = errno;
  const std::string message =
      absl::StrCat("cannot read \"", path, "\": ", std::generic_category().message(error));
  if (error == ENOMEM) return absl::ResourceExhaustedError(message);
  return error == ENOENT ? absl::NotFoundError(message) : absl::FailedPreconditionError(message);
}

absl::Status ChangedError(const std::string& path) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot read \"", path,
                   "\": it changed while it was being read; try again when it is whole"));
}

// These two give null, and set errno, if they fail.

std::shared_ptr<std::byte> Map(int descriptor, size_t size) {
  void* const memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) return nullptr;
  const std::span mapped(static_cast<std::byte*>(memory), size);
  return {mapped.data(), UnmapFile{mapped}};
}

// Only the pages that are written to take memory.
std::shared_ptr<std::byte> Reserve(size_t size) {
  const size_t padded = size + kHugePage;
  void* const memory = mmap(nullptr, padded, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  std::byte* const start =
      static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kHugePage;
  madvise(start, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [memory, padded](std::byte* /*start*/) { munmap(memory, padded); }};
}

}  // namespace

absl::StatusOr<std::unique_ptr<FileReader>> FileReader::Open(const std::string& path,
                                                             ReadMode mode) {
  // Opening a pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return ReadError(path);
  std::unique_ptr<FileReader> file(new FileReader(path, descriptor, mode));

  if (fstat(descriptor, &file->opened_) != 0) return ReadError(path);
  if (!S_ISREG(file->opened_.st_mode)) {
    return InvalidArgument("cannot read \"", path, "\": it is ",
                           S_ISDIR(file->opened_.st_mode) ? "a folder" : "not a regular file");
  }
  const size_t size = file->opened_.st_size;
  if (size == 0) return file;
  std::shared_ptr<std::byte> memory =
      mode == ReadMode::kMap ? Map(descriptor, size) : Reserve(size);
  if (memory == nullptr) return ReadError(path);
  file->contents_ = {{reinterpret_cast<const char*>(memory.get()), size}, std::move(memory)};
  return file;
}

FileReader::~FileReader() { close(descriptor_); }

void FileReader::Request(uint64_t offset, uint64_t length) {
  if (mode_ == ReadMode::kMap) return;
  const uint64_t end = llvm::divideCeil(offset + length, uint64_t{kHugePage});
  for (uint64_t chunk = offset / kHugePage; chunk < end; ++chunk) {
    if (!fetched_.contains(chunk)) requested_.insert(chunk);
  }
}

absl::Status FileReader::Fetch() {
  const std::vector<uint64_t> chunks(requested_.begin(), requested_.end());
  std::vector<absl::Status> results(chunks.size());
  RunInParallel(static_cast<int>(chunks.size()), [&](int i) {
    const uint64_t offset = chunks[i] * kHugePage;
    const uint64_t length = std::min<uint64_t>(kHugePage, contents_.bytes.size() - offset);
    results[i] = Read(offset, {contents_.owner.get() + offset, length});
  });
  for (const absl::Status& result : results) SUBJIT_RETURN_IF_ERROR(result);
  fetched_.merge(requested_);

  struct stat now{};
  if (fstat(descriptor_, &now) != 0) return ReadError(path_);
  const bool is_unchanged = now.st_size == opened_.st_size &&
                            now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
                            now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec;
  return is_unchanged ? absl::OkStatus() : ChangedError(path_);
}

absl::Status FileReader::Read(uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count =
        llvm::sys::RetryAfterSignal(-1, pread, descriptor_, to.data(), to.size(), offset);
    if (count < 0) return ReadError(path_);
    if (count == 0) return ChangedError(path_);
    to = to.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<FileBytes> ReadWholeFile(const std::string& path, ReadMode mode) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<FileReader> file, FileReader::Open(path, mode));
  file->Request(0, file->contents().bytes.size());
  SUBJIT_RETURN_IF_ERROR(file->Fetch());
  return file->contents();
}

bool IsMapped(const std::shared_ptr<std::byte>& data) {
  return std::get_deleter<UnmapFile>(data) != nullptr;
}

void ReleaseMappedPages(const std::shared_ptr<std::byte>& data, int64_t bytes) {
  const UnmapFile* const owner = std::get_deleter<UnmapFile>(data);
  if (owner == nullptr) return;
  const int64_t offset = data.get() - owner->mapped.data();
  const int64_t begin = offset / kHugePage * kHugePage;
  const int64_t end =
      std::min((offset + bytes + kHugePage - 1) / kHugePage * kHugePage, std::ssize(owner->mapped));
  madvise(owner->mapped.data() + begin, end - begin, MADV_DONTNEED);
}

}  // namespace subjit
