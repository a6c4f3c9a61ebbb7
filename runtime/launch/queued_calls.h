// What the queued calls of one op share. It may outlive the op and its body. Thread-safe.
//
// A kernel cannot name a node, since its code is shared between graphs. So a call whose faults are
// to fail the stream gets a table on the device as its status word:
//
//   int32 -1, int32 count, char message[96], int32 offsets[count], texts
//
// The text for a code starts offsets[code] bytes into the table, and the kernel writes the message.
// See compiler/gpu/device/fault.h.

#ifndef SUBJIT_RUNTIME_LAUNCH_QUEUED_CALLS_H_
#define SUBJIT_RUNTIME_LAUNCH_QUEUED_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ir/index_fault.h"
#include "graph/graph.h"
#include "runtime/device/device.h"
#include "runtime/device/device_buffer.h"
#include "runtime/device/streams.h"

namespace subjit {

// The error for a fault whose code is not 0.
absl::Status FaultIn(const Graph& body, const IndexFault& fault);

class QueuedCalls final : public CallOwner {
 public:
  // `body` must last until the last call has been queued.
  explicit QueuedCalls(const Graph& body) : body_(body) {}

  // Comes before a call is tracked on `device`.
  void Register(Device& device, bool can_fault);

  // The table. It is uploaded once, on subjit's own stream.
  absl::StatusOr<std::byte*> AssertTable(Device& device);

  // Waits for the calls that are in flight, which those of a host's graph are not.
  void Await();

  absl::Status DescribeFault(const IndexFault& fault) const override;

 private:
  const std::vector<std::string>& Culprits();

  const Graph& body_;
  std::once_flag described_;
  std::vector<std::string> culprits_;  // By code.

  std::mutex mutex_;
  std::map<Device*, DeviceBuffer> tables_;  // Null on a device that has needed none.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_QUEUED_CALLS_H_
