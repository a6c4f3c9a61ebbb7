// Asks a cache for one subgraph's programs, and tells it how to make those that it lacks.

#ifndef SUBJIT_RUNTIME_LAUNCH_PROGRAM_SOURCE_H_
#define SUBJIT_RUNTIME_LAUNCH_PROGRAM_SOURCE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cache/program_cache.h"
#include "runtime/device/device.h"
#include "runtime/launch/cached_body.h"
#include "runtime/launch/size_search.h"
#include "support/fork.h"

namespace subjit {

// A program, with the values of its formulas in one call.
struct SizedProgram {
  std::shared_ptr<const CachedProgram> cached;
  std::vector<int64_t> values;
};

// Signatures are those of the original body, and programs those of `body`. Thread-safe.
class ProgramSource {
 public:
  ProgramSource(ProgramCache& cache, const CachedBody& body) : cache_(cache), body_(body) {}

  // `targets` are those that would do, best first. Cached code that `gpu` does not load is a miss.
  // Where compiling is not allowed, any program that is right for the sizes will do.
  absl::StatusOr<SizedProgram> Get(const Signature& signature, CompileOptions options,
                                   std::span<const Target> targets, ProgramCache::Purpose purpose,
                                   const LogCallback& log, Device* gpu = nullptr) const;

  // Also warms programs for all other sizes, and those that serve where a library is missing.
  // `fixed` goes by input, and may be short.
  absl::StatusOr<SizedProgram> Warm(const Signature& signature, CompileOptions options,
                                    const Target& target, const LogCallback& log,
                                    Fit least_fit = Fit::kPlanned,
                                    std::span<const FixedAxes> fixed = {}) const;

  // The sizes that a program's rules take, of a signature that has been translated.
  std::vector<int64_t> SizesOf(Signature signature, const CompileOptions& options) const {
    return SplitOffSizes(signature, options);
  }

  // As ProgramCache::Replace, for a signature and options that have been translated.
  absl::Status Replace(const Signature& signature, CompileOptions options, const Target& target,
                       std::shared_ptr<const CachedProgram> program, const LogCallback& log) const;

  // Warms the cache with what this compiler makes of the recipe for `target`.
  absl::Status Rebuild(const Recipe& recipe, const Target& target, const LogCallback& log) const;

 private:
  // For a signature that has been translated.
  struct Query {
    const Signature& signature;
    CompileOptions options;
    std::span<const Target> targets;
    ProgramCache::Purpose purpose;
    Fit least_fit;
    const LogCallback& log;
    Device* gpu = nullptr;
    std::optional<absl::Status> planning;              // How it went, if the program was not found.
    std::shared_ptr<const CachedProgram> replacement;  // If it is not null, it is the answer.
  };

  std::vector<int64_t> SplitOffSizes(Signature& signature, const CompileOptions& options) const;
  absl::StatusOr<SizedProgram> Ask(Query& query) const;
  absl::StatusOr<SizedProgram> WarmWithFallbacks(Query& query) const;
  absl::Status WarmOtherSizes(const Query& query, const SizedProgram& first,
                              std::span<const FixedAxes> fixed) const;

  ProgramCache& cache_;
  const CachedBody& body_;

  mutable ForkSafeMutex mutex_;
  // Programs around which all sizes have been warmed.
  mutable absl::flat_hash_set<Digest> covered_;
  mutable std::atomic<bool> has_warned_ = false;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_PROGRAM_SOURCE_H_
