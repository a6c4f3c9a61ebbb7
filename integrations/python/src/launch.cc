#include "launch.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <exception>
#include <functional>
#include <memory_resource>
#include <numeric>
#include <utility>

#include "call.h"
#include "slot.h"
#include "text.h"
#include "tuning.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;

// Freeing a smaller argument early is not worth taking the GIL.
constexpr size_t kLeastReleasedBytes = 256 << 10;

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

std::vector<ValueId> ArgumentsOf(const Node& node, const Launch& launch) {
  std::vector<ValueId> arguments;
  for (const int32_t input : launch.argument_inputs()) arguments.push_back(node.inputs[input]);
  return arguments;
}

std::vector<ValueId> ConstantsOf(GraphView graph, const Node& node) {
  std::vector<ValueId> constants = node.inputs;
  std::erase_if(constants,
                [&](ValueId id) { return graph.value(id).kind != SUBJIT_VALUE_CONSTANT_INPUT; });
  return constants;
}

// Drops the arguments that only their list holds.
class Releaser {
 public:
  Releaser(nb::list& arguments, Inputs& inputs)
      : arguments_(arguments), is_worth_(inputs.tensors.size(), false, &inputs.arena) {
    for (size_t i = 0; i < is_worth_.size(); ++i) {
      is_worth_[i] = Py_REFCNT(PyList_GetItem(arguments.ptr(), i)) == 1 &&
                     ByteSize(inputs.tensors[i]) >= kLeastReleasedBytes;
    }
  }

  static void Release(void* self, size_t argument) noexcept {
    Releaser& releaser = *static_cast<Releaser*>(self);
    if (!releaser.is_worth_[argument]) return;
    const nb::gil_scoped_acquire acquired;
    releaser.arguments_[argument] = nb::none();
  }

 private:
  nb::list& arguments_;
  std::pmr::vector<bool> is_worth_;
};

void Trace(void* callable, const char* nodes) noexcept {
  const nb::gil_scoped_acquire acquired;
  const nb::handle trace(static_cast<PyObject*>(callable));
  try {
    nodes != nullptr ? trace(nodes) : trace(nb::none());
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(trace);
  }
}

}  // namespace

std::vector<std::string> NamesOf(GraphView graph, std::span<const ValueId> values) {
  std::vector<std::string> names;
  for (const ValueId id : values) names.push_back(graph.value(id).name);
  return names;
}

PythonLaunch::PythonLaunch(std::shared_ptr<const PartitionedGraph> source, NodeId node)
    : source_(std::move(source)),
      node_(node),
      launch_(source_->graph, node, source_->options),
      arguments_(NamesOf(source_->graph, ArgumentsOf(source_->graph.node(node), launch_))),
      reader_(source_->graph, ArgumentsOf(source_->graph.node(node), launch_)) {}

std::vector<std::string> PythonLaunch::constants() const {
  return NamesOf(source_->graph, ConstantsOf(source_->graph, source_->graph.node(node_)));
}

PythonLaunch PythonLaunch::Bound(const nb::list& tensors, std::optional<uintptr_t> stream) const {
  const Node node = source_->graph.node(node_);
  const std::vector<ValueId> constants = ConstantsOf(source_->graph, node);
  Inputs inputs(stream);
  InputReader(source_->graph, constants).ReadInOrder(tensors, inputs);
  PythonLaunch bound(source_, node_);
  for (size_t input = 0, next = 0; next < constants.size(); ++input) {
    if (node.inputs[input] == constants[next])
      bound.launch_.BindBorrowed(input, inputs.tensors[next++]);
  }
  return bound;
}

void PythonLaunch::Run(nb::list& arguments, nb::list& outputs, const nb::list& buffers,
                       const nb::callable& allocate, std::optional<uintptr_t> stream,
                       int32_t threads, nb::handle trace, const KernelProfile* profile) const {
  Inputs inputs(stream);
  Inputs wholes(stream);
  Read(arguments, buffers, inputs, wholes);
  std::pmr::vector<std::optional<std::span<std::byte>>> given(&inputs.arena);
  given.reserve(outputs.size());
  for (const nb::handle output : outputs) {
    if (nb::isinstance<Slot>(output)) {
      const DLTensor place = nb::inst_ptr<Slot>(output)->In(wholes.tensors);
      given.emplace_back(std::span(static_cast<std::byte*>(place.data), ByteSize(place)));
    } else {
      given.push_back(output.is_none() ? std::nullopt : std::optional(MemoryOf(output)));
    }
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
      const nb::tuple shape(nb::cast(std::vector(type.shape, type.shape + type.ndim)));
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
    void* const memory = with_gil([&] {
      const nb::object block = allocate(nb::make_tuple(bytes), "uint8");
      scratch.append(block);
      return MemoryOf(block).data();
    });
    if (!stream) AdviseHugePages(memory, bytes);
    return memory;
  };
  Releaser releaser(arguments, inputs);
  PythonContext call(inputs);
  Context& context = call.context();
  context.SetAllocator(source);
  context.SetScratchAllocator(scratch_source);
  context.output_place = stream ? SUBJIT_OUTPUTS_ON_DEVICE : SUBJIT_OUTPUTS_ON_HOST;
  context.completion = stream ? SUBJIT_QUEUE_HOST_WAITS : SUBJIT_COMPLETE_BEFORE_RETURN;
  context.thread_count = threads;
  context.release = Releaser::Release;
  context.releaser = &releaser;
  context.trace = trace.is_none() ? nullptr : Trace;
  context.tracer = trace.ptr();
  context.profile = profile != nullptr ? profile->get() : nullptr;
  try {
    call.Run([&] { launch_.RunWithAllocator(inputs.tensors, context); });
  } catch (const Error&) {
    std::rethrow_exception(raised ? raised : std::current_exception());
  }
  call.IssueWarnings();
}

nb::dict PythonLaunch::Tune(nb::list& arguments, const nb::list& buffers,
                            std::optional<uintptr_t> stream, int32_t threads, double seconds,
                            nb::handle progress) const {
  Inputs inputs(stream);
  Inputs wholes(stream);
  Read(arguments, buffers, inputs, wholes);
  PythonContext call(inputs);
  call.context().thread_count = threads;
  return RunTuning(call, progress, [&](const Context& context) {
    return launch_.Tune(inputs.tensors, seconds, context);
  });
}

nb::str PythonLaunch::Explain(nb::list& arguments, const nb::list& buffers,
                              std::optional<uintptr_t> stream, bool svg, bool ir, bool code,
                              bool assembly, bool times, const std::string& dump_after) const {
  Inputs inputs(stream);
  Inputs wholes(stream);
  Read(arguments, buffers, inputs, wholes);
  const uint32_t details =
      ExplainDetails(ir, code, assembly, times, svg) | SUBJIT_EXPLAIN_OPS_BY_NAME;
  return Decode(WithoutGil([&] { return launch_.Explain(inputs.tensors, details, dump_after); }));
}

void PythonLaunch::Read(nb::list& arguments, const nb::list& buffers, Inputs& inputs,
                        Inputs& wholes) const {
  for (const nb::handle buffer : buffers) reader_.Append(buffer_name_, buffer, wholes);
  reader_.ReadInOrder(arguments, inputs, wholes.tensors);
}

std::span<std::byte> PythonLaunch::MemoryOf(nb::handle tensor) const {
  const auto address = nb::cast<uintptr_t>(tensor.attr(data_ptr_)());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as integers.
  return {reinterpret_cast<std::byte*>(address), nb::cast<size_t>(tensor.attr(nbytes_))};
}

}  // namespace subjit::python
