// How programs, kernels and subgraphs lie in a bundle and in a folder. It reads from both, and
// writes to the folder. It lives for one request.

#ifndef SUBJIT_CACHE_STORAGE_H_
#define SUBJIT_CACHE_STORAGE_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cache/bundle.h"
#include "cache/disk_tier.h"
#include "compiler/program/program.h"

namespace subjit {

class Storage {
 public:
  // Either may be null. While warming, the entries that it uses in the folder are recorded.
  Storage(const Bundle* bundle, DiskTier* disk, const LogCallback& log, bool is_warming)
      : bundle_(bundle), disk_(disk), log_(log), is_warming_(is_warming) {}

  bool exists() const { return bundle_ != nullptr || disk_ != nullptr; }

  Storage bundle_only() const { return {bundle_, nullptr, log_, is_warming_}; }
  Storage folder_only() const { return {nullptr, disk_, log_, is_warming_}; }

  template <typename T>
  std::optional<T> Read(EntryKind kind, const Digest& key) const {
    const std::optional<std::string> bytes = ReadBytes(kind, key);
    return bytes ? Decode<T>(*bytes) : std::nullopt;
  }

  // Whether it was written.
  template <typename T>
  bool Write(EntryKind kind, const Digest& key, const T& value) const {
    return disk_ != nullptr && WriteBytes(kind, key, Encode(value));
  }

  // The module that holds this kernel: the bundle's if it is usable, and else the folder's.
  std::optional<Module> ReadModule(const Digest& kernel,
                                   absl::FunctionRef<bool(const Module&)> is_usable) const;
  void WriteModule(const Module& module) const;

  // These mark an entry as used, and write it if it is gone, so that it outlasts the programs that
  // need it.
  void KeepModule(const Module& module) const;
  void KeepSubgraph(const Digest& key,
                    absl::FunctionRef<absl::StatusOr<std::string>()> serialize) const;

 private:
  std::optional<std::string> ReadBytes(EntryKind kind, const Digest& key) const;
  bool WriteBytes(EntryKind kind, const Digest& key, std::string_view bytes) const;
  bool Touch(EntryKind kind, const Digest& key) const;
  void Record(EntryKind kind, const Digest& key, const absl::Status& outcome) const;

  const Bundle* bundle_;
  DiskTier* disk_;
  const LogCallback& log_;
  bool is_warming_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_STORAGE_H_
