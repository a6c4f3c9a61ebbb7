#include "integrations/onnxruntime/provider.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "integrations/onnxruntime/boundary.h"
#include "integrations/onnxruntime/describe.h"
#include "integrations/onnxruntime/fused_node.h"
#include "integrations/onnxruntime/gpu_memory.h"

namespace subjit::ort {
namespace {

// Where ONNX Runtime files a provider's options: under its name, in lower case.
constexpr std::string_view kOptionPrefix = "ep.subjitexecutionprovider.";

std::map<std::string, std::string> ProviderOptions(const OrtSessionOptions* settings) {
  const Owned<OrtKeyValuePairs> entries(Query(api.GetSessionOptionsConfigEntries, settings));
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api.GetKeyValuePairs(entries.get(), &keys, &values, &count);
  std::map<std::string, std::string> options;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = keys[i];
    if (key.starts_with(kOptionPrefix))
      options.emplace(key.substr(kOptionPrefix.size()), values[i]);
  }
  return options;
}

// A node is known by its first result, since nodes need not have names and values do.
std::string ResultName(const OrtNode* node) {
  for (const OrtValueInfo* output : OutputsOf(node)) {
    if (output != nullptr) return NameOf(output);
  }
  return "";
}

std::string ResultName(GraphView graph, NodeId node) {
  for (const ValueId output : graph.node(node).outputs) {
    if (output != SUBJIT_NO_VALUE) return graph.value(output).name;
  }
  return "";
}

}  // namespace

Provider::Provider(const OrtSessionOptions* settings, const OrtLogger* logger, bool claims_nested,
                   std::optional<DLDevice> gpu)
    : logger_(logger), claims_nested_(claims_nested), gpu_(gpu) {
  GetName = [](const Ep*) noexcept -> const char* { return kProviderName; };
  GetCapability = [](Ep* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { static_cast<Provider*>(self)->Claim(graph, claims); });
  };
  Compile = [](Ep* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               NodeComputeInfo** compiled, OrtNode**) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        compiled[i] = static_cast<Provider*>(self)->CompileNode(fused_nodes[i], graphs[i]);
      }
    });
  };
  ReleaseNodeComputeInfos = [](Ep*, NodeComputeInfo** compiled, size_t count) noexcept {
    for (NodeComputeInfo* node : std::span(compiled, count)) delete static_cast<FusedNode*>(node);
  };

  if (gpu) {
    options_.Set("device", GpuName(*gpu));
    Tensor::Allocate(DTypeOf<uint8_t>(), {1}, *gpu);  // Throws if the GPU cannot be used.
  }
  for (const auto& [name, value] : ProviderOptions(settings)) {
    options_.Set(name, value);
    if (name == "device" && gpu && !SameDevice(ParseGpu(value).value_or(kHost), *gpu)) {
      throw Error(SUBJIT_INVALID_ARGUMENT, "option device is \"" + value +
                                               "\", but the plugin was registered for " +
                                               GpuName(*gpu) + "; leave the option out");
    }
    if (name == "threads") threads_ = std::stoi(value);
  }
  // ONNX Runtime does not tell the size of its pool. Too high a guess only makes tasks smaller.
  if (threads_ == 0)
    threads_ = static_cast<int32_t>(std::max(std::thread::hardware_concurrency(), 1U));
}

void Provider::Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  if (!claims_nested_ && IsNested(graph)) return;
  partitioned_ = Describe(graph).Partition(options_);
  launch_nodes_.clear();
  std::unordered_map<std::string, const OrtNode*> originals;
  for (const OrtNode* node : NodesOf(graph)) originals.emplace(ResultName(node), node);

  for (NodeId id = 0; id < partitioned_.node_count(); ++id) {
    const Node node = partitioned_.node(id);
    if (!node.body) {
      const std::string message =
          "leaving node \"" + node.name + "\" (" + node.op_type + "): " + node.reason;
      Log(logger_, LogLevel::kInfo, message.c_str());
      continue;
    }
    std::vector<const OrtNode*> cluster;
    for (NodeId inner = 0; inner < node.body->node_count(); ++inner) {
      const std::string name = ResultName(*node.body, inner);
      cluster.push_back(originals.at(name));
      launch_nodes_.emplace(name, id);
    }
    const FusionOptions fusion = {.drop_constant_initializers = true};
    ThrowIfFailed(
        api.EpGraphSupportInfo_AddNodesToFuse(claims, cluster.data(), cluster.size(), &fusion));
  }
}

NodeComputeInfo* Provider::CompileNode(const OrtNode* fused_node, const OrtGraph* replaced) const {
  const NodeId launch_node = launch_nodes_.at(ResultName(NodesOf(replaced).at(0)));
  return new FusedNode({partitioned_, launch_node, fused_node, replaced}, options_, threads_,
                       gpu_.has_value());
}

}  // namespace subjit::ort
