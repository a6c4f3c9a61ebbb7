#ifndef SUBJIT_RUNTIME_DEVICE_GPU_GPU_STREAMS_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_GPU_STREAMS_H_

#include <mutex>

#include "runtime/device/gpu/driver.h"
#include "runtime/device/gpu/in_flight.h"
#include "runtime/device/gpu/memory_pool.h"
#include "runtime/device/streams.h"

namespace subjit::gpu {

class GpuStreams final : public Streams {
 public:
  GpuStreams(const Driver& driver, int device, InFlight& in_flight, MemoryPool& pool)
      : driver_(driver), device_(device), in_flight_(in_flight), pool_(pool) {}
  ~GpuStreams() override;

  GpuStreams(const GpuStreams&) = delete;
  GpuStreams& operator=(const GpuStreams&) = delete;

  bool IsCapturing(void* stream) override;
  absl::StatusOr<void*> OwnStream() override;
  absl::Status CopyRows(void* stream, const RowCopy& rows) override;
  absl::Status Write(void* stream, std::byte* to, std::span<const std::byte> bytes) override;

  absl::StatusOr<std::byte*> AllocateOn(void* stream, int64_t bytes) override {
    return pool_.Allocate(bytes, stream);
  }
  void FreeOn(void* stream, std::byte* memory, int64_t bytes) override {
    pool_.Free(memory, bytes, in_flight_.FenceOf(stream));
  }

  absl::Status Track(void* stream, const QueuedCall& call) override {
    return in_flight_.Track(stream, call);
  }
  void KeepWithCapture(void* stream, std::shared_ptr<const void> kept) override {
    in_flight_.KeepWithCapture(stream, std::move(kept));
  }
  void Await(const CallOwner* owner) override {
    in_flight_.Await(owner);
    pool_.Trim();
  }
  void Reap() override { in_flight_.Reap(); }

 private:
  const Driver& driver_;
  const int device_;
  InFlight& in_flight_;
  MemoryPool& pool_;

  std::mutex mutex_;
  void* own_stream_ = nullptr;
};

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_GPU_STREAMS_H_
