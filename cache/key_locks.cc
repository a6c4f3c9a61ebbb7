#include "cache/key_locks.h"

#include <algorithm>
#include <utility>

namespace subjit {

KeyLocks::Held::Held(KeyLocks& locks, std::vector<Digest> keys)
    : locks_(locks), keys_(std::move(keys)) {
  const auto is_held = [&](const Digest& key) { return locks_.held_.contains(key); };
  std::unique_lock lock(locks_.mutex_);
  locks_.released_.wait(lock, [&] { return std::ranges::none_of(keys_, is_held); });
  locks_.held_.insert(keys_.begin(), keys_.end());
}

KeyLocks::Held::~Held() {
  const std::lock_guard lock(locks_.mutex_);
  for (const Digest& key : keys_) locks_.held_.erase(key);
  locks_.released_.notify_all();
}

}  // namespace subjit
