#include "compiler/lower/arguments.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "compiler/ir/size_recorder.h"

namespace subjit {
namespace {

using ops::Value;

bool IsOpen(const GraphValue& input, const ArgumentSignature& argument, size_t axis) {
  const bool is_declared = input.shape && input.shape->size() == argument.shape.size();
  return !(is_declared && (*input.shape)[axis].size);
}

bool HoldsSizes(const ArgumentSignature& argument) {
  return (argument.dtype == DType::kInt64 || argument.dtype == DType::kInt32) &&
         argument.value->size() <= ir::kMaxFoldedSize * SizeOf(argument.dtype);
}

// Replaces each size with what `exchange` gives for it.
template <typename Exchange>
void ExchangeSizes(const GraphValue& input, ArgumentSignature& argument, const Exchange& exchange) {
  if (input.is_constant_argument) return;
  if (!argument.value) {
    for (size_t axis = 0; axis < argument.shape.size(); ++axis) {
      if (IsOpen(input, argument, axis)) argument.shape[axis] = exchange(argument.shape[axis]);
    }
    for (int64_t& stride : argument.strides) stride = exchange(stride);
    return;
  }
  const auto exchange_all = [&]<typename Integer>(Integer size) {
    for (size_t at = 0; at + sizeof size <= argument.value->size(); at += sizeof size) {
      std::memcpy(&size, argument.value->data() + at, sizeof size);
      size = static_cast<Integer>(exchange(size));
      std::memcpy(argument.value->data() + at, &size, sizeof size);
    }
  };
  if (HoldsSizes(argument))
    argument.dtype == DType::kInt64 ? exchange_all(int64_t{}) : exchange_all(int32_t{});
}

class ArgumentLowering {
 public:
  explicit ArgumentLowering(ir::Builder& builder) : builder_(builder) {}

  Value Lower(const GraphValue& input, const ArgumentSignature& argument, int index,
              bool bake_shapes) {
    if (argument.shape.size() > ir::kMaxRank) {
      return builder_.Fail(Unimplemented("a tensor has rank ", argument.shape.size(),
                                         ", and the limit is ", ir::kMaxRank));
    }
    may_vary_ = !bake_shapes && !input.is_constant_argument;
    if (argument.value) return Known(argument);
    ir::Type type{argument.dtype, ToDims(argument.shape)};
    for (size_t axis = 0; axis < argument.shape.size(); ++axis) {
      if (!IsOpen(input, argument, axis)) continue;
      Dim& dim = type.dims[axis] = AsExtent(Size(argument.shape[axis]));
      if (!input.shape || axis >= input.shape->size() || (*input.shape)[axis].symbol.empty())
        continue;
      // Dimensions with one name may differ, but those that agree now are expected to go on so.
      dim = Unify(
          dim, named_.try_emplace({(*input.shape)[axis].symbol, dim.example()}, dim).first->second);
    }
    Dims strides;
    for (const int64_t stride : argument.strides) strides.push_back(Size(stride));
    if (strides.empty() || type.size().Is(0))
      return builder_.Parameter(std::move(type), index, input.is_constant_argument);
    return Strided(type, strides, index, input.is_constant_argument);
  }

 private:
  Dim Size(int64_t example) const {
    if (!may_vary_) return example;
    SizeRecorder* const recorder = SizeRecorder::Current();
    return recorder != nullptr ? recorder->Input(example) : Dim::Varying(example);
  }

  // The next call may change its integers, except for -1, 0 and 1, which have meanings of their
  // own.
  Value Known(const ArgumentSignature& argument) {
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(argument.dtype, argument.shape);
    if (!tensor.ok()) return builder_.Fail(tensor.status());
    if (IsByte(argument.dtype) && *argument.value == std::string(tensor->size(), '\0'))
      return builder_.Full(argument.dtype, ToDims(argument.shape), 0);
    if (argument.value->size() != tensor->byte_size()) {
      return builder_.Invalid("its value has ", argument.value->size(), " bytes, not ",
                              tensor->byte_size());
    }
    std::memcpy(tensor->mutable_data(), argument.value->data(), argument.value->size());
    ir::Literal literal{*tensor};
    for (int64_t i = 0; may_vary_ && IsInteger(argument.dtype) && i < tensor->size(); ++i) {
      const int64_t number = tensor->GetInt(i);
      const Dim size = HoldsSizes(argument) ? Size(number) : Dim::Varying(number);
      literal.sizes.push_back(number < -1 || number > 1 ? size : Unify(number, size));
    }
    return builder_.Add(std::move(literal), {}, {argument.dtype, ToDims(argument.shape)});
  }

  // A stride varies if it steps over an axis that does, and is often just that axis's span.
  static Dim StrideOf(size_t axis, const Dims& dims, const Dims& strides) {
    const Dim stride = strides[axis];
    bool varies = false;
    for (size_t inner = 0; inner < dims.size(); ++inner) {
      const int64_t step = strides[inner].example();
      if (step == 0 || std::abs(step) >= std::abs(stride.example())) continue;
      varies |= dims[inner].varies();
      const Dim span = strides[inner] * dims[inner];
      if (dims[inner].varies() && span.example() == stride.example()) return Unify(span, stride);
    }
    return varies ? stride : Unify(stride.example(), stride);
  }

  Value Strided(const ir::Type& type, Dims strides, int index, bool is_constant) {
    if (strides.size() != type.dims.size()) return builder_.Invalid("it needs one stride per axis");
    ir::Axes axes = ops::AxisRange(0, type.rank());
    std::ranges::sort(axes, {}, [&](int axis) { return std::abs(strides[axis].example()); });
    ir::View view{.offsets = {0}};
    Dim extent = 1;
    for (const int axis : axes) {
      const Dim stride = strides[axis] = StrideOf(axis, type.dims, strides);
      const Dim reach = (stride < 0 ? -stride : stride) * (type.dims[axis] - 1);
      extent += reach;
      if (stride < 0) view.offsets[0] += reach;
      view.terms.push_back({axis, 0, stride});
    }
    return ops::View(builder_.Parameter({type.dtype, {extent}}, index, is_constant),
                     std::move(view), type.dims);
  }

  ir::Builder& builder_;
  bool may_vary_ = false;
  std::map<std::pair<std::string, int64_t>, Dim> named_;
};

}  // namespace

void TakeSizes(const GraphValue& input, ArgumentSignature& argument, std::vector<int64_t>& sizes) {
  ExchangeSizes(input, argument, [&](int64_t size) {
    sizes.push_back(size);
    return 0;
  });
}

void PutSizes(const GraphValue& input, ArgumentSignature& argument,
              std::span<const int64_t>& sizes) {
  ExchangeSizes(input, argument,
                [&](int64_t) { return std::exchange(sizes, sizes.subspan(1)).front(); });
}

absl::StatusOr<std::vector<Value>> LowerArguments(ir::Builder& builder, const Graph& subgraph,
                                                  const Signature& signature, bool bake_shapes) {
  if (signature.size() != subgraph.inputs.size()) {
    return InvalidArgument("the subgraph takes ", subgraph.inputs.size(), " arguments, not ",
                           signature.size());
  }
  ArgumentLowering lowering(builder);
  std::vector<Value> values;
  for (int i = 0; i < signature.size(); ++i) {
    const GraphValue& input = subgraph.values[subgraph.inputs[i]];
    values.push_back(lowering.Lower(input, signature[i], i, bake_shapes));
    SUBJIT_RETURN_IF_ERROR(Annotate(builder.status(), absl::StrCat("input \"", input.name, "\"")));
  }
  return values;
}

}  // namespace subjit
