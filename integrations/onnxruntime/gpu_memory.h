// A GPU's memory as ONNX Runtime sees it. With these, it keeps the values between fused nodes on
// the GPU, and copies only those that its own nodes or the caller need on the host.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_GPU_MEMORY_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_GPU_MEMORY_H_

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "integrations/onnxruntime/api.h"
#include "subjit/subjit.hpp"

namespace subjit::ort {

// From "cuda", "hip:1" and the like. Nothing if `name` is not a GPU's.
std::optional<DLDevice> ParseGpu(std::string_view name);

// With its index, as the "device" option takes it.
std::string GpuName(DLDevice gpu);

inline bool SameDevice(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

// Nothing if it is memory that subjit cannot reach.
std::optional<DLDevice> ToDevice(const OrtMemoryDevice* memory);

Owned<OrtMemoryInfo> MemoryInfoOf(DLDevice gpu);

// Allocates from subjit's pool, on any thread. It gives null if the GPU has no memory for it.
class GpuAllocator : public Allocator {
 public:
  explicit GpuAllocator(DLDevice gpu);

 private:
  void* Allocate(size_t bytes) noexcept;
  void Release(void* memory) noexcept;

  const DLDevice gpu_;
  const Owned<OrtMemoryInfo> info_;
  std::mutex mutex_;
  std::unordered_map<void*, Tensor> blocks_;
};

// Copies between a GPU and itself, another GPU or the host, and waits. Its `Release` deletes it.
class GpuTransfer : public DataTransfer {
 public:
  explicit GpuTransfer(DLDevice gpu);

 private:
  const DLDevice gpu_;
};

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_GPU_MEMORY_H_
