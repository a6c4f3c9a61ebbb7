#include "runtime/launch/destinations.h"

#include <algorithm>
#include <utility>

#include "runtime/launch/signatures.h"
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

}  // namespace subjit
