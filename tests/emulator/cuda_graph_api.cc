// CUDA graphs: those that are captured, and chains of kernels, which is all that subjit builds.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "tests/emulator/host_calls.h"
#include "tests/emulator/machine.h"

using ::subjit::emulator::CurrentDevice;
using ::subjit::emulator::Machine;
using ::subjit::emulator::Report;

// NOLINTBEGIN(readability-identifier-naming): cuda.h names them.
struct CUgraphNode_st {
  // A node keeps copies of its arguments.
  explicit CUgraphNode_st(const CUDA_KERNEL_NODE_PARAMS& given)
      : launch(given),
        values(reinterpret_cast<hipFunction_t>(given.func)->CopyArguments(given.kernelParams)) {}

  CUDA_KERNEL_NODE_PARAMS launch;
  std::vector<uint64_t> values;
  CUgraphNode next = nullptr;
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
  std::unique_ptr<ihipGraph> captured;
};

struct CUgraphExec_st {
  std::vector<CUgraphNode> order;
  std::map<CUgraphNode, CUgraphNode_st> copies;
  std::shared_ptr<subjit::emulator::Recording> recording;
};
// NOLINTEND(readability-identifier-naming)

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  *node = &graph->nodes.emplace_back(*launch);
  return count == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

// A real driver gives all the edges of one call the data of the first.
CUresult cuGraphAddDependencies_v2(CUgraph /*graph*/, const CUgraphNode* from,
                                   const CUgraphNode* to, const CUgraphEdgeData* /*edges*/,
                                   size_t count) {
  if (count != 1) return CUDA_ERROR_NOT_SUPPORTED;
  from[0]->next = to[0];
  return CUDA_SUCCESS;
}

// Nodes that the chain from the first does not reach never run.
CUresult cuGraphInstantiate(CUgraphExec* instance, CUgraph graph, unsigned long long /*flags*/) {
  *instance = new CUgraphExec_st;
  if (graph->captured != nullptr) {
    (*instance)->recording = graph->captured->recording;
    return CUDA_SUCCESS;
  }
  for (CUgraphNode node = &graph->nodes.front(); node != nullptr; node = node->next) {
    (*instance)->order.push_back(node);
    (*instance)->copies.emplace(node, *node);
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  delete instance;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  instance->copies.at(node) = CUgraphNode_st(*launch);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
  if (instance->recording != nullptr) {
    return static_cast<CUresult>(Report(Machine::Get().Replay(
        CurrentDevice(), reinterpret_cast<hipStream_t>(stream), instance->recording)));
  }
  for (CUgraphNode node : instance->order) {
    CUgraphNode_st& copy = instance->copies.at(node);
    std::vector<void*> values;
    for (uint64_t& value : copy.values) values.push_back(&value);
    const CUDA_KERNEL_NODE_PARAMS& launch = copy.launch;
    const CUresult result = cuLaunchKernel(
        launch.func, launch.gridDimX, launch.gridDimY, launch.gridDimZ, launch.blockDimX,
        launch.blockDimY, launch.blockDimZ, launch.sharedMemBytes, stream, values.data(), nullptr);
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  hipGraph_t captured = nullptr;
  const hipError_t error = hipStreamEndCapture(reinterpret_cast<hipStream_t>(stream), &captured);
  *graph = error == hipSuccess ? new CUgraph_st{.captured = std::unique_ptr<ihipGraph>(captured)}
                               : nullptr;
  return static_cast<CUresult>(error);
}

// The graph that this gives serves only cuGraphRetainUserObject.
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status,
                                   cuuint64_t* /*id*/, CUgraph* graph,
                                   const CUgraphNode** /*nodes*/, const CUgraphEdgeData** /*edges*/,
                                   size_t* /*count*/) {
  return static_cast<CUresult>(hipStreamGetCaptureInfo_v2(
      reinterpret_cast<hipStream_t>(stream), reinterpret_cast<hipStreamCaptureStatus*>(status),
      nullptr, reinterpret_cast<hipGraph_t*>(graph), nullptr, nullptr));
}

CUresult cuUserObjectCreate(CUuserObject* object, void* state, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  return static_cast<CUresult>(hipUserObjectCreate(reinterpret_cast<hipUserObject_t*>(object),
                                                   state, destroy, count, flags));
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  return static_cast<CUresult>(hipGraphRetainUserObject(reinterpret_cast<hipGraph_t>(graph),
                                                        reinterpret_cast<hipUserObject_t>(object),
                                                        count, flags));
}
