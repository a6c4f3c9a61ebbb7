// Lets an op that is a few of ONNX's ops in one be written as those.
//
//   Value BuildBiasGelu(OpContext& op) { return Delegate(op, "Gelu", {op.Input(0) + op.Input(1)});
//   }

#ifndef SUBJIT_COMPILER_OPS_ONNX_DELEGATE_H_
#define SUBJIT_COMPILER_OPS_ONNX_DELEGATE_H_

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/ops/op_context.h"

namespace subjit::ops {

using OptionalValues = std::vector<std::optional<Value>>;
using Attributes = decltype(GraphNode::attributes);

// The first `count` outputs of ONNX's op `type` in the newest opset, with just these attributes.
std::vector<Value> DelegateForAll(OpContext& op, std::string_view type, int count,
                                  OptionalValues inputs, Attributes attributes);

inline Value Delegate(OpContext& op, std::string_view type, OptionalValues inputs,
                      Attributes attributes = {}) {
  return DelegateForAll(op, type, 1, std::move(inputs), std::move(attributes))[0];
}

// The same with the node's own attributes, of which `type` reads those that it knows.
inline Value DelegateAlike(OpContext& op, std::string_view type, OptionalValues inputs) {
  return Delegate(op, type, std::move(inputs), op.node().attributes);
}

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_ONNX_DELEGATE_H_
