#include "runtime/tune/site_times.h"

#include <algorithm>

namespace subjit {

std::vector<int> StepsOf(const Site& site, std::span<const StepTime> steps) {
  std::vector<int> own;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const std::vector<int>& computed = steps[i].sources;
    // A plan's site comes before the passes that join kernels.
    const auto matches = [&](const std::vector<int>& sources) {
      return site.changes_plan ? std::ranges::includes(computed, sources)
                               : std::ranges::includes(sources, computed);
    };
    if (!computed.empty() && std::ranges::any_of(site.sources, matches)) own.push_back(i);
  }
  return own;
}

double SecondsOf(const Site& site, std::span<const StepTime> steps) {
  double seconds = 0;
  for (const int i : StepsOf(site, steps)) seconds += steps[i].seconds;
  return seconds;
}

double SecondsOf(std::span<const StepTime> steps) {
  double seconds = 0;
  for (const StepTime& step : steps) seconds += step.seconds;
  return seconds;
}

}  // namespace subjit
