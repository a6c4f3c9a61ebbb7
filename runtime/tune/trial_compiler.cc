#include "runtime/tune/trial_compiler.h"

#include <chrono>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "cache/counters.h"
#include "support/fork.h"
#include "support/parallel.h"
#include "support/status.h"

namespace subjit {

TrialCompiler::TrialCompiler(const TunableCall& call) : call_(call) {
  const CachedProgram& current = *call.current;
  for (size_t i = 0; i < current.modules.size(); ++i)
    modules_[current.program.kernels[i]] = current.modules[i];
}

absl::StatusOr<Compilation> TrialCompiler::Plan(const Answers& answers, bool lists_sites) const {
  CompileOptions options = call_.options;
  options.answers = answers;
  options.lists_sites = lists_sites;
  const ForkGuard guard;
  return Compile(call_.body, call_.signature, call_.target, options);
}

absl::StatusOr<std::vector<Site>> TrialCompiler::Sites(const Answers& answers) const {
  SUBJIT_ASSIGN_OR_RETURN(Compilation compilation, Plan(answers, /*lists_sites=*/true));
  return std::move(compilation.sites);
}

std::vector<ProgramOr> TrialCompiler::Build(std::span<const Answers> trials, Interrupt* interrupt) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<absl::StatusOr<Compilation>> plans(trials.size());
  RunInParallel(static_cast<int>(trials.size()), [&](int i) {
    const absl::Status status = CheckInterrupt(interrupt);
    plans[i] = status.ok() ? Plan(trials[i], /*lists_sites=*/false) : status;
  });
  Generate(plans, interrupt);
  Count(Counter::kCompileMs,
        std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
  std::vector<ProgramOr> programs;
  for (absl::StatusOr<Compilation>& plan : plans) programs.push_back(Link(std::move(plan)));
  return programs;
}

// Each kernel is a module of its own, so that no loser is stored with a winner.
void TrialCompiler::Generate(std::span<const absl::StatusOr<Compilation>> plans,
                             Interrupt* interrupt) {
  struct Job {
    const Compilation* plan = nullptr;
    int kernel = 0;
    absl::StatusOr<std::vector<Module>> modules = std::vector<Module>();
  };
  std::vector<Job> jobs;
  absl::flat_hash_set<Digest> taken;
  for (const absl::StatusOr<Compilation>& plan : plans) {
    for (int i = 0; plan.ok() && i < std::ssize(plan->program.kernels); ++i) {
      const Digest& key = plan->program.kernels[i];
      if (!modules_.contains(key) && taken.insert(key).second) jobs.push_back({&*plan, i});
    }
  }
  RunInParallel(static_cast<int>(jobs.size()), [&](int i) {
    if (!CheckInterrupt(interrupt).ok()) return;
    const ForkGuard guard;
    jobs[i].modules = jobs[i].plan->code->Generate({&jobs[i].kernel, 1});
  });
  for (auto& [plan, kernel, modules] : jobs) {
    const Digest& key = plan->program.kernels[kernel];
    if (!modules.ok()) {
      modules_[key] = modules.status();
    } else if (!modules->empty()) {
      modules_[key] = std::make_shared<const Module>(std::move(modules->front()));
      Count(Counter::kKernelsCompiled);
    }
  }
}

ProgramOr TrialCompiler::Link(absl::StatusOr<Compilation> plan) const {
  SUBJIT_RETURN_IF_ERROR(plan.status());
  const auto linked = std::make_shared<CachedProgram>();
  linked->program = std::move(plan->program);
  for (const Digest& key : linked->program.kernels) {
    const auto found = modules_.find(key);
    if (found == modules_.end()) return absl::DeadlineExceededError("it was not compiled in time");
    SUBJIT_ASSIGN_OR_RETURN(linked->modules.emplace_back(), found->second);
  }
  return linked;
}

}  // namespace subjit
