#include "integrations/onnxruntime/fused_node.h"

#include <span>
#include <string>
#include <unordered_map>

#include "integrations/onnxruntime/boundary.h"
#include "integrations/onnxruntime/describe.h"

namespace subjit::ort {
namespace {

using Positions = std::unordered_map<std::string, size_t>;

Positions ByName(const std::vector<const OrtValueInfo*>& values) {
  Positions positions;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != nullptr) positions.emplace(NameOf(values[i]), i);
  }
  return positions;
}

// On ONNX Runtime's intra-op threads.
void ParallelFor(OrtKernelContext* kernel, int64_t count, subjit_task task, void* state) noexcept {
  auto run = [&](size_t index) { task(state, static_cast<int64_t>(index)); };
  const auto call = [](void* self, size_t index) { (*static_cast<decltype(run)*>(self))(index); };
  // It fails only if it is given a null pointer.
  Succeeded(
      api.KernelContext_ParallelFor(kernel, call, static_cast<size_t>(count), /*batches=*/0, &run));
}

}  // namespace

FusedNode::FusedNode(const Source& source, const Options& options, int32_t threads, bool on_gpu)
    : launch_(source.partitioned, source.launch_node, options), threads_(threads), on_gpu_(on_gpu) {
  CreateState = [](NodeComputeInfo*, OrtNodeComputeContext*, void** state) -> Result {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](NodeComputeInfo*, void*) {};
  Compute = [](NodeComputeInfo* self, void*, OrtKernelContext* kernel) {
    return Guard([&] { static_cast<const FusedNode*>(self)->Run(kernel); });
  };

  const Node node = source.partitioned.node(source.launch_node);
  const Positions inputs = ByName(InputsOf(source.fused_node));
  for (const int32_t input : launch_.argument_inputs()) {
    argument_positions_.push_back(inputs.at(source.partitioned.value(node.inputs[input]).name));
  }
  const Positions outputs = ByName(OutputsOf(source.fused_node));
  for (const ValueId output : node.outputs) {
    const auto found = outputs.find(source.partitioned.value(output).name);
    output_positions_.push_back(found == outputs.end() ? std::nullopt
                                                       : std::optional(found->second));
  }
  BindWeights(source, node);
}

// The launch gets copies, and ONNX Runtime frees its own.
void FusedNode::BindWeights(const Source& source, const Node& node) {
  std::unordered_map<std::string, size_t> unbound;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value input = source.partitioned.value(node.inputs[i]);
    if (input.kind == SUBJIT_VALUE_CONSTANT_INPUT) unbound.emplace(input.name, i);
  }
  // The graph's own list of initializers leaves out those of the graphs around it.
  for (const OrtNode* reader : NodesOf(source.replaced)) {
    for (const OrtValueInfo* input : InputsOf(reader)) {
      if (input == nullptr) continue;
      if (const auto weight = unbound.extract(NameOf(input))) {
        launch_.Bind(weight.mapped(), BorrowInitializer(input).Copy());
      }
    }
  }
}

void FusedNode::Run(OrtKernelContext* kernel) const {
  std::vector<BorrowedTensor> inputs;
  std::vector<DLTensor> arguments;
  inputs.reserve(argument_positions_.size());
  arguments.reserve(argument_positions_.size());
  for (const size_t position : argument_positions_) {
    arguments.push_back(
        inputs.emplace_back(Query(api.KernelContext_GetInput, kernel, position)).view());
  }

  std::vector<Tensor> unread;
  const auto allocate = [&](size_t output, const DLTensor& type) {
    const std::span<const int64_t> shape(type.shape, type.ndim);
    const std::optional<size_t> position = output_positions_[output];
    if (!position)
      return unread.emplace_back(Tensor::Allocate(type.dtype, shape, type.device)).data();
    OrtValue* tensor =
        Query(api.KernelContext_GetOutput, kernel, *position, shape.data(), shape.size());
    return Query(api.GetTensorMutableData, tensor);
  };
  const auto pool = [&](int64_t count, subjit_task task, void* state) {
    ParallelFor(kernel, count, task, state);
  };
  const auto log = [&](subjit_log_level level, const char* message) {
    Log(Query(api.KernelContext_GetLogger, kernel),
        level == SUBJIT_LOG_INFO ? LogLevel::kInfo : LogLevel::kWarning, message);
  };

  Context context;
  context.output_place = on_gpu_ ? SUBJIT_OUTPUTS_ON_DEVICE : SUBJIT_OUTPUTS_ON_HOST;
  // The stream is another provider's, or null.
  if (on_gpu_) context.stream = Query(api.KernelContext_GetGPUComputeStream, kernel);
  context.SetAllocator(allocate);
  context.SetThreadPool(threads_, pool);
  context.SetLog(log);
  launch_.RunWithAllocator(arguments, context);
}

}  // namespace subjit::ort
