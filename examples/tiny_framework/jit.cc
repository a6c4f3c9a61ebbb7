#include "jit.h"

#include <map>
#include <memory>
#include <string>
#include <subjit/subjit.hpp>
#include <utility>
#include <vector>

namespace tiny {
namespace {

DLTensor View(const Matrix& matrix) { return subjit::View(matrix.elements.data(), matrix.shape); }

// Each node is named by its op's position, which is how a node that stays is found again.
subjit::Graph Describe(const Network& network) {
  const std::map<std::string, std::string> onnx_names = {
      {"matmul", "MatMul"}, {"add_row", "Add"}, {"relu", "Relu"}};
  constexpr DLDataType kFloat = subjit::DTypeOf<float>();

  subjit::Graph graph;
  std::map<std::string, subjit::ValueId> ids;
  ids[network.input] = graph.AddInput(network.input, kFloat, {"batch", "features"});
  for (const auto& [name, weight] : network.weights) {
    const std::vector<subjit::Dim> shape(weight.shape.begin(), weight.shape.end());
    ids[name] = graph.AddValue({name, SUBJIT_VALUE_CONSTANT_INPUT, kFloat, shape});
  }
  for (const Op& op : network.ops) {
    subjit::Node node = {.name = std::to_string(graph.node_count())};
    if (onnx_names.contains(op.type)) {
      node.op_type = onnx_names.at(op.type);
    } else {
      node.domain = "tiny";
      node.op_type = op.type;
    }
    for (const std::string& name : op.inputs) node.inputs.push_back(ids.at(name));
    for (const std::string& name : op.outputs) {
      node.outputs.push_back(ids[name] = graph.AddValue({name}));
    }
    graph.AddNode(node);
  }
  graph.AddOutput(ids.at(network.output));
  return graph;
}

// subjit writes straight into the framework's matrices.
std::vector<Matrix> Run(const subjit::Launch& launch, const std::vector<const Matrix*>& operands) {
  std::vector<DLTensor> arguments;
  for (const Matrix* operand : operands) arguments.push_back(View(*operand));

  std::vector<Matrix> results(launch.output_count());
  const auto allocate = [&](size_t output, const DLTensor& type) {
    results[output] = Matrix(type.shape[0], type.shape[1]);
    return results[output].elements.data();
  };
  subjit::Context context;
  context.SetAllocator(allocate);
  launch.RunWithAllocator(arguments, context);
  return results;
}

Op MakeLaunchOp(subjit::GraphView graph, const subjit::Node& node, const Matrices& weights) {
  Op op = {.type = "launch"};
  const auto launch = std::make_shared<subjit::Launch>(node.compilation_key);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const subjit::Value input = graph.value(node.inputs[i]);
    if (input.kind == SUBJIT_VALUE_CONSTANT_INPUT) {
      launch->BindBorrowed(i, View(weights.at(input.name)));
    } else {
      op.inputs.push_back(input.name);
    }
  }
  for (const subjit::ValueId output : node.outputs) op.outputs.push_back(graph.value(output).name);
  op.kernel = [launch](const auto& operands) { return Run(*launch, operands); };
  return op;
}

}  // namespace

void Compile(Network& network) {
  const subjit::Graph partitioned = Describe(network).Partition();
  std::vector<Op> ops;
  for (subjit::NodeId id = 0; id < partitioned.node_count(); ++id) {
    const subjit::Node node = partitioned.node(id);
    ops.push_back(node.body ? MakeLaunchOp(partitioned, node, network.weights)
                            : network.ops[std::stoi(node.name)]);
  }
  network.ops = std::move(ops);
}

}  // namespace tiny
