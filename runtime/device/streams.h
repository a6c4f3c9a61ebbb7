// What a GPU adds to a Device, for calls that return before their work is done. A `stream` is as in
// Queue. Thread-safe.

#ifndef SUBJIT_RUNTIME_DEVICE_STREAMS_H_
#define SUBJIT_RUNTIME_DEVICE_STREAMS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace subjit {

struct IndexFault;

// Whose queued calls they are.
class CallOwner {
 public:
  virtual ~CallOwner() = default;

  // The error for a fault whose code is not 0.
  virtual absl::Status DescribeFault(const IndexFault& fault) const = 0;
};

// It is set once a wait has reported a fault of a call that was given it.
using FaultFlag = std::shared_ptr<std::atomic<bool>>;

struct QueuedCall {
  std::shared_ptr<const CallOwner> owner;
  std::shared_ptr<const void> kept;        // What its work uses.
  const std::byte* status_word = nullptr;  // On the device. Null if there is none to report.
  FaultFlag fault_flag;                    // It may be null.
};

// `count` rows of `bytes` each. A pitch is the distance between rows, and is at least `bytes`.
struct RowCopy {
  std::byte* to;
  size_t to_pitch;
  const std::byte* from;
  size_t from_pitch;
  size_t bytes;
  size_t count;
};

class Streams {
 public:
  virtual ~Streams() = default;

  // Whether the stream records its work for a host's graph. Nothing may then wait for it.
  virtual bool IsCapturing(void* stream) = 0;

  // A stream of subjit's, which is ordered with no other and is never captured.
  virtual absl::StatusOr<void*> OwnStream() = 0;

  // As Device::Allocate, for memory that work on `stream` will be the first to use. The stream's
  // earlier work may still be using it.
  virtual absl::StatusOr<std::byte*> AllocateOn(void* stream, int64_t bytes) = 0;

  // As Device::Free, for memory that no other stream has used.
  virtual void FreeOn(void* stream, std::byte* memory, int64_t bytes) = 0;

  // Copies a few bytes to the device inside commands, so that the host's need not last.
  virtual absl::Status Write(void* stream, std::byte* to, std::span<const std::byte> bytes) = 0;

  // Queues a copy within the device.
  virtual absl::Status CopyRows(void* stream, const RowCopy& rows) = 0;

  // Holds the call until the work that is now on the stream is done, and then leaves its fault for
  // Device::Wait. The call is let go within a later method, on any thread.
  virtual absl::Status Track(void* stream, const QueuedCall& call) = 0;

  // Holds `kept` for as long as the graph that is being captured can run, and lets it go likewise.
  virtual void KeepWithCapture(void* stream, std::shared_ptr<const void> kept) = 0;

  // Waits for the tracked calls of `owner`, or for all if it is null. Faults stay unreported.
  virtual void Await(const CallOwner* owner) = 0;

  // Lets go of what is done, and waits for nothing.
  virtual void Reap() = 0;
};

// For what cannot be captured. `reason` is such as "an output is on the host".
inline absl::Status CannotCapture(const char* reason) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the stream is being captured into a graph, so nothing can wait for it, but ", reason));
}

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_STREAMS_H_
