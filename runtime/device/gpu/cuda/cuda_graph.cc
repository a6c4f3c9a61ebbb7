#include "runtime/device/gpu/cuda/cuda_graph.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "support/status.h"

namespace subjit::gpu {
namespace {

constexpr int kMostStreams = 8;

// A chain of kernel nodes, and the arguments that they hold. Its calls need the device current.
class Graph {
 public:
  Graph(const Driver& driver, const CudaGraphFunctions& api, int device,
        std::span<const Step> steps, std::span<void* const> kernels)
      : driver_(driver), api_(api), device_(device), steps_(steps), kernels_(kernels) {}

  ~Graph() {
    if (instance_ != nullptr) driver_.Release(device_, api_.destroy_instance, instance_);
    if (graph_ != nullptr) driver_.Release(device_, api_.destroy, graph_);
  }

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  absl::Status Build(std::span<void* const> buffers, SizeValues sizes, bool dependent_launch) {
    constexpr char kAction[] = "build a CUDA graph";
    SUBJIT_RETURN_IF_ERROR(driver_.Check(api_.create(&graph_, 0), kAction));
    buffers_.assign(buffers.begin(), buffers.end());
    for (const Step& step : steps_) {
      const Step& sized = AtSizes(step, sizes, scratch_);
      launches_.push_back(*sized.launch());
      const KernelArguments arguments = ArgumentsOf(sized, buffers.first(step.buffers.size()));
      SUBJIT_ASSIGN_OR_RETURN(const CudaKernelNode node, NodeOf(sized, arguments));
      SUBJIT_RETURN_IF_ERROR(driver_.Check(
          api_.add_kernel(&nodes_.emplace_back(), graph_, nullptr, 0, &node), kAction));
      buffers = buffers.subspan(step.buffers.size());
    }
    // Given several edges at once, the driver of CUDA 13.0 makes them all of the first one's kind.
    for (size_t i = 1; i < steps_.size(); ++i) {
      const bool waits_by_itself = dependent_launch && !steps_[i].launch()->custom;
      const CudaEdge edge = waits_by_itself ? kCudaDependentLaunch : CudaEdge{};
      SUBJIT_RETURN_IF_ERROR(
          driver_.Check(api_.add_edges(graph_, &nodes_[i - 1], &nodes_[i], &edge, 1), kAction));
    }
    void* instance = nullptr;
    SUBJIT_RETURN_IF_ERROR(driver_.Check(api_.instantiate(&instance, graph_, 0), kAction));
    instance_ = instance;
    return absl::OkStatus();
  }

  bool is_built() const { return instance_ != nullptr; }

  // Only the nodes whose buffers or sizes have changed are updated. That does not touch earlier
  // launches.
  absl::Status Launch(std::span<void* const> buffers, SizeValues sizes, void* stream) {
    auto held = buffers_.begin();
    for (size_t i = 0; i < steps_.size(); ++i) {
      const std::span<void* const> own = buffers.first(steps_[i].buffers.size());
      const Step& sized = AtSizes(steps_[i], sizes, scratch_);
      const bool is_resized =
          !steps_[i].patches.empty() &&
          (sized.launch()->parameters != launches_[i].parameters ||
           sized.launch()->geometry.fields() != std::as_const(launches_[i].geometry).fields());
      if (is_resized || !std::equal(own.begin(), own.end(), held)) {
        const KernelArguments arguments = ArgumentsOf(sized, own);
        SUBJIT_ASSIGN_OR_RETURN(const CudaKernelNode node, NodeOf(sized, arguments));
        SUBJIT_RETURN_IF_ERROR(
            driver_.Check(api_.update_kernel(instance_, nodes_[i], &node), "update a CUDA graph"));
        std::ranges::copy(own, held);
        if (is_resized) launches_[i] = *sized.launch();
      }
      held += std::ssize(own);
      buffers = buffers.subspan(own.size());
    }
    return driver_.Check(api_.launch(instance_, stream), "launch a CUDA graph");
  }

 private:
  absl::StatusOr<CudaKernelNode> NodeOf(const Step& step, const KernelArguments& arguments) const {
    SUBJIT_ASSIGN_OR_RETURN(const LaunchShape shape, ShapeOf(step));
    return CudaKernelNode{kernels_[step.launch()->kernel], shape.grid, shape.block,
                          shape.shared_bytes, const_cast<void**>(arguments.data())};
  }

  const Driver& driver_;
  const CudaGraphFunctions& api_;
  const int device_;
  const std::span<const Step> steps_;
  const std::span<void* const> kernels_;
  void* graph_ = nullptr;  // It owns the nodes, by which the instance is updated.
  void* instance_ = nullptr;
  std::vector<void*> nodes_;
  std::vector<void*> buffers_;
  std::vector<KernelLaunch> launches_;
  Step scratch_;
};

// CUDA runs the launches of one graph in turn, whatever their streams, so each stream has its own.
// It is built on the stream's second run, since many programs have only one.
class CudaReplay final : public Replay {
 public:
  CudaReplay(const Driver& driver, const CudaGraphFunctions& api, int device, bool dependent_launch,
             std::span<const Step> steps, std::span<void* const> kernels)
      : driver_(driver),
        api_(api),
        device_(device),
        dependent_launch_(dependent_launch),
        steps_(steps),
        kernels_(kernels) {}

  absl::StatusOr<bool> TryLaunch(std::span<void* const> buffers, SizeValues sizes,
                                 const Queue& queue) override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || reinterpret_cast<uintptr_t>(queue.stream) == kPerThreadStream) return false;
    const auto known = graphs_.find(queue.stream);
    if (known == graphs_.end()) {
      if (graphs_.size() < kMostStreams) graphs_[queue.stream] = nullptr;
      return false;
    }
    return driver_.On(device_, [&]() -> absl::StatusOr<bool> {
      std::unique_ptr<Graph>& graph = known->second;
      if (graph == nullptr) {
        graph = std::make_unique<Graph>(driver_, api_, device_, steps_, kernels_);
        // Without memory for a graph the steps still run. A fault of theirs is reported then.
        graph->Build(buffers, sizes, dependent_launch_).IgnoreError();
      }
      if (!graph->is_built()) return false;
      SUBJIT_RETURN_IF_ERROR(graph->Launch(buffers, sizes, queue.stream));
      return true;
    });
  }

 private:
  const Driver& driver_;
  const CudaGraphFunctions& api_;
  const int device_;
  const bool dependent_launch_;
  const std::span<const Step> steps_;
  const std::span<void* const> kernels_;

  std::mutex mutex_;
  std::map<void*, std::unique_ptr<Graph>> graphs_;
};

}  // namespace

std::unique_ptr<Replay> MakeCudaReplay(const Driver& driver, const CudaGraphFunctions& api,
                                       int device, bool dependent_launch,
                                       std::span<const Step> steps,
                                       std::span<void* const> kernels) {
  return std::make_unique<CudaReplay>(driver, api, device, dependent_launch, steps, kernels);
}

}  // namespace subjit::gpu
