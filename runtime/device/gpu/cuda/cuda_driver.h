// NVIDIA's driver API. Work goes to each device's primary context, the one that the CUDA runtime
// uses, so memory and streams can be shared with PyTorch and other hosts.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_CUDA_CUDA_DRIVER_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_CUDA_CUDA_DRIVER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/device/gpu/driver.h"

namespace subjit::gpu {

// A driver with at least one device, or Unavailable with the reason.
absl::StatusOr<std::unique_ptr<Driver>> LoadCudaDriver();

// What follows is the rest of the binary interface, in view for the test that checks it.

// CUDA_MEMCPY2D, between two places in device memory.
struct CudaRowCopy {
  struct Side {
    size_t x = 0;
    size_t y = 0;
    int memory_type = 2;  // CU_MEMORYTYPE_DEVICE
    const void* host = nullptr;
    const void* device = nullptr;
    void* array = nullptr;
    size_t pitch = 0;
  };
  Side from;
  Side to;
  size_t bytes = 0;
  size_t count = 0;
};

// X(member, symbol, type), beyond SUBJIT_GPU_FUNCTIONS.
#define SUBJIT_CUDA_FUNCTIONS(X)                                                           \
  X(error_name, cuGetErrorName, Result(Result error, const char** name))                   \
  X(error_string, cuGetErrorString, Result(Result error, const char** text))               \
  X(get_device, cuDeviceGet, Result(int* device, int index))                               \
  X(device_name, cuDeviceGetName, Result(char* name, int capacity, int device))            \
  X(device_memory, cuDeviceTotalMem_v2, Result(size_t* bytes, int device))                 \
  X(device_attribute, cuDeviceGetAttribute, Result(int* value, int attribute, int device)) \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Result(void** context, int device))  \
  X(get_context, cuCtxGetCurrent, Result(void** context))                                  \
  X(set_context, cuCtxSetCurrent, Result(void* context))                                   \
  X(pointer_attributes, cuPointerGetAttributes,                                            \
    Result(unsigned count, int* attributes, void** values, const void* memory))            \
  X(copy_rows, cuMemcpy2DAsync_v2, Result(const CudaRowCopy* copy, void* stream))          \
  X(kernel_attribute, cuFuncGetAttribute, Result(int* value, int attribute, void* kernel)) \
  X(set_kernel_attribute, cuFuncSetAttribute, Result(void* kernel, int attribute, int value))

// From CUDA 12.3. A driver that lacks them still serves.
#define SUBJIT_CUDA_STREAM_FUNCTIONS(X)                                                         \
  X(stream_id, cuStreamGetId, Result(void* stream, uint64_t* id))                               \
  X(capture_info, cuStreamGetCaptureInfo_v3,                                                    \
    Result(void* stream, int* status, uint64_t* id, void** graph, void* nodes, void* edges,     \
           size_t* count))                                                                      \
  X(create_object, cuUserObjectCreate,                                                          \
    Result(void** object, void* state, void (*release)(void*), unsigned count, unsigned flags)) \
  X(retain_object, cuGraphRetainUserObject,                                                     \
    Result(void* graph, void* object, unsigned count, unsigned flags))

// Of CUdevice_attribute.
inline constexpr int kCudaWarpSize = 10;
inline constexpr int kCudaCapabilityMajor = 75;
inline constexpr int kCudaCapabilityMinor = 76;
inline constexpr int kCudaSharedBytesOnRequest = 97;

// Of CUpointer_attribute.
inline constexpr int kCudaMemoryType = 2;

// Of CUfunction_attribute.
inline constexpr int kCudaStaticSharedBytes = 1;
inline constexpr int kCudaDynamicSharedLimit = 8;

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_CUDA_CUDA_DRIVER_H_
