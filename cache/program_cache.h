// Programs and their kernels: in memory, in a bundle and on disk. See docs/cache.md.
//
// A program that serves the call's sizes is found, or else planned; then each of its kernels is
// found, and the missing ones are generated in one batch. One thread makes an entry while those
// that need it wait. Failures are not cached. Thread-safe.

#ifndef SUBJIT_CACHE_PROGRAM_CACHE_H_
#define SUBJIT_CACHE_PROGRAM_CACHE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cache/bundle.h"
#include "cache/disk_tier.h"
#include "cache/key_locks.h"
#include "cache/log.h"
#include "cache/memory_tier.h"
#include "cache/recipe.h"
#include "compiler/compile.h"
#include "compiler/program/program.h"
#include "support/digest.h"

namespace subjit {

// A program with all its code.
struct CachedProgram {
  Program program;
  std::vector<std::shared_ptr<const Module>> modules;  // Per kernel, a module that holds it.
};

// How a program was tuned, so that the work is not done twice. No run reads it.
struct TuningRecord {
  Answers answers;
  std::string device;
  double limit = 0;  // In seconds. Infinite if the search came to its end.
  SUBJIT_FIELDS(answers, device, limit)
};

class ProgramCache {
 public:
  struct Settings {
    std::string folder;  // Empty for no disk tier.
    std::string bundle;  // Empty for none.
    bool trust_others = false;
    int64_t memory_bytes = 0;
    int64_t disk_bytes = 0;
    SUBJIT_FIELDS(folder, bundle, trust_others, memory_bytes, disk_bytes)
  };

  enum class Purpose : uint8_t {
    kRun,
    kRunWithoutCompiling,  // A miss is an error.
    kWarm,  // Only what is on disk counts as found, since the aim is to serve another process.
  };

  struct Request {
    const Recipe& recipe;
    std::span<const Target> targets;  // Those that would do, best first. The recipe has the first.
    Purpose purpose;
    absl::FunctionRef<absl::StatusOr<Compilation>()> plan;  // It must not call the host.
    absl::FunctionRef<absl::StatusOr<std::string>()> serialize_subgraph;
    absl::FunctionRef<std::string(int)> describe_input;
    const LogCallback& log;

    // Cached code for which this fails counts as missing. If it is empty, all code will do.
    std::function<absl::Status(const Module&)> try_loading;

    // The recipe's sizes, and its arguments without them. A program that was planned for other
    // sizes will do if it fits these as well as `least_fit`.
    std::span<const int64_t> sizes;
    std::span<const Recipe::Argument> family;
    Fit least_fit = Fit::kPlanned;
  };

  // Fails if the bundle cannot be read.
  static absl::StatusOr<std::unique_ptr<ProgramCache>> Create(const Settings& settings);

  // The living cache with these settings and the bundle that is now at that path, or else a new
  // one. A relative path is taken from the working directory as it is now.
  static absl::StatusOr<std::shared_ptr<ProgramCache>> Shared(Settings settings);

  absl::StatusOr<std::shared_ptr<const CachedProgram>> Get(const Request& request);

  // Stores `program`, which serves the request's sizes, in place of what planning gives for it.
  void Replace(const Request& request, const std::shared_ptr<const CachedProgram>& program);

  // These leave the bundle out, since Replace does.
  std::optional<TuningRecord> FindTuning(const Program& program, const LogCallback& log);
  void KeepTuning(const Program& program, const TuningRecord& record, const LogCallback& log);

  // The runtime keeps loaded code here too, under the same limit.
  MemoryTier& memory() { return memory_; }
  KeyLocks& locks() { return locks_; }

 private:
  class Lookup;

  explicit ProgramCache(int64_t memory_bytes) : memory_(memory_bytes) {}

  MemoryTier memory_;
  std::optional<Bundle> bundle_;
  std::optional<DiskTier> disk_;
  KeyLocks locks_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_PROGRAM_CACHE_H_
