#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/gpu/passes/join.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/gpu/schedule/gemv.h"

namespace subjit::gpu {
namespace {

using kernel::BufferId;
using kernel::Dispatch;
using kernel::Joint;
using kernel::Kernel;
using kernel::Kind;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

// With the partial sums, it fits in the 48 KB of shared memory that every GPU has.
constexpr int64_t kMostProducedBytes = 16 << 10;
// Each block repeats the producer. On an H200, an RMS norm of 2,048 elements, which costs about two
// thirds of this, took only a little less than the launch that it saved.
constexpr int64_t kMostProducerCost = 56 << 10;
constexpr int64_t kMostProducerRows = 8;

// The buffer of the vectors, if they are a plain Load.
std::optional<BufferId> VectorsOf(const Dispatch& gemv) {
  const Node& left = gemv.kernel[gemv.kernel[FindDot(gemv.kernel)].operands[0]];
  return IsPrologue(left) ? std::nullopt : std::optional(gemv.buffers[left.buffer]);
}

bool IsCheap(const Kernel& kernel) {
  if ((kernel.kind != Kind::kMap && kernel.kind != Kind::kReduce) || AnyVaries(kernel.extents) ||
      (kernel.kind == Kind::kReduce && PointCount(kernel, OuterAxes(kernel)) > kMostProducerRows)) {
    return false;
  }
  const kernel::Analysis analysis(kernel);
  Dim cost = 0;
  for (NodeId id = 0; id < kernel.size(); ++id) {
    Dim points = 1;
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (analysis.DependsOn(id, axis) || Accumulates(kernel[id])) points *= kernel.extents[axis];
    }
    cost += points * CostOf(kernel[id]);
  }
  return cost <= kMostProducerCost;
}

// Whether `producer` writes all of `vectors`, and nothing else that `gemvs` uses.
bool OnlyProduces(const kernel::Plan& plan, const Dispatch& producer, BufferId vectors,
                  const Dispatch& gemvs) {
  bool writes = false;
  for (size_t slot = 0; slot < producer.buffers.size(); ++slot) {
    if (!producer.kernel.buffers[slot].written) continue;
    const BufferId id = producer.buffers[slot];
    if (id != vectors && std::ranges::count(gemvs.buffers, id) > 0) return false;
    writes |= id == vectors;
  }
  return writes && std::ranges::count_if(plan.dispatches, [&](const Dispatch& any) {
                     return Writes(any, vectors);
                   }) == 1;
}

// Has the producer store the vectors to a new buffer too, from which the products then read them.
void HandOver(Dispatch& producer, Dispatch& gemvs, BufferId vectors, kernel::Plan& plan) {
  const BufferId copy = plan.AddBuffer({.bytes = plan.buffers[vectors].bytes});
  std::ranges::replace(gemvs.buffers, vectors, copy);
  Kernel& kernel = producer.kernel;
  const auto slot =
      static_cast<int>(std::ranges::find(producer.buffers, vectors) - producer.buffers.begin());
  for (NodeId id = 0, end = kernel.size(); id < end; ++id) {
    if (kernel[id].buffer == slot)
      kernel.nodes.emplace_back(Node(kernel[id])).buffer = static_cast<int>(kernel.buffers.size());
  }
  kernel.buffers.push_back({.dtype = kernel.buffers[slot].dtype, .written = true});
  producer.buffers.push_back(copy);
}

// Returns whether the dispatch at `at` took its producer in, and so has moved up by one.
bool TakeProducer(kernel::Plan& plan, size_t at) {
  Dispatch& gemvs = plan.dispatches[at];
  const std::optional<BufferId> vectors = VectorsOf(gemvs);
  if (!vectors) return false;
  const Dim bytes = plan.buffers[*vectors].bytes;
  if (bytes.varies() || bytes > kMostProducedBytes) return false;
  const std::optional<size_t> found = FindMovable(plan, at, [&](const Dispatch& producer) {
    return OnlyProduces(plan, producer, *vectors, gemvs) && IsCheap(producer.kernel) &&
           producer.buffers.size() + gemvs.buffers.size() < kernel::kMaxBuffers;
  });
  if (!found) return false;
  Dispatch producer = std::move(plan.dispatches[*found]);
  HandOver(producer, gemvs, *vectors, plan);
  ShareBuffers(std::array{&gemvs, &producer});
  gemvs.joint = Joint::kGemvs;
  gemvs.parts.push_back(std::move(producer.kernel));
  plan.dispatches.erase(plan.dispatches.begin() + static_cast<ptrdiff_t>(*found));
  RemoveUnreadStores(plan, at - 1);
  return true;
}

}  // namespace

void FuseGemvs(const Target& target, kernel::Plan& plan) {
  const auto is_gemv = [&](const Dispatch& dispatch) {
    return dispatch.joint != Joint::kInterleaved && IsGemv(target, dispatch.kernel) &&
           !RunsOnce(dispatch, plan);
  };
  JoinIndependent(plan, Joint::kGemvs, [&](const Dispatch& first, const Dispatch& next) {
    return is_gemv(next) && VectorsOf(next) && VectorsOf(first) == VectorsOf(next);
  });
  for (size_t at = 0; at < plan.dispatches.size(); ++at) {
    if (is_gemv(plan.dispatches[at]) && TakeProducer(plan, at)) --at;
  }
}

}  // namespace subjit::gpu
