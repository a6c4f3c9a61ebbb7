// The leaves of an ONNX model: types, attributes and constants.

#ifndef SUBJIT_GRAPH_ONNX_VALUES_H_
#define SUBJIT_GRAPH_ONNX_VALUES_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "graph/onnx_tensor.h"

namespace subjit {
namespace pb {
class AttributeProto;
class TypeProto;
}  // namespace pb

// A model has one opset per domain. A node with the semantics of another says so in this attribute.
inline constexpr char kOpsetAttribute[] = "subjit.opset";

// The dtype and shape of a value, and whether it is a constant argument.
absl::Status ReadType(const pb::TypeProto& type, GraphValue& value);
void WriteType(const GraphValue& value, pb::TypeProto& type);

// Any attribute but a graph. One of a kind that no supported op has, such as a type, becomes a
// string that says so, which leaves the node to be refused for its op.
absl::StatusOr<Attribute> ReadAttribute(const pb::AttributeProto& proto, TensorReader& tensors);

// What a Constant node yields.
absl::StatusOr<Tensor> ConstantNodeValue(const GraphNode& node);

// A value with this data, declared with its dtype and shape.
GraphValue ConstantValue(std::string name, Tensor data);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_ONNX_VALUES_H_
