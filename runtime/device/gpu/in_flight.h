// The calls on a device that have returned with their work unfinished.
//
// Each has a serial number and an event. When the event is done the call is retired: what it kept
// is let go, and its fault is left with its stream. No thread watches for that. It is noticed by
// every few calls, by waits, and when the pool wants a block back.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_IN_FLIGHT_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_IN_FLIGHT_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/device/gpu/driver.h"
#include "runtime/device/streams.h"

namespace subjit::gpu {

// The calls that may be using a block of memory: those up to a serial number, on one stream or all.
struct Fence {
  uint64_t serial = 0;
  std::optional<StreamId> stream;
};

// May be used from many threads at once. Retiring a call frees memory and may run a host's code, so
// the methods that do so must be called with no lock held.
class InFlight {
 public:
  InFlight(const Driver& driver, int device) : driver_(driver), device_(device) {}
  ~InFlight();

  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;

  // These retire calls, and are as in Streams.
  absl::Status Track(void* stream, const QueuedCall& call);
  void Await(const CallOwner* owner);
  void Reap();
  void KeepWithCapture(void* stream, std::shared_ptr<const void> kept);

  // Whether there is no call, no fault and nothing else to reap. It takes no lock.
  bool is_idle() const { return streams_in_use_ == 0 && !graveyard_->is_occupied; }

  // Nothing if the device cannot be reached.
  std::optional<StreamId> IdOf(void* stream) const;

  // What covers the calls so far: all of them, or those of one stream.
  Fence FenceOfAll() const { return {streams_in_use_ == 0 ? 0 : newest_.load()}; }
  Fence FenceOf(void* stream) const;

  // Whether the fence's calls have been retired, but for those on `next_user`.
  bool HasPassed(const Fence& fence, std::optional<StreamId> next_user = {}) const;

  // Retires the calls of a fence that has a stream, given that they are done.
  void Retire(const Fence& fence);

  absl::Status TakeFault(StreamId id);

 private:
  using Event = std::shared_ptr<void>;  // A thread that waits for one holds a copy.

  struct Record {
    uint64_t serial;
    Event event;
    IndexFault* fault;  // In pinned memory, or null.
    QueuedCall call;
  };

  // It exists while it has records or a fault.
  struct Stream {
    void* handle = nullptr;  // The host may have destroyed it.
    std::deque<Record> records;
    absl::Status fault;
    std::vector<FaultFlag> fault_flags;  // To be set when that is taken.
  };

  // Where a driver's thread leaves what a graph kept, since that thread may free nothing.
  struct Graveyard {
    std::mutex mutex;
    std::vector<std::shared_ptr<const void>> kept;
    std::atomic<bool> is_occupied = false;
  };

  // Declared before a lock is taken, so that it is destroyed after the lock is released.
  using Retired = std::vector<QueuedCall>;

  // These require the lock, and the first three the device.
  absl::Status Append(void* stream, const QueuedCall& call);
  absl::Status Replenish(bool needs_fault_slot);
  size_t CountDone(const Stream& stream) const;
  void RetireFirst(size_t count, Stream& stream, Retired& retired);
  void ForgetUnusedStreams();

  // The event of the last call of `owner`, up to `serial`, on some stream that has one.
  Event FindEvent(const CallOwner* owner, uint64_t serial) const;

  const Driver& driver_;
  const int device_;
  const std::shared_ptr<Graveyard> graveyard_ = std::make_shared<Graveyard>();

  mutable std::mutex mutex_;
  std::map<StreamId, Stream> streams_;
  std::atomic<size_t> streams_in_use_ = 0;
  std::atomic<uint64_t> newest_ = 0;
  std::vector<Event> free_events_;
  std::vector<IndexFault*> free_fault_slots_;
  std::vector<void*> pinned_;
};

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_IN_FLIGHT_H_
