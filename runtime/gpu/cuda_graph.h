// Launches a program's steps as one CUDA graph, which spares the host a call for each and the GPU
// most of the gap between them.

#ifndef SUBJIT_RUNTIME_GPU_CUDA_GRAPH_H_
#define SUBJIT_RUNTIME_GPU_CUDA_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "runtime/device.h"
#include "runtime/gpu/driver.h"

namespace subjit::gpu {

// As Device::MakeReplay. It requires driver.graph_api(). With `start_early`, each kernel must wait
// by itself for the one before it.
std::unique_ptr<Replay> MakeCudaReplay(const Driver& driver, int device, bool start_early,
                                       std::span<const Step> steps, std::span<void* const> kernels);

// What follows is the binary interface of CUDA 12.3, in view for the test that checks it.

// CUDA_KERNEL_NODE_PARAMS_v2.
struct CudaKernelNode {
  void* kernel = nullptr;
  unsigned grid[3] = {};
  unsigned block[3] = {};
  unsigned shared_bytes = 0;
  void** values = nullptr;
  void* unused[3] = {};
};

// CUgraphEdgeData. Zeros make an ordinary dependency.
struct CudaEdge {
  uint8_t from_port = 0;
  uint8_t to_port = 0;
  uint8_t type = 0;
  uint8_t reserved[5] = {};
};
inline constexpr CudaEdge kCudaEarlyStart = {.from_port = 1, .type = 1};

// X(member, symbol, type)
#define SUBJIT_CUDA_GRAPH_FUNCTIONS(X)                                                         \
  X(create, cuGraphCreate, Result(void** graph, unsigned flags))                               \
  X(destroy, cuGraphDestroy, Result(void* graph))                                              \
  X(add_kernel, cuGraphAddKernelNode_v2,                                                       \
    Result(void** node, void* graph, void* const* after, size_t count, const CudaKernelNode*)) \
  X(add_edges, cuGraphAddDependencies_v2,                                                      \
    Result(void* graph, void* const* from, void* const* to, const CudaEdge*, size_t count))    \
  X(instantiate, cuGraphInstantiateWithFlags,                                                  \
    Result(void** instance, void* graph, uint64_t flags))                                      \
  X(destroy_instance, cuGraphExecDestroy, Result(void* instance))                              \
  X(update_kernel, cuGraphExecKernelNodeSetParams_v2,                                          \
    Result(void* instance, void* node, const CudaKernelNode*))                                 \
  X(launch, cuGraphLaunch, Result(void* instance, void* stream))

struct CudaGraphFunctions {
#define SUBJIT_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  SUBJIT_CUDA_GRAPH_FUNCTIONS(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE
};

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_GPU_CUDA_GRAPH_H_
