#include "cache/disk_tier.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"
#include "support/encoding.h"

namespace subjit {
namespace {

namespace fs = llvm::sys::fs;

// A file is the magic, a checksum and the payload.
constexpr std::string_view kMagic = "subjit1\n";
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(Digest);
constexpr int64_t kMaxFileBytes = int64_t{1} << 30;

// The checksum covers the key, so that a file under the wrong name is damaged too.
std::string Header(const Digest& key, std::string_view payload) {
  return std::string(kMagic) + Encode(Digest::Of(key, Digest::OfBytes(payload)));
}

std::string FileName(const Digest& key, const char* kind) {
  return absl::StrCat(key.ToHex(), ".", kind);
}

std::optional<std::string> ReadPayload(int file, const Digest& key) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kMaxFileBytes) {
    return std::nullopt;
  }
  // Volatile: read rather than mapped, since a mapped file that shrinks kills its reader.
  const llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>> buffer = llvm::MemoryBuffer::getOpenFile(
      file, "", status.st_size, /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  if (!buffer || (*buffer)->getBufferSize() < kHeaderBytes) return std::nullopt;
  const std::string_view contents = (*buffer)->getBuffer();
  const std::string_view payload = contents.substr(kHeaderBytes);
  if (!contents.starts_with(Header(key, payload))) return std::nullopt;
  return std::string(payload);
}

// There is no fsync: what a crash leaves half written fails its checksum.
std::error_code WriteAtomically(const std::string& path, const Digest& key,
                                std::string_view payload) {
  if (kHeaderBytes + payload.size() > kMaxFileBytes) {
    return std::make_error_code(std::errc::file_too_large);
  }
  std::string temporary = path + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return llvm::errnoAsErrorCode();

  // The folder's mode decides who may read, so that its owner can share it with one chmod.
  fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  llvm::raw_fd_ostream out(file, /*shouldClose=*/true);
  out << Header(key, payload) << payload;
  out.close();
  std::error_code error = out.error();
  out.clear_error();
  if (!error) error = fs::rename(temporary, path);
  if (error) unlink(temporary.c_str());
  return error;
}

void WarnOnce(std::atomic<bool>& warned, const LogCallback& log, const std::string& message) {
  if (log && !warned.exchange(true)) log(LogLevel::kWarning, message);
}

}  // namespace

std::string DefaultCacheFolder() {
  // The XDG specification says to ignore a relative path.
  const char* const xdg = std::getenv("XDG_CACHE_HOME");
  if (xdg != nullptr && *xdg == '/') return absl::StrCat(xdg, "/subjit");
  llvm::SmallString<128> home;
  if (!llvm::sys::path::home_directory(home) || home.empty()) return "";
  return std::string(home) + "/.cache/subjit";
}

std::optional<std::string> DiskTier::Read(const Digest& key, const char* kind,
                                          const LogCallback& log) {
  // What is checked is what is read: both go through descriptors, not paths.
  const int folder = open(folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return std::nullopt;
  const absl::Cleanup close_folder = [&] { close(folder); };
  if (!Trusts(folder, folder_, log)) return std::nullopt;

  const std::string name = FileName(key, kind);
  const int file = openat(folder, name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  const absl::Cleanup close_file = [&] { close(file); };
  if (!Trusts(file, absl::StrCat(folder_, "/", name), log)) return std::nullopt;
  return ReadPayload(file, key);
}

void DiskTier::Write(const Digest& key, const char* kind, std::string_view payload,
                     const LogCallback& log) {
  std::error_code error = fs::create_directories(folder_, /*IgnoreExisting=*/true, fs::owner_all);
  if (!error)
    error = WriteAtomically(absl::StrCat(folder_, "/", FileName(key, kind)), key, payload);
  if (error) {
    WarnOnce(warned_of_writing_, log,
             absl::StrCat("cannot write to the cache folder ", folder_, ": ", error.message(),
                          "; the next process will compile again. Set cache_dir to another folder, "
                          "or disk_cache to false"));
  }
}

bool DiskTier::Trusts(int descriptor, const std::string& path, const LogCallback& log) {
  if (trust_others_) return true;
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return false;
  const bool foreign = status.st_uid != geteuid() && status.st_uid != 0;
  if (!foreign && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return true;
  WarnOnce(warned_of_trust_, log,
           absl::StrCat("not loading code from ", path, ", since ",
                        foreign ? "another user owns it. Set cache_dir to a folder of your own"
                                : "other users can write to it. Run chmod go-w on it",
                        ", or set trust_cache_dir"));
  return false;
}

}  // namespace subjit
