#include "embedding.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "call.h"
#include "launch.h"
#include "numpy_arrays.h"
#include "slot.h"
#include "subjit/subjit.hpp"

namespace subjit::python {
namespace {

namespace nb = nanobind;

using Sizes = std::vector<int64_t>;

using Attributes = std::map<std::string, std::variant<int64_t, std::string, Sizes>>;

// It notes each call, so that another process can build the same graph.
class PythonGraph {
 public:
  const nb::list& history() const { return history_; }

  ValueId AddInput(std::string name, const std::string& dtype, const Sizes& shape,
                   bool is_constant) {
    Note("add_input", name, dtype, shape, is_constant);
    return graph_.AddValue({std::move(name),
                            is_constant ? SUBJIT_VALUE_CONSTANT_INPUT : SUBJIT_VALUE_INPUT,
                            DTypeNamed(dtype), std::vector<Dim>(shape.begin(), shape.end())});
  }

  ValueId AddConstant(std::string name, nb::handle array) {
    ImportNumPy();
    std::pmr::monotonic_buffer_resource arena;
    const std::optional<DLTensor> data = ViewOfNumPy(array, arena);
    if (!data) throw nb::type_error("a constant is a NumPy array");
    Note("add_constant", name, array);
    return graph_.AddConstant(std::move(name), *data);
  }

  ValueId AddValue(std::string name) {
    Note("add_value", name);
    return graph_.AddValue({std::move(name)});
  }

  void AddNode(std::string name, std::string domain, std::string op_type, int32_t opset,
               std::vector<ValueId> inputs, std::vector<ValueId> outputs,
               const Attributes& attributes) {
    Note("add_node", name, domain, op_type, opset, inputs, outputs, attributes);
    Node node = {std::move(name), std::move(domain), std::move(op_type),
                 opset,           std::move(inputs), std::move(outputs)};
    for (const auto& [key, attribute] : attributes) {
      node.attributes.emplace(key,
                              std::visit([](auto value) { return Attribute(value); }, attribute));
    }
    graph_.AddNode(node);
  }

  void AddOutput(ValueId value) {
    Note("add_output", value);
    graph_.AddOutput(value);
  }

  nb::list Partition(const nb::dict& settings) {
    Note("partition", settings);
    Options options = ToOptions(settings);
    Graph partitioned = graph_.Partition(options);
    const auto source = std::make_shared<const PartitionedGraph>(
        PartitionedGraph{std::move(partitioned), std::move(options)});
    const Graph& graph = source->graph;
    nb::list steps;
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      const Node node = graph.node(id);
      const nb::object launch = node.body ? nb::cast(PythonLaunch(source, id)) : nb::none();
      steps.append(nb::make_tuple(node.name, NamesOf(graph, node.outputs), node.compilation_key,
                                  node.reason, launch));
    }
    return steps;
  }

 private:
  void Note(const char* method, const auto&... arguments) {
    history_.append(nb::make_tuple(method, arguments...));
  }

  Graph graph_;
  nb::list history_;
};

}  // namespace

void BindEmbedding(nb::module_& module) {
  nb::class_<PythonLaunch>(module, "Launch")
      .def_prop_ro("arguments", &PythonLaunch::arguments)
      .def_prop_ro("constants", &PythonLaunch::constants)
      .def("bound", &PythonLaunch::Bound, nb::arg(), nb::arg().none())
      .def("tune", &PythonLaunch::Tune, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg(), nb::arg().none())
      .def("run", &PythonLaunch::Run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg().none(), nb::arg().none())
      .def("explain", &PythonLaunch::Explain, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg("svg"), nb::arg("ir") = false, nb::arg("code") = false, nb::arg("asm") = false,
           nb::arg("times") = false, nb::arg("dump_after") = "");

  nb::class_<Slot>(module, "Slot")
      .def("__init__", [](Slot* self, size_t buffer, int64_t offset, Sizes shape, Sizes strides,
                          const std::string& dtype) {
        new (self) Slot{buffer, offset, std::move(shape), std::move(strides), DTypeNamed(dtype)};
      });

  nb::class_<PythonGraph>(module, "Graph")
      .def(nb::init<>())
      .def_prop_ro("history", &PythonGraph::history)
      .def("add_input", &PythonGraph::AddInput, nb::arg(), nb::arg(), nb::arg(),
           nb::arg("is_constant") = false)
      .def("add_constant", &PythonGraph::AddConstant)
      .def("add_value", &PythonGraph::AddValue)
      .def("add_node", &PythonGraph::AddNode)
      .def("add_output", &PythonGraph::AddOutput)
      .def("partition", &PythonGraph::Partition);
}

}  // namespace subjit::python
