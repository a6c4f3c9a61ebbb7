#include "compiler/ir/verify.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "support/status.h"

namespace subjit::ir {
namespace {

// An operand, as the rules see it.
struct Operand {
  const Instruction* instruction;

  DType dtype() const { return instruction->type.dtype; }
  const Dims& dims() const { return instruction->type.dims; }
  Dim dim(int axis) const { return axis < rank() ? dims()[axis] : 1; }
  int rank() const { return instruction->type.rank(); }
  Dim size() const { return instruction->type.size(); }
};

// How an instruction breaks its rule, or null. The operands' types are added to it.
using Complaint = const char*;

constexpr Complaint kMixedDTypes = "the operands must have one dtype";
constexpr Complaint kWrongDType = "the operation is not defined on this dtype";
constexpr Complaint kWrongResult = "the result's type does not follow from the operands'";
constexpr Complaint kWrongArity = "the number of operands is wrong";
constexpr Complaint kWrongAxis = "an axis is out of range or repeated";

bool Combines(Fn fn, DType dtype) {
  const bool is_associative = fn == Fn::kAdd || fn == Fn::kMul || fn == Fn::kMax ||
                              fn == Fn::kMin || fn == Fn::kAnd || fn == Fn::kOr;
  return is_associative && Info(fn).dtypes.contains(dtype);
}

class Rules {
 public:
  Rules(absl::Span<const Operand> operands, const Type& result)
      : operands_(operands), result_(result) {}

  Complaint operator()(const Parameter& parameter) const {
    return operands_.empty() && parameter.index >= 0 ? nullptr : kWrongArity;
  }

  Complaint operator()(const Literal& literal) const {
    if (!operands_.empty()) return kWrongArity;
    // An empty one's other extents may vary.
    if (literal.value.size() == 0 && ExampleShape(result_.dims) == literal.value.shape())
      return Gives(literal.value.dtype(), result_.dims);
    const bool has_flags = literal.sizes.empty() || literal.sizes.size() == literal.value.size();
    return has_flags ? Gives(literal.value.dtype(), ToDims(literal.value.shape())) : kWrongResult;
  }

  Complaint operator()(const Iota& /*iota*/) const {
    if (!operands_.empty()) return kWrongArity;
    return result_.rank() == 1 ? Gives(DType::kInt64, result_.dims) : kWrongResult;
  }

  Complaint operator()(const Elementwise& elementwise) const {
    const Fn fn = elementwise.fn;
    if (operands_.size() != Info(fn).arity) return kWrongArity;
    if (!AllHaveDims(operands_, result_.dims)) return kWrongResult;
    const bool is_select = fn == Fn::kSelect;
    if (is_select && x().dtype() != DType::kBool) return "a condition must be bool";
    const DType dtype = operands_.back().dtype();
    if (!AllHaveDType(operands_.subspan(is_select ? 1 : 0), dtype)) return kMixedDTypes;
    if (!Info(fn).dtypes.contains(dtype)) return kWrongDType;
    if (fn == Fn::kCast) return IsCoded(result_.dtype) ? kWrongDType : nullptr;
    if (fn == Fn::kBitcast) {
      const bool fits = SizeOf(dtype) == SizeOf(result_.dtype) && result_.dtype != DType::kBool &&
                        !IsNarrowFloat(dtype) && !IsNarrowFloat(result_.dtype);
      return fits ? nullptr : "the bits cannot be read as the result's dtype";
    }
    return Gives(IsComparison(fn) ? DType::kBool : dtype, result_.dims);
  }

  Complaint operator()(const View& view) const {
    if (operands_.size() != 1) return kWrongArity;
    if (view.offsets.size() != x().rank()) return kWrongAxis;
    for (const View::Term& term : view.terms) {
      if (term.result_axis < 0 || term.result_axis >= result_.rank() ||
          !IsAxis(term.operand_axis)) {
        return kWrongAxis;
      }
    }
    const bool is_empty = std::ranges::count(result_.dims, Dim(0)) > 0;
    if (!is_empty && !IsInBounds(view, x().dims(), result_.dims)) {
      return "a slice or window reaches outside its tensor";
    }
    return Gives(x().dtype(), result_.dims);
  }

  Complaint operator()(const Reshape& /*reshape*/) const {
    if (operands_.size() != 1) return kWrongArity;
    if (x().size() != result_.size()) return "a reshape must keep the number of elements";
    return Gives(x().dtype(), result_.dims);
  }

  Complaint operator()(const Pad& pad) const {
    if (operands_.size() != 2) return kWrongArity;
    if (operands_[1].rank() != 0) return "the fill must be a scalar";
    if (pad.before.size() != x().rank() || result_.rank() != x().rank()) return kWrongAxis;
    for (int axis = 0; axis < x().rank(); ++axis) {
      if (pad.before[axis] < 0 || pad.before[axis] + x().dim(axis) > result_.dims[axis]) {
        return kWrongResult;
      }
    }
    return AllHaveDType(operands_, result_.dtype) ? nullptr : kMixedDTypes;
  }

  Complaint operator()(const Concat& concat) const {
    if (operands_.empty()) return kWrongArity;
    if (!IsAxis(concat.axis)) return kWrongAxis;
    if (!AllHaveDType(operands_, x().dtype())) return kMixedDTypes;
    Dims dims = x().dims();
    Dim total = 0;
    for (Operand piece : operands_) {
      dims[concat.axis] = piece.dim(concat.axis);
      if (piece.dims() != dims) return "the pieces may differ only along the joined axis";
      total += dims[concat.axis];
    }
    dims[concat.axis] = total;
    return Gives(x().dtype(), dims);
  }

  Complaint operator()(const Gather& /*gather*/) const {
    if (operands_.empty()) return kWrongArity;
    if (Complaint complaint = Indexes(operands_.subspan(1), result_.dims)) return complaint;
    return Gives(x().dtype(), result_.dims);
  }

  Complaint operator()(const Scatter& scatter) const {
    if (operands_.size() < 2) return kWrongArity;
    if (operands_[1].dtype() != x().dtype()) return "the updates must have the data's dtype";
    if (scatter.combine && !Combines(*scatter.combine, x().dtype())) return kWrongDType;
    if (Complaint complaint = Indexes(operands_.subspan(2), operands_[1].dims())) return complaint;
    return Gives(x().dtype(), x().dims());
  }

  Complaint operator()(const Reduce& reduce) const {
    if (operands_.size() != 1) return kWrongArity;
    if (!Combines(reduce.combine, x().dtype())) return kWrongDType;
    Dims dims = x().dims();
    int previous = x().rank();
    for (size_t i = reduce.axes.size(); i-- > 0;) {
      const int axis = reduce.axes[i];
      if (axis < 0 || axis >= previous) return kWrongAxis;
      dims.erase(dims.begin() + axis);
      previous = axis;
    }
    return Gives(x().dtype(), dims);
  }

  Complaint operator()(const Scan& scan) const {
    if (operands_.size() != 1) return kWrongArity;
    if (!Combines(scan.combine, x().dtype())) return kWrongDType;
    return IsAxis(scan.axis) ? Gives(x().dtype(), x().dims()) : kWrongAxis;
  }

  Complaint operator()(const Dot& dot) const {
    if (operands_.size() != 2) return kWrongArity;
    if (IsNarrowFloat(dot.accumulator)) return kWrongDType;
    for (const DType dtype : {x().dtype(), operands_[1].dtype(), result_.dtype, dot.accumulator}) {
      if (dtype == DType::kBool || IsCoded(dtype)) return kWrongDType;
      if (IsFloat(dtype) != IsFloat(dot.accumulator) || SizeOf(dtype) > SizeOf(dot.accumulator)) {
        return "the accumulator must hold the operands and the result";
      }
    }
    const Dims& a = operands_[0].dims();
    const Dims& b = operands_[1].dims();
    const int shared = dot.batch_rank + dot.contracted_rank;
    if (dot.batch_rank < 0 || dot.contracted_rank < 0 || shared > std::min(a.size(), b.size())) {
      return kWrongAxis;
    }
    if (!std::equal(a.begin(), a.begin() + dot.batch_rank, b.begin())) {
      return "the batch dimensions of a matrix product differ";
    }
    if (!std::equal(a.end() - dot.contracted_rank, a.end(), b.begin() + dot.batch_rank)) {
      return "the inner dimensions of a matrix product differ";
    }
    Dims dims(a.begin(), a.end() - dot.contracted_rank);
    dims.insert(dims.end(), b.begin() + shared, b.end());
    return Gives(result_.dtype, dims);
  }

  Complaint operator()(const Convolution& convolution) const {
    if (operands_.size() != 2) return kWrongArity;
    if (!AllHaveDType(operands_, x().dtype())) return kMixedDTypes;
    if (x().dtype() == DType::kBool) return kWrongDType;
    const Dims* input = &operands_[0].dims();
    const Dims* weight = &operands_[1].dims();
    const Dims* output = &result_.dims;
    if (convolution.direction == Convolution::Direction::kBackwardData) std::swap(input, output);
    if (convolution.direction == Convolution::Direction::kBackwardWeight) std::swap(weight, output);
    const size_t spatial_rank = convolution.strides.size();
    if (input->size() != spatial_rank + 2 || weight->size() != input->size() ||
        output->size() != input->size() || convolution.dilations.size() != spatial_rank ||
        convolution.padding.size() != spatial_rank) {
      return "a convolution's tensors, strides, dilations and padding must agree in rank";
    }
    const auto is_positive = [](int64_t value) { return value > 0; };
    if (convolution.groups <= 0 || !std::ranges::all_of(convolution.strides, is_positive) ||
        !std::ranges::all_of(convolution.dilations, is_positive)) {
      return "a convolution's groups, strides and dilations must be positive";
    }
    if ((*input)[0] != (*output)[0] || (*input)[1] != (*weight)[1] * convolution.groups ||
        (*output)[1] != (*weight)[0] ||
        FloorDiv((*weight)[0], convolution.groups) * convolution.groups != (*weight)[0]) {
      return "a convolution's channels do not match its weight and groups";
    }
    return Gives(x().dtype(), result_.dims);
  }

  Complaint operator()(const ScoreDot& dot) const {
    if (operands_.size() != 2) return kWrongArity;
    const Dims& a = operands_[0].dims();
    const Dims& b = operands_[1].dims();
    if (dot.batch_rank < 0 || dot.batch_rank >= std::min(a.size(), b.size())) return kWrongAxis;
    for (const DType dtype : {x().dtype(), operands_[1].dtype(), result_.dtype}) {
      if (ComputeType(dtype) != DType::kFloat32) return kWrongDType;
    }
    if (a.back() != b.back() || !std::equal(a.begin(), a.begin() + dot.batch_rank, b.begin())) {
      return "the dimensions of queries and keys differ";
    }
    Dims dims(a.begin(), a.end() - 1);
    dims.insert(dims.end(), b.begin() + dot.batch_rank, b.end() - 1);
    return Gives(result_.dtype, dims);
  }

  Complaint operator()(const Attention& attention) const {
    if (operands_.size() < Attention::kFactors || operands_.size() > Attention::kFactors + 1)
      return kWrongArity;
    const Operand values = operands_[Attention::kValues];
    const int batch_rank = values.rank() - 2;
    if (batch_rank < 0 || batch_rank >= x().rank() || attention.order.size() != x().rank() - 1) {
      return kWrongAxis;
    }
    Dims ranges = {operands_[Attention::kFirst].dim(0)};
    Dims rows = ranges;
    for (int axis = 0; axis < attention.order.size(); ++axis) {
      ranges.push_back(x().dim(axis));
      rows.push_back(x().dim(attention.order[axis]));
    }
    if (!std::equal(x().dims().begin(), x().dims().begin() + batch_rank, values.dims().begin()) ||
        x().dims().back() != values.dim(batch_rank) ||
        !AllHaveDims(operands_.subspan(Attention::kFirst, 4), ranges) ||
        !AllHaveDims(operands_.subspan(Attention::kFactors), x().dims())) {
      return "the operands of attention do not fit its scores";
    }
    Dims sums = rows;
    sums.push_back(values.dims().back());
    const std::vector<Type>& results = attention.results;
    if (results.size() != 3 || results[0].dims != sums) return kWrongResult;
    return results[1].dims == rows && results[2].dims == rows ? nullptr : kWrongResult;
  }

  Complaint operator()(const Call& call) const {
    const Loop* const loop = call.callee->loop.get();
    if (loop == nullptr) return nullptr;
    const std::vector<Type>& results = call.callee->results;
    const int first_invariant = loop->states + loop->sequences;
    if (operands_.size() < first_invariant || results.size() < loop->states ||
        results.size() != loop->body.outputs.size()) {
      return kWrongArity;
    }
    // Whether `whole` has the type of `part`, or is a stack of those.
    const auto fits = [&](const Type& whole, Type part, bool is_stacked) {
      if (is_stacked) part.dims.insert(part.dims.begin(), loop->count);
      return whole.dtype == part.dtype && whole.dims == part.dims;
    };
    for (const Instruction& inner : loop->body.instructions) {
      const auto* parameter = inner.As<Parameter>();
      if (parameter == nullptr) continue;
      const int i = parameter->index;
      if (i >= operands_.size()) return kWrongArity;
      if (!fits(operands_[i].instruction->type, inner.type,
                i >= loop->states && i < first_invariant)) {
        return "an operand of a loop does not fit its body";
      }
    }
    for (int i = 0; i < results.size(); ++i) {
      const Type& output = loop->body[loop->body.outputs[i]].type;
      const bool is_state = i < loop->states;
      if (!fits(results[i], output, !is_state) ||
          (is_state && !fits(operands_[i].instruction->type, output, false))) {
        return kWrongResult;
      }
    }
    return nullptr;
  }

  Complaint operator()(const Result& result) const {
    if (operands_.size() != 1) return kWrongArity;
    const std::span<const Type> types = x().instruction->results();
    if (result.index < 0 || result.index >= std::ssize(types)) return "there is no such result";
    return Gives(types[result.index].dtype, types[result.index].dims);
  }

  Complaint operator()(const Sort& /*sort*/) const {
    if (operands_.size() != 1) return kWrongArity;
    if (x().rank() == 0 || result_.rank() == 0) return kWrongAxis;
    if (x().dtype() == DType::kBool) return kWrongDType;
    Dims dims = x().dims();
    dims.back() = std::min(dims.back(), result_.dims.back());
    return Gives(DType::kInt64, dims);
  }

 private:
  Operand x() const { return operands_[0]; }
  bool IsAxis(int axis) const { return axis >= 0 && axis < x().rank(); }

  static bool AllHaveDType(absl::Span<const Operand> values, DType dtype) {
    return std::ranges::all_of(values, [&](Operand value) { return value.dtype() == dtype; });
  }

  static bool AllHaveDims(absl::Span<const Operand> values, const Dims& dims) {
    return std::ranges::all_of(values, [&](Operand value) { return value.dims() == dims; });
  }

  Complaint Gives(DType dtype, const Dims& dims) const {
    return result_.dtype == dtype && result_.dims == dims ? nullptr : kWrongResult;
  }

  Complaint Indexes(absl::Span<const Operand> indices, const Dims& dims) const {
    const bool fits = indices.size() == x().rank() && AllHaveDType(indices, DType::kInt64) &&
                      AllHaveDims(indices, dims);
    return fits ? nullptr : "each axis needs int64 indices, all of one shape";
  }

  absl::Span<const Operand> operands_;
  const Type& result_;
};

// Attention's scores are never stored, so they may pass the limit of a tensor.
bool MayBeScores(const Type& type) {
  constexpr int64_t kMostScores = int64_t{1} << 52;
  constexpr int64_t kLongestAxis = int64_t{1} << 30;
  const auto is_modest = [](Dim dim) { return dim.example() > 0 && dim.example() <= kLongestAxis; };
  return type.rank() >= 2 && std::ranges::all_of(type.dims, is_modest) &&
         AtMost(type.size(), kMostScores);
}

}  // namespace

absl::Status CheckSize(const Type& type) {
  SUBJIT_RETURN_IF_ERROR(CheckedByteSize(type.dtype, ExampleShape(type.dims)).status());
  if (type.size() > kMaxTensorBytes / SizeOf(type.dtype))
    return Internal("a tensor passes its limit");
  return absl::OkStatus();
}

absl::Status CheckTypes(const Primitive& primitive,
                        absl::Span<const Instruction* const> instructions, const Type& result) {
  if (result.rank() > 2 * kMaxRank) {
    return Unimplemented("a tensor has rank ", result.rank(), ", and the limit is ", kMaxRank);
  }
  if (!MayBeScores(result)) SUBJIT_RETURN_IF_ERROR(CheckSize(result));
  absl::InlinedVector<Operand, 4> list;
  for (const Instruction* instruction : instructions) {
    if (!instruction->results().empty() && !std::holds_alternative<Result>(primitive)) {
      return InvalidArgument("only a Result can read an instruction with several results");
    }
    list.push_back({instruction});
  }
  const absl::Span<const Operand> operands = list;
  const Complaint complaint = std::visit(Rules(operands, result), primitive);
  if (complaint == nullptr) return absl::OkStatus();

  constexpr size_t kMaxListed = 8;
  const auto append = [](std::string* text, Operand value) {
    *text += FormatType(value.dtype(), ExampleShape(value.dims()));
  };
  return InvalidArgument(complaint, " (from ",
                         absl::StrJoin(operands.subspan(0, kMaxListed), ", ", append),
                         operands.size() > kMaxListed ? ", ..." : "", " to ",
                         FormatType(result.dtype, ExampleShape(result.dims)), ")");
}

absl::Status Verify(const Function& function) {
  for (Id id = 0; id < function.size(); ++id) {
    std::vector<const Instruction*> operands;
    for (const Id operand : function[id].operands) {
      if (operand < 0 || operand >= id) return InvalidArgument("%", id, " reads a later value");
      operands.push_back(&function[operand]);
    }
    if (const auto* call = function[id].As<Call>(); call && call->callee->loop) {
      SUBJIT_RETURN_IF_ERROR(
          Annotate(Verify(call->callee->loop->body), absl::StrCat("the body of %", id)));
    }
    SUBJIT_RETURN_IF_ERROR(Annotate(CheckTypes(function[id].primitive, operands, function[id].type),
                                    absl::StrCat("%", id)));
  }
  for (const Id id : function.outputs) {
    if (id < 0 || id >= function.size() || !function[id].results().empty()) {
      return InvalidArgument("the output %", id, " is no tensor");
    }
  }
  return absl::OkStatus();
}

bool IsInBounds(const View& view, const Dims& operand, const Dims& result) {
  Dims lowest = view.offsets;
  Dims highest = lowest;
  for (const View::Term& term : view.terms) {
    (term.step < 0 ? lowest : highest)[term.operand_axis] +=
        term.step * (result[term.result_axis] - 1);
  }
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (lowest[axis] < 0 || highest[axis] >= operand[axis]) return false;
  }
  return true;
}

bool OnlyBroadcasts(const View& view, const Dims& operand, const Dims& result) {
  Dims read(operand.size(), 1);
  std::vector<bool> is_taken(result.size());
  for (const auto [result_axis, axis, step] : view.terms) {
    if (!step.Is(1) || is_taken[result_axis]) return false;
    is_taken[result_axis] = true;
    read[axis] = result[result_axis];
  }
  return Same(read, operand);
}

}  // namespace subjit::ir
