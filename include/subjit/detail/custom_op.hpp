// Part of subjit.hpp: custom ops. docs/custom-kernels.md is the guide.

#ifndef SUBJIT_DETAIL_CUSTOM_OP_HPP_
#define SUBJIT_DETAIL_CUSTOM_OP_HPP_

#include <algorithm>
#include <array>
#include <concepts>

#include "subjit/detail/graph.hpp"

namespace subjit {
inline namespace v1 {

// It is valid during the callback alone.
struct OpCall {
  std::span<const DLTensor> inputs;
  size_t output_count = 0;
  Attributes attributes;
};

struct OpPlan {
  struct Output {
    Output(DLDataType type, std::vector<int64_t> extents)
        : dtype(type), shape(std::move(extents)) {}
    // With the dtype and shape of `like`.
    Output(const DLTensor& like) : dtype(like.dtype), shape(like.shape, like.shape + like.ndim) {}

    DLDataType dtype;
    std::vector<int64_t> shape;
  };

  // One to three extents.
  struct Extents : std::array<int64_t, 3> {
    Extents(int64_t x = 1, int64_t y = 1, int64_t z = 1) : array{x, y, z} {}
  };

  struct Scalar : subjit_op_scalar {
    Scalar(std::integral auto value) : subjit_op_scalar{0, static_cast<int64_t>(value), 0} {}
    Scalar(double value) : subjit_op_scalar{1, 0, value} {}
  };

  std::vector<Output> outputs = {};
  std::string kernel = {};
  Extents grid = {};
  Extents block = {};
  int64_t shared_bytes = 0;
  std::vector<Scalar> scalars = {};
  bool zero_outputs = false;
};

struct Op {
  std::string domain = {};
  std::string name = {};
  std::string source = {};
  std::string file = {};
  std::function<OpPlan(const OpCall&)> plan = {};
  std::function<void(const OpCall&, std::span<const DLTensor> outputs)> host = {};
};

namespace detail {

inline OpCall ToOpCall(const subjit_op_call& from) {
  OpCall call = {{from.inputs, from.input_count}, from.output_count, {}};
  for (const subjit_attribute* attribute : std::span(from.attributes, from.attribute_count)) {
    call.attributes.emplace(attribute->name, ToAttribute(*attribute));
  }
  return call;
}

inline void SetPlan(subjit_op_planner* planner, const OpPlan& from) {
  std::vector<DLTensor> outputs;
  for (const auto& [dtype, shape] : from.outputs) outputs.push_back(View(nullptr, dtype, shape));
  const std::vector<subjit_op_scalar> scalars(from.scalars.begin(), from.scalars.end());
  // In subjit_op_plan a zero empties only the first axis.
  const auto first = [](const OpPlan::Extents& extents) {
    return std::ranges::count(extents, 0) > 0 ? 0 : extents[0];
  };
  const subjit_op_plan plan = {.struct_size = sizeof(subjit_op_plan),
                               .outputs = outputs.data(),
                               .output_count = outputs.size(),
                               .kernel = from.kernel.c_str(),
                               .grid = {first(from.grid), from.grid[1], from.grid[2]},
                               .block = {first(from.block), from.block[1], from.block[2]},
                               .shared_bytes = from.shared_bytes,
                               .scalars = scalars.data(),
                               .scalar_count = scalars.size(),
                               .zero_outputs = from.zero_outputs};
  Check(subjit_op_set_plan(planner, &plan));
}

}  // namespace detail

// The op, with its functions, is kept until the process ends.
inline void RegisterOp(Op op) {
  auto kept = std::make_unique<Op>(std::move(op));
  const auto plan = [](void* user, const subjit_op_call* call, subjit_op_planner* planner) {
    return detail::Catch(
        [&] { detail::SetPlan(planner, static_cast<Op*>(user)->plan(detail::ToOpCall(*call))); });
  };
  const auto host = [](void* user, const subjit_op_call* call, const DLTensor* outputs) {
    return detail::Catch([&] {
      static_cast<Op*>(user)->host(detail::ToOpCall(*call), {outputs, call->output_count});
    });
  };
  const subjit_op description = {.struct_size = sizeof(subjit_op),
                                 .domain = kept->domain.c_str(),
                                 .name = kept->name.c_str(),
                                 .source = kept->source.c_str(),
                                 .file = kept->file.c_str(),
                                 .plan = kept->plan ? +plan : nullptr,
                                 .host = kept->host ? +host : nullptr,
                                 .user = kept.get()};
  detail::Check(subjit_register_op(&description));
  static_cast<void>(kept.release());
}

}  // namespace v1
}  // namespace subjit

#endif  // SUBJIT_DETAIL_CUSTOM_OP_HPP_
