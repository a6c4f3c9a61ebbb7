#include "queued_run.h"

#include <algorithm>
#include <cstdint>

#include "call.h"

namespace subjit::python {

QueuedRun::QueuedRun(Stream stream)
    : stream_(stream), entry_(Pending().insert(Pending().end(), this)) {}

QueuedRun::~QueuedRun() {
  if (entry_) Pending().erase(*entry_);
}

void QueuedRun::WaitFor(Stream stream) {
  const uint64_t last_serial = runs_so_far_;  // Another thread may queue more meanwhile.
  try {
    WithoutGil([&] { Wait(stream.device, ToPointer(stream.handle)); });
  } catch (const Error& error) {
    Notice(stream, error);
    throw;
  }
  Finish(stream, last_serial, nullptr);
}

void QueuedRun::Settle(Stream stream) {
  if (std::ranges::count(Pending(), stream, &QueuedRun::stream) > 0) WaitFor(stream);
}

// Any other error of a wait comes again with the next.
void QueuedRun::Notice(Stream stream, const Error& error) {
  if (error.code() == SUBJIT_OUT_OF_RANGE) Finish(stream, runs_so_far_, &error);
}

void QueuedRun::ThrowFault() const {
  if (fault_) throw Error(*fault_);
}

QueuedRun::Runs& QueuedRun::Pending() {
  static Runs& runs = *new Runs;  // Arrays may outlive static objects.
  return runs;
}

void QueuedRun::Finish(Stream stream, uint64_t last_serial, const Error* fault) {
  Pending().remove_if([&](QueuedRun* run) {
    if (run->stream_ != stream || run->serial_ > last_serial) return false;
    run->entry_.reset();
    if (fault != nullptr) run->fault_ = *fault;
    return true;
  });
}

}  // namespace subjit::python
