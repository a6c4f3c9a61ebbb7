#include "runtime/device/gpu/hip/hip_graph.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <vector>

#include "support/status.h"

namespace subjit::gpu {
namespace {

constexpr size_t kMostGraphs = 16;
constexpr size_t kMostRemembered = 16;

struct Binding {
  void* stream = nullptr;
  std::vector<void*> buffers;
  std::vector<int64_t> sizes;

  bool Is(void* other_stream, std::span<void* const> other_buffers, SizeValues other_sizes) const {
    return stream == other_stream && std::ranges::equal(buffers, other_buffers) &&
           std::ranges::equal(sizes, other_sizes);
  }
};

class HipReplay final : public Replay {
 public:
  HipReplay(const Driver& driver, const HipGraphFunctions& api, int device,
            std::span<const Step> steps, std::span<void* const> kernels)
      : driver_(driver), api_(api), device_(device), steps_(steps), kernels_(kernels) {}

  ~HipReplay() override {
    for (const Graph& graph : graphs_) {
      if (graph.instance != nullptr)
        driver_.Release(device_, api_.destroy_instance, graph.instance);
      if (graph.nodes != nullptr) driver_.Release(device_, api_.destroy, graph.nodes);
    }
  }

  absl::StatusOr<bool> TryLaunch(std::span<void* const> buffers, SizeValues sizes,
                                 const Queue& queue) override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || reinterpret_cast<uintptr_t>(queue.stream) == kPerThreadStream) return false;
    return driver_.On(device_, [&]() -> absl::StatusOr<bool> {
      const Graph* graph = Find(queue.stream, buffers, sizes);
      if (graph == nullptr || graph->instance == nullptr) return false;
      SUBJIT_RETURN_IF_ERROR(
          driver_.Check(api_.launch(graph->instance, queue.stream), "launch a HIP graph"));
      return true;
    });
  }

 private:
  struct Graph {
    Binding binding;
    void* nodes = nullptr;
    void* instance = nullptr;  // Null if it could not be built.
  };

  // No graph is dropped to make room, since another thread may not have waited for it yet.
  const Graph* Find(void* stream, std::span<void* const> buffers, SizeValues sizes) {
    const auto matches = [&](const Binding& binding) { return binding.Is(stream, buffers, sizes); };
    const auto built = std::ranges::find_if(graphs_, matches, &Graph::binding);
    if (built != graphs_.end()) return &*built;
    if (graphs_.size() == kMostGraphs) return nullptr;
    if (const auto seen = std::ranges::find_if(recent_, matches); seen != recent_.end()) {
      // Without a graph the steps still run. A fault of theirs is reported then.
      Build(graphs_.emplace_back(Graph{*seen})).IgnoreError();
      return &graphs_.back();
    }
    if (recent_.size() == kMostRemembered) recent_.pop_front();
    recent_.push_back({stream, {buffers.begin(), buffers.end()}, {sizes.begin(), sizes.end()}});
    return nullptr;
  }

  absl::Status Build(Graph& graph) const {
    constexpr char kAction[] = "build a HIP graph";
    SUBJIT_RETURN_IF_ERROR(driver_.Check(api_.create(&graph.nodes, 0), kAction));
    std::span<void* const> buffers = graph.binding.buffers;
    void* last = nullptr;
    Step scratch;
    for (const Step& step : steps_) {
      const Step& sized = AtSizes(step, graph.binding.sizes, scratch);
      KernelArguments arguments = ArgumentsOf(sized, buffers.first(step.buffers.size()));
      SUBJIT_ASSIGN_OR_RETURN(const LaunchShape shape, ShapeOf(sized));
      const HipKernelNode node = {.block = shape.block,
                                  .kernel = kernels_[step.launch()->kernel],
                                  .grid = shape.grid,
                                  .values = arguments.data(),
                                  .shared_bytes = shape.shared_bytes};
      void* const before = last;
      SUBJIT_RETURN_IF_ERROR(driver_.Check(
          api_.add_kernel(&last, graph.nodes, before ? &before : nullptr, before ? 1 : 0, &node),
          kAction));
      buffers = buffers.subspan(step.buffers.size());
    }
    void* instance = nullptr;
    SUBJIT_RETURN_IF_ERROR(
        driver_.Check(api_.instantiate(&instance, graph.nodes, nullptr, nullptr, 0), kAction));
    graph.instance = instance;
    return absl::OkStatus();
  }

  const Driver& driver_;
  const HipGraphFunctions& api_;
  const int device_;
  const std::span<const Step> steps_;
  const std::span<void* const> kernels_;

  std::mutex mutex_;
  std::deque<Graph> graphs_;
  std::deque<Binding> recent_;
};

}  // namespace

std::unique_ptr<Replay> MakeHipReplay(const Driver& driver, const HipGraphFunctions& api,
                                      int device, std::span<const Step> steps,
                                      std::span<void* const> kernels) {
  return std::make_unique<HipReplay>(driver, api, device, steps, kernels);
}

}  // namespace subjit::gpu
