// What the runtime needs of a CPU or a GPU: memory, loaded code, and a queue to run it on.

#ifndef SUBJIT_RUNTIME_DEVICE_DEVICE_H_
#define SUBJIT_RUNTIME_DEVICE_DEVICE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/program/program.h"
#include "compiler/target/target.h"

namespace subjit {

class Interrupt;
class ParallelFor;
class Peers;
struct KernelTime;

// Where one call's work goes.
struct Queue {
  void* stream = nullptr;          // GPU: the host's stream, or null for the default one.
  ParallelFor* threads = nullptr;  // For CPU kernels and large copies. It may be null.
  std::vector<KernelTime>* profile = nullptr;
  Interrupt* interrupt = nullptr;  // Asked between steps. It may be null.
  bool is_captured = false;  // The stream records its work for a host's graph, and runs none of it.
  Peers* peers = nullptr;    // The other ranks, for a program that is one rank's.
};

// A module's code on a device. Destroying it frees the code.
class LoadedModule {
 public:
  virtual ~LoadedModule() = default;

  // The handle that Device::Launch takes, valid while the module lives.
  virtual absl::StatusOr<void*> Find(const std::string& symbol) const = 0;
};

// A step that is no kernel of a module. It may be run from many threads at once.
class LoadedRoutine {
 public:
  virtual ~LoadedRoutine() = default;

  // It is ordered on the queue, as Device::Launch is.
  virtual absl::Status Run(std::span<void* const> buffers, const Queue& queue) const = 0;
};

class Replay;
class Streams;

// Devices live until the process ends, and may be used from many threads at once. No call leaves
// the calling thread with another current GPU than it had.
class Device {
 public:
  virtual ~Device() = default;

  virtual const Target& target() const = 0;
  virtual int index() const = 0;
  virtual std::string name() const = 0;

  virtual absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const Module& module) = 0;

  // For a library's routine.
  virtual absl::StatusOr<std::unique_ptr<LoadedRoutine>> LoadRoutine(const LibraryCall& /*call*/) {
    return absl::UnimplementedError("this device has no libraries");
  }

  // Pooled, and aligned to kBufferAlignment. Free only what no work uses, other than that of calls
  // which Streams tracks.
  virtual absl::StatusOr<std::byte*> Allocate(int64_t bytes) = 0;
  virtual void Free(std::byte* memory, int64_t bytes) = 0;

  // Returns the pool's idle memory to the system.
  virtual void Trim() {}

  // The pool is trimmed when its last user goes.
  void AddUser() { ++users_; }
  void RemoveUser() {
    if (--users_ == 0) Trim();
  }
  bool has_users() const { return users_ > 0; }

  // These are ordered on the queue, and complete by the time Wait returns. Host memory must stay
  // valid until then.
  enum class Direction : uint8_t { kToDevice, kToHost, kOnDevice };
  virtual absl::Status Copy(Direction direction, void* to, const void* from, int64_t bytes,
                            const Queue& queue) = 0;
  virtual absl::Status Launch(void* kernel, const Step& step, std::span<void* const> buffers,
                              const Queue& queue) = 0;

  // It also returns, once, the first fault of the stream's tracked calls.
  virtual absl::Status Wait(const Queue& queue) = 0;

  // As Wait, but it leaves that fault for the next Wait.
  virtual absl::Status Drain(const Queue& queue) { return Wait(queue); }

  // Null on a CPU.
  virtual Streams* streams() { return nullptr; }

  // Null if nothing would be gained. `kernels` is indexed by KernelLaunch::kernel, and no step is a
  // routine. Both must outlive it.
  virtual std::unique_ptr<Replay> MakeReplay(std::span<const Step> steps,
                                             std::span<void* const> kernels) = 0;

 private:
  std::atomic<int> users_ = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_DEVICE_H_
