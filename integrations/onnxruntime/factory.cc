// The plugin's entry points, and the factory that ONNX Runtime makes providers with.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "integrations/onnxruntime/boundary.h"
#include "integrations/onnxruntime/gpu_memory.h"
#include "integrations/onnxruntime/provider.h"
#include "subjit/subjit.h"

namespace subjit::ort {
namespace {

const char* host_version = "";  // Such as "1.23.2".

// Offers ONNX Runtime one device. Without a GPU, that takes and gives host tensors, even if its
// "device" option names a GPU.
class Factory : public OrtEpFactory {
 public:
  explicit Factory(std::optional<DLDevice> gpu)
      : OrtEpFactory{.ort_version_supported = kApiVersion},
        gpu_(gpu),
        memory_(gpu ? MemoryInfoOf(*gpu) : Ort::MemoryInfo(nullptr)) {
    GetName = [](const OrtEpFactory*) noexcept -> const char* { return kProviderName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "subjit"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return subjit_version(); };
    GetSupportedDevices = Offer;
    CreateEp = CreateProvider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); };
    CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept {
      return Guard([&] { *allocator = NewForGpu<GpuAllocator>(self); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<GpuAllocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
      return Guard([&] { *transfer = NewForGpu<GpuTransfer>(self); });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                   OrtSyncStreamImpl** stream) noexcept -> OrtStatus* {
      *stream = nullptr;
      return nullptr;
    };
  }

 private:
  template <typename T>
  static T* NewForGpu(const OrtEpFactory* self) {
    const std::optional<DLDevice>& gpu = static_cast<const Factory*>(self)->gpu_;
    return gpu ? new T(*gpu) : nullptr;
  }

  // An offer names one of ONNX Runtime's hardware devices. That is always the CPU, since ONNX
  // Runtime finds no GPU in some containers, and does not number GPUs as their drivers do.
  static OrtStatus* Offer(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                          size_t device_count, OrtEpDevice** offers, size_t capacity,
                          size_t* offer_count) noexcept {
    *offer_count = 0;
    const std::span all(devices, device_count);
    const auto cpu =
        std::ranges::find(all, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
    if (capacity == 0 || cpu == all.end()) return nullptr;
    return Guard([&] {
      const Factory& factory = *static_cast<Factory*>(self);
      Ort::KeyValuePairs options;
      if (factory.gpu_) options.Add("device", GpuName(*factory.gpu_).c_str());
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, *cpu, nullptr, options, offers));
      *offer_count = 1;
      if (factory.gpu_) {
        Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(offers[0], factory.memory_));
      }
    });
  }

  static OrtStatus* CreateProvider(OrtEpFactory* self, const OrtHardwareDevice* const*,
                                   const OrtKeyValuePairs* const*, size_t,
                                   const OrtSessionOptions* settings, const OrtLogger* logger,
                                   OrtEp** provider) noexcept {
    // Before 1.25, fused nodes in two of a model's graphs can get one name, which fails the
    // session.
    const bool claims_nested = strverscmp(host_version, "1.25") >= 0;
    return Guard([&] {
      *provider = new Provider(settings, logger, claims_nested, static_cast<Factory*>(self)->gpu_);
    });
  }

  const std::optional<DLDevice> gpu_;
  const Ort::MemoryInfo memory_;
};

// The GPU of a name such as "subjit.cuda:1". To offer every GPU instead would start the drivers in
// each process that registers the plugin, and a child that it forks could then not use them.
std::optional<DLDevice> GpuOfRegistration(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? std::nullopt : ParseGpu(name.substr(dot + 1));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* registered_name, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t capacity, size_t* count) {
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "subjit needs ONNX Runtime 1.23 or later");
  }
  Ort::InitApi(api);
  host_version = base->GetVersionString();
  *count = 0;
  if (capacity == 0) return nullptr;
  return Guard([&] {
    factories[0] = new Factory(GpuOfRegistration(registered_name));
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace subjit::ort
