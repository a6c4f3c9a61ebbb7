// GEMVs whose matrix is no constant and lies along k, as PyTorch's weights do. Packing it would
// take longer than the product, and would widen one that is quantized. So loops read it in place,
// for all the vectors at once, and at several places at once, which a core does faster than it
// reads one stream (tiles.cc).

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/gemm.h"
#include "compiler/kernel/simplify.h"

namespace subjit::cpu {
namespace {

using kernel::Kernel;
using kernel::NodeId;

constexpr int kMostSums = 8;
constexpr int kMostStreams = 4;
constexpr int kMostNodes = 400;

// Cuts `axis` into equal parts, and has each point compute one position of every part.
void UnrollAndJam(Kernel& kernel, int axis, int parts) {
  const Kernel old = kernel;
  const kernel::Analysis analysis(old);
  const Dim length = kernel.extents[axis] = FloorDiv(old.extents[axis], parts);
  std::vector<NodeId> new_ids(old.size());
  std::iota(new_ids.begin(), new_ids.end(), 0);
  for (int part = 1; part < parts; ++part) {
    for (NodeId id = 0; id < old.size(); ++id) {
      if (!analysis.DependsOn(id, axis)) continue;
      new_ids[id] = kernel.size();
      kernel::Node& node = kernel.nodes.emplace_back(old[id]);
      Renumber(node, new_ids);
      if (!node.index.strides.empty())
        node.index.offset += node.index.strides[axis] * length * part;
    }
  }
}

}  // namespace

void Jam(Kernel& kernel, std::span<const Config::Jammed> jammed) {
  for (const auto [axis, parts] : jammed) UnrollAndJam(kernel, axis, parts);
}

std::optional<Config> ChooseGemv(const Target& target, const kernel::Dispatch& dispatch,
                                 const kernel::Plan& plan, kernel::Choices& choices) {
  constexpr int64_t kShortSum = 256;
  const Kernel& kernel = dispatch.kernel;
  kernel::Gemm gemm = GemmOf(kernel);
  if (Nominal(Extent(kernel, gemm.m)) > Nominal(Extent(kernel, gemm.n))) gemm = gemm.Transposed();
  const Dim rows = Extent(kernel, gemm.m);
  if (!gemm.batch.empty() || gemm.n.empty() || gemm.k.empty() || rows.varies() ||
      rows > kMostSums || kernel.size() * kMostSums > kMostNodes || HasBlocks(kernel[gemm.dot])) {
    return std::nullopt;
  }
  const bool dequantizes = Dequantizes(kernel, gemm.right);
  if ((!dequantizes &&
       (IsPrologue(kernel[gemm.right]) || LoadsConstants(dispatch, gemm.right, plan))) ||
      !kernel[LargestLoad(kernel, gemm.right)].index.strides.back().Is(1)) {
    return std::nullopt;
  }
  const int64_t depth = Nominal(Extent(kernel, gemm.k));
  const Dim bytes = Dim(depth) * Nominal(Extent(kernel, gemm.n)) * SizeOf(kernel[gemm.right].dtype);
  if (!choices.Either(dequantizes || (depth >= kShortSum && bytes > target.machine->l2_bytes)))
    return std::nullopt;

  std::vector<Config::Jammed> jammed;
  for (const int axis : gemm.m)
    jammed.push_back({axis, static_cast<int>(kernel.extents[axis].value())});
  const Dim columns = kernel.extents[gemm.n[0]];
  int streams =
      columns.varies() ? 1 : std::min(kMostStreams, kMostSums / static_cast<int>(rows.value()));
  while (!columns.IsMultipleOf(streams)) --streams;
  jammed.push_back({gemm.n[0], streams});

  kernel::Dispatch wide = dispatch;
  Jam(wide.kernel, jammed);
  kernel::Choices best;
  Config config = ChooseLoops(target, wide, plan, best);
  config.jammed = std::move(jammed);
  // The hardware follows these streams better by itself.
  if (streams > 1) std::get<LoopSchedule>(config.schedule).walks.clear();
  return config;
}

}  // namespace subjit::cpu
