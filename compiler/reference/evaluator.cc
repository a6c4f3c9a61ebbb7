#include "compiler/reference/evaluator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>

#include "compiler/ir/index_fault.h"
#include "compiler/reference/evaluate_convolution.h"
#include "compiler/reference/evaluate_scalar.h"
#include "support/status.h"

namespace subjit::ir {
namespace {

// Arithmetic is done on `Wide` values: double for floats, and int64_t for the rest.

template <typename Wide>
Wide Load(const Tensor& tensor, int64_t index) {
  if constexpr (std::is_same_v<Wide, double>) {
    return tensor.GetDouble(index);
  } else {
    return static_cast<Wide>(tensor.GetInt(index));
  }
}

template <typename Wide>
void Store(Tensor& tensor, int64_t index, Wide value) {
  if constexpr (std::is_same_v<Wide, double>) {
    tensor.SetDouble(index, value);
  } else {
    tensor.SetInt(index, static_cast<int64_t>(value));
  }
}

// Working memory, whose exhaustion is a status.
template <typename Wide>
class Scratch {
 public:
  static absl::StatusOr<Scratch> Filled(int64_t size, Wide value) {
    Scratch scratch;
    SUBJIT_ASSIGN_OR_RETURN(scratch.memory_, Tensor::Allocate(DType::kInt64, {size}));
    std::fill_n(scratch.data(), size, value);
    return scratch;
  }

  Wide* data() { return reinterpret_cast<Wide*>(memory_.mutable_data()); }
  Wide& operator[](int64_t index) { return data()[index]; }

 private:
  Tensor memory_;
};

// Keeps the bits. A memcpy of a constant size is a single move.
inline void CopyElement(const Tensor& from, int64_t i, Tensor& to, int64_t j) {
  const int size = SizeOf(to.dtype());
  const std::byte* source = from.data() + i * size;
  std::byte* target = to.mutable_data() + j * size;
  switch (size) {
    case 1:
      return void(std::memcpy(target, source, 1));
    case 2:
      return void(std::memcpy(target, source, 2));
    case 4:
      return void(std::memcpy(target, source, 4));
    default:
      return void(std::memcpy(target, source, 8));
  }
}

// Calls visit(i, offset + position · strides) for the i-th position of `shape` in row-major order.
template <typename Visit>
void Walk(const Shape& shape, const Shape& strides, int64_t offset, Visit visit) {
  const int64_t size = ElementCount(shape);
  const int64_t row_size = shape.empty() ? 1 : shape.back();
  const int64_t step = shape.empty() ? 0 : strides.back();
  Shape position(shape.size(), 0);
  for (int64_t row = 0; row < size; row += row_size) {
    for (int64_t i = 0; i < row_size; ++i) visit(row + i, offset + i * step);
    for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; --axis) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= shape[axis] * strides[axis];
      position[axis] = 0;
    }
  }
}

int64_t CountOf(const Shape& shape, int first_axis, int last_axis) {
  return ElementCount(std::span(shape).subspan(first_axis, last_axis - first_axis));
}

// What a + b loses to rounding, or 0 if it is not finite.
double RoundingOfSum(double a, double b) {
  const double sum = a + b;
  if (!std::isfinite(sum)) return 0;
  return std::abs(a) >= std::abs(b) ? (a - sum) + b : (b - sum) + a;
}

double DecodeFloat8(DType dtype, int code) {
  const int digits = dtype == DType::kFloat8E5M2 ? 2 : 3;
  const int bias = (1 << (6 - digits)) - 1;
  const int exponent = code % 128 >> digits;
  const int fraction = code % (1 << digits);
  double size = std::ldexp(fraction + (exponent > 0 ? 1 << digits : 0),
                           std::max(exponent, 1) - bias - digits);
  if (exponent == 31 || code % 128 == 127) size = fraction == 0 ? INFINITY : NAN;
  return code >= 128 ? -size : size;
}

void CastElement(const Tensor& x, int64_t i, Tensor& result) {
  if (kFloat8s.contains(x.dtype())) {
    result.SetDouble(i, DecodeFloat8(x.dtype(), std::to_integer<int>(x.data()[i])));
    return;
  }
  if (IsFloat(x.dtype())) {
    result.SetDouble(i, x.GetDouble(i));
    return;
  }
  const int64_t value = x.GetInt(i);
  if (value >= 0 || !IsUnsigned(x.dtype()) || !IsFloat(result.dtype())) {
    result.SetInt(i, value);
    return;
  }
  // A uint64 past the int64s. Halving it with a sticky low bit keeps the rounding single.
  result.SetInt(i, static_cast<int64_t>(static_cast<uint64_t>(value) >> 1) | (value & 1));
  result.SetDouble(i, 2 * result.GetDouble(i));
}

// Fills the result of one instruction, which is not empty.
template <typename Wide>
class Interpreter {
 public:
  Interpreter(std::span<const Tensor> operands, Tensor& result)
      : operands_(operands), result_(result), size_(result.size()) {}

  absl::Status operator()(const Parameter& /*parameter*/) { return NotAlone(); }

  absl::Status operator()(const Literal& literal) {
    result_ = literal.value;
    return absl::OkStatus();
  }

  absl::Status operator()(const Iota& /*iota*/) {
    for (int64_t i = 0; i < size_; ++i) result_.SetInt(i, i);
    return absl::OkStatus();
  }

  absl::Status operator()(const Elementwise& elementwise) {
    const Fn fn = elementwise.fn;
    if (fn == Fn::kBitcast) {
      CopyAll();
    } else if (fn == Fn::kCast) {
      for (int64_t i = 0; i < size_; ++i) CastElement(x(), i, result_);
    } else if (fn == Fn::kMulAdd) {
      result_.dtype() == DType::kFloat64 ? MultiplyAdd<double>() : MultiplyAdd<float>();
    } else if (fn == Fn::kSelect) {
      for (int64_t i = 0; i < size_; ++i) {
        CopyElement(operands_[x().GetInt(i) != 0 ? 1 : 2], i, result_, i);
      }
    } else {
      for (int64_t i = 0; i < size_; ++i) {
        Store(result_, i, Apply(fn, Load<Wide>(x(), i), Load<Wide>(operands_.back(), i)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const View& view) {
    const Shape operand_strides = DenseStrides(x().shape());
    Shape strides(result_.rank(), 0);
    for (const View::Term& term : view.terms) {
      strides[term.result_axis] += term.step.value() * operand_strides[term.operand_axis];
    }
    Walk(result_.shape(), strides, Offset(view.offsets, operand_strides),
         [&](int64_t i, int64_t j) { CopyElement(x(), j, result_, i); });
    return absl::OkStatus();
  }

  absl::Status operator()(const Reshape& /*reshape*/) {
    CopyAll();
    return absl::OkStatus();
  }

  absl::Status operator()(const Pad& pad) {
    for (int64_t i = 0; i < size_; ++i) CopyElement(operands_[1], 0, result_, i);
    Place(x(), pad.before);
    return absl::OkStatus();
  }

  absl::Status operator()(const Concat& concat) {
    Dims corner(result_.rank(), 0);
    for (const Tensor& piece : operands_) {
      Place(piece, corner);
      corner[concat.axis] += piece.shape()[concat.axis];
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Gather& /*gather*/) {
    return ForEachIndexed(operands_.subspan(1), size_,
                          [&](int64_t i, int64_t j) { CopyElement(x(), j, result_, i); });
  }

  absl::Status operator()(const Scatter& scatter) {
    CopyAll();
    const Tensor& updates = operands_[1];
    return ForEachIndexed(operands_.subspan(2), updates.size(), [&](int64_t i, int64_t j) {
      if (scatter.combine) {
        Store(result_, j, Apply(*scatter.combine, Load<Wide>(result_, j), Load<Wide>(updates, i)));
      } else {
        CopyElement(updates, i, result_, j);
      }
    });
  }

  absl::Status operator()(const Reduce& reduce) {
    const Wide identity = Load<Wide>(Identity(reduce.combine, result_.dtype()), 0);
    SUBJIT_ASSIGN_OR_RETURN(Scratch<Wide> totals, Scratch<Wide>::Filled(size_, identity));
    Shape strides = DenseStrides(result_.shape());
    for (int axis : reduce.axes) strides.insert(strides.begin() + axis, 0);
    SUBJIT_ASSIGN_OR_RETURN(Scratch<Wide> lost, Scratch<Wide>::Filled(size_, 0));
    Walk(x().shape(), strides, 0, [&](int64_t i, int64_t j) {
      const Wide term = Load<Wide>(x(), i);
      if constexpr (std::is_same_v<Wide, double>) {
        if (reduce.combine == Fn::kAdd) lost[j] += RoundingOfSum(totals[j], term);
      }
      totals[j] = Apply(reduce.combine, totals[j], term);
    });
    for (int64_t i = 0; i < size_; ++i) {
      Store(result_, i, lost[i] == 0 ? totals[i] : totals[i] + lost[i]);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const Scan& scan) {
    const int64_t step = CountOf(x().shape(), scan.axis + 1, x().rank());
    const int64_t span = step * x().shape()[scan.axis];
    Shape starts = x().shape();
    starts[scan.axis] = 1;
    Walk(starts, DenseStrides(x().shape()), 0, [&](int64_t /*line*/, int64_t start) {
      Wide total = 0;
      for (int64_t i = start; i < start + span; i += step) {
        total = i == start ? Load<Wide>(x(), i) : Apply(scan.combine, total, Load<Wide>(x(), i));
        Store(result_, i, total);
      }
    });
    return absl::OkStatus();
  }

  absl::Status operator()(const Dot& dot) {
    using Number = std::conditional_t<std::is_same_v<Wide, double>, double, uint64_t>;
    constexpr int64_t kRowsAtOnce = 16;  // They share each row of b while it is in cache.
    constexpr int64_t kBlock = 1024;     // Terms that are added up apart from the total.
    const Tensor& a = operands_[0];
    const Tensor& b = operands_[1];
    const int first_n_axis = dot.batch_rank + dot.contracted_rank;
    const int64_t batches = CountOf(a.shape(), 0, dot.batch_rank);
    const int64_t m = CountOf(a.shape(), dot.batch_rank, a.rank() - dot.contracted_rank);
    const int64_t k = CountOf(b.shape(), dot.batch_rank, first_n_axis);
    const int64_t n = CountOf(b.shape(), first_n_axis, b.rank());
    SUBJIT_ASSIGN_OR_RETURN(Scratch<Number> right, Scratch<Number>::Filled(k * n, 0));
    SUBJIT_ASSIGN_OR_RETURN(Scratch<Number> sums, Scratch<Number>::Filled(size_, 0));
    SUBJIT_ASSIGN_OR_RETURN(Scratch<Number> block,
                            Scratch<Number>::Filled(std::min(m, kRowsAtOnce) * n, 0));
    for (int64_t batch = 0; batch < batches; ++batch) {
      for (int64_t i = 0; i < k * n; ++i) right[i] = Load<Number>(b, batch * k * n + i);
      const int64_t end = (batch + 1) * m;
      for (int64_t first = batch * m; first < end; first += kRowsAtOnce) {
        const int64_t rows = std::min(kRowsAtOnce, end - first);
        for (int64_t p = 0; p < k; ++p) {
          for (int64_t row = 0; row < rows; ++row) {
            AddScaled(Load<Number>(a, (first + row) * k + p), &right[p * n], n, &block[row * n]);
          }
          if ((p + 1) % kBlock != 0 && p + 1 < k) continue;
          AddScaled(Number{1}, block.data(), rows * n, &sums[first * n]);
          std::fill_n(block.data(), rows * n, 0);
        }
      }
    }
    for (int64_t i = 0; i < size_; ++i) Store(result_, i, sums[i]);
    return absl::OkStatus();
  }

  absl::Status operator()(const Convolution& convolution) {
    return EvaluateConvolution(convolution, operands_[0], operands_[1], result_);
  }

  absl::Status operator()(const Call& /*call*/) { return NotAlone(); }
  absl::Status operator()(const Result& /*result*/) { return NotAlone(); }

  // The evaluator runs the formula that these are made from, and so checks how they were made.
  absl::Status operator()(const ScoreDot& /*dot*/) { return OnlyCompiled(); }
  absl::Status operator()(const Attention& /*attention*/) { return OnlyCompiled(); }

  absl::Status operator()(const Sort& sort) {
    const int64_t length = x().shape().back();
    const int64_t kept = result_.shape().back();
    SUBJIT_ASSIGN_OR_RETURN(Scratch<int64_t> order, Scratch<int64_t>::Filled(length, 0));
    for (int64_t row = 0; row < size_ / kept; ++row) {
      std::iota(order.data(), order.data() + length, 0);
      std::stable_sort(order.data(), order.data() + length, [&](int64_t i, int64_t j) {
        const Wide a = Load<Wide>(x(), row * length + (sort.descending ? j : i));
        const Wide b = Load<Wide>(x(), row * length + (sort.descending ? i : j));
        return Apply(Fn::kLess, a, b) != 0 || (std::isnan(b) && !std::isnan(a));
      });
      for (int64_t i = 0; i < kept; ++i) result_.SetInt(row * kept + i, order[i]);
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status NotAlone() { return Internal("it is evaluated only as part of a function"); }

  static absl::Status OnlyCompiled() { return Internal("only a back end runs fused attention"); }

  const Tensor& x() const { return operands_[0]; }

  Wide Apply(Fn fn, Wide a, Wide b) const { return EvaluateScalar(fn, x().dtype(), a, b); }

  template <typename Float>
  void MultiplyAdd() {
    for (int64_t i = 0; i < size_; ++i) {
      const auto at = [&](int operand) {
        return static_cast<Float>(operands_[operand].GetDouble(i));
      };
      result_.SetDouble(i, std::fma(at(0), at(1), at(2)));
    }
  }

  template <typename Number>
  static void AddScaled(Number scale, const Number* row, int64_t size, Number* sums) {
    for (int64_t i = 0; i < size; ++i) sums[i] += scale * row[i];
  }

  static int64_t Offset(const Dims& position, const Shape& strides) {
    const Shape values = ToShape(position);
    return std::inner_product(values.begin(), values.end(), strides.begin(), int64_t{0});
  }

  void CopyAll() { std::memcpy(result_.mutable_data(), x().data(), result_.byte_size()); }

  // Copies `piece` into the result, with its first element at `corner`.
  void Place(const Tensor& piece, const Dims& corner) {
    const Shape strides = DenseStrides(result_.shape());
    Walk(piece.shape(), strides, Offset(corner, strides),
         [&](int64_t i, int64_t j) { CopyElement(piece, i, result_, j); });
  }

  // Calls visit(i, the offset in x of the i-th indices).
  template <typename Visit>
  absl::Status ForEachIndexed(std::span<const Tensor> indices, int64_t count, Visit visit) const {
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        const int64_t index = indices[axis].GetInt(i);
        const int64_t extent = x().shape()[axis];
        if (index < 0 || index >= extent)
          return IndexOutOfRange(index, extent, /*counts_from_end=*/false);
        offset = offset * extent + index;
      }
      visit(i, offset);
    }
    return absl::OkStatus();
  }

  std::span<const Tensor> operands_;
  Tensor& result_;
  int64_t size_;
};

absl::StatusOr<Tensor> Bind(int index, const Type& type, std::span<const Tensor> arguments) {
  const Shape shape = ToShape(type.dims);
  if (index >= arguments.size() || arguments[index].dtype() != type.dtype ||
      arguments[index].size() != ElementCount(shape)) {
    return InvalidArgument("argument ", index, " must be ", FormatType(type.dtype, shape));
  }
  return Tensor(type.dtype, shape, arguments[index].storage());
}

// The routine gets copies of the operands, which are surely aligned.
absl::StatusOr<std::vector<Tensor>> RunRoutine(const Callee& callee, std::vector<Tensor> operands) {
  if (std::holds_alternative<Collective>(callee.routine))
    return InvalidArgument(
        "the reference evaluator cannot run a model that is split between ranks");
  if (!callee.evaluate) return Internal("a library's routine cannot be evaluated");
  for (Tensor& operand : operands) {
    SUBJIT_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(operand.dtype(), operand.shape()));
    std::copy_n(operand.data(), operand.byte_size(), copy.mutable_data());
    operand = std::move(copy);
  }
  std::vector<Tensor> results;
  for (const Type& type : callee.results) {
    SUBJIT_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(type.dtype, ToShape(type.dims)));
    std::fill_n(zeros.mutable_data(), zeros.byte_size(), std::byte{0});
    results.push_back(std::move(zeros));
  }
  SUBJIT_RETURN_IF_ERROR(callee.evaluate(operands, results));
  return results;
}

absl::StatusOr<std::vector<Tensor>> RunLoop(const Callee& callee,
                                            std::span<const Tensor> operands) {
  const Loop& loop = *callee.loop;
  const int64_t count = loop.count.value();
  std::vector<Tensor> results(callee.results.size());
  for (size_t i = loop.states; i < results.size(); ++i) {
    const Type& type = callee.results[i];
    SUBJIT_ASSIGN_OR_RETURN(results[i], Tensor::Allocate(type.dtype, ToShape(type.dims)));
  }
  std::vector<Tensor> arguments(operands.begin(), operands.end());
  for (int64_t t = 0; t < count; ++t) {
    for (int i = loop.states; i < loop.states + loop.sequences; ++i) {
      SUBJIT_ASSIGN_OR_RETURN(Tensor row,
                              Tensor::Allocate(operands[i].dtype(), {operands[i].size() / count}));
      std::copy_n(operands[i].data() + t * row.byte_size(), row.byte_size(), row.mutable_data());
      arguments[i] = std::move(row);
    }
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Evaluate(loop.body, arguments));
    std::copy_n(outputs.begin(), loop.states, arguments.begin());
    for (size_t i = loop.states; i < results.size(); ++i) {
      const int64_t bytes = outputs[i].byte_size();
      std::copy_n(outputs[i].data(), bytes, results[i].mutable_data() + t * bytes);
    }
  }
  std::copy_n(arguments.begin(), loop.states, results.begin());
  return results;
}

// Fails for a bad index of a Gather or a Scatter, with the range that the model's op allows.
absl::Status CheckIndices(const Function& function, const Instruction& instruction,
                          std::span<const std::vector<Tensor>> values) {
  if (!instruction.Is<Gather>() && !instruction.Is<Scatter>()) return absl::OkStatus();
  const Shape& shape = values[instruction.operands[0]][0].shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Id id = instruction.operands[instruction.operands.size() - shape.size() + axis];
    for (int64_t i = 0; i < values[id][0].size(); ++i) {
      if (const int64_t index = values[id][0].GetInt(i); index < 0 || index >= shape[axis]) {
        const bool wraps = CountsFromEnd(function, id, shape[axis]);
        return IndexOutOfRange({.index = index, .extent = wraps ? -shape[axis] : shape[axis]});
      }
    }
  }
  return absl::OkStatus();
}

// `values` has the results of each earlier instruction.
absl::StatusOr<std::vector<Tensor>> ResultsOf(const Instruction& instruction,
                                              std::span<const std::vector<Tensor>> values,
                                              std::span<const Tensor> arguments) {
  if (const auto* result = instruction.As<Result>()) {
    return std::vector{values[instruction.operands[0]][result->index]};
  }
  std::vector<Tensor> operands;
  for (Id operand : instruction.operands) operands.push_back(values[operand][0]);
  if (const auto* call = instruction.As<Call>()) {
    const Callee& callee = *call->callee;
    return callee.loop != nullptr ? RunLoop(callee, operands) : RunRoutine(callee, operands);
  }
  const auto* parameter = instruction.As<Parameter>();
  SUBJIT_ASSIGN_OR_RETURN(Tensor value, parameter != nullptr
                                            ? Bind(parameter->index, instruction.type, arguments)
                                            : Evaluate(instruction, operands));
  return std::vector{std::move(value)};
}

}  // namespace

absl::StatusOr<Tensor> Evaluate(const Instruction& instruction, std::span<const Tensor> operands) {
  SUBJIT_ASSIGN_OR_RETURN(Tensor result,
                          Tensor::Allocate(instruction.type.dtype, ToShape(instruction.type.dims)));
  if (result.size() == 0) return result;
  if (!operands.empty() && IsFloat(operands[0].dtype())) {
    SUBJIT_RETURN_IF_ERROR(
        std::visit(Interpreter<double>(operands, result), instruction.primitive));
  } else {
    SUBJIT_RETURN_IF_ERROR(
        std::visit(Interpreter<int64_t>(operands, result), instruction.primitive));
  }
  return result;
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Function& function,
                                             std::span<const Tensor> arguments,
                                             int* failed_source) {
  std::vector<Id> last_use(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    for (Id operand : function[id].operands) last_use[operand] = id;
  }
  for (Id output : function.outputs) last_use[output] = function.size();

  std::vector<std::vector<Tensor>> values(function.size());
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    absl::StatusOr<std::vector<Tensor>> result = ResultsOf(instruction, values, arguments);
    if (!result.ok()) {
      if (failed_source != nullptr) *failed_source = instruction.source;
      SUBJIT_RETURN_IF_ERROR(CheckIndices(function, instruction, values));
      return result.status();
    }
    values[id] = *std::move(result);
    for (Id operand : instruction.operands) {
      if (last_use[operand] == id) values[operand].clear();
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(function.outputs.size());
  for (Id output : function.outputs) outputs.push_back(values[output][0]);
  return outputs;
}

}  // namespace subjit::ir
