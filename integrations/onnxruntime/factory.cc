// The plugin's entry points, and the factory that ONNX Runtime makes providers with.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "integrations/onnxruntime/api.h"
#include "integrations/onnxruntime/boundary.h"
#include "integrations/onnxruntime/gpu_memory.h"
#include "integrations/onnxruntime/provider.h"
#include "subjit/subjit.h"

namespace subjit::ort {
namespace {

const char* host_version = "";  // Such as "1.23.2".

// Offers ONNX Runtime one device. Without a GPU, that takes and gives host tensors, even if its
// "device" option names a GPU.
class Factory : public EpFactory {
 public:
  explicit Factory(std::optional<DLDevice> gpu)
      : gpu_(gpu), memory_(gpu ? MemoryInfoOf(*gpu) : nullptr) {
    GetName = [](const EpFactory*) noexcept -> const char* { return kProviderName; };
    GetVendor = [](const EpFactory*) noexcept { return "subjit"; };
    GetVendorId = [](const EpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const EpFactory*) noexcept { return subjit_version(); };
    GetSupportedDevices = Offer;
    CreateEp = CreateProvider;
    ReleaseEp = [](EpFactory*, Ep* ep) noexcept { delete static_cast<Provider*>(ep); };
    CreateAllocator = [](EpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         Allocator** allocator) noexcept {
      return Guard([&] { *allocator = NewForGpu<GpuAllocator>(self); });
    };
    ReleaseAllocator = [](EpFactory*, Allocator* allocator) noexcept {
      delete static_cast<GpuAllocator*>(allocator);
    };
    CreateDataTransfer = [](EpFactory* self, DataTransfer** transfer) noexcept {
      return Guard([&] { *transfer = NewForGpu<GpuTransfer>(self); });
    };
    IsStreamAware = [](const EpFactory*) noexcept { return false; };
    CreateSyncStreamForDevice = [](EpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** stream) noexcept -> Result {
      *stream = nullptr;
      return nullptr;
    };
  }

 private:
  template <typename T>
  static T* NewForGpu(const EpFactory* self) {
    const std::optional<DLDevice>& gpu = static_cast<const Factory*>(self)->gpu_;
    return gpu ? new T(*gpu) : nullptr;
  }

  // An offer names one of ONNX Runtime's hardware devices. That is always the CPU, since ONNX
  // Runtime finds no GPU in some containers, and does not number GPUs as their drivers do.
  static Result Offer(EpFactory* self, const OrtHardwareDevice* const* devices, size_t device_count,
                      OrtEpDevice** offers, size_t capacity, size_t* offer_count) noexcept {
    *offer_count = 0;
    const std::span all(devices, device_count);
    const auto cpu = std::ranges::find(all, HardwareType::kCpu, api.HardwareDevice_Type);
    if (capacity == 0 || cpu == all.end()) return nullptr;
    return Guard([&] {
      const Factory& factory = *static_cast<Factory*>(self);
      OrtKeyValuePairs* made = nullptr;
      api.CreateKeyValuePairs(&made);
      const Owned<OrtKeyValuePairs> options(made);
      if (factory.gpu_)
        api.AddKeyValuePair(options.get(), "device", GpuName(*factory.gpu_).c_str());
      ThrowIfFailed(api.CreateEpDevice(self, *cpu, nullptr, options.get(), offers));
      *offer_count = 1;
      if (factory.gpu_) {
        ThrowIfFailed(api.EpDevice_AddAllocatorInfo(offers[0], factory.memory_.get()));
      }
    });
  }

  static Result CreateProvider(EpFactory* self, const OrtHardwareDevice* const*,
                               const OrtKeyValuePairs* const*, size_t,
                               const OrtSessionOptions* settings, const OrtLogger* logger,
                               Ep** provider) noexcept {
    // Before 1.25, fused nodes in two of a model's graphs can get one name, which fails the
    // session.
    const bool claims_nested = strverscmp(host_version, "1.25") >= 0;
    return Guard([&] {
      *provider = new Provider(settings, logger, claims_nested, static_cast<Factory*>(self)->gpu_);
    });
  }

  const std::optional<DLDevice> gpu_;
  const Owned<OrtMemoryInfo> memory_;
};

// The GPU of a name such as "subjit.cuda:1". To offer every GPU instead would start the drivers in
// each process that registers the plugin, and a child that it forks could then not use them.
std::optional<DLDevice> GpuOfRegistration(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? std::nullopt : ParseGpu(name.substr(dot + 1));
}

}  // namespace

Result CreateEpFactories(const char* registered_name, const ApiBase* base,
                         const OrtLogger* /*logger*/, EpFactory** factories, size_t capacity,
                         size_t* count) {
  if (const Result failure = LoadApi(*base)) return failure;
  host_version = base->GetVersionString();
  *count = 0;
  if (capacity == 0) return nullptr;
  return Guard([&] {
    factories[0] = new Factory(GpuOfRegistration(registered_name));
    *count = 1;
  });
}

Result ReleaseEpFactory(EpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace subjit::ort
