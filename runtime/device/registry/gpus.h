// NVIDIA and AMD GPUs. `platform` is kCuda or kHip.
//
// The first call for a platform loads and initializes its driver, and the outcome stands for the
// life of the process. These may be called from many threads at once.

#ifndef SUBJIT_RUNTIME_DEVICE_REGISTRY_GPUS_H_
#define SUBJIT_RUNTIME_DEVICE_REGISTRY_GPUS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/target/target.h"
#include "runtime/device/device.h"

namespace subjit {

namespace gpu {
class Driver;
}  // namespace gpu

absl::StatusOr<const gpu::Driver*> DriverFor(Platform platform);

// How many devices the driver shows: at least one. Otherwise Unavailable, with the reason.
absl::StatusOr<int> CountGpuDevices(Platform platform);

// A new Device, with a memory pool of its own.
absl::StatusOr<std::unique_ptr<Device>> OpenGpuDevice(Platform platform, int index);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_REGISTRY_GPUS_H_
