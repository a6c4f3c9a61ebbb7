#include "compiler/gpu/schedule/spread_updates.h"

#include <algorithm>
#include <utility>

#include "compiler/kernel/analysis.h"

namespace subjit::gpu {

using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

bool CanSpreadUpdates(const Kernel& kernel) {
  const Node& last = kernel.nodes.back();
  return last.op == Op::kStore && !last.index.terms.empty();
}

bool CanScreenUpdates(const Kernel& kernel) {
  const int axis = kernel.outer_rank - 1;
  if (axis < 0 || !kernel.extents[axis].IsMultipleOf(kScreenedUpdates)) return false;
  const kernel::Analysis analysis(kernel);
  const Node& store = kernel.nodes.back();
  const auto varies = [&](NodeId id) {
    return id != kernel::kNoNode && analysis.DependsOn(id, axis);
  };
  return !varies(store.guard) &&
         std::ranges::none_of(store.index.terms, varies, &kernel::Index::Term::node);
}

void SpreadUpdates(Kernel& kernel, int64_t owners) {
  kernel.extents.insert(kernel.extents.begin(), owners);
  ++kernel.outer_rank;
  for (Node& node : kernel.nodes) {
    const bool is_indexed = node.op == Op::kIndex || node.op == Op::kLoad || node.op == Op::kStore;
    if (is_indexed || !node.index.strides.empty())
      node.index.strides.insert(node.index.strides.begin(), 0);
  }
  Node store = std::move(kernel.nodes.back());
  kernel.nodes.pop_back();

  const auto add = [&](Node node) {
    kernel.nodes.push_back(std::move(node));
    return kernel.size() - 1;
  };
  const auto word = [&](kernel::Index index) {
    const NodeId wide = add({.op = Op::kIndex, .dtype = DType::kInt64, .index = std::move(index)});
    return add({Op::kApply, DType::kUInt32, Fn::kCast, {wide}});
  };
  // Without the outer axes' part of the address, neighbouring threads decide alike.
  kernel::Index address = store.index;
  std::fill_n(address.strides.begin(), kernel.outer_rank, 0);
  kernel::Index self = {.strides = Dims(kernel.rank(), 0)};
  self.strides[0] = 1;
  const NodeId count = add({.op = Op::kConstant, .dtype = DType::kUInt32, .bits = owners});
  const NodeId owner = add({Op::kApply, DType::kUInt32, Fn::kRem, {word(address), count}});
  const NodeId owns = add({Op::kApply, DType::kBool, Fn::kEqual, {owner, word(self)}});
  store.guard = store.guard == kernel::kNoNode
                    ? owns
                    : add({Op::kApply, DType::kBool, Fn::kAnd, {store.guard, owns}});
  add(std::move(store));
}

}  // namespace subjit::gpu
