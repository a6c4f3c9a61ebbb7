// Finds the outputs of a launch that extend one of its inputs, as a decoder's present does its
// past.

#ifndef SUBJIT_PASSES_GROWTHS_H_
#define SUBJIT_PASSES_GROWTHS_H_

#include <vector>

#include "compiler/ops/signature.h"
#include "graph/graph.h"

namespace subjit {

struct GrowingInput {
  int input =
      0;  // A position among the body's inputs, as the growth's output is among its outputs.
  Growth growth;
};

// Those that are known to, whatever the shapes are, in the order of the outputs. No input is listed
// twice, and none that is constant, that determines shapes, or whose length the body declares.
std::vector<GrowingInput> FindGrowths(const Graph& body);

// Whether the body needs more of this input than its dtype and shape.
bool ReadsElements(const Graph& body, int input);

}  // namespace subjit

#endif  // SUBJIT_PASSES_GROWTHS_H_
