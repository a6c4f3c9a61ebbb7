// A cache's entries in one read-only file. docs/cache.md gives the format. Thread-safe.

#ifndef SUBJIT_CACHE_BUNDLE_H_
#define SUBJIT_CACHE_BUNDLE_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cache/disk_tier.h"
#include "cache/entry.h"

namespace subjit {

class Bundle {
 public:
  explicit Bundle(std::vector<Entry> entries = {});

  // Refuses a file that another user can write to, unless `trust_others` is set.
  static absl::StatusOr<Bundle> Load(const std::string& path, bool trust_others);

  // The entries of a folder that are whole and trusted.
  static absl::StatusOr<Bundle> Collect(DiskTier& disk, const LogCallback& log);

  absl::Status Save(const std::string& path) const;

  std::span<const Entry> entries() const { return entries_; }
  std::optional<std::string> Read(EntryKind kind, const Digest& key) const;

 private:
  std::vector<Entry> entries_;  // Sorted by kind and key.
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_BUNDLE_H_
