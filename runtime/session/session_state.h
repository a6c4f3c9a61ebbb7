// Tensors that a session carries from one run to the next, on its device.
//
//   SUBJIT_ASSIGN_OR_RETURN(auto state, SessionState::Create(session, {{.input = 1, .output =
//   1}})); SUBJIT_RETURN_IF_ERROR(state->Set(0, ViewOf(empty_cache)));
//   SUBJIT_RETURN_IF_ERROR(state->Run({{ViewOf(token)}}, {&logits, 1}));
//
// An output that extends its input grows in place (runtime/launch/growing.h). Each run donates the
// other tensors, so an output that can alias its input is updated in place. Any other replaces it,
// and may have another shape. A call fails while another is under way.

#ifndef SUBJIT_RUNTIME_SESSION_SESSION_STATE_H_
#define SUBJIT_RUNTIME_SESSION_SESSION_STATE_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/launch/call_context.h"
#include "runtime/session/queued_steps.h"
#include "runtime/session/session.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class SessionState {
 public:
  // Positions among the graph's inputs and outputs.
  struct Pair {
    int input = 0;
    int output = 0;
  };

  static absl::StatusOr<std::unique_ptr<SessionState>> Create(
      std::shared_ptr<const Session> session, std::vector<Pair> pairs);

  size_t size() const { return pairs_.size(); }
  size_t other_output_count() const { return other_outputs_.size(); }

  // Both copy, and wait. They require that `pair` is under size(). What Get gives is on the host
  // unless the context asks for outputs on the device.
  absl::Status Set(size_t pair, const TensorView& view, const CallContext& context = {});
  absl::StatusOr<OwnedTensor> Get(size_t pair, const CallContext& context = {});

  // Session::Run of a graph that has only the inputs and outputs which are in no pair. After an
  // error a tensor is as it was, unless its own output was being computed in its place. One that
  // grows in place also goes back to what it was before a queued run, once a wait reports its
  // fault.
  absl::Status Run(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                   const CallContext& context = {});

 private:
  SessionState(std::shared_ptr<const Session> session, std::vector<Pair> pairs);

  absl::Status CheckIsSet(size_t pair) const;
  absl::Status CheckRun(size_t inputs, size_t outputs, const CallContext& context) const;
  absl::Status RunWhole(std::span<const TensorView> inputs, std::span<OwnedTensor> results,
                        const FaultFlag& fault_flag, const CallContext& context) const;
  absl::Status NotInPlace(size_t pair) const;
  absl::Status TakeOwnership(std::span<OwnedTensor> results, bool is_captured, void* stream) const;
  absl::Status DeliverOthers(std::span<const TensorView> inputs, std::span<OwnedTensor> results,
                             const CallContext& context) const;
  void Keep(std::span<OwnedTensor> results);
  void UndoFailedSteps();

  const std::shared_ptr<const Session> session_;
  const std::vector<Pair> pairs_;
  std::vector<int> other_inputs_;
  std::vector<int> other_outputs_;

  // Per pair. One that is not set has no data, and one that grows has only a part of its storage.
  std::vector<OwnedTensor> storage_;
  std::vector<Shape> shapes_;

  std::vector<GrowingArgument> growing_;
  std::vector<size_t> growing_pairs_;
  std::vector<size_t> donated_pairs_;  // The others.
  QueuedSteps queued_steps_;
  std::atomic<bool> is_busy_ = false;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_SESSION_STATE_H_
