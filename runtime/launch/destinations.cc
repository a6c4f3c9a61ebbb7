#include "runtime/launch/destinations.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/written_ranges.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {

absl::Status CheckPlaces(const CallContext& context, size_t arguments, size_t outputs) {
  if (!context.destinations.empty() && context.destinations.size() != outputs) {
    return InvalidArgument("got ", context.destinations.size(), " destinations for ", outputs,
                           " outputs; give one for each, or null to have it allocated");
  }
  for (const int position : context.donated) {
    if (position >= 0 && std::cmp_less(position, arguments)) continue;
    return InvalidArgument("cannot donate argument ", position, ": the call has ", arguments,
                           " arguments");
  }
  return absl::OkStatus();
}

absl::Status CheckDestination(const Graph& graph, int output, const TensorView& view, DType dtype,
                              std::span<const int64_t> shape, DeviceId device) {
  if (view.dtype != dtype || !std::ranges::equal(view.shape, shape)) {
    return InvalidArgument(DescribeOutput(graph, output), " is ",
                           FormatType(view.dtype, view.shape), ", but these arguments give ",
                           FormatType(dtype, shape));
  }
  if (LacksData(view)) {
    return InvalidArgument(DescribeOutput(graph, output),
                           " has elements, but its data pointer is null");
  }
  absl::Status status = CheckReachable(view, device);
  if (status.ok() && !view.strides.empty()) status = CheckLayout(view);
  return status.ok() ? status : Annotate(status, DescribeOutput(graph, output));
}

absl::Status CheckApart(const Graph& graph, std::span<const TensorView> outputs) {
  WrittenRanges ranges;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const TensorView& view = outputs[i];
    if (view.data == nullptr) continue;
    if (!view.strides.empty() && OverlapsItself(view)) {
      return InvalidArgument(DescribeOutput(graph, i), " would lose elements: with the strides [",
                             absl::StrJoin(view.strides.begin(), view.strides.end(), ","),
                             "] some share memory, as in a broadcast; give it a dense tensor");
    }
    if (outputs.size() > 1) ranges.Add({view.data, FootprintOf(view)}, i);
  }
  bool any_meet = false;
  ranges.Seal([&](size_t /*output*/) { any_meet = true; });
  for (int i = 0; any_meet && i < std::ssize(outputs); ++i) {
    for (int j = 0; outputs[i].data != nullptr && j < i; ++j) {
      if (outputs[j].data == nullptr || !Overlap(outputs[j], outputs[i])) continue;
      return InvalidArgument(DescribeOutput(graph, j), " and ", DescribeOutput(graph, i),
                             " share memory, so one would be lost; give each its own");
    }
  }
  return absl::OkStatus();
}

}  // namespace subjit
