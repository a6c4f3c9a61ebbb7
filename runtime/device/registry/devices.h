// Finding and opening devices. Thread-safe.

#ifndef SUBJIT_RUNTIME_DEVICE_REGISTRY_DEVICES_H_
#define SUBJIT_RUNTIME_DEVICE_REGISTRY_DEVICES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/target/target.h"
#include "runtime/device/device.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// The device, which lives until the process ends, or why it cannot be used.
absl::StatusOr<Device*> OpenDevice(DeviceId id);

// Waits for all work on a GPU's stream. It returns, once, the first fault of the calls that were
// queued there with Completion::kSubjitWaits.
absl::Status WaitForStream(DeviceId id, void* stream);

// Returns the idle memory of every open device to the system. It waits for queued calls.
void TrimPools();

inline DeviceId IdOf(const Device& device) { return {device.target().platform, device.index()}; }

inline Device::Direction DirectionOf(DeviceId from, DeviceId to) {
  if (from.is_gpu() == to.is_gpu()) return Device::Direction::kOnDevice;
  return to.is_gpu() ? Device::Direction::kToDevice : Device::Direction::kToHost;
}

struct DeviceReport {
  std::string id;       // As the "device" option takes it: "cpu", "cuda:0", "hip", "reference".
  absl::Status status;  // Why it cannot be used, in which case the rest is empty.
  std::string name;     // "NVIDIA H100"
  std::string arch;     // "sm_90"
};

// Every usable device, and one report for each platform that has none.
std::vector<DeviceReport> QueryDevices();

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_REGISTRY_DEVICES_H_
