// A pool of ONNX nodes, from which graphs are cut.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_SKETCH_H_
#define SUBJIT_TESTS_DIFFERENTIAL_SKETCH_H_

#include <string>
#include <vector>

#include "graph/graph.h"

namespace subjit::differential {

struct Op {
  std::string type;
  decltype(GraphNode::attributes) attributes;
  int outputs = 1;
  std::string domain;
};

class Sketch {
 public:
  ValueId Input(DType dtype, std::vector<DeclaredDim> shape);
  ValueId Constant(Tensor data);
  // Returns the first output. The others follow it.
  ValueId Node(const Op& op, std::vector<ValueId> inputs);

  // Makes a node's output an input instead.
  void MakeInput(ValueId id, DType dtype, std::vector<DeclaredDim> shape);

  const std::string& name(ValueId id) const { return pool_.values[id].name; }

  // Just what `outputs` depend on. Values keep their names.
  Graph Cut(const std::vector<ValueId>& outputs) const;

 private:
  ValueId AddValue(GraphValue value);

  Graph pool_;
};

// One line for each input, constant and node.
std::string Listing(const Graph& graph);

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_SKETCH_H_
