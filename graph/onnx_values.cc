#include "graph/onnx_values.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "subjit_onnx.pb.h"
#include "support/overloaded.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr char kConstantDenotation[] = "subjit.constant";

// The first IR version had no field for it.
pb::AttributeProto::AttributeType TypeOf(const pb::AttributeProto& proto) {
  if (proto.type() != pb::AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_f()) return pb::AttributeProto::FLOAT;
  if (proto.has_i()) return pb::AttributeProto::INT;
  if (proto.has_s()) return pb::AttributeProto::STRING;
  if (proto.has_t()) return pb::AttributeProto::TENSOR;
  if (proto.floats_size() > 0) return pb::AttributeProto::FLOATS;
  if (proto.strings_size() > 0) return pb::AttributeProto::STRINGS;
  return pb::AttributeProto::INTS;
}

}  // namespace

absl::Status ReadType(const pb::TypeProto& type, GraphValue& value) {
  value.is_constant_argument = type.denotation() == kConstantDenotation;
  if (type.value_case() == pb::TypeProto::VALUE_NOT_SET) return absl::OkStatus();
  const pb::TypeProto& given = type.has_optional_type() ? type.optional_type().elem_type() : type;
  const pb::TypeProto& leaf = given.has_sequence_type() ? given.sequence_type().elem_type() : given;
  if (!leaf.has_tensor_type()) {
    return Unimplemented("it is a map, a sparse tensor or a nested sequence; subjit takes dense ",
                         "tensors, sequences of them, and optionals of either");
  }
  value.is_optional = type.has_optional_type();
  value.is_sequence = given.has_sequence_type();
  const pb::TypeProto::Tensor& tensor = leaf.tensor_type();
  if (tensor.elem_type() != pb::TensorProto::UNDEFINED) {
    SUBJIT_ASSIGN_OR_RETURN(value.dtype, ReadDType(tensor.elem_type()));
  }
  if (!tensor.has_shape() || value.is_container()) return absl::OkStatus();
  std::vector<DeclaredDim>& shape = value.shape.emplace();
  for (const pb::TensorShapeProto::Dimension& dim : tensor.shape().dim()) {
    shape.push_back({.symbol = dim.dim_param()});
    // Some exporters write -1 for a dynamic dimension.
    if (dim.has_dim_value() && dim.dim_value() >= 0) shape.back().size = dim.dim_value();
  }
  return absl::OkStatus();
}

void WriteType(const GraphValue& value, pb::TypeProto& type) {
  if (value.is_constant_argument) type.set_denotation(kConstantDenotation);
  pb::TypeProto* leaf = &type;
  if (value.is_optional) leaf = leaf->mutable_optional_type()->mutable_elem_type();
  if (value.is_sequence) leaf = leaf->mutable_sequence_type()->mutable_elem_type();
  pb::TypeProto::Tensor& tensor = *leaf->mutable_tensor_type();
  tensor.set_elem_type(value.dtype ? Info(*value.dtype).onnx_code : pb::TensorProto::UNDEFINED);
  if (!value.shape) return;
  pb::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const DeclaredDim& declared : *value.shape) {
    pb::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (!declared.symbol.empty()) dim.set_dim_param(declared.symbol);
    if (declared.size) dim.set_dim_value(*declared.size);
  }
}

absl::StatusOr<Attribute> ReadAttribute(const pb::AttributeProto& proto, TensorReader& tensors) {
  switch (const pb::AttributeProto::AttributeType type = TypeOf(proto)) {
    case pb::AttributeProto::FLOAT:
      return proto.f();
    case pb::AttributeProto::INT:
      return proto.i();
    case pb::AttributeProto::STRING:
      return proto.s();
    case pb::AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case pb::AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case pb::AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case pb::AttributeProto::TENSOR:
      return tensors.Read(proto.t());
    case pb::AttributeProto::SPARSE_TENSOR:
      return tensors.Read(proto.sparse_tensor());
    default:
      return absl::StrCat("(an unsupported ", pb::AttributeProto::AttributeType_Name(type), ")");
  }
}

absl::StatusOr<Tensor> ConstantNodeValue(const GraphNode& node) {
  constexpr const char* kNames[] = {"value",     "sparse_value", "value_float",  "value_floats",
                                    "value_int", "value_ints",   "value_string", "value_strings"};
  for (const auto& [name, attribute] : node.attributes) {
    if (std::ranges::find(kNames, name) != std::end(kNames)) continue;
    return InvalidArgument("Constant has no attribute \"", name, "\"; it takes ",
                           absl::StrJoin(kNames, ", "));
  }
  if (node.attributes.size() != 1) {
    return InvalidArgument("a Constant node needs one attribute, but has ", node.attributes.size());
  }
  using Result = absl::StatusOr<Tensor>;
  return std::visit(
      Overloaded{
          [](const Tensor& value) -> Result { return value; },
          [](int64_t value) -> Result { return Tensor::OfInts(DType::kInt64, {}, {{value}}); },
          [](float value) -> Result { return Tensor::OfDoubles(DType::kFloat32, {}, {{value}}); },
          [](const std::vector<int64_t>& values) -> Result {
            return Tensor::OfInts(DType::kInt64, {std::ssize(values)}, values);
          },
          [](const std::vector<float>& values) -> Result {
            return Tensor::OfDoubles(DType::kFloat32, {std::ssize(values)},
                                     std::vector<double>(values.begin(), values.end()));
          },
          [](const auto&) -> Result {
            return Unimplemented("it is not numeric; strings are not supported");
          }},
      node.attributes.begin()->second);
}

GraphValue ConstantValue(std::string name, Tensor data) {
  std::vector<DeclaredDim> shape;
  for (const int64_t extent : data.shape()) shape.push_back({.size = extent});
  return {std::move(name), data.dtype(), std::move(shape), std::move(data)};
}

}  // namespace subjit
