// Makes a site's decisions (sites.h) as the options say, and lists its variants if they ask.

#ifndef SUBJIT_COMPILER_BACKEND_DECIDE_H_
#define SUBJIT_COMPILER_BACKEND_DECIDE_H_

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/backend/backend.h"
#include "compiler/kernel/choices.h"
#include "compiler/kernel/parameters.h"

namespace subjit {

// If not, every site takes its best guess and needs no key.
inline bool IsTuned(const Unit& unit) {
  return unit.options.lists_sites || !unit.options.answers.empty();
}

// It has each varying size by its example, so it is the same in every plan for one signature.
template <typename T>
Digest DigestAtExample(T value) {
  kernel::ParameterTable table(/*share=*/false);
  table.Extract(value);
  const std::vector<Dim> sizes = std::move(table).values();
  return Digest::Of(value, ExampleShape(sizes));
}

Digest SiteOf(const kernel::Dispatch& dispatch, const kernel::Plan& plan);

// Empty if the options have no answer for it.
std::span<const int> PositionsAt(const Digest& site, const Unit& unit);

// Adds an occurrence to unit.result.sites. `describe` decides, and gives all but the positions.
void ListSite(const Site& site, std::span<const int> sources,
              absl::FunctionRef<Variant(kernel::Choices&)> describe, Unit& unit);

// Returns choose(choices), which must have no effects. `site` needs only its first two fields.
template <typename Choose, typename Describe>
auto Decide(const Site& site, std::span<const int> sources, Choose choose, Describe describe,
            Unit& unit) {
  if (unit.options.lists_sites) {
    const auto variant = [&](kernel::Choices& choices) {
      const auto outcome = choose(choices);
      return Variant{.outcome = DigestAtExample(outcome), .description = describe(outcome)};
    };
    ListSite(site, sources, variant, unit);
  }
  kernel::Choices choices(PositionsAt(site.key, unit));
  return choose(choices);
}

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_DECIDE_H_
