// Launches a program's steps as one HIP graph, where SUBJIT_HIP_GRAPHS asks for that.
//
// A graph is never updated: in ROCm each update takes device memory that only destroying the graph
// gives back (ROCm/rocm-systems#10713). Instead each set of addresses and sizes that comes up again
// gets a graph of its own. Pools of memory hand out few such sets.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_GRAPH_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_GRAPH_H_

#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "runtime/device/device.h"
#include "runtime/device/gpu/driver.h"

namespace subjit::gpu {

// hipKernelNodeParams.
struct HipKernelNode {
  std::array<unsigned, 3> block = {};
  void** extra = nullptr;
  void* kernel = nullptr;
  std::array<unsigned, 3> grid = {};
  void** values = nullptr;
  unsigned shared_bytes = 0;
};

// X(member, symbol, type)
#define SUBJIT_HIP_GRAPH_FUNCTIONS(X)                                                         \
  X(create, hipGraphCreate, Result(void** graph, unsigned flags))                             \
  X(destroy, hipGraphDestroy, Result(void* graph))                                            \
  X(add_kernel, hipGraphAddKernelNode,                                                        \
    Result(void** node, void* graph, void* const* after, size_t count, const HipKernelNode*)) \
  X(instantiate, hipGraphInstantiate,                                                         \
    Result(void** instance, void* graph, void** failed_node, char* log, size_t log_bytes))    \
  X(destroy_instance, hipGraphExecDestroy, Result(void* instance))                            \
  X(launch, hipGraphLaunch, Result(void* instance, void* stream))

struct HipGraphFunctions {
  absl::Status FindIn(const SharedLibrary& library) {
    SUBJIT_HIP_GRAPH_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  SUBJIT_HIP_GRAPH_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
};

// As Device::MakeReplay. The arguments must outlive the result.
std::unique_ptr<Replay> MakeHipReplay(const Driver& driver, const HipGraphFunctions& api,
                                      int device, std::span<const Step> steps,
                                      std::span<void* const> kernels);

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_GRAPH_H_
