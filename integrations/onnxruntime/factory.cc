// The plugin's entry points, and the factory that ONNX Runtime makes providers with.

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "integrations/onnxruntime/boundary.h"
#include "integrations/onnxruntime/provider.h"
#include "subjit/subjit.h"

namespace subjit::ort {
namespace {

const char* host_version = "";  // Such as "1.23.2".

// The provider takes and gives host tensors, even if its "device" option names a GPU. To ONNX
// Runtime it is therefore one CPU device, with no allocators, copies or streams of its own.
OrtStatus* OfferCpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                    size_t device_count, OrtEpDevice** offers, size_t capacity,
                    size_t* offer_count) noexcept {
  *offer_count = 0;
  for (const OrtHardwareDevice* device : std::span(devices, device_count)) {
    if (capacity == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU)
      continue;
    return Guard([&] {
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, offers));
      *offer_count = 1;
    });
  }
  return nullptr;
}

OrtStatus* CreateProvider(OrtEpFactory*, const OrtHardwareDevice* const*,
                          const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* settings,
                          const OrtLogger* logger, OrtEp** provider) noexcept {
  // Before 1.25, fused nodes in two of a model's graphs can get one name, which fails the session.
  const bool claims_nested = strverscmp(host_version, "1.25") >= 0;
  return Guard([&] { *provider = new Provider(settings, logger, claims_nested); });
}

template <typename T>
OrtStatus* GiveNone(T** result) {
  *result = nullptr;
  return nullptr;
}

// It has no state, so every registration shares it.
constinit OrtEpFactory factory = {
    .ort_version_supported = kApiVersion,
    .GetName = [](const OrtEpFactory*) noexcept -> const char* { return kProviderName; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "subjit"; },
    .GetSupportedDevices = OfferCpu,
    .CreateEp = CreateProvider,
    .ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<Provider*>(ep); },
    .GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; },
    .GetVersion = [](const OrtEpFactory*) noexcept { return subjit_version(); },
    .CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                          OrtAllocator** allocator) noexcept { return GiveNone(allocator); },
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {},
    .CreateDataTransfer =
        [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept { return GiveNone(transfer); },
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; },
    .CreateSyncStreamForDevice =
        [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
           OrtSyncStreamImpl** stream) noexcept { return GiveNone(stream); },
};

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t capacity, size_t* count) {
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "subjit needs ONNX Runtime 1.23 or later");
  }
  Ort::InitApi(api);
  host_version = base->GetVersionString();
  *count = 0;
  if (capacity > 0) factories[(*count)++] = &factory;
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) {
  return nullptr;
}

}  // namespace subjit::ort
