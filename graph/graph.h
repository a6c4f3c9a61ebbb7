// The host's view of a computation: named values, and nodes with ONNX semantics. Shapes may be
// unknown, and a node's op may be one that subjit has never heard of.

#ifndef SUBJIT_GRAPH_GRAPH_H_
#define SUBJIT_GRAPH_GRAPH_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/dtype.h"
#include "graph/tensor.h"

namespace subjit {

struct Graph;

// An index into Graph::values.
using ValueId = int32_t;
// An optional input or output that is left out.
inline constexpr ValueId kNoValue = -1;

// One dimension as the model or host declares it.
struct DeclaredDim {
  std::optional<int64_t> size;  // Nothing if it is dynamic.
  std::string symbol;           // A dynamic dimension's name, if it has one.
};

struct GraphValue {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<DeclaredDim>> shape;

  // A weight or a constant. In a Launch node's body, a baked constant.
  std::optional<Tensor> data;

  // For an input: the host binds it once, and it stays the same between calls.
  bool is_constant_argument = false;

  // It is declared as a sequence of tensors, as one that may have no value, or as both. `dtype` is
  // then that of its tensors, and it has no shape.
  bool is_sequence = false;
  bool is_optional = false;

  // In a rank's share of a model: it is the rank's part along this axis.
  std::optional<int> split_axis;

  bool is_container() const { return is_sequence || is_optional; }
};

using Attribute =
    std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, Tensor, std::shared_ptr<const Graph>>;

struct GraphNode {
  std::string name;
  std::string domain;  // Empty for ONNX's own.
  std::string op_type;
  int opset = 0;  // The version of `domain` whose semantics the node has.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
};

// Says that a graph is one rank's share of a model (passes/shard.h).
struct RankShare {
  int rank = 0;
  int ranks = 1;
  std::string model;  // A digest, which is the same for the shares of one model.
};

struct Graph {
  std::string name;
  std::vector<GraphValue> values;
  std::vector<GraphNode> nodes;  // In topological order.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::optional<RankShare> share;
};

// `node "/encoder/MatMul" (MatMul)`, for messages. A nameless node goes by its first output.
std::string DescribeNode(const Graph& graph, const GraphNode& node);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_GRAPH_H_
