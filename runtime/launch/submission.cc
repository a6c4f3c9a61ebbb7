#include "runtime/launch/submission.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <utility>

#include "compiler/ops/signature.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/device/streams.h"
#include "runtime/launch/queued_calls.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {

Submission::~Submission() {
  if (streams_ == nullptr) return;
  if (queue_.is_captured) {
    KeepWithCapture();
    return;
  }
  if (!finished_) device_.Drain(queue_).IgnoreError();
  for (DeviceBuffer& buffer : temporaries_) {
    const int64_t bytes = buffer.get_deleter().bytes;
    streams_->FreeOn(queue_.stream, buffer.release(), bytes);
  }
}

absl::Status Submission::Begin(const CallContext& context,
                               const std::shared_ptr<QueuedCalls>& calls,
                               const std::shared_ptr<const Executable>& code) {
  if (streams_ == nullptr) return absl::OkStatus();
  completion_ = context.completion;
  fault_flag_ = &context.fault_flag;
  calls_ = &calls;
  code_ = &code;
  const bool is_captured = streams_->IsCapturing(queue_.stream);
  if (is_captured && waits()) {
    finished_ = true;
    return CannotCapture("the call is synchronous; make it a queued one");
  }
  queue_.is_captured = is_captured;
  return queue_.profile != nullptr ? RequireWait("the call is profiled") : absl::OkStatus();
}

absl::Status Submission::RequireWait(const char* reason) {
  if (queue_.is_captured) return CannotCapture(reason);
  completion_ = Completion::kBeforeReturn;
  return absl::OkStatus();
}

int64_t Submission::ScratchFor(int64_t bytes) {
  static_assert(kScratchGranule == kBufferAlignment);
  return (std::max<int64_t>(bytes, 1) + kScratchGranule - 1) / kScratchGranule * kScratchGranule;
}

absl::StatusOr<std::byte*> Submission::Allocate(int64_t bytes) {
  if (scratch_ == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer buffer, FromPool(bytes));
    return temporaries_.emplace_back(std::move(buffer)).get();
  }
  if (scratch_next_ == nullptr) SUBJIT_RETURN_IF_ERROR(RequestScratch());
  bytes = ScratchFor(bytes);
  if (bytes > scratch_end_ - scratch_next_)
    return Internal("a call has outgrown its scratch memory");
  return std::exchange(scratch_next_, scratch_next_ + bytes);
}

absl::Status Submission::RequestScratch() {
  const DeviceId id = IdOf(device_);
  SUBJIT_ASSIGN_OR_RETURN(std::byte* const memory, scratch_->AllocateScratch(scratch_request_, id));
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat("the host's allocator gave no memory for ",
                                                     scratch_request_, " bytes of scratch on ",
                                                     ToString(id)));
  }
  if (!IsAligned(memory, kVectorAlignment)) {
    return InvalidArgument("the host's scratch memory is not aligned to ", kVectorAlignment,
                           " bytes");
  }
  scratch_next_ = memory + -reinterpret_cast<uintptr_t>(memory) % kBufferAlignment;
  scratch_end_ = memory + scratch_request_;
  return absl::OkStatus();
}

// A graph may be replayed on any stream, so no stream's order protects its memory.
absl::StatusOr<DeviceBuffer> Submission::FromPool(int64_t bytes) {
  if (streams_ == nullptr || queue_.is_captured) return AllocateBuffer(device_, bytes);
  SUBJIT_ASSIGN_OR_RETURN(std::byte* const memory, streams_->AllocateOn(queue_.stream, bytes));
  return DeviceBuffer(memory, {&device_, bytes});
}

absl::StatusOr<std::shared_ptr<std::byte>> Submission::AllocateOutput(int64_t bytes) {
  SUBJIT_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory, FromPool(bytes));
  if (!queue_.is_captured) return memory;
  // The graph's share is not among those that the caller can count.
  captured_outputs_.push_back(memory);
  return std::shared_ptr<std::byte>(memory.get(), [memory](std::byte*) mutable { memory.reset(); });
}

absl::StatusOr<std::byte*> Submission::StatusWord() {
  if (queue_.is_captured) return (*calls_)->AssertTable(device_);
  if (completion_ == Completion::kHostWaits) {
    // On AMD, a kernel that fails its stream cannot say why.
    if (device_.target().platform == Platform::kCuda) return (*calls_)->AssertTable(device_);
    completion_ = Completion::kBeforeReturn;
  }
  if (status_word_ == nullptr) {
    static constexpr IndexFault kNoFault;
    SUBJIT_ASSIGN_OR_RETURN(status_word_, Allocate(sizeof kNoFault));
    SUBJIT_RETURN_IF_ERROR(device_.Copy(Device::Direction::kToDevice, status_word_, &kNoFault,
                                        sizeof kNoFault, queue_));
  }
  return status_word_;
}

absl::Status Submission::ExpectCopyTo(const TensorView& to) {
  if (waits() || ElementCount(to.shape) == 0) return absl::OkStatus();
  if (!to.device.is_gpu()) return RequireWait("an output is on the host; keep it on the GPU");
  return IsDense(to) ? absl::OkStatus() : RequireWait("an output is strided; make it dense");
}

absl::Status Submission::Copy(const TensorView& from, const TensorView& to) {
  const int64_t bytes = ByteSize(to);
  if (bytes == 0) return absl::OkStatus();
  const bool is_dense = IsDense(from) && IsDense(to);
  if (!waits() && !from.device.is_gpu()) {
    if (bytes <= kMostInlineBytes && IsDense(to)) {
      std::array<std::byte, kMostInlineBytes> packed;
      SUBJIT_RETURN_IF_ERROR(CopyTensor(from, {from.dtype, from.shape, {}, packed.data()}));
      return streams_->Write(queue_.stream, to.data, std::span(packed).first(bytes));
    }
    SUBJIT_RETURN_IF_ERROR(RequireWait("a large argument is on the host; move it to the GPU"));
  }
  if (!is_dense) {
    const std::optional<RowCopy> rows = AsRowCopy(from, to);
    return rows ? streams_->CopyRows(queue_.stream, *rows) : CopyTensor(from, to, queue_.stream);
  }
  return device_.Copy(DirectionOf(from.device, to.device), to.data, from.data, bytes, queue_);
}

absl::Status Submission::Finish(const Graph& body) {
  if (queue_.is_captured) return absl::OkStatus();
  if (!waits()) {
    (*calls_)->Register(device_, /*can_fault=*/status_word_ != nullptr);
    SUBJIT_RETURN_IF_ERROR(
        streams_->Track(queue_.stream, {*calls_, *code_, status_word_, *fault_flag_}));
    finished_ = true;
    return absl::OkStatus();
  }
  if (status_word_ != nullptr) {
    SUBJIT_RETURN_IF_ERROR(
        device_.Copy(Device::Direction::kToHost, &fault_, status_word_, sizeof fault_, queue_));
  }
  finished_ = true;
  SUBJIT_RETURN_IF_ERROR(device_.Wait(queue_));
  return fault_.code == 0 ? absl::OkStatus() : FaultIn(body, fault_);
}

// Even a call that failed may have left work in the graph.
void Submission::KeepWithCapture() {
  auto kept = std::tuple(*calls_, *code_, std::move(temporaries_), std::move(captured_outputs_));
  streams_->KeepWithCapture(queue_.stream, std::make_shared<decltype(kept)>(std::move(kept)));
}

}  // namespace subjit
