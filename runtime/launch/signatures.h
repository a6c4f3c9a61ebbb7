// From the tensors of a call to what its program is specialized to.

#ifndef SUBJIT_RUNTIME_LAUNCH_SIGNATURES_H_
#define SUBJIT_RUNTIME_LAUNCH_SIGNATURES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ops/signature.h"
#include "graph/graph.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/known_constants.h"
#include "runtime/launch/weight.h"
#include "runtime/tensor/strides.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// Whether kernels on `device` read the tensor where it lies. Otherwise they read a dense copy.
// CPU kernels read at any address, as the weights in a mapped model need.
inline bool IsReadInPlace(const TensorView& view, DeviceId device) {
  return view.device == device && (!device.is_gpu() || IsAligned(view.data, SizeOf(view.dtype)));
}

// Whether a launch on `device` can reach the tensor.
absl::Status CheckReachable(const TensorView& view, DeviceId device);

// `input "x"` and `output "y"`, for messages.
std::string DescribeInput(const Graph& body, int input);
std::string DescribeOutput(const Graph& body, int output);

// Whether the tensor is well formed, and has the dtype and shape that the input is declared with.
absl::Status CheckDeclared(const Graph& body, int input, const TensorView& view);

// All that SignatureOf looks at in a call, unchecked and unhashed: calls with equal keys have one
// signature and need the same copies.
using CallKey = PooledVector<int64_t, 64>;

// A call's signature without its weights, taken apart into sizes and the rest.
struct SizedCall {
  int device_index = 0;
  Signature family;
  std::vector<int64_t> sizes;
};

class SignatureMaker {
 public:
  // `body` must outlive it.
  explicit SignatureMaker(const Graph& body);

  // The position among the body's inputs of each argument of a call.
  std::span<const int> argument_inputs() const { return argument_inputs_; }

  // CheckDeclared, and the limit on the size of an argument that determines shapes.
  absl::Status Check(int input, const TensorView& view) const;

  // `key` must start empty.
  absl::Status MakeKey(std::span<const TensorView> arguments, DeviceId device,
                       const CallContext& context, CallKey& key) const;

  absl::StatusOr<Signature> SignatureOf(std::span<const TensorView> arguments,
                                        const Weights& weights, DeviceId device,
                                        const CallContext& context) const;

  absl::StatusOr<SizedCall> SizedCallOf(std::span<const TensorView> arguments, DeviceId device,
                                        const CallContext& context) const;
  SizedCall SizedCallOf(const Signature& signature, DeviceId device) const;

 private:
  absl::Status CheckCount(std::span<const TensorView> arguments) const;
  absl::Status AppendValue(int input, const TensorView& view, void* stream, CallKey& key) const;
  absl::Status ReadValue(int input, const TensorView& view, void* stream, void* bytes) const;
  absl::StatusOr<ArgumentSignature> SignatureOfInput(int input, const TensorView& view,
                                                     DeviceId device, void* stream) const;

  const Graph& body_;
  std::vector<int> argument_inputs_;
  std::vector<int> arguments_by_value_;
  std::vector<ByValue> by_value_;  // Per input.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_SIGNATURES_H_
