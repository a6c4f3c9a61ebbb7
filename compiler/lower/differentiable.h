// Which ops have a gradient. An op gets one from its primitives, so only the exceptions are listed.
#ifndef SUBJIT_COMPILER_LOWER_DIFFERENTIABLE_H_
#define SUBJIT_COMPILER_LOWER_DIFFERENTIABLE_H_

#include <cstdint>
#include <string_view>

#include "graph/graph.h"

namespace subjit::ops {

enum class Differentiable : uint8_t {
  kYes,
  kNoFloats,  // It gives integers or bools, which a small change leaves as they are.
  kNo,        // It rounds, where a gradient of zero would mislead, or subjit has no rule for it.
};

// By the name of a row of the op table.
Differentiable DifferentiabilityOf(std::string_view op);

// For any node, as its attributes have it.
Differentiable DifferentiabilityOf(const GraphNode& node);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_LOWER_DIFFERENTIABLE_H_
