#include "runtime/session/ranks.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <numeric>
#include <string>
#include <utility>
#include <variant>

#include "passes/launch_node.h"
#include "passes/shard.h"
#include "runtime/communication/mpi.h"
#include "runtime/communication/nccl.h"
#include "runtime/session/host/kernel.h"
#include "support/status.h"

namespace subjit {
namespace {

// Making one is a collective, so a process keeps it, and no rank makes one that another still has.
absl::StatusOr<std::shared_ptr<Communicator>> NcclOfWorld(
    const std::shared_ptr<Communicator>& world, DeviceId gpu, std::chrono::seconds timeout) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::string, std::shared_ptr<Communicator>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Communicator>& nccl = (*known)[ToString(gpu)];
  if (nccl == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(nccl, OpenNccl(world, gpu, timeout));
  }
  return nccl;
}

absl::StatusOr<Graph> Split(Graph graph, const Options& options) {
  if (options.reference)
    return InvalidArgument("the reference device runs whole models; leave shard unset");
  if (const Communicator* const ranks = options.communicator.get())
    return ShardGraph(std::move(graph), options.shard, ranks->rank(), ranks->ranks());
  if (options.rank >= std::max(options.ranks, 1))
    return InvalidArgument("option rank is ", options.rank, "; expected less than ranks, which is ",
                           options.ranks);
  if (options.ranks > 1)
    return ShardGraph(std::move(graph), options.shard, options.rank, options.ranks);
  // The last of very many ranks has next to nothing to copy.
  const RankShare last = graph.share ? RankShare() : RankShare{INT32_MAX - 1, INT32_MAX};
  SUBJIT_RETURN_IF_ERROR(ShardGraph(graph, options.shard, last.rank, last.ranks).status());
  return graph;
}

absl::Status CheckSeeds(const Graph& graph) {
  for (const GraphNode& node : graph.nodes) {
    if (HostReason(node) == kRandomReason && !node.attributes.contains("seed")) {
      return Unimplemented(DescribeNode(graph, node),
                           " would draw other numbers on each rank; give it a seed");
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body != nullptr) SUBJIT_RETURN_IF_ERROR(CheckSeeds(**body));
    }
  }
  return absl::OkStatus();
}

class WholeExtent final : public NodeRunner {
 public:
  WholeExtent(int64_t axis, int64_t ranks) : axis_(axis), ranks_(ranks) {}

  absl::Status Run(Operands inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context) const override {
    if (context.peers == nullptr || inputs[0] == nullptr)
      return InvalidArgument("it needs a part, and other ranks");
    SUBJIT_ASSIGN_OR_RETURN(const int64_t own, ExtentOf(*inputs[0]));
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<int64_t> all, context.peers->Agree({}, own));
    outputs[0] = Scalar(std::reduce(all.begin(), all.end()));
    return absl::OkStatus();
  }

  // As if every rank had as much as this one.
  absl::StatusOr<InferredValues> InferShapes(const InferredValues& inputs,
                                             FollowBody /*follow*/) const override {
    const InferredValue& part = inputs[0];
    if (!part) return InferredValues();
    SUBJIT_ASSIGN_OR_RETURN(const int64_t own, ExtentOf(*part));
    return InferredValues{Scalar(own * ranks_)};
  }

 private:
  static OwnedTensor Scalar(int64_t value) {
    return ToOwned(Tensor::OfInts(DType::kInt64, {}, std::array{value}));
  }

  absl::StatusOr<int64_t> ExtentOf(const OwnedTensor& part) const {
    SUBJIT_ASSIGN_OR_RETURN(const int axis, host::NormalizeAxis(axis_, std::ssize(part.shape)));
    return part.shape[axis];
  }

  const int64_t axis_;
  const int64_t ranks_;
};

}  // namespace

absl::Status FindCommunicator(Options& options) {
  if (options.shard.empty() || options.communicator != nullptr || options.ranks > 0 ||
      !HasMpiLauncher())
    return absl::OkStatus();
  const std::chrono::seconds timeout(options.rank_timeout);
  SUBJIT_ASSIGN_OR_RETURN(options.communicator, OpenMpi(nullptr, timeout));
  if (options.device.is_gpu() && options.nccl) {
    SUBJIT_ASSIGN_OR_RETURN(options.communicator,
                            NcclOfWorld(options.communicator, options.device, timeout));
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> ShareOf(Graph graph, const Options& options) {
  if (options.shard.empty() && !graph.share) return graph;
  SUBJIT_ASSIGN_OR_RETURN(graph, Split(std::move(graph), options));
  if (!options.map_weights) SUBJIT_RETURN_IF_ERROR(CopyMappedWeights(graph));
  return graph;
}

absl::StatusOr<Claimant> Claimant::Create(const Graph& graph, const Options& options) {
  SUBJIT_RETURN_IF_ERROR(CheckSeeds(graph));
  Claimant claimant;
  std::string ends = graph.share ? graph.share->model : "";
  for (const ValueId id : graph.outputs) ends += Encode(graph.values[id].name);
  claimant.claims_ = {Digest::Of(ends, graph.inputs.size()),
                      Digest::Of(options.device.platform, options.bake_shapes, options.deny_ops,
                                 options.allow_ops, options.min_cluster_size)};
  for (const ValueId id : graph.inputs) claimant.split_axes_.push_back(graph.values[id].split_axis);
  return claimant;
}

Peers::Claims Claimant::ClaimsOf(std::span<const TensorView> inputs) const {
  std::string types;
  for (size_t i = 0; i < std::min(inputs.size(), split_axes_.size()); ++i) {
    Shape shape(inputs[i].shape.begin(), inputs[i].shape.end());
    const std::optional<int> axis = split_axes_[i];
    if (axis && *axis < shape.size()) shape[*axis] = 0;
    types += Encode(inputs[i].dtype, shape);
  }
  Peers::Claims claims = claims_;
  claims.shapes = Digest::OfBytes(types);
  return claims;
}

absl::StatusOr<std::unique_ptr<const NodeRunner>> MakeWholeExtent(
    const GraphNode& node, const Executor::Bodies& /*bodies*/) {
  SUBJIT_ASSIGN_OR_RETURN(const int64_t axis, host::AttributeOr<int64_t>(node, "axis", 0));
  SUBJIT_ASSIGN_OR_RETURN(const int64_t ranks, host::AttributeOr<int64_t>(node, "ranks", 1));
  return std::make_unique<const WholeExtent>(axis, ranks);
}

}  // namespace subjit
