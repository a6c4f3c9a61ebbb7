// A lock per key, so that one thread makes a value while others wait for that value alone.
//
//   const KeyLocks::Held held(locks, {key});
//   if (!Find(key)) Insert(key, Make());
//
// Nothing records a failure: the next thread to take the lock tries for itself.

#ifndef SUBJIT_CACHE_KEY_LOCKS_H_
#define SUBJIT_CACHE_KEY_LOCKS_H_

#include <condition_variable>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "support/digest.h"

namespace subjit {

class KeyLocks {
 public:
  class Held {
   public:
    // Takes all the keys at once, so that overlapping sets cannot deadlock.
    Held(KeyLocks& locks, std::vector<Digest> keys);
    ~Held();

    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

   private:
    KeyLocks& locks_;
    std::vector<Digest> keys_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  absl::flat_hash_set<Digest> held_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_KEY_LOCKS_H_
