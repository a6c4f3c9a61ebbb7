#include "compiler/ops/op_context.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"

namespace subjit::ops {

bool OpContext::HasInput(int position) const {
  return position < input_count() && node_.inputs[position] != kNoValue;
}

Value OpContext::Input(int position) {
  const std::optional<Value> value = OptionalInput(position);
  return value ? *value : Invalid("input ", position, " is missing");
}

std::optional<Value> OpContext::OptionalInput(int position) {
  return HasInput(position) ? values_[node_.inputs[position]] : std::nullopt;
}

Value OpContext::ScalarInput(int position) {
  const Value value = Input(position);
  if (value.size() == 1) return Reshape(value, {});
  return Invalid("input ", position, " must have one element, but is ", Describe(value));
}

bool OpContext::HasOutput(int position) const {
  return position < output_count() && node_.outputs[position] != kNoValue;
}

void OpContext::SetOutput(int position, Value value) {
  if (HasOutput(position)) values_[node_.outputs[position]] = value;
}

ir::Literal OpContext::Known(int position) {
  if (std::optional<ir::Literal> literal = builder_.Resolve(Input(position))) {
    return *std::move(literal);
  }
  Unsupported("input ", position, " must be known at compile time, but depends on tensor data");
  return {};
}

Dims OpContext::KnownDims(int position) {
  const Value input = Input(position);
  if (!IsInteger(input.dtype()) && input.size() > 0) {
    Invalid("input ", position, " must hold integers, but is ", Describe(input));
  }
  const ir::Literal literal = Known(position);
  Dims dims;
  for (int64_t i = 0, size = literal.value.size(); i < size; ++i) dims.push_back(literal[i]);
  return dims;
}

Dim OpContext::KnownDim(int position) {
  ScalarInput(position);
  const Dims dims = KnownDims(position);
  return ok() ? dims[0] : 1;
}

std::vector<double> OpContext::KnownDoubles(int position) {
  const ir::Literal literal = Known(position);
  const Tensor& tensor = literal.value;
  ToShape(literal.sizes);  // The caller depends on their values.
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < values.size(); ++i) values[i] = tensor.GetDouble(i);
  return values;
}

std::optional<double> OpContext::FixedScalar(int position) {
  const auto* literal = Input(position).instruction().As<ir::Literal>();
  if (literal == nullptr || literal->value.size() != 1 || literal->varies(0)) {
    return std::nullopt;
  }
  return literal->value.GetDouble(0);
}

template <typename T>
T OpContext::Get(std::string_view name, std::optional<T> fallback, const char* expected) {
  const auto entry = node_.attributes.find(name);
  if (entry == node_.attributes.end()) {
    if (!fallback) Invalid("the attribute \"", std::string(name), "\" is missing");
  } else if (const T* value = std::get_if<T>(&entry->second)) {
    return *value;
  } else {
    Invalid("the attribute \"", std::string(name), "\" must be ", expected);
  }
  return std::move(fallback).value_or(T{});
}

int64_t OpContext::Int(std::string_view name, std::optional<int64_t> fallback) {
  return Get(name, fallback, "an integer");
}

float OpContext::Float(std::string_view name, std::optional<float> fallback) {
  return Get(name, fallback, "a float");
}

std::string OpContext::String(std::string_view name, std::optional<std::string> fallback) {
  return Get(name, std::move(fallback), "a string");
}

Tensor OpContext::TensorAttribute(std::string_view name) {
  return Get<Tensor>(name, std::nullopt, "a tensor");
}

std::vector<int64_t> OpContext::Ints(std::string_view name) {
  return Get(name, std::optional(std::vector<int64_t>()), "a list of integers");
}

std::vector<float> OpContext::Floats(std::string_view name) {
  return Get(name, std::optional(std::vector<float>()), "a list of floats");
}

std::vector<std::string> OpContext::Strings(std::string_view name) {
  return Get(name, std::optional(std::vector<std::string>()), "a list of strings");
}

std::string_view OpContext::Choice(std::string_view name,
                                   std::initializer_list<std::string_view> choices) {
  const std::string value = String(name, std::string(*choices.begin()));
  const auto* choice = std::ranges::find(choices, value);
  if (choice != choices.end()) return *choice;
  Invalid("the attribute \"", std::string(name), "\" is \"", value, "\", but must be one of ",
          absl::StrJoin(choices, ", ", [](std::string* text, std::string_view s) { *text += s; }));
  return *choices.begin();
}

DType OpContext::DTypeAttribute(std::string_view name, std::optional<DType> fallback) {
  if (fallback && !Has(name)) return *fallback;
  const int64_t code = Int(name);
  if (const std::optional<DType> dtype = DTypeFromOnnx(code)) return *dtype;
  Unsupported("the attribute \"", std::string(name), "\" asks for ONNX data type ", code,
              "; only bool, integers and floats are supported");
  return DType::kFloat32;
}

std::optional<Dims> OpContext::AttributeOrInput(std::string_view name, int position, int since) {
  if (opset() < since && HasInput(position)) {
    Invalid("\"", std::string(name), "\" must be an attribute in opset ", opset(),
            "; that changed in opset ", since);
  }
  if (HasInput(position)) return KnownDims(position);
  if (Has(name)) return ToDims(Ints(name));
  return std::nullopt;
}

int OpContext::Axis(int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  Invalid("axis ", axis, " is out of range for rank ", rank);
  return 0;
}

ir::Axes OpContext::Axes(std::span<const Dim> axes, int rank) {
  ir::Axes result;
  for (Dim given : axes) {
    const int axis = Axis(given.value(), rank);
    if (std::ranges::count(result, axis) > 0) Invalid("axis ", axis, " is given twice");
    if (!ok()) return {};
    result.push_back(axis);
  }
  return result;
}

}  // namespace subjit::ops
