// Programs and their kernels, in memory and on disk. See docs/cache.md.
//
// A program is found, or else planned; then each of its kernels is found, and the missing ones are
// generated in one batch. One thread makes an entry while those that need it wait. Failures are not
// cached. Thread-safe.

#ifndef SUBJIT_CACHE_PROGRAM_CACHE_H_
#define SUBJIT_CACHE_PROGRAM_CACHE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cache/disk_tier.h"
#include "cache/key_locks.h"
#include "cache/log.h"
#include "cache/memory_tier.h"
#include "compiler/compile.h"
#include "compiler/program.h"
#include "support/digest.h"

namespace subjit {

// A program with all its code.
struct CachedProgram {
  Program program;
  std::vector<std::shared_ptr<const Module>> modules;  // Per kernel, a module that holds it.
};

class ProgramCache {
 public:
  struct Settings {
    std::string folder;  // Empty for no disk tier.
    bool trust_others = false;
    int64_t memory_bytes = 0;
    SUBJIT_FIELDS(folder, trust_others, memory_bytes)
  };

  struct Request {
    // One per target that would do, best first. On a miss the program is planned for the first.
    std::span<const Digest> keys;
    absl::FunctionRef<absl::StatusOr<Compilation>()> plan;
    const LogCallback& log;

    // Count only what is on disk as found, since the aim is to serve another process.
    bool warming = false;
  };

  explicit ProgramCache(const Settings& settings);

  // The process's one cache with these settings. It lives for ever. A relative folder is taken from
  // the working directory as it is now.
  static ProgramCache& Shared(Settings settings);

  absl::StatusOr<std::shared_ptr<const CachedProgram>> Get(const Request& request);

  // The runtime keeps loaded code here too, under the same limit.
  MemoryTier& memory() { return memory_; }
  KeyLocks& locks() { return locks_; }

 private:
  bool UsesMemory(const Request& request) const { return !request.warming || !disk_; }

  std::shared_ptr<const CachedProgram> FindProgram(const Request& request);
  std::shared_ptr<const CachedProgram> ReadProgram(const Digest& key, const Request& request);
  absl::StatusOr<std::shared_ptr<const CachedProgram>> MakeProgram(const Request& request);

  // Fills entry.modules. It fails if a kernel is in neither tier and there is no `code`.
  absl::Status GatherKernels(CachedProgram& entry, const KernelSet* code, const Request& request);
  std::optional<Module> ReadKernel(const Digest& key, const LogCallback& log);
  void WriteModule(const Module& module, const LogCallback& log);
  void KeepModule(const std::shared_ptr<const Module>& module);

  MemoryTier memory_;
  std::optional<DiskTier> disk_;
  KeyLocks locks_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_PROGRAM_CACHE_H_
