#include "cache/memory_tier.h"

#include <iterator>
#include <utility>

#include "cache/counters.h"

namespace subjit {

std::shared_ptr<const void> MemoryTier::FindUntyped(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->value;
}

void MemoryTier::Insert(const Digest& key, std::shared_ptr<const void> value, int64_t bytes) {
  Entries removed;
  const std::lock_guard lock(mutex_);
  if (const auto found = index_.find(key); found != index_.end()) Remove(found->second, removed);
  while (!entries_.empty() && bytes_ + bytes > byte_limit_) {
    Remove(std::prev(entries_.end()), removed);
    Count(Counter::kEvictions);
  }
  entries_.push_front({key, std::move(value), bytes});
  index_.emplace(key, entries_.begin());
  bytes_ += bytes;
  Count(Counter::kMemoryCacheBytes, bytes);
}

void MemoryTier::Clear() {
  Entries removed;
  const std::lock_guard lock(mutex_);
  while (!entries_.empty()) Remove(entries_.begin(), removed);
}

int64_t MemoryTier::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void MemoryTier::Remove(Entries::iterator entry, Entries& removed) {
  bytes_ -= entry->bytes;
  Count(Counter::kMemoryCacheBytes, -entry->bytes);
  index_.erase(entry->key);
  removed.splice(removed.end(), entries_, entry);
}

}  // namespace subjit
