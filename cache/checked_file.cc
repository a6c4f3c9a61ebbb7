#include "cache/checked_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include "support/encoding.h"

namespace subjit {
namespace {

constexpr std::string_view kMagic = "subjit1\n";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(Digest);
constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

std::string Header(const Digest& key, std::string_view payload) {
  return std::string(kMagic) + Encode(Digest::Of(key, Digest::OfBytes(payload)));
}

}  // namespace

std::optional<std::string> ReadCheckedFile(int descriptor, const Digest& key) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kMaxFileBytes) {
    return std::nullopt;
  }
  // Volatile: read rather than mapped, since a mapped file that shrinks kills its reader.
  const llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> buffer = llvm::MemoryBuffer::getOpenFile(
      descriptor, "", status.st_size, /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  if (!buffer || (*buffer)->getBufferSize() < kHeaderBytes) return std::nullopt;
  const std::string_view contents = (*buffer)->getBuffer();
  const std::string_view payload = contents.substr(kHeaderBytes);
  if (!contents.starts_with(Header(key, payload))) return std::nullopt;
  return std::string(payload);
}

// There is no fsync: what a crash leaves half written fails its checksum.
std::error_code WriteCheckedFile(const std::string& path, const Digest& key,
                                 std::string_view payload) {
  if (kHeaderBytes + payload.size() > kMaxFileBytes) {
    return std::make_error_code(std::errc::file_too_large);
  }
  std::string temporary = path + std::string(kUnfinishedSuffix);
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return llvm::errnoAsErrorCode();

  // The folder's mode decides who may read, so that its owner can share it with one chmod.
  fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  llvm::raw_fd_ostream out(file, /*shouldClose=*/true);
  out << Header(key, payload) << payload;
  out.close();
  std::error_code error = out.error();
  out.clear_error();
  if (!error) error = llvm::sys::fs::rename(temporary, path);
  if (error) unlink(temporary.c_str());
  return error;
}

std::optional<std::string> Distrust(int descriptor, const std::string& path) {
  struct stat status{};
  const bool ours =
      fstat(descriptor, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0);
  if (ours && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return std::nullopt;
  return absl::StrCat("not loading code from ", path, ", since ",
                      ours ? "other users can write to it. Run chmod go-w on it"
                           : "another user owns it. Use one of your own",
                      ", or set trust_cache_dir");
}

}  // namespace subjit
