#include "integrations/onnxruntime/provider.h"

#include <algorithm>
#include <cstddef>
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

// A node is known by its first result, since nodes need not have names and values do.
std::string ResultName(Ort::ConstNode node) {
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    if (output != nullptr) return output.GetName();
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
    : OrtEp{.ort_version_supported = kApiVersion},
      logger_(logger),
      claims_nested_(claims_nested),
      gpu_(gpu) {
  GetName = [](const OrtEp*) noexcept -> const char* { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** compiled, OrtNode**) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        compiled[i] = static_cast<Provider*>(self)->CompileNode(Ort::ConstNode(fused_nodes[i]),
                                                                Ort::ConstGraph(graphs[i]));
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(compiled, count))
      delete static_cast<FusedNode*>(node);
  };

  if (gpu) {
    options_.Set("device", GpuName(*gpu));
    Tensor::Allocate(DTypeOf<uint8_t>(), {1}, *gpu);  // Throws if the GPU cannot be used.
  }
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(settings, &entries));
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(kOptionPrefix)) continue;
    const std::string name = key.substr(kOptionPrefix.size());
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

void Provider::Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  if (!claims_nested_ && graph.GetParentNode() != nullptr) return;
  partitioned_ = Describe(graph).Partition(options_);
  launch_nodes_.clear();
  std::unordered_map<std::string, const OrtNode*> originals;
  for (const Ort::ConstNode& node : graph.GetNodes()) originals.emplace(ResultName(node), node);

  for (NodeId id = 0; id < partitioned_.node_count(); ++id) {
    const Node node = partitioned_.node(id);
    if (!node.body) {
      const std::string message =
          "leaving node \"" + node.name + "\" (" + node.op_type + "): " + node.reason;
      Log(logger_, ORT_LOGGING_LEVEL_INFO, message.c_str());
      continue;
    }
    std::vector<const OrtNode*> cluster;
    for (NodeId inner = 0; inner < node.body->node_count(); ++inner) {
      const std::string name = ResultName(*node.body, inner);
      cluster.push_back(originals.at(name));
      launch_nodes_.emplace(name, id);
    }
    const OrtNodeFusionOptions fusion = {.ort_version_supported = kApiVersion,
                                         .drop_constant_initializers = true};
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, cluster.data(),
                                                                        cluster.size(), &fusion));
  }
}

OrtNodeComputeInfo* Provider::CompileNode(Ort::ConstNode fused_node,
                                          Ort::ConstGraph replaced) const {
  const NodeId launch_node = launch_nodes_.at(ResultName(replaced.GetNodes().at(0)));
  return new FusedNode({partitioned_, launch_node, fused_node, replaced}, options_, threads_,
                       gpu_.has_value());
}

}  // namespace subjit::ort
