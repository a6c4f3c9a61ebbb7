// Finds attention by its data flow: contraction -> rows of a reduction -> contraction.
//
// The kernels have axes of their own, so they are matched through the two buffers between them. If
// each kernel walks those densely, as [batch, m, key], then all three mean the same by a row.

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/schedulers.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {

using kernel::BufferId;
using kernel::Dispatch;
using kernel::Kernel;
using kernel::Kind;
using kernel::kNoNode;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

namespace {

// The only access to `buffer` in `dispatch`, if it has no guard and no terms.
NodeId SoleAccess(const Dispatch& dispatch, BufferId buffer) {
  std::vector<NodeId> accesses = Accesses(dispatch.kernel);
  std::erase_if(accesses,
                [&](NodeId id) { return dispatch.buffers[dispatch.kernel[id].buffer] != buffer; });
  if (accesses.size() != 1) return kNoNode;
  const Node& node = dispatch.kernel[accesses[0]];
  return node.guard == kNoNode && node.index.terms.empty() && !node.fn ? accesses[0] : kNoNode;
}

// Sorts each of `groups` by the strides of `access`, and tells whether it then walks them densely.
bool SortDensely(Kernel& kernel, NodeId access, std::initializer_list<Axes> groups) {
  const kernel::Index& index = kernel[access].index;
  std::vector<int> order(kernel.rank());
  std::iota(order.begin(), order.end(), 0);
  for (const Axes& group : groups) {
    std::sort(order.begin() + group.begin, order.begin() + group.end, [&](int a, int b) {
      return index.strides[a].typical() > index.strides[b].typical();
    });
  }
  kernel::PermuteAxes(kernel, order);
  Dims extents;
  Dims strides;
  for (const Axes& group : groups) {
    for (int axis = group.begin; axis < group.end; ++axis) {
      extents.push_back(kernel.extents[axis]);
      strides.push_back(index.strides[axis]);
    }
  }
  return Same(index.offset, 0) && Same(strides, DenseStrides(extents));
}

// Copies of three dispatches, with the accesses that link them.
struct Chain {
  Dispatch scores;
  Dispatch weights;
  Dispatch output;
  NodeId scores_out;
  NodeId weights_in;
  NodeId weights_out;
  NodeId output_in;
};

// Sorts the axes of the chain's kernels to agree, if they can.
bool Align(Chain& chain) {
  Kernel& scores = chain.scores.kernel;
  Kernel& weights = chain.weights.kernel;
  Kernel& output = chain.output.kernel;
  SortAxes(scores);
  SortAxes(output, chain.output_in);
  const Contraction first = ContractionOf(scores);
  const Contraction second = ContractionOf(output);
  const Axes row = InnerAxes(weights);
  if (first.n.size() != 1 || row.size() != 1 || second.k.size() != 1) return false;
  if (first.m.size() == 0 || first.k.size() == 0 || second.n.size() == 0) return false;
  const Dim keys = PointCount(weights, row);
  const Dim batch = PointCount(scores, first.batch);
  const Dim rows = PointCount(scores, first.m);
  return Same(PointCount(scores, first.n), keys) && Same(PointCount(output, second.k), keys) &&
         Same(PointCount(output, second.batch), batch) &&
         Same(PointCount(output, second.m), rows) &&
         Same(PointCount(weights, OuterAxes(weights)), batch * rows) &&
         SortDensely(scores, chain.scores_out, {first.batch, first.m, first.n}) &&
         SortDensely(weights, chain.weights_in, {OuterAxes(weights), row}) &&
         weights[chain.weights_out].index == weights[chain.weights_in].index &&
         SortDensely(output, chain.output_in, {second.batch, second.m, second.k});
}

// One dispatch with the buffers of all three, less those that link them.
Dispatch Join(Chain chain) {
  chain.scores.kernel.nodes[chain.scores_out].buffer = kernel::kInRegisters;
  chain.weights.kernel.nodes[chain.weights_in].buffer = kernel::kInRegisters;
  chain.weights.kernel.nodes[chain.weights_out].buffer = kernel::kInRegisters;
  chain.output.kernel.nodes[chain.output_in].buffer = kernel::kInRegisters;
  ShareBuffers(std::array{&chain.scores, &chain.weights, &chain.output});
  chain.output.joint = kernel::Joint::kAttention;
  chain.output.parts = {std::move(chain.scores.kernel), std::move(chain.weights.kernel)};
  return std::move(chain.output);
}

class Fuser {
 public:
  Fuser(const Target& target, kernel::Plan& plan)
      : target_(target),
        plan_(plan),
        users_(plan.buffers.size()),
        absorbed_(plan.dispatches.size()) {
    for (int i = 0; i < plan.dispatches.size(); ++i) {
      for (BufferId buffer : plan.dispatches[i].buffers) users_[buffer].push_back(i);
    }
  }

  void Run() && {
    for (int i = 0; i < plan_.dispatches.size(); ++i) TryFrom(i);
    std::vector<Dispatch> dispatches = std::exchange(plan_.dispatches, {});
    for (int i = 0; i < dispatches.size(); ++i) {
      if (!absorbed_[i]) plan_.dispatches.push_back(std::move(dispatches[i]));
    }
  }

 private:
  struct Link {
    int reader = 0;
    NodeId store = kNoNode;
    NodeId load = kNoNode;
  };

  // If all that a dispatch stores is a temporary of floats that one other dispatch loads, once.
  std::optional<Link> LinkFrom(int writer) const {
    const Dispatch& dispatch = plan_.dispatches[writer];
    if (std::ranges::count(dispatch.kernel.nodes, Op::kStore, &Node::op) != 1) return std::nullopt;
    const int slot = std::ranges::find(dispatch.kernel.nodes, Op::kStore, &Node::op)->buffer;
    const BufferId id = dispatch.buffers[slot];
    const kernel::PlanBuffer& buffer = plan_.buffers[id];
    if (buffer.role != kernel::PlanBuffer::Role::kTemporary || buffer.is_constant ||
        ComputeType(dispatch.kernel.buffers[slot].dtype) != DType::kFloat32 ||
        users_[id].size() != 2) {
      return std::nullopt;
    }
    const int reader = users_[id][1];
    if (reader == writer || IsJoined(reader)) return std::nullopt;
    const Link link = {reader, SoleAccess(dispatch, id), SoleAccess(plan_.dispatches[reader], id)};
    if (link.store == kNoNode || link.load == kNoNode) return std::nullopt;
    return plan_.dispatches[reader].kernel[link.load].op == Op::kLoad ? std::optional(link)
                                                                      : std::nullopt;
  }

  bool IsJoined(int dispatch) const {
    return plan_.dispatches[dispatch].joint != kernel::Joint::kNone;
  }

  bool IsProduct(int dispatch) const {
    const Kernel& kernel = plan_.dispatches[dispatch].kernel;
    return !IsJoined(dispatch) && kernel.kind == Kind::kContraction &&
           SuitsMatrixUnits(target_, kernel);
  }

  void TryFrom(int first) {
    if (!IsProduct(first)) return;
    const std::optional<Link> scores = LinkFrom(first);
    if (!scores || absorbed_[scores->reader]) return;
    if (plan_.dispatches[scores->reader].kernel.kind != Kind::kReduce) return;
    const std::optional<Link> weights = LinkFrom(scores->reader);
    if (!weights || !IsProduct(weights->reader)) return;
    Chain chain = {plan_.dispatches[first],
                   plan_.dispatches[scores->reader],
                   plan_.dispatches[weights->reader],
                   scores->store,
                   scores->load,
                   weights->store,
                   weights->load};
    const Kernel& output = chain.output.kernel;
    const size_t buffers =
        chain.scores.buffers.size() + chain.weights.buffers.size() + chain.output.buffers.size();
    kernel::Choices best;
    if (std::ranges::count(output[FindDot(output)].operands, chain.output_in) != 1 ||
        buffers > kernel::kMaxBuffers || !Align(chain) ||
        !ScheduleAttention(target_, chain.scores.kernel, chain.weights.kernel, output, best)) {
      return;
    }
    plan_.dispatches[weights->reader] = Join(std::move(chain));
    absorbed_[first] = absorbed_[scores->reader] = true;
  }

  const Target& target_;
  kernel::Plan& plan_;
  std::vector<std::vector<int>> users_;  // Per buffer, the dispatches that have it, in order.
  std::vector<bool> absorbed_;
};

}  // namespace

void FuseAttention(const Target& target, kernel::Plan& plan) { Fuser(target, plan).Run(); }

}  // namespace subjit::gpu
