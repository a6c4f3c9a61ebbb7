#include "runtime/device/registry/devices.h"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/device/cpu/cpu_device.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/gpus.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::StatusOr<Device*> OpenCpu() {
  SUBJIT_ASSIGN_OR_RETURN(Target target, ParseTarget(Platform::kCpu, ""));
  return MakeCpuDevice(std::move(target)).release();
}

struct OpenGpus {
  std::mutex mutex;
  std::map<std::pair<Platform, int>, std::unique_ptr<Device>> devices;
};

OpenGpus& TheOpenGpus() {
  static auto* const gpus = new OpenGpus;
  return *gpus;
}

absl::StatusOr<Device*> OpenGpu(DeviceId id) {
  auto& [mutex, opened] = TheOpenGpus();
  const std::lock_guard lock(mutex);
  const std::pair key(id.platform, id.index);
  if (!opened.contains(key)) {
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, OpenGpuDevice(id.platform, id.index));
    opened.emplace(key, std::move(device));
  }
  return opened.at(key).get();
}

DeviceReport Report(DeviceId id) {
  const absl::StatusOr<Device*> device = OpenDevice(id);
  if (!device.ok()) return {.id = ToString(id), .status = device.status()};
  return {.id = ToString(id), .name = (*device)->name(), .arch = (*device)->target().arch};
}

}  // namespace

absl::StatusOr<Device*> OpenDevice(DeviceId id) {
  if (id.is_gpu()) return OpenGpu(id);
  static const auto* const cpu = new absl::StatusOr<Device*>(OpenCpu());
  return *cpu;
}

absl::Status WaitForStream(DeviceId id, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(id));
  return device->Wait({.stream = stream});
}

void TrimPools() {
  std::vector<Device*> gpus;
  {
    auto& [mutex, opened] = TheOpenGpus();
    const std::lock_guard lock(mutex);
    for (const auto& [key, device] : opened) gpus.push_back(device.get());
  }
  for (Device* const gpu : gpus) gpu->Trim();  // It may run a host's deleter.
  MemoryPool::Shared().Trim();
}

std::vector<DeviceReport> QueryDevices() {
  std::vector<DeviceReport> reports = {Report({})};
  for (const Platform platform : {Platform::kCuda, Platform::kHip}) {
    const absl::StatusOr<int> count = CountGpuDevices(platform);
    if (!count.ok()) reports.push_back({.id = Name(platform), .status = count.status()});
    for (int i = 0; i < count.value_or(0); ++i) reports.push_back(Report({platform, i}));
  }
  reports.push_back({.id = "reference", .name = "the reference evaluator"});
  return reports;
}

}  // namespace subjit
