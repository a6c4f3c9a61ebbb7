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
void CopyBytes(const OrtValue* from, const OrtValue* to, void* stream) {
  const std::array<int64_t, 1> length = {
      static_cast<int64_t>(Query(api.GetTensorSizeInBytes, from))};
  if (length[0] == 0) return;
  const auto view = [&](const OrtValue* value) {
    return View(Query(api.GetTensorData, value), DTypeOf<uint8_t>(), length,
                ToDevice(api.Value_GetMemoryDevice(value)).value());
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
  const DeviceType type = api.MemoryDevice_GetDeviceType(memory);
  if (type == DeviceType::kCpu ||
      api.MemoryDevice_GetMemoryType(memory) == MemoryType::kHostAccessible) {
    return kHost;
  }
  const auto platform =
      std::ranges::find(kPlatforms, api.MemoryDevice_GetVendorId(memory), &Platform::pci_vendor);
  if (type != DeviceType::kGpu || platform == kPlatforms.end()) return std::nullopt;
  return DLDevice{platform->type, static_cast<int>(api.MemoryDevice_GetDeviceId(memory))};
}

Owned<OrtMemoryInfo> MemoryInfoOf(DLDevice gpu) {
  return Owned<OrtMemoryInfo>(Query(api.CreateMemoryInfo_V2, "subjit", DeviceType::kGpu,
                                    PlatformOf(gpu).pci_vendor, gpu.device_id, MemoryType::kDefault,
                                    /*alignment=*/0, AllocatorType::kDevice));
}

GpuAllocator::GpuAllocator(DLDevice gpu) : gpu_(gpu), info_(MemoryInfoOf(gpu)) {
  Alloc = [](Allocator* self, size_t bytes) {
    return static_cast<GpuAllocator*>(self)->Allocate(bytes);
  };
  Reserve = Alloc;
  Free = [](Allocator* self, void* memory) { static_cast<GpuAllocator*>(self)->Release(memory); };
  Info = [](const Allocator* self) -> const OrtMemoryInfo* {
    return static_cast<const GpuAllocator*>(self)->info_.get();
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

GpuTransfer::GpuTransfer(DLDevice gpu) : gpu_(gpu) {
  Release = [](DataTransfer* self) noexcept { delete static_cast<GpuTransfer*>(self); };
  CanCopy = [](const DataTransfer* self, const OrtMemoryDevice* from,
               const OrtMemoryDevice* to) noexcept {
    const DLDevice own = static_cast<const GpuTransfer*>(self)->gpu_;
    const std::optional<DLDevice> source = ToDevice(from);
    const std::optional<DLDevice> target = ToDevice(to);
    return source && target && (SameDevice(*source, own) || SameDevice(*target, own));
  };
  CopyTensors = [](DataTransfer*, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                   size_t count) noexcept {
    return Guard([&] {
      for (size_t i = 0; i < count; ++i) {
        // Another provider on the same GPU may have a stream.
        const bool has_stream = streams != nullptr && streams[i] != nullptr;
        CopyBytes(from[i], to[i], has_stream ? api.SyncStream_GetHandle(streams[i]) : nullptr);
      }
    });
  };
}

}  // namespace subjit::ort
