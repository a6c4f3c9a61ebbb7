#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {
namespace {

using kernel::Dispatch;
using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

bool IsPlainProduct(const Dispatch& dispatch) {
  const Kernel& kernel = dispatch.kernel;
  if (kernel.kind != kernel::Kind::kContraction || Dots(kernel).size() != 1) return false;
  return std::ranges::none_of(kernel[FindDot(kernel)].operands,
                              [&](NodeId id) { return IsPrologue(kernel[id]); });
}

bool Gains(const Target& target, int64_t fewest_results, const Kernel& kernel) {
  return IsGemv(target, kernel) || (IsTiled(kernel) && SuitsMatrixUnits(target, kernel) &&
                                    BucketedCount(kernel, OuterAxes(kernel)) >= fewest_results);
}

// Both in one kernel, unless `second` reads a result of `first` that another point computes.
std::optional<Dispatch> Merge(Dispatch first, Dispatch second) {
  ShareBuffers(std::array{&first, &second});
  Kernel& kernel = first.kernel;
  const NodeId first_size = kernel.size();
  const NodeId first_dot = FindDot(kernel);
  const Node& dot = second.kernel[FindDot(second.kernel)];
  std::vector<NodeId> new_ids(second.kernel.size());
  for (NodeId id = 0; id < second.kernel.size(); ++id) {
    Node node = second.kernel[id];
    if (id == dot.operands[0]) {
      new_ids[id] = kernel[first_dot].operands[0];
      continue;
    }
    kernel::Renumber(node, new_ids);
    if (node.op == Op::kLoad && kernel.buffers[node.buffer].written) {
      const std::span<const Node> earlier = std::span(kernel.nodes).first(first_size);
      const auto store = std::ranges::find(earlier, node.buffer, &Node::buffer);
      if (id == dot.operands[1] || store == earlier.end() || store->index != node.index ||
          node.guard != kernel::kNoNode)
        return std::nullopt;
      new_ids[id] = store->operands[0];
      if (!IsNarrowFloat(node.dtype) || kernel[new_ids[id]].fn == Fn::kCast) continue;
      // It rounds as the store does.
      node = {.op = Op::kApply, .dtype = node.dtype, .fn = Fn::kCast, .operands = store->operands};
    }
    new_ids[id] = kernel.size();
    kernel.nodes.push_back(std::move(node));
  }
  return first;
}

}  // namespace

void FuseGates(const Target& target, int64_t fewest_results, kernel::Plan& plan) {
  HoistConstants(plan);
  std::vector<Dispatch>& dispatches = plan.dispatches;
  for (size_t at = 0; at < dispatches.size(); ++at) {
    Dispatch& second = dispatches[at];
    if (!IsPlainProduct(second) || RunsOnce(second, plan) ||
        !Gains(target, fewest_results, second.kernel))
      continue;
    const auto is_gate = [&](const Dispatch& first) {
      return IsPlainProduct(first) && !AreIndependent(first, second, plan) &&
             first.buffers.size() + second.buffers.size() < kernel::kMaxBuffers &&
             HaveOneLoop(first, second);
    };
    const std::optional<size_t> gate = FindMovable(plan, at, is_gate);
    if (!gate) continue;
    std::optional<Dispatch> both = Merge(dispatches[*gate], second);
    if (!both) continue;
    second = *std::move(both);
    dispatches.erase(dispatches.begin() + static_cast<ptrdiff_t>(*gate));
    RemoveUnreadStores(plan, --at);
  }
}

}  // namespace subjit::gpu
