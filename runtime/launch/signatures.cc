#include "runtime/launch/signatures.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "compiler/lower/arguments.h"
#include "compiler/lower/lower.h"
#include "runtime/device/registry/transfer.h"
#include "support/status.h"

namespace subjit {
namespace {

// The contents of such an argument are compared on every call, and hashed for every program.
constexpr int64_t kMaxValueBytes = 64 << 20;

std::string Describe(const char* role, const GraphValue& value, int position) {
  if (value.name.empty()) return absl::StrCat(role, " ", position);
  return absl::StrCat(role, " \"", value.name, "\"");
}

// "[batch,?,384]"
std::string FormatDeclared(const std::vector<DeclaredDim>& dims) {
  const auto format = [](std::string* out, const DeclaredDim& dim) {
    *out += dim.size ? std::to_string(*dim.size) : dim.symbol.empty() ? "?" : dim.symbol;
  };
  return absl::StrCat("[", absl::StrJoin(dims, ",", format), "]");
}

bool Fits(std::span<const int64_t> shape, const std::vector<DeclaredDim>& declared) {
  return std::ranges::equal(shape, declared, [](int64_t extent, const DeclaredDim& dim) {
    return dim.size.value_or(extent) == extent;
  });
}

}  // namespace

absl::Status CheckReachable(const TensorView& view, DeviceId device) {
  if (!view.device.is_gpu() || view.device == device) return absl::OkStatus();
  return InvalidArgument("it is on ", ToString(view.device), ", but the launch is on ",
                         ToString(device), "; move it, or set the device option to match");
}

std::string DescribeInput(const Graph& body, int input) {
  return Describe("input", body.values[body.inputs[input]], input);
}

std::string DescribeOutput(const Graph& body, int output) {
  return Describe("output", body.values[body.outputs[output]], output);
}

absl::Status CheckDeclared(const Graph& body, int input, const TensorView& view) {
  if (const absl::Status status = CheckLayout(view); !status.ok()) {
    return Annotate(status, DescribeInput(body, input));
  }
  const GraphValue& declared = body.values[body.inputs[input]];
  if (declared.dtype && *declared.dtype != view.dtype) {
    return InvalidArgument(DescribeInput(body, input), " has dtype ", Name(view.dtype),
                           ", but the graph expects ", Name(*declared.dtype),
                           "; convert it, as with astype(\"", Name(*declared.dtype),
                           "\") in NumPy");
  }
  if (declared.shape && !Fits(view.shape, *declared.shape)) {
    return InvalidArgument(DescribeInput(body, input), " is ", FormatType(view.dtype, view.shape),
                           ", but the graph expects the shape ", FormatDeclared(*declared.shape));
  }
  return absl::OkStatus();
}

SignatureMaker::SignatureMaker(const Graph& body)
    : body_(body), by_value_(FindKnownConstants(body)) {
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  for (int input = 0; input < body.inputs.size(); ++input) {
    const ValueId value = body.inputs[input];
    if (needed[value]) by_value_[input] = ByValue::kAlways;
    if (body.values[value].is_constant_argument) continue;
    if (needed[value]) arguments_by_value_.push_back(static_cast<int>(argument_inputs_.size()));
    argument_inputs_.push_back(input);
  }
}

absl::Status SignatureMaker::Check(int input, const TensorView& view) const {
  SUBJIT_RETURN_IF_ERROR(CheckDeclared(body_, input, view));
  if (by_value_[input] != ByValue::kNever && ByteSize(view) > kMaxValueBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat(DescribeInput(body_, input), " determines shapes, so it may take at most ",
                     kMaxValueBytes >> 20, " MiB, but it is ", FormatType(view.dtype, view.shape)));
  }
  return absl::OkStatus();
}

absl::Status SignatureMaker::MakeKey(std::span<const TensorView> arguments, DeviceId device,
                                     const CallContext& context, CallKey& key) const {
  SUBJIT_RETURN_IF_ERROR(CheckCount(arguments));
  size_t length = 1 + context.growing.size();
  for (const TensorView& view : arguments) length += 2 + view.shape.size() + view.strides.size();
  key.resize(length);
  int64_t* word = key.data();
  *word++ = device.index | int64_t{context.bakes_shapes} << 31 | std::ssize(context.growing) << 32;
  for (const TensorView& view : arguments) {
    const int alignment = view.device.is_gpu() ? kVectorAlignment : SizeOf(view.dtype);
    const int64_t misalignment = reinterpret_cast<uintptr_t>(view.data) & (alignment - 1);
    *word++ = static_cast<int64_t>(view.dtype) | misalignment << 8 |
              static_cast<int64_t>(view.device.platform) << 16 | int64_t{view.device.index} << 32;
    *word++ = static_cast<int64_t>(view.shape.size() | view.strides.size() << 32);
    word = std::ranges::copy(view.shape, word).out;
    word = std::ranges::copy(view.strides, word).out;
  }
  for (const GrowingArgument& each : context.growing)
    *word++ = each.argument | int64_t{each.growth.output} << 32;
  for (const int i : arguments_by_value_) {
    SUBJIT_RETURN_IF_ERROR(AppendValue(argument_inputs_[i], arguments[i], context.stream, key));
  }
  return absl::OkStatus();
}

absl::StatusOr<Signature> SignatureMaker::SignatureOf(std::span<const TensorView> arguments,
                                                      const Weights& weights, DeviceId device,
                                                      const CallContext& context) const {
  SUBJIT_RETURN_IF_ERROR(CheckCount(arguments));
  Signature signature;
  auto argument = arguments.begin();
  for (int input = 0; input < body_.inputs.size(); ++input) {
    const bool is_constant = body_.values[body_.inputs[input]].is_constant_argument;
    if (is_constant && weights[input] == nullptr) {
      return absl::FailedPreconditionError(absl::StrCat(
          DescribeInput(body_, input), " is a constant argument; bind it before the first call"));
    }
    const TensorView view = is_constant ? ViewOf(weights[input]->tensor) : *argument++;
    SUBJIT_ASSIGN_OR_RETURN(signature.emplace_back(),
                            SignatureOfInput(input, view, device, context.stream));
  }
  for (const GrowingArgument& each : context.growing)
    signature[argument_inputs_[each.argument]].growth = each.growth;
  return signature;
}

absl::StatusOr<SizedCall> SignatureMaker::SizedCallOf(std::span<const TensorView> arguments,
                                                      DeviceId device,
                                                      const CallContext& context) const {
  SUBJIT_RETURN_IF_ERROR(CheckCount(arguments));
  SizedCall call = {device.index};
  call.family.reserve(arguments.size());
  call.sizes.reserve(2 * arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int input = argument_inputs_[i];
    SUBJIT_ASSIGN_OR_RETURN(call.family.emplace_back(),
                            SignatureOfInput(input, arguments[i], device, context.stream));
    TakeSizes(body_.values[body_.inputs[input]], call.family.back(), call.sizes);
  }
  for (const GrowingArgument& each : context.growing)
    call.family[each.argument].growth = each.growth;
  return call;
}

SizedCall SignatureMaker::SizedCallOf(const Signature& signature, DeviceId device) const {
  SizedCall call = {device.index};
  for (const int input : argument_inputs_) {
    TakeSizes(body_.values[body_.inputs[input]], call.family.emplace_back(signature[input]),
              call.sizes);
  }
  return call;
}

absl::Status SignatureMaker::CheckCount(std::span<const TensorView> arguments) const {
  if (arguments.size() == argument_inputs_.size()) return absl::OkStatus();
  return InvalidArgument("got ", arguments.size(), " arguments, but the subgraph takes ",
                         argument_inputs_.size(), " besides its constant ones");
}

absl::Status SignatureMaker::AppendValue(int input, const TensorView& view, void* stream,
                                         CallKey& key) const {
  SUBJIT_RETURN_IF_ERROR(Check(input, view));
  const size_t start = key.size();
  key.resize(start + (ByteSize(view) + sizeof key[0] - 1) / sizeof key[0]);
  return ReadValue(input, view, stream, key.data() + start);
}

absl::Status SignatureMaker::ReadValue(int input, const TensorView& view, void* stream,
                                       void* bytes) const {
  if (LacksData(view)) {
    return InvalidArgument(DescribeInput(body_, input),
                           " determines shapes, so its elements must be given");
  }
  const absl::Status status =
      CopyTensor(view, {view.dtype, view.shape, {}, static_cast<std::byte*>(bytes)}, stream);
  return status.ok() ? status : Annotate(status, DescribeInput(body_, input));
}

absl::StatusOr<ArgumentSignature> SignatureMaker::SignatureOfInput(int input,
                                                                   const TensorView& view,
                                                                   DeviceId device,
                                                                   void* stream) const {
  SUBJIT_RETURN_IF_ERROR(Check(input, view));
  if (const absl::Status status = CheckReachable(view, device); !status.ok()) {
    return Annotate(status, DescribeInput(body_, input));
  }
  ArgumentSignature signature{.dtype = view.dtype, .shape = {view.shape.begin(), view.shape.end()}};
  if (by_value_[input] != ByValue::kNever) {
    std::string& value = signature.value.emplace(ByteSize(view), '\0');
    SUBJIT_RETURN_IF_ERROR(ReadValue(input, view, stream, value.data()));
    if (by_value_[input] == ByValue::kIfZero && value.find_first_not_of('\0') != std::string::npos)
      signature.value.reset();
  }
  if (!IsReadInPlace(view, device)) return signature;

  if (!IsDense(view)) {
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      signature.strides.push_back(view.shape[axis] == 1 ? 0 : view.strides[axis]);
    }
  }
  const uintptr_t lowest = reinterpret_cast<uintptr_t>(view.data) + FootprintOf(view).offset;
  signature.aligned = !device.is_gpu() || lowest % kVectorAlignment == 0;
  return signature;
}

}  // namespace subjit
