#include "embedding.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "call.h"
#include "inputs.h"
#include "numpy_arrays.h"
#include "subjit/subjit.hpp"

namespace subjit::python {
namespace {

namespace nb = nanobind;

using Sizes = std::vector<int64_t>;

std::vector<std::string> NamesOf(GraphView graph, std::span<const ValueId> values) {
  std::vector<std::string> names;
  for (const ValueId id : values) names.push_back(graph.value(id).name);
  return names;
}

size_t ByteSize(const DLTensor& type) {
  return std::accumulate(type.shape, type.shape + type.ndim, int64_t{type.dtype.bits / 8},
                         std::multiplies());
}

// malloc maps a tensor this large afresh each time, and small pages would take longer to fault in
// than most kernels take to fill them.
void AdviseHugePages(void* data, size_t bytes) {
  constexpr size_t kAlwaysMapped = 32 << 20;
  constexpr size_t kHugePage = 2 << 20;
  if (bytes < kAlwaysMapped) return;
  std::align(kHugePage, kHugePage, data, bytes);
  madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

class PythonLaunch {
 public:
  PythonLaunch(GraphView graph, NodeId node, const Options& options)
      : PythonLaunch(graph, graph.node(node), Launch(graph, node, options)) {}

  const std::vector<std::string>& arguments() const { return arguments_; }

  // `outputs` holds PyTorch's tensors with no gaps, which are written as if they were row-major,
  // and may be arguments too. Each None there is replaced by allocate(shape, dtype). If there is a
  // stream, they are on its GPU, the call is queued, and `allocate` gives its working memory too.
  void Run(const nb::list& arguments, nb::list& outputs, const nb::callable& allocate,
           std::optional<uintptr_t> stream) const {
    Inputs inputs(stream);
    reader_.ReadInOrder(arguments, inputs);
    std::pmr::vector<std::optional<std::span<std::byte>>> given(&inputs.arena);
    given.reserve(outputs.size());
    for (const nb::handle output : outputs) {
      given.push_back(output.is_none() ? std::nullopt : std::optional(MemoryOf(output)));
    }

    std::exception_ptr raised;
    const auto with_gil = [&](const auto& work) {
      const nb::gil_scoped_acquire acquired;
      try {
        return work();
      } catch (const nb::python_error&) {
        raised = std::current_exception();
        throw Error(SUBJIT_UNKNOWN, "the allocator raised an exception");
      }
    };
    const auto source = [&](size_t output, const DLTensor& type) -> void* {
      const std::optional<std::span<std::byte>>& ready = given.at(output);
      const std::span<std::byte> memory = ready ? *ready : with_gil([&] {
        const nb::tuple shape(nb::cast(Sizes(type.shape, type.shape + type.ndim)));
        const nb::object tensor = allocate(shape, DTypeName(type.dtype));
        outputs[output] = tensor;
        return MemoryOf(tensor);
      });
      if (memory.size() != ByteSize(type)) {
        throw Error(SUBJIT_INTERNAL, "it takes " + std::to_string(ByteSize(type)) +
                                         " bytes, but PyTorch's tensor has " +
                                         std::to_string(memory.size()));
      }
      if (!stream) AdviseHugePages(memory.data(), memory.size());
      return memory.data();
    };
    nb::list scratch;  // PyTorch reuses a freed block only for later work on its stream.
    const auto scratch_source = [&](DLDevice, size_t bytes) -> void* {
      return with_gil([&] {
        const nb::object block = allocate(nb::make_tuple(bytes), "uint8");
        scratch.append(block);
        return MemoryOf(block).data();
      });
    };
    PythonContext call(inputs);
    call.context().SetAllocator(source);
    call.context().output_place = stream ? SUBJIT_OUTPUTS_ON_DEVICE : SUBJIT_OUTPUTS_ON_HOST;
    if (stream) {
      call.context().completion = SUBJIT_QUEUE_HOST_WAITS;
      call.context().SetScratchAllocator(scratch_source);
    }
    try {
      call.Run([&] { launch_.RunWithAllocator(inputs.tensors, call.context()); });
    } catch (const Error&) {
      std::rethrow_exception(raised ? raised : std::current_exception());
    }
    call.IssueWarnings();
  }

 private:
  PythonLaunch(GraphView graph, const Node& node, Launch launch)
      : arguments_(NamesOf(graph, ArgumentsOf(node, launch))),
        reader_(graph, ArgumentsOf(node, launch)),
        launch_(std::move(launch)) {}

  std::span<std::byte> MemoryOf(nb::handle tensor) const {
    const auto address = nb::cast<uintptr_t>(tensor.attr(data_ptr_)());
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as integers.
    return {reinterpret_cast<std::byte*>(address), nb::cast<size_t>(tensor.attr(nbytes_))};
  }

  static std::vector<ValueId> ArgumentsOf(const Node& node, const Launch& launch) {
    std::vector<ValueId> arguments;
    for (const int32_t input : launch.argument_inputs()) arguments.push_back(node.inputs[input]);
    return arguments;
  }

  std::vector<std::string> arguments_;
  InputReader reader_;
  Launch launch_;
  nb::str data_ptr_{"data_ptr"};
  nb::str nbytes_{"nbytes"};
};

ValueId AddInput(Graph& graph, std::string name, const std::string& dtype, const Sizes& shape) {
  return graph.AddInput(std::move(name), DTypeNamed(dtype), {shape.begin(), shape.end()});
}

ValueId AddConstant(Graph& graph, std::string name, nb::handle array) {
  ImportNumPy();
  std::pmr::monotonic_buffer_resource arena;
  const std::optional<DLTensor> data = ViewOfNumPy(array, arena);
  if (!data) throw nb::type_error("a constant is a NumPy array");
  return graph.AddConstant(std::move(name), *data);
}

void AddNode(Graph& graph, std::string name, std::string domain, std::string op_type, int32_t opset,
             std::vector<ValueId> inputs, std::vector<ValueId> outputs,
             const std::map<std::string, std::variant<int64_t, std::string, Sizes>>& attributes) {
  Node node = {std::move(name), std::move(domain), std::move(op_type),
               opset,           std::move(inputs), std::move(outputs)};
  for (const auto& [key, attribute] : attributes) {
    node.attributes.emplace(key,
                            std::visit([](auto value) { return Attribute(value); }, attribute));
  }
  graph.AddNode(node);
}

nb::list Partition(const Graph& whole, const nb::dict& settings) {
  const Options options = ToOptions(settings);
  const Graph graph = whole.Partition(options);
  nb::list steps;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node node = graph.node(id);
    const nb::object launch = node.body ? nb::cast(PythonLaunch(graph, id, options)) : nb::none();
    steps.append(nb::make_tuple(node.name, NamesOf(graph, node.outputs), node.compilation_key,
                                node.reason, launch));
  }
  return steps;
}

}  // namespace

void BindEmbedding(nb::module_& module) {
  nb::class_<PythonLaunch>(module, "Launch")
      .def_prop_ro("arguments", &PythonLaunch::arguments)
      .def("run", &PythonLaunch::Run, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("add_input", AddInput)
      .def("add_constant", AddConstant)
      .def("add_value",
           [](Graph& graph, std::string name) { return graph.AddValue({std::move(name)}); })
      .def("add_node", AddNode)
      .def("add_output", &Graph::AddOutput)
      .def("partition", Partition);
}

}  // namespace subjit::python
