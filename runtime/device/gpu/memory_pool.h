// Keeps freed device memory for reuse: a driver takes tens of microseconds to allocate, and waits
// for the whole device to free.
//
// A block that is freed while calls are in flight has a fence. Until that has passed, it goes only
// to a stream whose order protects it, and is not given back to the driver.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_MEMORY_POOL_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_MEMORY_POOL_H_

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/device/gpu/driver.h"
#include "runtime/device/gpu/in_flight.h"

namespace subjit::gpu {

// May be used from many threads at once.
class MemoryPool {
 public:
  // Keeps at most `idle_limit` bytes that nothing uses, and lets the oldest go first. With a limit
  // of 0 sizes are not rounded up either, so a memory checker sees each buffer's true bounds.
  MemoryPool(const Driver& driver, int device, InFlight& in_flight, int64_t idle_limit)
      : driver_(driver), device_(device), in_flight_(in_flight), idle_limit_(idle_limit) {}
  ~MemoryPool() { Empty(); }

  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // With a stream, that stream's work may still be using the memory.
  absl::StatusOr<std::byte*> Allocate(int64_t bytes, std::optional<void*> stream = {});
  void Free(std::byte* memory, int64_t bytes, const Fence& fence);

  // Lets go of what is over the pool's bounds, as far as fences have passed.
  void Trim() { TrimTo(idle_limit_); }

  // Waits for the calls in flight, and lets all idle memory go.
  void Empty();

  // Returns `attempt()`, a StatusOr. If the device is out of memory, it lets all idle memory go and
  // tries once more.
  template <typename Attempt>
  std::invoke_result_t<Attempt> MakingRoom(const Attempt& attempt) {
    std::invoke_result_t<Attempt> outcome = attempt();
    if (!absl::IsResourceExhausted(outcome.status())) return outcome;
    Empty();
    return attempt();
  }

 private:
  struct Block {
    std::byte* memory;
    int64_t bytes;
    Fence fence;
  };

  int64_t BlockSize(int64_t bytes) const;
  std::byte* TakeIdle(int64_t block_size, std::optional<StreamId> stream);
  void TrimTo(int64_t limit);
  void Release(std::byte* memory) const { driver_.Release(device_, driver_.api().free, memory); }

  const Driver& driver_;
  const int device_;
  InFlight& in_flight_;
  const int64_t idle_limit_;

  std::mutex mutex_;
  std::vector<Block> idle_;  // The oldest first.
  int64_t idle_bytes_ = 0;
};

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_MEMORY_POOL_H_
