// The work that one call puts on a device's queue, and the temporary memory that it uses.

#ifndef SUBJIT_RUNTIME_LAUNCH_SUBMISSION_H_
#define SUBJIT_RUNTIME_LAUNCH_SUBMISSION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ir/index_fault.h"
#include "graph/graph.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/device.h"
#include "runtime/device/device_buffer.h"
#include "runtime/launch/call_context.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Executable;
class QueuedCalls;

class Submission {
 public:
  // It waits for its work, unless Begin says otherwise.
  Submission(Device& device, const Queue& queue, ScratchAllocator* scratch = nullptr)
      : device_(device), streams_(device.streams()), queue_(queue), scratch_(scratch) {}

  // A call that fails midway waits here, so that no queued work outlives its memory.
  ~Submission();

  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  // Comes first in a host's call. `code` holds all that the work uses besides tensors. All three
  // must outlive the submission.
  absl::Status Begin(const CallContext& context, const std::shared_ptr<QueuedCalls>& calls,
                     const std::shared_ptr<const Executable>& code);

  const Queue& queue() const { return queue_; }

  // Makes a queued call wait, or fails if it is captured. `reason` is as for CannotCapture.
  absl::Status RequireWait(const char* reason);

  // The most that one allocation, or the status word, takes of a host's scratch memory, and what to
  // ask for when they come to `total`.
  static int64_t ScratchFor(int64_t bytes);
  static int64_t RequestFor(int64_t total) { return total == 0 ? 0 : total + kBufferAlignment; }

  // If the host supplies scratch memory, the first allocation asks once for all that the call
  // needs.
  bool has_host_scratch() const { return scratch_ != nullptr; }
  void ExpectScratch(int64_t request) { scratch_request_ = request; }

  // Device memory that lasts as long as the work, aligned to kBufferAlignment.
  absl::StatusOr<std::byte*> Allocate(int64_t bytes);

  // The address of Location::Space::kStatus. RequireWait must not follow.
  absl::StatusOr<std::byte*> StatusWord();

  // Memory from the device's pool that the caller may drop at any time.
  absl::StatusOr<std::shared_ptr<std::byte>> AllocateOutput(int64_t bytes);

  // Like CopyTensor, but leaves a RowCopy, or a copy between dense tensors, on the queue. One of
  // them is on this device, and the other is too or is on the host.
  absl::Status Copy(const TensorView& from, const TensorView& to);

  // What Copy will require for this destination.
  absl::Status ExpectCopyTo(const TensorView& to);

  // Waits, unless the call is queued. A fault that a kernel reported becomes an error that names
  // its node in `body`.
  absl::Status Finish(const Graph& body);

 private:
  bool waits() const { return completion_ == Completion::kBeforeReturn; }
  absl::StatusOr<DeviceBuffer> FromPool(int64_t bytes);
  absl::Status RequestScratch();
  void KeepWithCapture();

  Device& device_;
  Streams* const streams_;
  Queue queue_;
  ScratchAllocator* const scratch_;
  Completion completion_ = Completion::kBeforeReturn;
  const std::shared_ptr<QueuedCalls>* calls_ = nullptr;
  const std::shared_ptr<const Executable>* code_ = nullptr;
  const FaultFlag* fault_flag_ = nullptr;

  int64_t scratch_request_ = 0;
  std::byte* scratch_next_ = nullptr;
  std::byte* scratch_end_ = nullptr;

  PooledVector<DeviceBuffer, 4> temporaries_;
  std::vector<std::shared_ptr<std::byte>> captured_outputs_;
  std::byte* status_word_ = nullptr;  // Null if no fault can be read back.
  IndexFault fault_;
  bool finished_ = false;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_SUBMISSION_H_
