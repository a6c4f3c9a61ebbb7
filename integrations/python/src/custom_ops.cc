#include "custom_ops.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "call.h"
#include "numpy_arrays.h"
#include "outputs.h"
#include "subjit/subjit.hpp"
#include "text.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;

using Type = std::pair<std::string, std::vector<int64_t>>;
using Extents = std::array<int64_t, 3>;
using Plan = std::tuple<std::vector<Type>, std::string, Extents, Extents, int64_t,
                        std::vector<std::variant<int64_t, double>>, bool>;

// The library's memory is gone after the call, while Python may keep an array, so it gets copies.
nb::dict ToDict(const Attributes& attributes) {
  const auto convert = []<typename T>(const T& value) -> nb::object {
    if constexpr (std::is_same_v<T, std::string>) {
      return Decode(value);
    } else if constexpr (std::is_same_v<T, DLTensor>) {
      return ToPython(CopyOf(value));
    } else if constexpr (std::is_same_v<T, GraphView>) {
      return nb::none();
    } else {
      return nb::cast(value);
    }
  };
  nb::dict converted;
  for (const auto& [name, value] : attributes) converted[Decode(name)] = std::visit(convert, value);
  return converted;
}

OpPlan AskForPlan(nb::handle function, const OpCall& call) {
  std::vector<Type> inputs;
  for (const DLTensor& input : call.inputs) {
    inputs.push_back({DTypeName(input.dtype), {input.shape, input.shape + input.ndim}});
  }
  const auto [outputs, kernel, grid, block, shared_bytes, scalars, zero_outputs] =
      nb::cast<Plan>(function(inputs, ToDict(call.attributes)));
  OpPlan plan = {.kernel = kernel,
                 .grid = {grid[0], grid[1], grid[2]},
                 .block = {block[0], block[1], block[2]},
                 .shared_bytes = shared_bytes,
                 .zero_outputs = zero_outputs};
  for (const auto& [dtype, shape] : outputs) plan.outputs.emplace_back(DTypeNamed(dtype), shape);
  for (const auto& scalar : scalars) {
    std::visit([&](auto value) { plan.scalars.emplace_back(value); }, scalar);
  }
  return plan;
}

// `function` returns one NumPy array per output, with that output's type and its bytes.
void RunOnHost(nb::handle function, const OpCall& call, std::span<const DLTensor> outputs) {
  nb::list inputs;
  for (const DLTensor& input : call.inputs) inputs.append(ToPython(CopyOf(input)));
  std::vector<Type> types;
  for (const DLTensor& output : outputs) {
    types.push_back({DTypeName(output.dtype), {output.shape, output.shape + output.ndim}});
  }
  const nb::object results = function(inputs, ToDict(call.attributes), types);
  std::pmr::monotonic_buffer_resource arena;
  for (size_t i = 0; i < outputs.size(); ++i) {
    DLTensor result = ViewOfNumPy(results[i], arena).value();
    result.dtype = outputs[i].dtype;
    Copy(result, outputs[i]);
  }
}

// The functions are never released, since the op outlives the interpreter.
void Register(std::string domain, std::string name, const nb::bytes& source, const nb::bytes& file,
              nb::handle plan, nb::handle host) {
  ImportNumPy();
  Op op = {std::move(domain), std::move(name), source.c_str(), file.c_str(),
           [plan](const OpCall& call) { return InPython([&] { return AskForPlan(plan, call); }); }};
  if (!host.is_none()) {
    op.host = [host](const OpCall& call, std::span<const DLTensor> outputs) {
      InPython([&] { RunOnHost(host, call, outputs); });
    };
  }
  RegisterOp(std::move(op));
  plan.inc_ref();
  host.inc_ref();
}

}  // namespace

void BindCustomOps(nb::module_& module) {
  module.def("register_op", Register, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
}

}  // namespace subjit::python
