#include "compiler/gpu/pack_weights.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/gpu/contraction.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {

using kernel::Call;
using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;

namespace {

// The axes that `weight` moves along, in the order to lay them out, or nothing if a copy is no use.
// Vectors may run along the k axis that suits `other`, or along an outer axis of `weight` alone.
std::optional<std::vector<int>> ChooseOrder(const Kernel& kernel, NodeId weight, NodeId other) {
  const kernel::Index& index = kernel[weight].index;
  const kernel::Analysis analysis(kernel);
  std::vector<int> order;
  std::vector<int> candidates = {MostContiguous(kernel, {&other, 1}, InnerAxes(kernel)).axis};
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (!analysis.DependsOn(weight, axis)) continue;
    if (kernel.extents[axis].varies() || index.strides[axis].varies()) return std::nullopt;
    order.push_back(axis);
    if (axis < kernel.outer_rank && !analysis.DependsOn(other, axis)) candidates.push_back(axis);
  }
  const int lanes = kVectorBytes / SizeOf(kernel[weight].dtype);
  std::erase_if(candidates, [&](int axis) {
    return std::ranges::count(order, axis) == 0 || !kernel.extents[axis].IsMultipleOf(lanes);
  });
  const auto is_vector = [&](int axis) { return IsVector(kernel, analysis, weight, axis, lanes); };
  if (index.offset.varies() || candidates.empty() || std::ranges::any_of(candidates, is_vector)) {
    return std::nullopt;
  }
  std::erase(order, candidates[0]);
  order.push_back(candidates[0]);
  return order;
}

// Makes the call that copies an operand of the Dot, and points the operand at the copy.
std::optional<Call> Pack(Call& call, int side, kernel::Plan& plan) {
  Kernel& kernel = call.kernel;
  const auto& operands = kernel[FindDot(kernel)].operands;
  Node& load = kernel.nodes[operands[side]];
  const kernel::BufferId original = call.buffers[load.buffer];
  if (!plan.buffers[original].is_constant) return std::nullopt;
  const std::optional<std::vector<int>> order =
      ChooseOrder(kernel, operands[side], operands[1 - side]);
  if (!order) return std::nullopt;

  Dims extents;
  kernel::Index source = {.offset = load.index.offset};
  for (int axis : *order) {
    extents.push_back(kernel.extents[axis]);
    source.strides.push_back(load.index.strides[axis]);
  }
  // Windows over a constant overlap, so a copy of them could be far larger than it.
  const Dim bytes = Product(extents) * SizeOf(load.dtype);
  if (bytes > plan.buffers[original].bytes) return std::nullopt;

  const Dims strides = DenseStrides(extents);
  kernel::Builder builder(kernel::Kind::kMap, extents, static_cast<int>(extents.size()));
  const NodeId value = builder.Load(builder.AddBuffer(kernel.buffers[load.buffer]), source);
  builder.Store(builder.AddBuffer({.dtype = load.dtype, .written = true}), {.strides = strides},
                value);
  const kernel::BufferId packed = plan.AddBuffer({.bytes = bytes, .is_constant = true});
  Call pack = {std::move(builder).Finish(), {original, packed}, call.sources};
  kernel::Simplify(pack);

  load.index = {.strides = Dims(kernel.rank(), 0)};
  for (int i = 0; i < order->size(); ++i) load.index.strides[(*order)[i]] = strides[i];
  load.buffer = static_cast<int>(call.buffers.size());
  kernel.buffers.push_back({.dtype = load.dtype});
  call.buffers.push_back(packed);
  kernel::Simplify(call);
  return pack;
}

}  // namespace

void PackWeights(kernel::Plan& plan) {
  for (Call& call : std::exchange(plan.calls, {})) {
    for (int side = 0; call.kernel.kind == kernel::Kind::kContraction && side < 2; ++side) {
      if (std::optional<Call> pack = Pack(call, side, plan)) plan.calls.push_back(*std::move(pack));
    }
    plan.calls.push_back(std::move(call));
  }
}

}  // namespace subjit::gpu
