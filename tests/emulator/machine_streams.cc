// Machine's streams, events and captures.

#include <algorithm>
#include <utility>

#include "tests/emulator/machine.h"

namespace subjit::emulator {
namespace {

thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;
thread_local hipStream_t own_streams[Machine::kDeviceCount] = {};

hipStream_t HandleAt(uintptr_t position) {
  return reinterpret_cast<hipStream_t>(0x1000 + 0x100 * position);
}

Outcome ForeignStream() {
  return Failure(hipErrorInvalidHandle, "not a stream of the current device");
}

Outcome Invalidate(Stream& stream, const char* reason) {
  stream.is_invalidated = true;
  return Failure(hipErrorStreamCaptureUnsupported, reason);
}

Outcome Invalidated() {
  return Failure(hipErrorStreamCaptureInvalidated, "an earlier call invalidated the capture");
}

Outcome NotReady() { return Failure(hipErrorNotReady, "the work is not done"); }

}  // namespace

Outcome Machine::AdmitBlockingCall() {
  ++blocking_calls_;
  const std::lock_guard lock(mutex_);
  return CheckCaptureMode();
}

hipStream_t Machine::CreateStream(int device, bool is_blocking) {
  const std::lock_guard lock(mutex_);
  return AddStream(device, is_blocking);
}

Outcome Machine::DestroyStream(Vendor vendor, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return ForeignStream();
  if (vendor == Vendor::kHip) found->second->Drain();
  if (!found->second->work.empty()) destroyed_streams_.push_back(found->second);
  streams_.erase(found);
  return {};
}

Outcome Machine::IdentifyStream(int device, hipStream_t stream, unsigned long long* id) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (found == nullptr) return ForeignStream();
  if (found->graph != nullptr) return Invalidate(*found, "a capturing stream has no id");
  *id = found->id;
  return {};
}

Outcome Machine::QueryStream(int device, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  const Outcome outcome = CheckUncaptured(stream, found.get());
  return !outcome.ok() || found->work.empty() ? outcome : NotReady();
}

Outcome Machine::Wait(int device, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (Outcome outcome = CheckUncaptured(stream, found.get()); !outcome.ok()) return outcome;
  found->Drain();
  return std::exchange(found->outcome, {});
}

Outcome Machine::RecordEvent(int device, hipEvent_t event, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (Outcome outcome = CheckUncaptured(stream, found.get()); !outcome.ok()) return outcome;
  *event = {{stream, found, found->queued()}};
  return {};
}

Outcome Machine::QueryEvent(Vendor vendor, hipEvent_t event) {
  const std::lock_guard lock(mutex_);
  if (Outcome outcome = CheckCaptureMode(); !outcome.ok()) return outcome;
  if (event->stream == nullptr) return {};
  const Outcome outcome = CheckEvent(vendor, event);
  return !outcome.ok() || event->stream->done >= event->position ? outcome : NotReady();
}

Outcome Machine::AwaitEvent(Vendor vendor, hipEvent_t event) {
  const std::lock_guard lock(mutex_);
  if (event->stream == nullptr) return {};
  Outcome outcome = CheckEvent(vendor, event);
  if (outcome.ok()) event->stream->RunUntil(event->position);
  return outcome;
}

Outcome Machine::FollowEvent(int device, hipStream_t stream, hipEvent_t event) {
  const std::lock_guard lock(mutex_);
  const auto catch_up = [place = static_cast<Event>(*event)] {
    if (place.stream != nullptr) place.stream->RunUntil(place.position);
    return Outcome();
  };
  return Enqueue(device, stream, {catch_up});
}

void Machine::ExchangeCaptureMode(hipStreamCaptureMode* mode) { std::swap(capture_mode, *mode); }

Outcome Machine::BeginCapture(int device, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (found == nullptr) return ForeignStream();
  if (stream == nullptr || found->graph != nullptr) {
    return Failure(hipErrorStreamCaptureUnsupported, "this stream cannot be captured");
  }
  found->graph = new ihipGraph{.recording = std::make_shared<Recording>()};
  return {};
}

Outcome Machine::EndCapture(int device, hipStream_t stream, hipGraph_t* graph) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (found == nullptr) return ForeignStream();
  if (found->graph == nullptr) return Failure(hipErrorIllegalState, "the stream is not capturing");
  *graph = std::exchange(found->graph, nullptr);
  if (!std::exchange(found->is_invalidated, false)) return {};
  delete std::exchange(*graph, nullptr);
  return Invalidated();
}

Outcome Machine::DescribeCapture(int device, hipStream_t stream, hipStreamCaptureStatus* status,
                                 hipGraph_t* graph) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (found == nullptr) return ForeignStream();
  *status = found->graph == nullptr ? hipStreamCaptureStatusNone
            : found->is_invalidated ? hipStreamCaptureStatusInvalidated
                                    : hipStreamCaptureStatusActive;
  if (graph != nullptr) *graph = found->graph;
  return {};
}

Outcome Machine::Replay(int device, hipStream_t stream,
                        const std::shared_ptr<Recording>& recording) {
  const std::lock_guard lock(mutex_);
  for (const Work& work : recording->work) {
    if (Outcome outcome = Enqueue(device, stream, work); !outcome.ok()) return outcome;
  }
  return Enqueue(device, stream, {[recording] { return Outcome(); }});
}

Outcome Machine::Enqueue(int device, hipStream_t stream, Work work) {
  const std::shared_ptr<Stream> found = FindStream(device, stream);
  if (found != nullptr && found->graph != nullptr) {
    if (found->is_invalidated) return Invalidated();
    found->graph->recording->work.push_back(std::move(work));
    return {};
  }
  Outcome outcome = CheckUncaptured(stream, found.get());
  if (outcome.ok()) found->work.push_back(std::move(work));
  return outcome;
}

hipStream_t Machine::AddStream(int device, bool is_blocking) {
  uintptr_t position = 0;
  while (streams_.contains(HandleAt(position))) ++position;
  streams_[HandleAt(position)] = std::make_shared<Stream>(device, ++last_stream_id_, is_blocking);
  return HandleAt(position);
}

std::shared_ptr<Stream> Machine::FindStream(int device, hipStream_t stream) {
  if (stream == nullptr) stream = HandleAt(device);
  if (stream == hipStreamPerThread) {
    if (own_streams[device] == nullptr) own_streams[device] = AddStream(device, true);
    stream = own_streams[device];
  }
  const auto known = streams_.find(stream);
  return known != streams_.end() && known->second->device == device ? known->second : nullptr;
}

// `stream` is what FindStream gives for `handle`.
Outcome Machine::CheckUncaptured(hipStream_t handle, Stream* stream) {
  if (stream == nullptr) return ForeignStream();
  if (stream->graph != nullptr) return Invalidate(*stream, "this call cannot be captured");
  if (handle != nullptr) return {};
  for (const auto& [key, other] : streams_) {
    if (other->graph != nullptr && other->is_blocking && other->device == stream->device) {
      return Invalidate(*other, "the default stream is ordered with one that is capturing");
    }
  }
  return {};
}

Outcome Machine::CheckEvent(Vendor vendor, hipEvent_t event) {
  if (vendor == Vendor::kCuda) return {};
  if (event->stream->graph != nullptr) {
    return Invalidate(*event->stream, "the event's stream is capturing");
  }
  if (FindStream(event->stream->device, event->handle) != nullptr) return {};
  return Failure(hipErrorInvalidHandle, "the event's stream was destroyed");
}

Outcome Machine::CheckCaptureMode() {
  Outcome outcome;
  if (capture_mode == hipStreamCaptureModeRelaxed) return outcome;
  for (const auto& [handle, stream] : streams_) {
    if (stream->graph != nullptr) outcome = Invalidate(*stream, "a stream is being captured");
  }
  return outcome;
}

void Machine::DrainAll() {
  for (const auto& [handle, stream] : streams_) stream->Drain();
  for (const std::shared_ptr<Stream>& stream : std::exchange(destroyed_streams_, {})) {
    stream->Drain();
  }
}

}  // namespace subjit::emulator
