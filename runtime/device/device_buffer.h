#ifndef SUBJIT_RUNTIME_DEVICE_DEVICE_BUFFER_H_
#define SUBJIT_RUNTIME_DEVICE_DEVICE_BUFFER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/device/device.h"
#include "support/status.h"

namespace subjit {

struct DeviceBufferDeleter {
  Device* device = nullptr;
  int64_t bytes = 0;
  void operator()(std::byte* memory) const {
    device->Free(memory, bytes);
    if (!device->has_users()) device->Trim();  // An output may outlive every launch.
  }
};

// Memory from a device's pool. It must outlive the work that uses it, as Device::Free says.
using DeviceBuffer = std::unique_ptr<std::byte, DeviceBufferDeleter>;

// Even an empty buffer has an address.
inline absl::StatusOr<DeviceBuffer> AllocateBuffer(Device& device, int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  SUBJIT_ASSIGN_OR_RETURN(std::byte* const memory, device.Allocate(bytes));
  return DeviceBuffer(memory, {&device, bytes});
}

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_DEVICE_BUFFER_H_
