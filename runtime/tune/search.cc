#include "runtime/tune/search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "runtime/tune/duel.h"
#include "runtime/tune/expected_outputs.h"
#include "runtime/tune/site_times.h"
#include "runtime/tune/trial_compiler.h"
#include "support/parallel.h"
#include "support/status.h"

namespace subjit {
namespace {

// A site with less than this share of the program's time is not worth a compile.
constexpr double kLeastShare = 0.002;

// A winner saves this much of its site's time, and this many standard errors.
constexpr double kMargin = 0.02;
constexpr double kErrors = 3;

// What a candidate may lose step by step and still duel, since a GPU's kernels overlap in a graph.
constexpr double kScreenSlack = 0.03;
constexpr double kGpuSlackSeconds = 1e-6;

// Where a duel is too noisy to tell, a candidate wins if it saved this much step by step.
constexpr double kClearSaving = 0.05;

// Inputs are poor if more than this share of the time leads to no output that shows a mistake.
constexpr double kMostUnchecked = 0.75;

constexpr double kDuelSeconds = 0.05;
constexpr double kFinalDuelSeconds = 0.3;

struct Candidate {
  const Site* site = nullptr;
  const Variant* variant = nullptr;
  std::vector<int> steps;       // Its site's, in the best program.
  double before = 0;            // Their time.
  std::optional<double> after;  // The same with this variant, if it was screened.
  double gain = 0;              // In a run of the whole program.
};

Answers With(Answers answers, const Candidate& candidate) {
  std::erase_if(answers, [&](const Answer& answer) { return answer.site == candidate.site->key; });
  answers.push_back({candidate.site->key, candidate.variant->positions});
  return answers;
}

bool AreAlike(const CachedProgram& a, const CachedProgram& b) {
  return a.program.kernels == b.program.kernels &&
         Encode(a.program.steps) == Encode(b.program.steps);
}

class Search {
 public:
  Search(const TunableCall& call, TestBench& bench, Deadline& deadline)
      : call_(call), bench_(bench), deadline_(deadline), compiler_(call) {}

  // It leaves in `answers` those of the program that the cache then has, and returns that.
  ProgramOr Run(Answers& answers) {
    SUBJIT_ASSIGN_OR_RETURN(const Trial current, bench_.Load(call_.current));
    SUBJIT_ASSIGN_OR_RETURN(best_, Load(compiler_.Build(Answers())));
    SUBJIT_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, bench_.Outputs(best_));
    expected_.emplace(call_.body, call_.signature, std::move(outputs));
    SUBJIT_ASSIGN_OR_RETURN(run_seconds_, TimeWarm(bench_, best_, kDuelSeconds));
    if (!answers.empty()) TryAdopting(answers);
    report_.is_complete = false;
    while (!report_.is_complete && !deadline_.HasPassed()) {
      const absl::Status status = Round();
      if (!deadline_.HasPassed()) SUBJIT_RETURN_IF_ERROR(status);
    }

    SUBJIT_ASSIGN_OR_RETURN(const DuelResult last,
                            Duel(bench_, current, best_, /*margin=*/0, kFinalDuelSeconds, nullptr));
    report_.seconds_before = report_.seconds_after = last.holder;
    if (changed_.empty() || last.gain <= 0) return call_.current;
    report_.seconds_after -= last.gain;
    report_.winners = std::ssize(changed_);
    SUBJIT_RETURN_IF_ERROR(call_.replace(best_.code));
    answers = answers_;
    return best_.code;
  }

  const TuningReport& report() const { return report_; }
  bool has_poor_inputs() const { return has_poor_inputs_; }

 private:
  void Log(const std::string& message, LogLevel level = LogLevel::kInfo) const {
    if (call_.log) call_.log(level, message);
  }

  std::string Describe(const Candidate& candidate) const {
    const GraphNode& node = call_.body.nodes[std::max(candidate.site->sources.front().back(), 0)];
    return absl::StrCat("\"", candidate.variant->description, "\" for ",
                        DescribeNode(call_.body, node));
  }

  absl::StatusOr<Trial> Load(const ProgramOr& program) {
    SUBJIT_RETURN_IF_ERROR(program.status());
    return bench_.Load(*program);
  }

  absl::Status Round() {
    const double start = deadline_.elapsed();
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Site> sites, compiler_.Sites(answers_));
    SUBJIT_ASSIGN_OR_RETURN(steps_, bench_.TimeSteps(best_, &deadline_));
    WarnOfPoorInputs();
    std::vector<Candidate> candidates = Pick(sites);
    report_.is_complete = candidates.empty();
    if (candidates.empty()) return absl::OkStatus();
    Log(absl::StrFormat("tuning: %d candidates timed, %d winners, %.0f s left", report_.candidates,
                        changed_.size(), deadline_.left()));
    const size_t count = candidates.size();
    SUBJIT_RETURN_IF_ERROR(Screen(candidates));
    Cull(candidates);
    Adopt(Confirm(std::move(candidates)));
    seconds_per_candidate_ = (deadline_.elapsed() - start) / static_cast<double>(count);
    return absl::OkStatus();
  }

  // Enough to keep the cores compiling, and few enough to be timed before the deadline.
  size_t RoundSize() const {
    const double most = std::max(4 * AvailableCores(), 16);
    if (!seconds_per_candidate_) return static_cast<size_t>(most / 2);
    return static_cast<size_t>(std::clamp(deadline_.left() / *seconds_per_candidate_, 1.0, most));
  }

  bool CanCheck(const Site& site) const {
    return std::ranges::any_of(site.sources, [&](const std::vector<int>& sources) {
      return !sources.empty() && expected_->Covers(sources.back());
    });
  }

  // Most models have some outputs that are constant for any input, which are no cause to warn.
  void WarnOfPoorInputs() {
    double unchecked = 0;
    for (const StepTime& step : steps_) {
      if (!step.sources.empty() && !expected_->Covers(step.sources.back()))
        unchecked += step.seconds;
    }
    if (unchecked <= kMostUnchecked * SecondsOf(steps_) || std::exchange(has_poor_inputs_, true))
      return;
    Log("most of a launch is not tuned, since its outputs are constant or NaN, and would show no "
        "mistake; tune with real inputs",
        LogLevel::kWarning);
  }

  // A site's nth candidate ranks by its time over n. A plan's come after a few schedules, so that
  // they meet a fair rival.
  std::vector<Candidate> Pick(std::span<const Site> sites) {
    constexpr int kPlanHandicap = 3;
    const double least = kLeastShare * SecondsOf(steps_);
    std::vector<std::pair<double, Candidate>> ranked;
    for (const Site& site : sites) {
      Candidate candidate = {&site, nullptr, StepsOf(site, steps_), SecondsOf(site, steps_)};
      if (candidate.before <= least || site.neighbours.empty() || !CanCheck(site)) continue;
      absl::flat_hash_set<Digest>& tried = tried_[site.key];
      tried.insert(site.chosen.outcome);
      auto n = static_cast<double>(tried.size() + (site.changes_plan ? kPlanHandicap : 0));
      for (const Variant& variant : site.neighbours) {
        if (tried.contains(variant.outcome)) continue;
        candidate.variant = &variant;
        ranked.emplace_back(-candidate.before / n++, candidate);
      }
    }
    std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
    ranked.resize(std::min(ranked.size(), RoundSize()));
    std::vector<Candidate> picked;
    for (auto& [rank, candidate] : ranked) {
      tried_[candidate.site->key].insert(candidate.variant->outcome);
      picked.push_back(std::move(candidate));
    }
    return picked;
  }

  // Candidates share a program if they share no step. A plan's are compiled now, and only duel.
  absl::Status Screen(std::span<Candidate> candidates) {
    std::vector<std::vector<Candidate*>> groups;
    for (Candidate& candidate : candidates) {
      const auto clashes = [&](const Candidate* other) {
        return candidate.site->changes_plan || other->site->changes_plan ||
               std::ranges::find_first_of(candidate.steps, other->steps) != candidate.steps.end();
      };
      const auto group = std::ranges::find_if(
          groups, [&](const auto& members) { return std::ranges::none_of(members, clashes); });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(&candidate);
    }
    std::vector<Answers> trials(groups.size(), answers_);
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Candidate* member : groups[i]) trials[i] = With(std::move(trials[i]), *member);
    }
    const std::vector<ProgramOr> programs = compiler_.Build(trials, &deadline_);
    // Again, since the device has been idle meanwhile.
    SUBJIT_ASSIGN_OR_RETURN(steps_, bench_.TimeSteps(best_, &deadline_));
    for (Candidate& candidate : candidates) candidate.before = SecondsOf(*candidate.site, steps_);
    for (size_t i = 0; i < groups.size() && !deadline_.HasPassed(); ++i) {
      if (groups[i].front()->site->changes_plan) continue;
      // After a failure, the duels tell whose it was.
      const absl::StatusOr<Trial> trial = Load(programs[i]);
      if (!trial.ok()) continue;
      const absl::StatusOr<std::vector<StepTime>> steps = bench_.TimeSteps(*trial, &deadline_);
      if (!steps.ok()) continue;
      for (Candidate* member : groups[i]) member->after = SecondsOf(*member->site, *steps);
      report_.candidates += std::ssize(groups[i]);
    }
    return absl::OkStatus();
  }

  // Leaves each site's most promising candidates, and those of all sites in that order.
  void Cull(std::vector<Candidate>& candidates) const {
    constexpr double kQuickRunSeconds = 1e-3;
    const int most = run_seconds_ < kQuickRunSeconds ? 6 : 2;
    const double slack = call_.target.is_gpu() ? kGpuSlackSeconds : 0;
    std::ranges::stable_sort(candidates, {}, [](const Candidate& each) {
      return each.after.value_or(each.before) - each.before;
    });
    absl::flat_hash_map<const Site*, int> kept;
    std::vector<Candidate> left;
    for (Candidate& each : candidates) {
      const double allowed =
          each.before * (1 + kScreenSlack) + slack * static_cast<double>(each.steps.size());
      if (!each.after || (*each.after <= allowed && kept[each.site]++ < most))
        left.push_back(std::move(each));
    }
    candidates = std::move(left);
  }

  // The winners, the greatest gain first.
  std::vector<Candidate> Confirm(std::vector<Candidate> candidates) {
    std::vector<Answers> trials;
    for (const Candidate& candidate : candidates) trials.push_back(With(answers_, candidate));
    const std::vector<ProgramOr> programs = compiler_.Build(trials, &deadline_);
    std::vector<Candidate> winners;
    for (size_t i = 0; i < candidates.size() && !deadline_.HasPassed(); ++i) {
      if (programs[i].ok() && AreAlike(**programs[i], *best_.code)) continue;
      const absl::StatusOr<bool> wins = Wins(candidates[i], programs[i]);
      if (wins.value_or(false)) winners.push_back(candidates[i]);
      if (!wins.ok() && !deadline_.HasPassed())
        Log(absl::StrCat("tuning: left out ", Describe(candidates[i]), ": ",
                         wins.status().message()));
    }
    std::ranges::stable_sort(winners, std::ranges::greater(), &Candidate::gain);
    return winners;
  }

  absl::StatusOr<bool> Wins(Candidate& candidate, const ProgramOr& program) {
    SUBJIT_ASSIGN_OR_RETURN(const Trial trial, Load(program));
    const double total = SecondsOf(steps_);
    const double margin = kMargin * candidate.before * std::min(run_seconds_ / total, 1.0);
    SUBJIT_ASSIGN_OR_RETURN(const DuelResult duel,
                            Duel(bench_, best_, trial, margin, kDuelSeconds, &deadline_));
    if (!candidate.after) ++report_.candidates;
    candidate.gain = duel.gain;
    if (duel.gain > std::max(margin, kErrors * duel.noise)) return true;
    const double saved = candidate.before - candidate.after.value_or(candidate.before);
    const bool may_be_hidden = duel.gain > -duel.noise &&
                               duel.gain + kErrors * duel.noise > saved &&
                               kErrors * duel.noise > margin;
    candidate.gain = saved;
    return saved > kClearSaving * candidate.before && may_be_hidden;
  }

  // Each site's best at once. If those fail together, the winners are tried one by one.
  void Adopt(const std::vector<Candidate>& winners) {
    std::vector<const Candidate*> firsts;
    Answers all = answers_;
    for (const Candidate& winner : winners) {
      if (std::ranges::count(firsts, winner.site, &Candidate::site) > 0) continue;
      firsts.push_back(&winner);
      all = With(std::move(all), winner);
    }
    if (firsts.size() < 2 || !TryAdopting(all)) {
      firsts.clear();
      for (const Candidate& winner : winners) {
        if (std::ranges::count(firsts, winner.site, &Candidate::site) > 0) continue;
        if (TryAdopting(With(answers_, winner))) firsts.push_back(&winner);
        if (deadline_.HasPassed()) break;
      }
    }
    for (const Candidate* winner : firsts) {
      changed_.insert(winner->site->key);
      Log(absl::StrFormat("tuning: saved %.1f us with %s", winner->gain * 1e6, Describe(*winner)));
    }
  }

  // It runs past the deadline, so that what has been won is kept.
  bool TryAdopting(const Answers& answers) {
    const absl::Status status = [&]() -> absl::Status {
      SUBJIT_ASSIGN_OR_RETURN(Trial trial, Load(compiler_.Build(answers)));
      SUBJIT_ASSIGN_OR_RETURN(const DuelResult duel,
                              Duel(bench_, best_, trial, /*margin=*/0, kDuelSeconds, nullptr));
      if (duel.gain < -duel.noise) return absl::FailedPreconditionError("it is slower");
      // After the duel, so that a GPU runs it as a graph.
      SUBJIT_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, bench_.Outputs(trial));
      if (!expected_->AgreeWith(outputs))
        return absl::FailedPreconditionError("its outputs differ from the untuned ones");
      best_ = std::move(trial);
      answers_ = answers;
      return absl::OkStatus();
    }();
    if (!status.ok()) Log(absl::StrCat("tuning: left out a program: ", status.message()));
    return status.ok();
  }

  const TunableCall& call_;
  TestBench& bench_;
  Deadline& deadline_;
  TrialCompiler compiler_;
  std::optional<ExpectedOutputs> expected_;

  // The best program so far, with the times of its steps.
  Answers answers_;
  Trial best_;
  std::vector<StepTime> steps_;
  double run_seconds_ = 0;  // Of the untuned one.

  absl::flat_hash_map<Digest, absl::flat_hash_set<Digest>> tried_;  // Outcomes, by site.
  absl::flat_hash_set<Digest> changed_;
  std::optional<double> seconds_per_candidate_;
  bool has_poor_inputs_ = false;
  TuningReport report_;
};

}  // namespace

absl::StatusOr<TuningReport> TuneCall(const TunableCall& call, TestBench& bench, Deadline& deadline,
                                      double limit) {
  std::optional<TuningRecord> record = call.cache.FindTuning(call.current->program, call.log);
  const std::string device = call.device.name();
  if (record && record->device == device && record->limit >= limit)
    return TuningReport{.is_complete = std::isinf(record->limit)};
  if (deadline.HasPassed()) return TuningReport{.is_complete = false};

  Answers answers = record ? std::move(record->answers) : Answers();
  Search search(call, bench, deadline);
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const CachedProgram> program, search.Run(answers));
  // The next tuning goes on after an interrupt, and may have inputs that check more.
  const bool was_cut_short = !deadline.interruption().ok() || search.has_poor_inputs();
  const double served = was_cut_short ? 0 : search.report().is_complete ? INFINITY : limit;
  call.cache.KeepTuning(program->program, {std::move(answers), device, served}, call.log);
  return search.report();
}

}  // namespace subjit
