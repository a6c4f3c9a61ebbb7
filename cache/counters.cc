#include "cache/counters.h"

#include <atomic>
#include <cstddef>

namespace subjit {
namespace {

static_assert([] {
  for (size_t i = 0; i < kCounters.size(); ++i) {
    if (static_cast<size_t>(kCounters[i].counter) != i) return false;
  }
  return true;
}());

// Threads count on cache lines of their own, since every launch counts.
struct alignas(64) Stripe {
  std::array<std::atomic<int64_t>, kCounters.size()> counts;
};

std::array<Stripe, 64> stripes;

Stripe& ThisThreadsStripe() {
  static std::atomic<size_t> threads = 0;
  thread_local Stripe& stripe = stripes[threads++ % stripes.size()];
  return stripe;
}

}  // namespace

void Count(Counter counter, int64_t amount) {
  const auto index = static_cast<size_t>(counter);
  ThisThreadsStripe().counts[index].fetch_add(amount, std::memory_order_relaxed);
}

double ReadCounter(Counter counter) {
  const auto index = static_cast<size_t>(counter);
  int64_t sum = 0;
  for (const Stripe& stripe : stripes) sum += stripe.counts[index].load(std::memory_order_relaxed);
  return static_cast<double>(sum) * kCounters[index].unit;
}

}  // namespace subjit
