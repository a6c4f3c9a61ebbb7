#include "compiler/backend/decide.h"

namespace subjit {

Digest SiteOf(const kernel::Dispatch& dispatch, const kernel::Plan& plan) {
  std::vector<kernel::Kernel> kernels = dispatch.parts;
  kernels.push_back(dispatch.kernel);
  std::string constants;
  for (const kernel::BufferId id : dispatch.buffers)
    constants += plan.buffers[id].is_constant ? 'c' : '-';
  return Digest::Of(DigestAtExample(std::move(kernels)), dispatch.joint, constants);
}

std::span<const int> PositionsAt(const Digest& site, const Unit& unit) {
  const Answers& answers = unit.options.answers;
  const auto answer = std::ranges::find(answers, site, &Answer::site);
  return answer == answers.end() ? std::span<const int>() : answer->positions;
}

void ListSite(const Site& site, std::span<const int> sources,
              absl::FunctionRef<Variant(kernel::Choices&)> describe, Unit& unit) {
  std::vector<Site>& sites = unit.result.sites;
  if (const auto known = std::ranges::find(sites, site.key, &Site::key); known != sites.end()) {
    known->sources.emplace_back(sources.begin(), sources.end());
    return;
  }
  const auto follow = [&](kernel::Choices& choices) {
    Variant variant = describe(choices);
    for (const auto& [position, count] : choices.taken()) variant.positions.push_back(position);
    return variant;
  };
  Site& added = sites.emplace_back(site);
  added.sources.emplace_back(sources.begin(), sources.end());
  kernel::Choices choices(PositionsAt(site.key, unit));
  added.chosen = follow(choices);
  const std::span<const std::pair<int, int>> decisions = choices.taken();
  int most = 0;
  for (const auto& [position, count] : decisions) most = std::max(most, count);
  for (int position = 0; position < most; ++position) {
    for (size_t i = 0; i < decisions.size(); ++i) {
      if (position >= decisions[i].second || position == decisions[i].first) continue;
      std::vector<int> positions = added.chosen.positions;
      positions[i] = position;
      kernel::Choices other(positions);
      Variant variant = follow(other);
      if (variant.outcome != added.chosen.outcome &&
          std::ranges::count(added.neighbours, variant.outcome, &Variant::outcome) == 0) {
        added.neighbours.push_back(std::move(variant));
      }
    }
  }
}

}  // namespace subjit
