#include "compiler/ir/routine.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace subjit {

const char* Name(Collective::Kind kind) {
  constexpr std::array kNames = {"all-reduce", "all-gather", "reduce-scatter", "all-to-all"};
  return kNames[static_cast<int>(kind)];
}

int64_t BytesOf(const Collective& collective) {
  const std::vector<int64_t>& counts = collective.counts;
  const auto received = counts.begin() + std::ssize(counts) / 2;
  int64_t elements = std::reduce(counts.begin(), received);
  if (collective.kind == Collective::Kind::kAllReduce) elements = counts.front();
  if (collective.kind == Collective::Kind::kAllGather)
    elements = std::reduce(received, counts.end());
  return elements * SizeOf(collective.dtype);
}

std::string ToString(const Routine& routine) {
  if (const auto* collective = std::get_if<Collective>(&routine)) {
    return absl::StrCat(Name(collective->kind), " of ", BytesOf(*collective), " bytes of ",
                        Name(collective->dtype));
  }
  if (const auto* wait = std::get_if<CollectiveWait>(&routine))
    return absl::StrCat("wait for the ", Name(wait->kind));
  if (const auto* library = std::get_if<LibraryCall>(&routine)) return library->summary;
  const CustomPlan& plan = std::get<CustomCall>(routine).plan;
  return absl::StrCat("custom: ", plan.kernel, ", ", absl::StrJoin(plan.grid, "x"), " blocks of ",
                      absl::StrJoin(plan.block, "x"), " threads");
}

}  // namespace subjit
