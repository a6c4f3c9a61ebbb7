// Ops that mark a graph for its gradients and its sharding. They compute nothing themselves:
// lowering acts on the primitives between them (compiler/lower/marks.h).
//
//   Variable(x, others...) -> x
//     What a Gradient may be taken of. The others only keep it from an earlier launch than theirs.
//   Gradient(ys..., dys..., variables..., values..., saved...) -> a gradient for each variable
//     "outputs" is the number of ys. Each value is taken from what was saved of it, and is not
//     computed. The variables and all that leads from them to the ys must be in its launch.
//   Whole(part, extent) -> the tensor of which each rank has a part along "axis"
//   Part(x) -> this rank's part of x along "axis". Only an output can be one.
//   WholeExtent(part) -> the sum over the ranks of its extent along "axis". A session runs this
//   one.
//
// The last three also have the attributes "rank" and "ranks".
#ifndef SUBJIT_COMPILER_OPS_NATIVE_MARK_OPS_H_
#define SUBJIT_COMPILER_OPS_NATIVE_MARK_OPS_H_

#include <span>
#include <string_view>

#include "compiler/ops/op_info.h"
#include "graph/graph.h"

namespace subjit::ops {

inline constexpr char kVariable[] = "Variable";
inline constexpr char kGradient[] = "Gradient";
inline constexpr char kWhole[] = "Whole";
inline constexpr char kPart[] = "Part";
inline constexpr char kWholeExtent[] = "WholeExtent";

inline bool IsMark(const GraphNode& node, std::string_view op_type) {
  return node.op_type == op_type && node.domain == "subjit";
}

inline GraphNode Mark(const char* op_type, std::vector<ValueId> inputs,
                      std::vector<ValueId> outputs) {
  return {.domain = "subjit",
          .op_type = op_type,
          .opset = 1,
          .inputs = std::move(inputs),
          .outputs = std::move(outputs)};
}

std::span<const OpInfo> MarkOps();

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_OPS_NATIVE_MARK_OPS_H_
