// Bytes by key, in a folder that any number of threads and processes may share.
//
// An entry is one checksummed file, renamed into place. Nothing here fails: a damaged entry is a
// miss, and a folder that cannot be written or trusted gets one warning.

#ifndef SUBJIT_CACHE_DISK_TIER_H_
#define SUBJIT_CACHE_DISK_TIER_H_

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cache/log.h"
#include "support/digest.h"

namespace subjit {

// $XDG_CACHE_HOME/subjit, else ~/.cache/subjit. Empty for a user who has no home.
std::string DefaultCacheFolder();

class DiskTier {
 public:
  // Entries hold machine code, so none is read from a folder or file that another user can write
  // to, unless `trust_others` is set. The first write creates the folder, for its owner alone.
  DiskTier(std::string folder, bool trust_others)
      : folder_(std::move(folder)), trust_others_(trust_others) {}

  // `kind` is the file's extension.
  std::optional<std::string> Read(const Digest& key, const char* kind, const LogCallback& log);
  void Write(const Digest& key, const char* kind, std::string_view payload, const LogCallback& log);

 private:
  // Whether to read from this open file or folder.
  bool Trusts(int descriptor, const std::string& path, const LogCallback& log);

  const std::string folder_;
  const bool trust_others_;
  std::atomic<bool> warned_of_trust_ = false;
  std::atomic<bool> warned_of_writing_ = false;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_DISK_TIER_H_
