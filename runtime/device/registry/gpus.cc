#include "runtime/device/registry/gpus.h"

#include "runtime/device/gpu/cuda/cuda_driver.h"
#include "runtime/device/gpu/gpu_device.h"
#include "runtime/device/gpu/hip/hip_driver.h"
#include "support/status.h"

namespace subjit {

using gpu::Driver;

// Drivers are never destroyed: a host may free tensors and code while it exits.
absl::StatusOr<const Driver*> DriverFor(Platform platform) {
  using Loaded = absl::StatusOr<std::unique_ptr<Driver>>;
  const auto view = [](const Loaded& driver) -> absl::StatusOr<const Driver*> {
    if (!driver.ok()) return driver.status();
    return driver->get();
  };
  switch (platform) {
    case Platform::kCuda: {
      static const Loaded* const cuda = new Loaded(gpu::LoadCudaDriver());
      return view(*cuda);
    }
    case Platform::kHip: {
      static const Loaded* const hip = new Loaded(gpu::LoadHipDriver());
      return view(*hip);
    }
    case Platform::kCpu:
      break;
  }
  return Internal("a CPU has no GPU driver");
}

absl::StatusOr<int> CountGpuDevices(Platform platform) {
  SUBJIT_ASSIGN_OR_RETURN(const Driver* driver, DriverFor(platform));
  return driver->device_count();
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpuDevice(Platform platform, int index) {
  SUBJIT_ASSIGN_OR_RETURN(const Driver* driver, DriverFor(platform));
  return MakeGpuDevice(platform, *driver, index);
}

}  // namespace subjit
