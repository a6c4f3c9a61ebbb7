#include <utility>

#include "compiler/gpu/passes/passes.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {
namespace {

using kernel::Dispatch;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

// Makes node `id` a plain access of the keys in `buffer`.
void AccessKeys(Dispatch& dispatch, NodeId id, Op op, kernel::BufferId buffer) {
  kernel::Kernel& kernel = dispatch.kernel;
  const NodeId sort = FindSort(kernel);
  kernel.nodes[id] = {.op = op,
                      .dtype = kernel[sort].dtype,
                      .buffer = static_cast<int>(dispatch.buffers.size()),
                      .index = {.strides = {kernel.extents[1], 1}}};
  if (op == Op::kStore) kernel.nodes[id].operands = {sort};
  kernel.buffers.push_back({.dtype = kernel[sort].dtype, .written = op == Op::kStore});
  dispatch.buffers.push_back(buffer);
}

}  // namespace

void AddMergePasses(int64_t run, kernel::Plan& plan) {
  for (Dispatch& whole : std::exchange(plan.dispatches, {})) {
    if (whole.kernel.kind != kernel::Kind::kSort || whole.kernel.extents[1] <= run) {
      plan.dispatches.push_back(std::move(whole));
      continue;
    }
    const NodeId sort = FindSort(whole.kernel);
    const kernel::PlanBuffer temporary = {
        .bytes = Product(whole.kernel.extents) * SizeOf(whole.kernel[sort].dtype),
        .is_constant = RunsOnce(whole, plan)};
    kernel::BufferId keys = 0;
    for (int64_t sorted = 0; sorted < whole.kernel.extents[1];) {
      Dispatch& pass = plan.dispatches.emplace_back(whole);
      Node& node = pass.kernel.nodes[sort];
      if (sorted == 0) {
        sorted = run;
        node.bits = run;
      } else {
        node.op = Op::kMerge;
        node.bits = Dim::Varying(sorted, run);
        sorted *= 2;
        AccessKeys(pass, node.operands[0], Op::kLoad, keys);
      }
      if (sorted < whole.kernel.extents[1]) {
        keys = plan.AddBuffer(temporary);
        AccessKeys(pass, pass.kernel.size() - 1, Op::kStore, keys);
      }
      Simplify(pass);
    }
  }
}

}  // namespace subjit::gpu
