#include "runtime/session/session_state.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/destinations.h"
#include "runtime/launch/signatures.h"
#include "runtime/session/handover.h"
#include "runtime/session/node_runner.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

using Pair = SessionState::Pair;

absl::Status Busy() {
  return absl::FailedPreconditionError(
      "the state is in use by another call; give each thread a state of its own");
}

absl::Status CheckPair(const Graph& graph, std::span<const Pair> pairs, Pair pair) {
  if (pair.input < 0 || pair.input >= std::ssize(graph.inputs) || pair.output < 0 ||
      pair.output >= std::ssize(graph.outputs)) {
    return InvalidArgument("cannot pair input ", pair.input, " with output ", pair.output,
                           ": the graph has ", graph.inputs.size(), " inputs and ",
                           graph.outputs.size(), " outputs");
  }
  const std::string input = DescribeInput(graph, pair.input);
  const std::string output = DescribeOutput(graph, pair.output);
  if (std::ranges::count(pairs, pair.input, &Pair::input) > 1) {
    return InvalidArgument(input, " is in two pairs of the state");
  }
  if (std::ranges::count(pairs, pair.output, &Pair::output) > 1) {
    return InvalidArgument(output, " is in two pairs of the state");
  }
  const GraphValue& from = graph.values[graph.outputs[pair.output]];
  const GraphValue& to = graph.values[graph.inputs[pair.input]];
  if (from.dtype && to.dtype && from.dtype != to.dtype) {
    return InvalidArgument(output, " has dtype ", Name(*from.dtype), ", so it cannot become ",
                           input, ", which has ", Name(*to.dtype));
  }
  return absl::OkStatus();
}

absl::Status CheckEndsAreTensors(const Graph& graph) {
  for (const auto* ends : {&graph.inputs, &graph.outputs}) {
    for (const ValueId id : *ends) {
      if (!graph.values[id].is_container()) continue;
      return Unimplemented("a state needs a model whose inputs and outputs are tensors, but \"",
                           graph.values[id].name, "\" is a sequence or an optional");
    }
  }
  return absl::OkStatus();
}

// It keeps the tensor's memory if it can, since a host's graph may have captured that address.
absl::Status Store(const TensorView& view, OwnedTensor& tensor, DeviceId device, void* stream) {
  if (tensor.data != nullptr && tensor.device == device && tensor.dtype == view.dtype &&
      std::ranges::equal(tensor.shape, view.shape)) {
    return CopyTensor(view, ViewOf(tensor), stream);
  }
  SUBJIT_ASSIGN_OR_RETURN(tensor, CopyOf(view, device, stream));
  return absl::OkStatus();
}

std::vector<int> Unpaired(size_t count, std::span<const Pair> pairs, int Pair::* side) {
  std::vector<int> positions;
  for (int i = 0; std::cmp_less(i, count); ++i) {
    if (std::ranges::count(pairs, i, side) == 0) positions.push_back(i);
  }
  return positions;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SessionState>> SessionState::Create(
    std::shared_ptr<const Session> session, std::vector<Pair> pairs) {
  SUBJIT_RETURN_IF_ERROR(CheckEndsAreTensors(session->graph()));
  for (const Pair pair : pairs) SUBJIT_RETURN_IF_ERROR(CheckPair(session->graph(), pairs, pair));
  return std::unique_ptr<SessionState>(new SessionState(std::move(session), std::move(pairs)));
}

SessionState::SessionState(std::shared_ptr<const Session> session, std::vector<Pair> pairs)
    : session_(std::move(session)),
      pairs_(std::move(pairs)),
      other_inputs_(Unpaired(session_->graph().inputs.size(), pairs_, &Pair::input)),
      other_outputs_(Unpaired(session_->graph().outputs.size(), pairs_, &Pair::output)),
      storage_(pairs_.size()),
      shapes_(pairs_.size()) {
  for (size_t pair = 0; pair < size(); ++pair) {
    const std::optional<Growth> growth = session_->GrowthOf(pairs_[pair].input);
    const bool grows = growth && growth->output == pairs_[pair].output;
    (grows ? growing_pairs_ : donated_pairs_).push_back(pair);
    if (grows) growing_.push_back({pairs_[pair].input, *growth, &storage_[pair]});
  }
}

absl::Status SessionState::Set(size_t pair, const TensorView& view, const CallContext& context) {
  if (is_busy_.exchange(true)) return Busy();
  const absl::Cleanup release = [this] { is_busy_ = false; };
  SUBJIT_RETURN_IF_ERROR(CheckDeclared(session_->graph(), pairs_[pair].input, view));
  if (const absl::Status status =
          Store(view, storage_[pair], session_->DeviceOf(context), context.stream);
      !status.ok()) {
    return Annotate(status, DescribeInput(session_->graph(), pairs_[pair].input));
  }
  shapes_[pair] = storage_[pair].shape;
  queued_steps_.Replace(pair, shapes_[pair]);
  return absl::OkStatus();
}

absl::StatusOr<OwnedTensor> SessionState::Get(size_t pair, const CallContext& context) {
  if (is_busy_.exchange(true)) return Busy();
  const absl::Cleanup release = [this] { is_busy_ = false; };
  SUBJIT_RETURN_IF_ERROR(CheckIsSet(pair));
  UndoFailedSteps();
  const OwnedTensor tensor = PartOf(storage_[pair], shapes_[pair]);
  return CopyOf(ViewOf(tensor), HomeOfOutputs({}, tensor.device, context.output_place),
                context.stream);
}

absl::Status SessionState::Run(std::span<const TensorView> inputs, std::span<OwnedTensor> outputs,
                               const CallContext& context) {
  if (is_busy_.exchange(true)) return Busy();
  const absl::Cleanup release = [this] { is_busy_ = false; };
  SUBJIT_RETURN_IF_ERROR(CheckRun(inputs.size(), outputs.size(), context));
  UndoFailedSteps();
  const DeviceId device = session_->DeviceOf(context);
  const bool is_queued = context.completion != Completion::kBeforeReturn && device.is_gpu();
  const bool is_captured = is_queued && IsCapturing(device, context.stream);
  if (is_captured && !growing_.empty()) return NotInPlace(growing_pairs_.front());
  const FaultFlag fault_flag =
      is_queued && !growing_.empty() ? std::make_shared<std::atomic<bool>>() : nullptr;

  // The state changes last, when nothing can fail any more.
  PooledVector<OwnedTensor> results(session_->graph().outputs.size());
  SUBJIT_RETURN_IF_ERROR(RunWhole(inputs, results, fault_flag, context));
  SUBJIT_RETURN_IF_ERROR(TakeOwnership(results, is_captured, context.stream));
  SUBJIT_RETURN_IF_ERROR(DeliverOthers(inputs, results, context));
  if (fault_flag != nullptr) queued_steps_.Add(fault_flag, shapes_);
  Keep(results);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = std::move(results[other_outputs_[i]]);
  return absl::OkStatus();
}

absl::Status SessionState::CheckIsSet(size_t pair) const {
  if (storage_[pair].data != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the state has no value for ",
                   DescribeInput(session_->graph(), pairs_[pair].input), "; set it first"));
}

absl::Status SessionState::CheckRun(size_t inputs, size_t outputs,
                                    const CallContext& context) const {
  if (inputs != other_inputs_.size() || outputs != other_outputs_.size()) {
    return InvalidArgument("got ", inputs, " inputs and ", outputs, " outputs, but the graph has ",
                           other_inputs_.size(), " and ", other_outputs_.size(),
                           " besides those of the state");
  }
  for (size_t pair = 0; pair < size(); ++pair) SUBJIT_RETURN_IF_ERROR(CheckIsSet(pair));
  return CheckPlaces(context, inputs, outputs);
}

absl::Status SessionState::RunWhole(std::span<const TensorView> inputs,
                                    std::span<OwnedTensor> results, const FaultFlag& fault_flag,
                                    const CallContext& context) const {
  PooledVector<TensorView> views(session_->graph().inputs.size());
  PooledVector<int> donated;
  PooledVector<int> heirs;  // So that a failed run does not leave another value in the state.
  for (size_t pair = 0; pair < size(); ++pair) {
    const OwnedTensor& storage = storage_[pair];
    views[pairs_[pair].input] = {
        storage.dtype, shapes_[pair], {}, storage.data.get(), storage.device};
  }
  for (const size_t pair : donated_pairs_) {
    donated.push_back(pairs_[pair].input);
    heirs.push_back(pairs_[pair].output);
  }
  for (size_t i = 0; i < inputs.size(); ++i) views[other_inputs_[i]] = inputs[i];
  for (const int i : context.donated) donated.push_back(other_inputs_[i]);
  PooledVector<const TensorView*> destinations(context.destinations.empty() ? 0 : results.size());
  for (size_t i = 0; i < context.destinations.size(); ++i) {
    destinations[other_outputs_[i]] = context.destinations[i];
  }
  CallContext whole = context;
  whole.allocator = nullptr;
  whole.output_place = OutputPlace::kDevice;
  whole.donated = donated;
  whole.heirs = heirs;
  whole.growing = growing_;
  whole.fault_flag = fault_flag;
  whole.destinations = destinations;
  return session_->Run(views, results, whole);
}

absl::Status SessionState::NotInPlace(size_t pair) const {
  return absl::FailedPreconditionError(absl::StrCat(
      "the stream is being captured into a graph, whose replays would not advance the state: ",
      DescribeInput(session_->graph(), pairs_[pair].input),
      " is not updated in place, or changes its shape"));
}

absl::Status SessionState::TakeOwnership(std::span<OwnedTensor> results, bool is_captured,
                                         void* stream) const {
  for (const size_t pair : donated_pairs_) {
    if (is_captured && results[pairs_[pair].output].data != storage_[pair].data)
      return NotInPlace(pair);
    ShareOwner(storage_[pair], results);
  }
  for (const size_t pair : donated_pairs_) {
    OwnedTensor& result = results[pairs_[pair].output];
    if (result.data.use_count() > 0) continue;
    // It lies in an input that the host donated, and will free.
    SUBJIT_ASSIGN_OR_RETURN(result, CopyOf(ViewOf(result), result.device, stream));
  }
  return absl::OkStatus();
}

absl::Status SessionState::DeliverOthers(std::span<const TensorView> inputs,
                                         std::span<OwnedTensor> results,
                                         const CallContext& context) const {
  const DeviceId home = HomeOfOutputs(inputs, session_->DeviceOf(context), context.output_place);
  for (int i = 0; i < std::ssize(other_outputs_); ++i) {
    OwnedTensor& result = results[other_outputs_[i]];
    const bool has_destination =
        !context.destinations.empty() && context.destinations[i] != nullptr;
    const bool took_donated = result.data.use_count() == 0 && result.device == home;
    if (has_destination || took_donated) continue;
    if (const absl::Status status = Deliver(i, result, home, context); !status.ok()) {
      return Annotate(status, DescribeOutput(session_->graph(), other_outputs_[i]));
    }
  }
  return CheckDelivered(session_->graph(), results, context);
}

void SessionState::Keep(std::span<OwnedTensor> results) {
  for (size_t pair = 0; pair < size(); ++pair) {
    OwnedTensor& result = results[pairs_[pair].output];
    shapes_[pair] = result.shape;
    const bool grew_in_place = result.data.use_count() == 0;
    if (!grew_in_place) storage_[pair] = std::move(result);
  }
}

void SessionState::UndoFailedSteps() {
  const std::optional<std::vector<Shape>> before = queued_steps_.TakeUndone();
  if (!before) return;
  for (const size_t pair : growing_pairs_) shapes_[pair] = (*before)[pair];
}

}  // namespace subjit
