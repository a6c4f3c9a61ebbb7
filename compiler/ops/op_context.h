// What an op's function sees of its node.
//
// Errors go to the Builder, which keeps the first, and the node's name is added later. After one,
// accessors return harmless defaults: check ok() before indexing or looping by what they gave.

#ifndef SUBJIT_COMPILER_OPS_OP_CONTEXT_H_
#define SUBJIT_COMPILER_OPS_OP_CONTEXT_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/builder/builder.h"
#include "compiler/builder/value.h"
#include "graph/graph.h"
#include "support/status.h"

namespace subjit::ops {

class OpContext {
 public:
  using LowerGraph = absl::FunctionRef<std::vector<Value>(const Graph&, absl::Span<const Value>)>;

  // `values` has an entry per value of the node's graph, and receives the outputs.
  OpContext(ir::Builder& builder, const GraphNode& node, std::span<std::optional<Value>> values,
            LowerGraph lower, bool is_differentiated)
      : builder_(builder),
        node_(node),
        values_(values),
        lower_(lower),
        is_differentiated_(is_differentiated) {}

  // The context of another node, with values of its own.
  OpContext For(const GraphNode& node, std::span<std::optional<Value>> values) const {
    return {builder_, node, values, lower_, is_differentiated_};
  }

  ir::Builder& builder() const { return builder_; }
  const GraphNode& node() const { return node_; }
  int opset() const { return node_.opset; }

  // Whether a gradient is taken through the node. A formula whose derivative is not the usual one
  // at some point, as that of Max(x, 0) is at 0, then gives way to another.
  bool is_differentiated() const { return is_differentiated_; }

  // Errors.

  bool ok() const { return builder_.ok(); }
  template <typename... Parts>
  Value Invalid(const Parts&... parts) {
    return builder_.Invalid(parts...);
  }
  template <typename... Parts>
  Value Unsupported(const Parts&... parts) {
    return builder_.Fail(Unimplemented(parts...));
  }

  // Inputs and outputs.

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool HasInput(int position) const;
  Value Input(int position);
  std::optional<Value> OptionalInput(int position);

  // A 16-bit float comes as float32, and Narrow casts a result to the dtype of the first input.
  Value WideInput(int position) { return Widen(Input(position)); }
  Value Narrow(Value result) { return Cast(result, Input(0).dtype()); }

  // An input of one element, as a scalar.
  Value ScalarInput(int position);

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool HasOutput(int position) const;

  // Does nothing if the node leaves that output out.
  void SetOutput(int position, Value value);

  // The flattened contents of inputs that the op's row lists as known.

  ir::Literal Known(int position);
  Dims KnownDims(int position);  // Of integers.
  Dim KnownDim(int position);
  std::vector<double> KnownDoubles(int position);

  // Of an input with one element that happens to be known and fixed.
  std::optional<double> FixedScalar(int position);

  // Attributes. One of the wrong type is an error, and so is a missing one with no fallback.

  bool Has(std::string_view name) const { return node_.attributes.contains(name); }
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view name, bool fallback = false) { return Int(name, fallback) != 0; }
  float Float(std::string_view name, std::optional<float> fallback = std::nullopt);
  std::string String(std::string_view name, std::optional<std::string> fallback = std::nullopt);
  Tensor TensorAttribute(std::string_view name);

  // A missing list is empty.
  std::vector<int64_t> Ints(std::string_view name);
  std::vector<float> Floats(std::string_view name);
  std::vector<std::string> Strings(std::string_view name);

  // A string that must be one of `choices`, of which the first is the default.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices);

  // A TensorProto.DataType.
  DType DTypeAttribute(std::string_view name, std::optional<DType> fallback = std::nullopt);

  // A list that was an attribute before opset `since` and is a known input from then on.
  std::optional<Dims> AttributeOrInput(std::string_view name, int position, int since);

  // The outputs of a graph attribute, for these inputs. All of them come even after an error.
  std::vector<Value> Inline(const Graph& graph, absl::Span<const Value> inputs) const {
    return lower_(graph, inputs);
  }

  // Axes in [-rank, rank), brought into [0, rank). A list keeps its order and may not repeat.

  int Axis(int64_t axis, int rank);
  ir::Axes Axes(std::span<const Dim> axes, int rank);

 private:
  template <typename T>
  T Get(std::string_view name, std::optional<T> fallback, const char* expected);

  ir::Builder& builder_;
  const GraphNode& node_;
  std::span<std::optional<Value>> values_;
  LowerGraph lower_;
  bool is_differentiated_;
};

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_OP_CONTEXT_H_
