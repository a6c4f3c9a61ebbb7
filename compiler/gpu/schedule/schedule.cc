#include "compiler/gpu/schedule/schedule.h"

#include <array>

#include "absl/strings/str_cat.h"

namespace subjit::gpu {

namespace {

std::string Describe(const Sweep& sweep) {
  std::string text = sweep.rows ? "rows, " : sweep.team > 1 ? "columns, " : "";
  if (sweep.team > 1) absl::StrAppend(&text, "teams of ", sweep.team, ", ");
  absl::StrAppend(&text, sweep.unroll, "x", sweep.lanes, " points a thread");
  if (sweep.screens) text += ", screened";
  return sweep.resident ? text + ", in registers" : text;
}

std::string Describe(const Interleaved& both) {
  return absl::StrCat(Describe(both.rows), ", in turn with ", Describe(both.columns));
}

std::string Describe(const SideBySide& all) {
  return absl::StrCat(all.sweeps.size(), " kernels side by side");
}

std::string Describe(const Gemvs& gemvs) {
  const Gemv& first = gemvs.products[0];
  std::string text =
      absl::StrCat("GEMV along ", first.along_k ? "k" : "n", ", teams of ", first.team, ", ",
                   first.unroll, "x", first.lanes, " weights a thread");
  if (gemvs.products.size() > 1) absl::StrAppend(&text, ", ", gemvs.products.size(), " products");
  return absl::StrCat(text, gemvs.producer ? ", after their producer" : "",
                      gemvs.streaming ? ", streaming" : "");
}

std::string Describe(const Tiling& tiling) {
  return absl::StrCat(tiling.side, "x", tiling.side, "x", tiling.depth, " tiles, ",
                      tiling.thread_side, "x", tiling.thread_side, " sums a thread",
                      tiling.long_sum ? ", float64 totals" : "");
}

std::string Describe(const MatrixTiling& tiling) {
  std::string text = absl::StrCat(tiling.rows, "x", tiling.columns, " tiles on matrix units, ",
                                  tiling.stages, " stages");
  if (tiling.split > 1) absl::StrAppend(&text, ", k in ", tiling.split);
  if (tiling.dots > 1) text += ", gated";
  if (tiling.band > 1) absl::StrAppend(&text, ", in bands of ", tiling.band);
  if (!tiling.siblings.empty())
    absl::StrAppend(&text, ", ", tiling.siblings.size() + 1, " products");
  return text;
}

std::string Describe(const PackedTiling& tiling) {
  return absl::StrCat(tiling.rows, "x", tiling.columns, " tiles of packed weights, ", tiling.stages,
                      " stages", tiling.split > 1 ? absl::StrCat(", k in ", tiling.split) : "");
}

std::string Describe(const Attention& attention) {
  constexpr std::array kUnits = {"in lanes", "on mma", "on wgmma", "on matrix units"};
  return absl::StrCat(attention.rows, " rows by ", attention.keys, " keys ",
                      kUnits[static_cast<int>(attention.unit)], ", ", attention.stages, " stages");
}

std::string Describe(const MergeSort& sort) {
  return absl::StrCat("merge sort, ", sort.each, " keys a thread");
}

std::string Describe(const Probe& probe) {
  return absl::StrCat("probe of ", Name(probe.left), " times ", Name(probe.right));
}

std::string Describe(const Transpose& /*transpose*/) {
  return absl::StrCat(Transpose::kSide, "x", Transpose::kSide, " transposes");
}

}  // namespace

std::string ToString(const Schedule& schedule) {
  return absl::StrCat(
      std::visit([](const auto& strategy) { return Describe(strategy); }, schedule.strategy), ", ",
      schedule.threads, " threads", schedule.wide ? ", 64-bit indices" : "");
}

}  // namespace subjit::gpu
