// HIP graphs: those that are captured, and chains of kernels, which is all that subjit builds.

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "tests/emulator/host_calls.h"
#include "tests/emulator/machine.h"

using ::subjit::emulator::CurrentDevice;
using ::subjit::emulator::Machine;
using ::subjit::emulator::Report;

// NOLINTBEGIN(readability-identifier-naming): HIP's header names them.
struct hipGraphExec {
  std::deque<hipGraphNode> nodes;
  std::shared_ptr<subjit::emulator::Recording> recording;
  bool has_run = false;
};

struct hipUserObject {
  std::shared_ptr<void> state;
};
// NOLINTEND(readability-identifier-naming)

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned /*flags*/) {
  *graph = new ihipGraph;
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  delete graph;
  return hipSuccess;
}

hipError_t hipGraphAddKernelNode(hipGraphNode_t* node, hipGraph_t graph,
                                 const hipGraphNode_t* after, size_t count,
                                 const hipKernelNodeParams* launch) {
  const bool is_chained =
      graph->nodes.empty() ? count == 0 : count == 1 && *after == &graph->nodes.back();
  if (!is_chained) return hipErrorInvalidValue;
  *node = &graph->nodes.emplace_back(*launch);
  (*node)->values = static_cast<hipFunction_t>(launch->func)->CopyArguments(launch->kernelParams);
  return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t* instance, hipGraph_t graph,
                               hipGraphNode_t* /*failed_node*/, char* /*log*/,
                               size_t /*log_bytes*/) {
  *instance = new hipGraphExec{graph->nodes, graph->recording};
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  delete instance;
  return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  if (instance->recording != nullptr) {
    return Report(Machine::Get().Replay(CurrentDevice(), stream, instance->recording));
  }
  // A faulty runtime, whose later launches of a graph leave the results of the first.
  if (std::exchange(instance->has_run, true) && Machine::Get().has_stale_graphs()) {
    return hipSuccess;
  }
  for (auto& [launch, copies] : instance->nodes) {
    std::vector<void*> values;
    for (uint64_t& value : copies) values.push_back(&value);
    const hipError_t error = hipModuleLaunchKernel(
        static_cast<hipFunction_t>(launch.func), launch.gridDim.x, launch.gridDim.y,
        launch.gridDim.z, launch.blockDim.x, launch.blockDim.y, launch.blockDim.z,
        launch.sharedMemBytes, stream, values.data(), nullptr);
    if (error != hipSuccess) return error;
  }
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  Machine::ExchangeCaptureMode(mode);
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  if (mode != hipStreamCaptureModeGlobal) return hipErrorNotSupported;
  return Report(Machine::Get().BeginCapture(CurrentDevice(), stream));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return Report(Machine::Get().EndCapture(CurrentDevice(), stream, graph));
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return Report(Machine::Get().DescribeCapture(CurrentDevice(), stream, status, nullptr));
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* /*id*/, hipGraph_t* graph,
                                      const hipGraphNode_t** /*nodes*/, size_t* /*count*/) {
  return Report(Machine::Get().DescribeCapture(CurrentDevice(), stream, status, graph));
}

// An object has one reference, which moves to a graph that is being captured.
hipError_t hipUserObjectCreate(hipUserObject_t* object, void* state, hipHostFn_t destroy,
                               unsigned count, unsigned flags) {
  if (count != 1 || flags != hipUserObjectNoDestructorSync) return hipErrorNotSupported;
  *object = new hipUserObject{{state, destroy}};
  return hipSuccess;
}

hipError_t hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned count,
                                    unsigned flags) {
  if (count != 1 || flags != hipGraphUserObjectMove || graph->recording == nullptr) {
    return hipErrorNotSupported;
  }
  graph->recording->user_objects.push_back(std::move(object->state));
  delete object;
  return hipSuccess;
}
