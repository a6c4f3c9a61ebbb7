// What a host kernel is given, and the helpers that kernels share.

#ifndef SUBJIT_RUNTIME_SESSION_HOST_KERNEL_H_
#define SUBJIT_RUNTIME_SESSION_HOST_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "graph/tensor.h"
#include "runtime/tensor/tensor_view.h"
#include "support/status.h"

namespace subjit::host {

struct Arguments {
  const GraphNode& node;
  std::vector<std::optional<Tensor>> inputs;
  uint64_t earlier_runs = 0;  // Of this node, in this session.

  bool Has(size_t input) const { return input < inputs.size() && inputs[input].has_value(); }

  // Requires an input that is there, as those that the op's row requires are.
  const Tensor& operator[](size_t input) const {
    return *inputs[input];  // NOLINT(bugprone-unchecked-optional-access)
  }

  // The one element of an optional input.
  absl::StatusOr<double> Scalar(size_t input, const char* name, double fallback) const {
    if (!Has(input)) return fallback;
    const Tensor& tensor = (*this)[input];
    if (tensor.size() == 1) return tensor.GetDouble(0);
    return InvalidArgument(name, " must have one element, but is ",
                           FormatType(tensor.dtype(), tensor.shape()));
  }
};

// A kernel returns every output that its op can have.
using Results = absl::StatusOr<std::vector<Tensor>>;

template <typename T>
absl::StatusOr<T> AttributeOr(const GraphNode& node, const char* name, T fallback) {
  if (const T* value = FindAttribute<T>(node, name)) return *value;
  if (!node.attributes.contains(name)) return fallback;
  return InvalidArgument("the attribute ", name, " has the wrong type");
}

// For a tensor or a view.
absl::Status CheckHolds(const auto& value, Holds holds, std::string_view what) {
  constexpr const char* kNames[] = {"a tensor", "a sequence", "an optional with no value"};
  if (value.holds == holds) return absl::OkStatus();
  return InvalidArgument(std::string(what), " must be ", kNames[static_cast<int>(holds)],
                         ", but is ", kNames[static_cast<int>(value.holds)]);
}

// For an input or output of a model.
absl::Status CheckHolds(const auto& value, const GraphValue& declared, std::string_view what) {
  if (declared.is_optional && value.holds == Holds::kNothing) return absl::OkStatus();
  return CheckHolds(value, declared.is_sequence ? Holds::kSequence : Holds::kElements, what);
}

// An axis that may count from the end, as one that counts from the start.
inline absl::StatusOr<int> NormalizeAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  return InvalidArgument("axis ", axis, " is out of range for rank ", rank);
}

}  // namespace subjit::host

#endif  // SUBJIT_RUNTIME_SESSION_HOST_KERNEL_H_
