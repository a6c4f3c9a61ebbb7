#include "runtime/device/gpu/memory_pool.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "support/status.h"

namespace subjit::gpu {
namespace {

// Keeps the search for a block short.
constexpr size_t kMaxIdleBlocks = 1024;

// Sizes are rounded up to a granule of at most an eighth of themselves, within these bounds.
constexpr int64_t kSmallestGranule = 256;
constexpr int64_t kLargestGranule = 2 << 20;

}  // namespace

absl::StatusOr<std::byte*> MemoryPool::Allocate(int64_t bytes, std::optional<void*> stream) {
  const int64_t block_size = BlockSize(bytes);
  const std::optional<StreamId> id =
      stream && !in_flight_.is_idle() ? in_flight_.IdOf(*stream) : std::nullopt;
  if (std::byte* memory = TakeIdle(block_size, id)) return memory;
  if (!in_flight_.is_idle()) {
    in_flight_.Reap();
    if (std::byte* memory = TakeIdle(block_size, id)) return memory;
  }
  return MakingRoom([&] {
    return driver_.On(device_, [&]() -> absl::StatusOr<std::byte*> {
      void* memory = nullptr;
      SUBJIT_RETURN_IF_ERROR(
          driver_.Check(driver_.api().allocate(&memory, block_size),
                        absl::StrCat("allocate ", bytes, " bytes on GPU ", device_)));
      return static_cast<std::byte*>(memory);
    });
  });
}

void MemoryPool::Free(std::byte* memory, int64_t bytes, const Fence& fence) {
  if (memory == nullptr) return;
  const int64_t block_size = BlockSize(bytes);
  if (block_size > idle_limit_ && in_flight_.HasPassed(fence)) return Release(memory);
  {
    const std::lock_guard lock(mutex_);
    idle_.push_back({.memory = memory, .bytes = block_size, .fence = fence});
    idle_bytes_ += block_size;
  }
  Trim();
}

void MemoryPool::Empty() {
  in_flight_.Await(nullptr);
  TrimTo(0);
}

int64_t MemoryPool::BlockSize(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);  // Drivers do not allocate nothing.
  if (bytes > idle_limit_) return bytes;
  const int64_t granule = std::clamp<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8,
                                              kSmallestGranule, kLargestGranule);
  return (bytes + granule - 1) / granule * granule;
}

std::byte* MemoryPool::TakeIdle(int64_t block_size, std::optional<StreamId> stream) {
  const std::lock_guard lock(mutex_);
  const auto block = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& idle) {
    return idle.bytes == block_size && in_flight_.HasPassed(idle.fence, stream);
  });
  if (block == idle_.rend()) return nullptr;
  std::byte* memory = block->memory;
  idle_.erase(std::next(block).base());
  idle_bytes_ -= block_size;
  return memory;
}

void MemoryPool::TrimTo(int64_t limit) {
  std::vector<Block> evicted;
  {
    const std::lock_guard lock(mutex_);
    const auto is_over = [&] {
      return idle_bytes_ > limit || idle_.size() - evicted.size() > kMaxIdleBlocks;
    };
    auto kept = idle_.begin();
    auto block = idle_.begin();
    for (; block != idle_.end() && is_over(); ++block) {
      if (in_flight_.HasPassed(block->fence)) {
        idle_bytes_ -= evicted.emplace_back(*block).bytes;
      } else {
        *kept++ = *block;
      }
    }
    idle_.erase(kept, block);
  }
  for (const Block& block : evicted) Release(block.memory);
}

}  // namespace subjit::gpu
