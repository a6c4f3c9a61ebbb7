// Runs that have returned with their work still on a stream. Everything here needs the GIL.
//
// The library reports a fault once, to whatever next waits for the stream. It is remembered here by
// every run that was waited for, so that none of their arrays can be read as if it were right.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_QUEUED_RUN_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_QUEUED_RUN_H_

#include <cstdint>
#include <list>
#include <optional>

#include "subjit/subjit.hpp"

namespace subjit::python {

struct Stream {
  DLDevice device = kHost;
  uintptr_t handle = 0;

  bool operator==(const Stream& other) const {
    return device.device_type == other.device.device_type &&
           device.device_id == other.device.device_id && handle == other.handle;
  }
};

// The arrays that the run writes share it.
class QueuedRun {
 public:
  explicit QueuedRun(Stream stream);
  ~QueuedRun();
  QueuedRun(const QueuedRun&) = delete;
  QueuedRun& operator=(const QueuedRun&) = delete;

  // Waits, and throws a fault.
  static void WaitFor(Stream stream);

  // The same if a run is pending there. It must precede any other call that waits for the stream.
  static void Settle(Stream stream);

  // For the error of a queued call, which may have waited midway.
  static void Notice(Stream stream, const Error& error);

  Stream stream() const { return stream_; }
  bool is_pending() const { return entry_.has_value(); }
  void ThrowFault() const;

 private:
  using Runs = std::list<QueuedRun*>;

  static Runs& Pending();
  static void Finish(Stream stream, uint64_t last_serial, const Error* fault);

  static inline uint64_t runs_so_far_ = 0;

  const Stream stream_;
  const uint64_t serial_ = ++runs_so_far_;
  std::optional<Runs::iterator> entry_;  // In Pending().
  std::optional<Error> fault_;
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_QUEUED_RUN_H_
