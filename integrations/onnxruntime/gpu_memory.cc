#include "integrations/onnxruntime/gpu_memory.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <exception>
#include <utility>

#include "integrations/onnxruntime/boundary.h"

namespace subjit::ort {
namespace {

struct Platform {
  std::string_view name;
  DLDeviceType type;
  uint32_t pci_vendor;
};

constexpr std::array<Platform, 2> kPlatforms = {
    {{"cuda", kDLCUDA, 0x10DE}, {"hip", kDLROCM, 0x1002}}};

const Platform& PlatformOf(DLDevice gpu) {
  return *std::ranges::find(kPlatforms, gpu.device_type, &Platform::type);
}

// As bytes, since ONNX Runtime also moves dtypes that subjit lacks.
void CopyBytes(Ort::ConstValue from, Ort::ConstValue to, void* stream) {
  const std::array<int64_t, 1> length = {static_cast<int64_t>(from.GetTensorSizeInBytes())};
  if (length[0] == 0) return;
  const auto view = [&](Ort::ConstValue value) {
    return View(value.GetTensorRawData(), DTypeOf<uint8_t>(), length,
                ToDevice(Ort::GetEpApi().Value_GetMemoryDevice(value)).value());
  };
  const DLTensor target = view(to);
  if (target.data == nullptr) {
    // An allocator cannot say why it gave nothing. Asking again does, unless memory has come free.
    Tensor::Allocate(target.dtype, length, target.device);
    throw Error(SUBJIT_RESOURCE_EXHAUSTED,
                "the GPU had no memory for a copy of " + std::to_string(length[0]) + " bytes");
  }
  Copy(view(from), target, stream);
}

}  // namespace

std::optional<DLDevice> ParseGpu(std::string_view name) {
  const size_t colon = name.find(':');
  const auto platform = std::ranges::find(kPlatforms, name.substr(0, colon), &Platform::name);
  if (platform == kPlatforms.end()) return std::nullopt;
  if (colon == std::string_view::npos) return DLDevice{platform->type, 0};
  int16_t index = 0;  // As wide as ONNX Runtime's.
  const char* const end = name.data() + name.size();
  const std::from_chars_result parsed = std::from_chars(name.data() + colon + 1, end, index);
  if (parsed.ec != std::errc() || parsed.ptr != end || index < 0) return std::nullopt;
  return DLDevice{platform->type, index};
}

std::string GpuName(DLDevice gpu) {
  return std::string(PlatformOf(gpu).name) + ":" + std::to_string(gpu.device_id);
}

std::optional<DLDevice> ToDevice(const OrtMemoryDevice* memory) {
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtMemoryInfoDeviceType type = api.MemoryDevice_GetDeviceType(memory);
  if (type == OrtMemoryInfoDeviceType_CPU ||
      api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
    return kHost;
  }
  const auto platform =
      std::ranges::find(kPlatforms, api.MemoryDevice_GetVendorId(memory), &Platform::pci_vendor);
  if (type != OrtMemoryInfoDeviceType_GPU || platform == kPlatforms.end()) return std::nullopt;
  return DLDevice{platform->type, static_cast<int>(api.MemoryDevice_GetDeviceId(memory))};
}

Ort::MemoryInfo MemoryInfoOf(DLDevice gpu) {
  return Ort::MemoryInfo("subjit", OrtMemoryInfoDeviceType_GPU, PlatformOf(gpu).pci_vendor,
                         gpu.device_id, OrtDeviceMemoryType_DEFAULT, /*alignment=*/0,
                         OrtDeviceAllocator);
}

GpuAllocator::GpuAllocator(DLDevice gpu)
    : OrtAllocator{.version = kApiVersion}, gpu_(gpu), info_(MemoryInfoOf(gpu)) {
  Alloc = [](OrtAllocator* self, size_t bytes) {
    return static_cast<GpuAllocator*>(self)->Allocate(bytes);
  };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* memory) {
    static_cast<GpuAllocator*>(self)->Release(memory);
  };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const GpuAllocator*>(self)->info_;
  };
}

void* GpuAllocator::Allocate(size_t bytes) noexcept {
  if (bytes == 0) return nullptr;
  try {
    Tensor block = Tensor::Allocate(DTypeOf<uint8_t>(), {static_cast<int64_t>(bytes)}, gpu_);
    void* const memory = block.data();
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(memory, std::move(block));
    return memory;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void GpuAllocator::Release(void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(memory);
}

GpuTransfer::GpuTransfer(DLDevice gpu)
    : OrtDataTransferImpl{.ort_version_supported = kApiVersion}, gpu_(gpu) {
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<GpuTransfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
               const OrtMemoryDevice* to) noexcept {
    const DLDevice own = static_cast<const GpuTransfer*>(self)->gpu_;
    const std::optional<DLDevice> source = ToDevice(from);
    const std::optional<DLDevice> target = ToDevice(to);
    return source && target && (SameDevice(*source, own) || SameDevice(*target, own));
  };
  CopyTensors = [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to,
                   OrtSyncStream** streams, size_t count) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        // Another provider on the same GPU may have a stream.
        const bool has_stream = streams != nullptr && streams[i] != nullptr;
        CopyBytes(Ort::ConstValue(from[i]), Ort::ConstValue(to[i]),
                  has_stream ? Ort::GetApi().SyncStream_GetHandle(streams[i]) : nullptr);
      }
    });
  };
}

}  // namespace subjit::ort
