// Compiles one call's program with other answers, and each distinct kernel once. Nothing that it
// makes enters the cache.

#ifndef SUBJIT_RUNTIME_TUNE_TRIAL_COMPILER_H_
#define SUBJIT_RUNTIME_TUNE_TRIAL_COMPILER_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "runtime/device/interrupt.h"
#include "runtime/launch/tuner.h"

namespace subjit {

using ProgramOr = absl::StatusOr<std::shared_ptr<const CachedProgram>>;

class TrialCompiler {
 public:
  explicit TrialCompiler(const TunableCall& call);

  absl::StatusOr<std::vector<Site>> Sites(const Answers& answers) const;

  // A program for each, made in parallel. Any thread may ask `interrupt`, which may be null.
  std::vector<ProgramOr> Build(std::span<const Answers> trials, Interrupt* interrupt);
  ProgramOr Build(const Answers& answers) { return Build({&answers, 1}, nullptr).front(); }

 private:
  absl::StatusOr<Compilation> Plan(const Answers& answers, bool lists_sites) const;
  void Generate(std::span<const absl::StatusOr<Compilation>> plans, Interrupt* interrupt);
  ProgramOr Link(absl::StatusOr<Compilation> plan) const;

  const TunableCall& call_;
  absl::flat_hash_map<Digest, absl::StatusOr<std::shared_ptr<const Module>>>
      modules_;  // By kernel.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_TRIAL_COMPILER_H_
