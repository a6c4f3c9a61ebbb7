#include "runtime/tune/duel.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/status.h"

namespace subjit {
namespace {

// A GPU builds a graph in a program's second run, and uploads it in that one or the third.
constexpr int kWarmUps = 3;

// Few pairs may agree by chance, so a win takes more of them than a loss.
constexpr int kFewestToLose = 5;
constexpr int kFewestToWin = 9;
constexpr int kMostPairs = 400;

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

DuelResult Summarize(const std::vector<double>& times, const std::vector<double>& gains) {
  constexpr double kErrorPerDeviation = 1.86;  // Of a normal sample's median, by its MAD.
  const double gain = Median(gains);
  std::vector<double> deviations;
  for (const double each : gains) deviations.push_back(std::abs(each - gain));
  return {Median(times), gain, kErrorPerDeviation * Median(deviations) / std::sqrt(gains.size())};
}

}  // namespace

absl::StatusOr<double> TimeWarm(TestBench& bench, const Trial& trial, double seconds,
                                Interrupt* interrupt) {
  double least = INFINITY;
  for (int run = 0; run < kWarmUps && seconds > 0; ++run) {
    SUBJIT_ASSIGN_OR_RETURN(const double time, bench.Time(trial, interrupt));
    least = std::min(least, time);
    seconds -= time;
  }
  return least;
}

absl::StatusOr<DuelResult> Duel(TestBench& bench, const Trial& holder, const Trial& challenger,
                                double margin, double seconds, Interrupt* interrupt) {
  for (const Trial* trial : {&holder, &challenger})
    SUBJIT_RETURN_IF_ERROR(TimeWarm(bench, *trial, seconds, interrupt).status());
  std::vector<double> times;
  std::vector<double> gains;
  double spent = 0;
  for (int pairs = 1;; ++pairs) {
    SUBJIT_ASSIGN_OR_RETURN(const double held, bench.Time(holder, interrupt));
    SUBJIT_ASSIGN_OR_RETURN(const double challenged, bench.Time(challenger, interrupt));
    times.push_back(held);
    gains.push_back(held - challenged);
    spent += held + challenged;
    if (pairs < kFewestToLose) continue;
    const DuelResult result = Summarize(times, gains);
    if (result.gain + 2 * result.noise < 0) return result;
    const bool is_clear = std::abs(result.gain - margin) > 4 * result.noise;
    if (pairs >= kFewestToWin && (is_clear || spent > seconds || pairs == kMostPairs))
      return result;
  }
}

}  // namespace subjit
