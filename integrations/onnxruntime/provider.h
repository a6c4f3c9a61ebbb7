// The execution provider of one ONNX Runtime session.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_PROVIDER_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_PROVIDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "integrations/onnxruntime/api.h"
#include "subjit/subjit.hpp"

namespace subjit::ort {

// For the model's graph and each graph nested in it, ONNX Runtime asks which nodes to fuse, and
// then at once has those compiled.
class Provider : public Ep {
 public:
  // The provider options among `settings` are subjit's. Throws if one is wrong. Without
  // `claims_nested`, the bodies of If, Loop and Scan are left alone. `gpu` is where ONNX Runtime
  // keeps the fused nodes' tensors, if that is not the host.
  Provider(const OrtSessionOptions* settings, const OrtLogger* logger, bool claims_nested,
           std::optional<DLDevice> gpu);

 private:
  void Claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  NodeComputeInfo* CompileNode(const OrtNode* fused_node, const OrtGraph* replaced) const;

  const OrtLogger* const logger_;
  const bool claims_nested_;
  const std::optional<DLDevice> gpu_;
  Options options_;
  int32_t threads_ = 0;

  // What the last Claim decided. The map gives the Launch node that replaces each claimed node, by
  // the name of that node's result.
  Graph partitioned_;
  std::unordered_map<std::string, NodeId> launch_nodes_;
};

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_PROVIDER_H_
