// Passes tensors between a host and an Executor, which knows nothing of the host's memory.
//
// An input is lent to the executor, to be overwritten, if it is donated or is exactly a
// destination, and overlaps nothing else. A destination that overlaps nothing is written by the
// launch that computes it. Every other is filled at the end, when no input is needed any more.
// An input that is a destination has that output as its heir, so a failed run leaves no other value
// there.

#ifndef SUBJIT_RUNTIME_SESSION_HANDOVER_H_
#define SUBJIT_RUNTIME_SESSION_HANDOVER_H_

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/written_ranges.h"
#include "runtime/session/executor.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Where a run on `device` puts the outputs that it allocates.
DeviceId HomeOfOutputs(std::span<const TensorView> inputs, DeviceId device, OutputPlace place);

// Whether the stream is recording its work for a host's graph.
bool IsCapturing(DeviceId device, void* stream);

// A dense copy on `device`.
absl::StatusOr<OwnedTensor> CopyOf(const TensorView& view, DeviceId device, void* stream);

// Makes a result into an output: dense, in `home`, and the caller's alone.
absl::Status Deliver(int output, OwnedTensor& result, DeviceId home, const CallContext& context);

// CheckApart, for outputs that the context's allocator may have placed.
absl::Status CheckDelivered(const Graph& graph, std::span<const OwnedTensor> outputs,
                            const CallContext& context);

// Lives for one run. What it is given must outlive it.
class Handover {
 public:
  Handover(const Graph& graph, std::span<const TensorView> inputs, DeviceId device,
           const CallContext& context)
      : graph_(graph), views_(inputs), device_(device), context_(context) {}

  // Checks the host's tensors. The next two require it.
  absl::Status Begin();

  std::span<OwnedTensor> inputs() { return inputs_; }
  Executor::Places places() const { return {direct_, heirs_, context_.growing}; }

  // Turns the executor's results into the run's outputs.
  absl::Status End(std::span<OwnedTensor> results) const;

 private:
  const TensorView* DestinationOf(size_t output) const {
    return context_.destinations.empty() ? nullptr : context_.destinations[output];
  }
  absl::Status CheckInput(int input, const TensorView& view) const;
  absl::Status Check() const;
  void Lend();
  bool IsAtDestination(size_t output, const OwnedTensor& result) const;
  absl::Status Place(int output, OwnedTensor& result, DeviceId home) const;

  const Graph& graph_;
  const std::span<const TensorView> views_;
  const DeviceId device_;
  const CallContext& context_;

  PooledVector<OwnedTensor> inputs_;
  PooledVector<const TensorView*> direct_;
  PooledVector<bool> is_shared_;  // Per destination, whether it interleaves with another.
  PooledVector<int> heirs_;       // Empty, or per input.
  WrittenRanges destinations_;
  WrittenRanges offered_;  // The inputs that may have been lent.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_HANDOVER_H_
