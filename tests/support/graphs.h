// Graphs written as a few lines of ONNX's text syntax.
//
//   Graph graph = ParseGraph(R"(
//     (float[N, 4] x) => (float[N, 4] y) <float[4] w = {1.0, 2.0, 3.0, 4.0}> {
//       s = Mul(x, w)
//       y = Softmax<axis = 1>(s)
//     })");
//
// A scalar is `float x`, and a tensor of unknown rank `float[] x`. An op of the domain "custom" is
// written `custom.Op(x)`. The syntax has no literals for 16-bit floats, and no empty lists.

#ifndef SUBJIT_TESTS_SUPPORT_GRAPHS_H_
#define SUBJIT_TESTS_SUPPORT_GRAPHS_H_

#include <string>

#include "graph/graph.h"

namespace subjit {

inline constexpr int kTestOpset = 20;

// The bytes of an ONNX model. The text of functions may follow that of the graph. Text that does
// not parse ends the test program with the reason.
std::string SerializeModel(const std::string& text, int opset = kTestOpset);

// Imports that model, which must be valid.
Graph ParseGraph(const std::string& text, int opset = kTestOpset);

// The value with this name, which must exist.
ValueId FindValue(const Graph& graph, const std::string& name);

}  // namespace subjit

#endif  // SUBJIT_TESTS_SUPPORT_GRAPHS_H_
