// AMD's HIP runtime, from ROCm 5, 6 or 7.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_DRIVER_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/device/gpu/driver.h"

namespace subjit::gpu {

// A driver with at least one device, or Unavailable with the reason.
absl::StatusOr<std::unique_ptr<Driver>> LoadHipDriver();

// What follows is the rest of the binary interface, in view for the test that checks it.

// The fields that subjit reads of ROCm 5's hipDeviceProp_t. ROCm 6 laid the struct out anew, under
// the symbol hipGetDevicePropertiesR0600; the plain symbol fills in this layout in every version.
struct HipDeviceProperties {
  char name[256];
  size_t memory_bytes;
  std::byte skipped_before_wave_size[12];
  int wave_size;
  std::byte skipped_before_arch[116];
  char arch[256];
  std::byte rest[1396];  // With room to spare.
};

// X(member, symbol, type), beyond SUBJIT_GPU_FUNCTIONS.
#define SUBJIT_HIP_FUNCTIONS(X)                                                          \
  X(error_name, hipGetErrorName, const char*(Result error))                              \
  X(error_string, hipGetErrorString, const char*(Result error))                          \
  X(take_last_error, hipGetLastError, Result())                                          \
  X(version, hipRuntimeGetVersion, Result(int* version))                                 \
  X(get_device, hipGetDevice, Result(int* device))                                       \
  X(set_device, hipSetDevice, Result(int device))                                        \
  X(pinned_flags, hipHostGetFlags, Result(unsigned* flags, void* memory))                \
  X(copy_rows, hipMemcpy2DAsync,                                                         \
    Result(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t bytes, \
           size_t count, int kind, void* stream))                                        \
  X(properties, hipGetDeviceProperties, Result(HipDeviceProperties* properties, int device))

// Of hipMemcpyKind.
inline constexpr int kHipDeviceToDevice = 3;

// From ROCm 6.3, where the instances and launches of a graph hold its user objects.
#define SUBJIT_HIP_CAPTURE_FUNCTIONS(X)                                                         \
  X(capture_info, hipStreamGetCaptureInfo_v2,                                                   \
    Result(void* stream, int* status, uint64_t* id, void** graph, void* nodes, size_t* count))  \
  X(create_object, hipUserObjectCreate,                                                         \
    Result(void** object, void* state, void (*release)(void*), unsigned count, unsigned flags)) \
  X(retain_object, hipGraphRetainUserObject,                                                    \
    Result(void* graph, void* object, unsigned count, unsigned flags))

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_HIP_HIP_DRIVER_H_
