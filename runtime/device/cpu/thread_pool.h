// subjit's own threads, built for kernels that last microseconds and follow each other closely.
//
// Thread t starts on the t-th contiguous share of the tasks, so consecutive kernels find their data
// in the same core's cache, and then helps its neighbours. The caller is thread 0. It never waits
// for a worker to arrive, only for tasks under way, so a sleeping or descheduled worker costs no
// more than its help. Workers start with the first Run, spin for a moment after each, then sleep.
//
// While one Run has the workers, any other runs on its caller's thread. A forked child starts
// workers of its own.

#ifndef SUBJIT_RUNTIME_DEVICE_CPU_THREAD_POOL_H_
#define SUBJIT_RUNTIME_DEVICE_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/device/parallel_for.h"

namespace subjit {

inline constexpr int kMaxThreads = 4096;

class ThreadPool final : public ParallelFor {
 public:
  explicit ThreadPool(int thread_count);
  ~ThreadPool() override;

  // The process's one pool of this size, which lives for ever. 0 stands for AvailableCores().
  static ThreadPool& Shared(int thread_count);

  int thread_count() const override { return thread_count_; }
  void Run(int64_t count, Task task, void* state) override;

 private:
  class Crew;

  // Forgets a crew whose threads stayed behind in the parent process.
  void AbandonIfForked();

  const int thread_count_;

  // 0 while free, and otherwise which process holds the pool, so that a child can tell a holder
  // that it does not have.
  std::atomic<uint32_t> holder_ = 0;
  std::unique_ptr<Crew> crew_;  // For the holder alone.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_CPU_THREAD_POOL_H_
