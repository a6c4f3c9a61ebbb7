#include "runtime/session/handover.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/device/streams.h"
#include "runtime/launch/destinations.h"
#include "runtime/launch/signatures.h"
#include "runtime/session/host/kernel.h"
#include "runtime/session/node_runner.h"
#include "runtime/tensor/sequence.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

ByteRange RangeOf(const TensorView& view) { return {view.data, FootprintOf(view)}; }

bool IsSameMemory(const TensorView& a, const TensorView& b) {
  return a.data == b.data && a.device == b.device && IsDense(a) && IsDense(b) &&
         ByteSize(a) == ByteSize(b);
}

absl::Status CopyElements(OwnedTensor& sequence, DeviceId device, void* stream) {
  Elements copies;
  for (const auto& element : ElementsOf(sequence)) {
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor copy, CopyOf(ViewOf(*element), device, stream));
    copies.push_back(std::make_shared<const OwnedTensor>(std::move(copy)));
  }
  sequence = SequenceOf(std::move(copies));
  return absl::OkStatus();
}

bool IsOnGpu(const TensorView& view) {
  if (view.holds != Holds::kSequence) return view.device.is_gpu();
  return std::ranges::any_of(ElementsOf(view), [](auto& each) { return each->device.is_gpu(); });
}

}  // namespace

DeviceId HomeOfOutputs(std::span<const TensorView> inputs, DeviceId device, OutputPlace place) {
  const bool on_device = place == OutputPlace::kLikeArguments ? std::ranges::any_of(inputs, IsOnGpu)
                                                              : place == OutputPlace::kDevice;
  return on_device ? device : DeviceId{};
}

bool IsCapturing(DeviceId device, void* stream) {
  if (!device.is_gpu()) return false;
  const absl::StatusOr<Device*> gpu = OpenDevice(device);
  return gpu.ok() && (*gpu)->streams()->IsCapturing(stream);
}

absl::StatusOr<OwnedTensor> CopyOf(const TensorView& view, DeviceId device, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(OwnedTensor copy, AllocateTensor(view.dtype, view.shape, device));
  SUBJIT_RETURN_IF_ERROR(CopyTensor(view, ViewOf(copy), stream));
  return copy;
}

absl::Status Deliver(int output, OwnedTensor& result, DeviceId home, const CallContext& context) {
  if (context.allocator == nullptr) {
    if (result.device != home || !result.strides.empty() || result.data.use_count() != 1) {
      SUBJIT_ASSIGN_OR_RETURN(result, CopyOf(ViewOf(result), home, context.stream));
    }
    return absl::OkStatus();
  }
  OwnedTensor copy{result.dtype, result.shape, {}, nullptr, home};
  SUBJIT_ASSIGN_OR_RETURN(copy.data,
                          context.allocator->Allocate(output, result.dtype, result.shape, home));
  if (LacksData(ViewOf(copy))) {
    return absl::ResourceExhaustedError("the host's allocator gave no memory for " +
                                        FormatType(result.dtype, result.shape));
  }
  SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(result), ViewOf(copy), context.stream));
  result = std::move(copy);
  return absl::OkStatus();
}

absl::Status CheckDelivered(const Graph& graph, std::span<const OwnedTensor> outputs,
                            const CallContext& context) {
  if (context.allocator == nullptr) return absl::OkStatus();
  PooledVector<TensorView> views;
  for (const OwnedTensor& output : outputs) views.push_back(ViewOf(output));
  return CheckApart(graph, views);
}

absl::Status Handover::Begin() {
  SUBJIT_RETURN_IF_ERROR(Check());
  for (const TensorView& view : views_) inputs_.push_back(Borrow(view));
  if (context_.destinations.empty() && context_.donated.empty()) return absl::OkStatus();

  // A sequence's tensors may lie in memory that the run writes.
  for (OwnedTensor& input : inputs_) {
    if (input.holds == Holds::kSequence)
      SUBJIT_RETURN_IF_ERROR(CopyElements(input, device_, context_.stream));
  }
  direct_.resize(context_.destinations.size());
  is_shared_.resize(context_.destinations.size());
  for (size_t i = 0; i < direct_.size(); ++i) {
    const TensorView* view = DestinationOf(i);
    if (view == nullptr) continue;
    destinations_.Add(RangeOf(*view), i);
    // Later launches may read it, and would be compiled again for another layout.
    const bool is_aligned = !device_.is_gpu() || IsAligned(view->data, kVectorAlignment);
    if (view->device == device_ && IsDense(*view) && is_aligned) direct_[i] = view;
  }
  destinations_.Seal([&](size_t output) {
    is_shared_[output] = true;
    direct_[output] = nullptr;
  });
  Lend();
  return absl::OkStatus();
}

absl::Status Handover::CheckInput(int input, const TensorView& view) const {
  if (view.holds == Holds::kSequence) {
    for (const auto& element : ElementsOf(view))
      SUBJIT_RETURN_IF_ERROR(CheckInput(input, ViewOf(*element)));
  }
  if (LacksData(view)) {
    return InvalidArgument(DescribeInput(graph_, input),
                           " has elements, but its data pointer is null");
  }
  const absl::Status status = CheckReachable(view, device_);
  return status.ok() ? status : Annotate(status, DescribeInput(graph_, input));
}

absl::Status Handover::Check() const {
  for (int i = 0; i < std::ssize(views_); ++i) SUBJIT_RETURN_IF_ERROR(CheckInput(i, views_[i]));
  for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
    if (graph_.values[graph_.outputs[i]].is_container() &&
        (context_.allocator != nullptr || DestinationOf(i) != nullptr)) {
      return InvalidArgument(DescribeOutput(graph_, i), " is a sequence or an optional, so only ",
                             "subjit can allocate it");
    }
  }
  PooledVector<TensorView> destinations(context_.destinations.size());
  for (int i = 0; i < std::ssize(context_.destinations); ++i) {
    const TensorView* view = DestinationOf(i);
    if (view == nullptr) continue;
    destinations[i] = *view;
    if (const absl::Status status = CheckLayout(*view); !status.ok()) {
      return Annotate(status, DescribeOutput(graph_, i));
    }
    // Its shape is known only after the run.
    const DType dtype = graph_.values[graph_.outputs[i]].dtype.value_or(view->dtype);
    SUBJIT_RETURN_IF_ERROR(CheckDestination(graph_, i, *view, dtype, view->shape, device_));
  }
  return CheckApart(graph_, destinations);
}

void Handover::Lend() {
  PooledVector<bool, 64> is_lent(views_.size());
  for (const int input : context_.donated) is_lent[input] = true;
  heirs_.assign(views_.size(), -1);
  for (size_t i = 0; i < context_.heirs.size(); ++i)
    heirs_[context_.donated[i]] = context_.heirs[i];
  for (size_t i = 0; i < views_.size(); ++i) {
    destinations_.Meet(RangeOf(views_[i]), [&](size_t output) {
      direct_[output] = nullptr;
      is_lent[i] = !is_shared_[output] && IsSameMemory(*DestinationOf(output), views_[i]);
      heirs_[i] = static_cast<int>(output);
    });
    is_lent[i] = is_lent[i] && IsDense(views_[i]);
    if (is_lent[i]) offered_.Add(RangeOf(views_[i]), i);
  }
  offered_.Seal([&](size_t input) { is_lent[input] = false; });
  for (size_t i = 0; i < views_.size(); ++i) {
    offered_.Meet(RangeOf(views_[i]), [&](size_t input) {
      if (input != i) is_lent[input] = false;
    });
  }
  for (size_t i = 0; i < views_.size(); ++i) {
    if (!is_lent[i] || ByteSize(views_[i]) == 0) continue;
    // An owner that frees nothing lets the executor count the views of it.
    inputs_[i].data = {views_[i].data, [](std::byte*) {}};
    inputs_[i].strides.clear();
  }
}

bool Handover::IsAtDestination(size_t output, const OwnedTensor& result) const {
  const TensorView* view = DestinationOf(output);
  return view != nullptr && !is_shared_[output] && IsSameMemory(*view, ViewOf(result));
}

absl::Status Handover::End(std::span<OwnedTensor> results) const {
  const DeviceId home = HomeOfOutputs(views_, device_, context_.output_place);
  for (int i = 0; i < std::ssize(results); ++i) {
    const GraphValue& declared = graph_.values[graph_.outputs[i]];
    if (results[i].holds == Holds::kElements && !declared.is_sequence) continue;
    SUBJIT_RETURN_IF_ERROR(host::CheckHolds(results[i], declared, DescribeOutput(graph_, i)));
    // Before any destination is filled, which an element may view.
    if (results[i].holds == Holds::kSequence)
      SUBJIT_RETURN_IF_ERROR(CopyElements(results[i], home, context_.stream));
  }
  for (int i = 0; i < std::ssize(context_.destinations); ++i) {
    OwnedTensor& result = results[i];
    if (const TensorView* view = DestinationOf(i)) {
      SUBJIT_RETURN_IF_ERROR(
          CheckDestination(graph_, i, *view, result.dtype, result.shape, device_));
    }
    bool is_in_the_way = false;
    destinations_.Meet(RangeOf(ViewOf(result)), [&](size_t /*output*/) { is_in_the_way = true; });
    if (is_in_the_way && !IsAtDestination(i, result)) {
      SUBJIT_ASSIGN_OR_RETURN(result, CopyOf(ViewOf(result), result.device, context_.stream));
    }
  }
  PooledVector<bool, 64> has_grown(results.size());
  for (const GrowingArgument& each : context_.growing) has_grown[each.growth.output] = true;
  for (int i = 0; i < std::ssize(results); ++i) {
    if (has_grown[i] || results[i].holds != Holds::kElements) continue;
    if (const absl::Status status = Place(i, results[i], home); !status.ok()) {
      return Annotate(status, DescribeOutput(graph_, i));
    }
  }
  return CheckDelivered(graph_, results, context_);
}

absl::Status Handover::Place(int output, OwnedTensor& result, DeviceId home) const {
  if (const TensorView* view = DestinationOf(output)) {
    if (!IsAtDestination(output, result)) {
      SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(result), *view, context_.stream));
    }
    result = Borrow(*view);
    return absl::OkStatus();
  }
  const TensorView* donor = nullptr;
  if (!context_.donated.empty()) {
    offered_.Meet(RangeOf(ViewOf(result)), [&](size_t input) { donor = &views_[input]; });
  }
  if (donor != nullptr) {
    const bool takes_it = result.data.use_count() == 1 && result.device == home &&
                          IsSameMemory(*donor, ViewOf(result));
    result.data = {std::shared_ptr<std::byte>(), result.data.get()};
    if (takes_it) return absl::OkStatus();
  }
  return Deliver(output, result, home, context_);
}

}  // namespace subjit
