// How programs, kernels and subgraphs lie in a bundle and in a folder. It reads from both, and
// writes to the folder. It lives for one request.

#ifndef SUBJIT_CACHE_STORAGE_H_
#define SUBJIT_CACHE_STORAGE_H_

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cache/bundle.h"
#include "cache/disk_tier.h"
#include "compiler/program.h"

namespace subjit {

class Storage {
 public:
  // Either may be null.
  Storage(const Bundle* bundle, DiskTier* disk, const LogCallback& log)
      : bundle_(bundle), disk_(disk), log_(log) {}

  bool exists() const { return bundle_ != nullptr || disk_ != nullptr; }

  template <typename T>
  std::optional<T> Read(EntryKind kind, const Digest& key) const {
    std::optional<std::string> bytes = bundle_ ? bundle_->Read(kind, key) : std::nullopt;
    if (!bytes && disk_ != nullptr) bytes = disk_->Read(kind, key, log_);
    return bytes ? Decode<T>(*bytes) : std::nullopt;
  }

  // Whether it was written.
  template <typename T>
  bool Write(EntryKind kind, const Digest& key, const T& value) const {
    return disk_ != nullptr && disk_->Write(kind, key, Encode(value), log_);
  }

  // The module that holds this kernel.
  std::optional<Module> ReadModule(const Digest& kernel) const;
  void WriteModule(const Module& module) const;

  // These mark an entry as used, and write it if it is gone, so that it outlasts the programs that
  // need it.
  void KeepModule(const Module& module) const;
  void KeepSubgraph(const Digest& key,
                    absl::FunctionRef<absl::StatusOr<std::string>()> serialize) const;

 private:
  const Bundle* bundle_;
  DiskTier* disk_;
  const LogCallback& log_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_STORAGE_H_
