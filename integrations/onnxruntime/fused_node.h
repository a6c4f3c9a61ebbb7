// Runs a Launch node as one of ONNX Runtime's fused nodes.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_FUSED_NODE_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_FUSED_NODE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "integrations/onnxruntime/api.h"
#include "subjit/subjit.hpp"

namespace subjit::ort {

// It keeps nothing of ONNX Runtime's graphs, which are valid only during Ep::Compile. Any number
// of runs may use it at once.
class FusedNode : public NodeComputeInfo {
 public:
  struct Source {
    GraphView partitioned;
    NodeId launch_node;
    const OrtNode* fused_node;
    const OrtGraph* replaced;  // The nodes that both stand for.
  };

  // With `on_gpu`, ONNX Runtime allocates the node's outputs on the options' GPU.
  FusedNode(const Source& source, const Options& options, int32_t threads, bool on_gpu);

 private:
  void BindWeights(const Source& source, const Node& node);
  void Run(OrtKernelContext* kernel) const;

  Launch launch_;
  const int32_t threads_;
  const bool on_gpu_;

  // ONNX Runtime orders a fused node's inputs and outputs as it likes. These give the position
  // there of each of the launch's arguments and outputs. An output that nothing reads has none.
  std::vector<size_t> argument_positions_;
  std::vector<std::optional<size_t>> output_positions_;
};

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_FUSED_NODE_H_
