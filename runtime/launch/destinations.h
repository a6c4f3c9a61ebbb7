// Checks of what a host says about where the outputs of a call go.

#ifndef SUBJIT_RUNTIME_LAUNCH_DESTINATIONS_H_
#define SUBJIT_RUNTIME_LAUNCH_DESTINATIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "graph/graph.h"
#include "runtime/launch/call_context.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Whether the context's destinations and donations suit a call with so many tensors.
absl::Status CheckPlaces(const CallContext& context, size_t arguments, size_t outputs);

// Whether a call on `device` can write this output of `graph`, of this dtype and shape, to `view`.
absl::Status CheckDestination(const Graph& graph, int output, const TensorView& view, DType dtype,
                              std::span<const int64_t> shape, DeviceId device);

// Whether each element of these outputs of `graph` has memory to itself. One with no data is left
// out, and the others must have passed CheckLayout.
absl::Status CheckApart(const Graph& graph, std::span<const TensorView> outputs);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_DESTINATIONS_H_
