#include "compiler/ir/function.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/overloaded.h"

namespace subjit::ir {
namespace {

constexpr int64_t kMaxPrintedElements = 8;

std::string Format(const Dims& dims) {
  const auto append = [](std::string* text, Dim dim) { *text += ToString(dim); };
  return absl::StrCat("[", absl::StrJoin(dims, ",", append), "]");
}

std::string Format(const Literal& literal) {
  const Tensor& value = literal.value;
  std::string text = "literal {";
  for (int64_t i = 0; i < std::min(value.size(), kMaxPrintedElements); ++i) {
    if (i > 0) text += ",";
    text +=
        IsFloat(value.dtype()) ? absl::StrCat(value.GetDouble(i)) : absl::StrCat(value.GetInt(i));
    if (!literal.varies.empty() && literal.varies[i]) text += "?";
  }
  return text + (value.size() > kMaxPrintedElements ? ",...}" : "}");
}

// The operand's index in terms of the result's: "view [i1,2+3*i0]".
std::string Format(const View& view) {
  std::vector<std::string> indices;
  for (Dim offset : view.offsets) indices.push_back(offset.Is(0) ? "" : ToString(offset));
  for (const View::Term& term : view.terms) {
    std::string& index = indices[term.operand_axis];
    absl::StrAppend(&index, index.empty() ? "" : "+",
                    term.step.Is(1) ? "" : ToString(term.step) + "*", "i", term.result_axis);
  }
  std::ranges::replace(indices, "", "0");
  return absl::StrCat("view [", absl::StrJoin(indices, ","), "]");
}

std::string Format(const Convolution& convolution) {
  constexpr std::array kDirections = {"forward", "backward-data", "backward-weight"};
  return absl::StrCat("convolution ", kDirections[static_cast<int>(convolution.direction)],
                      " groups=", convolution.groups,
                      " strides=", Format(ToDims(convolution.strides)),
                      " dilations=", Format(ToDims(convolution.dilations)),
                      " padding=", Format(convolution.padding));
}

std::string FormatPrimitive(const Primitive& primitive) {
  return std::visit<std::string>(
      Overloaded{
          [](const Parameter& p) {
            return absl::StrCat(p.is_constant ? "constant " : "", "parameter ", p.index);
          },
          [](const Literal& p) { return Format(p); },
          [](const Iota&) { return "iota"; },
          [](const Elementwise& p) { return Info(p.fn).name; },
          [](const View& p) { return Format(p); },
          [](const Reshape&) { return "reshape"; },
          [](const Pad& p) { return "pad before=" + Format(p.before); },
          [](const Concat& p) { return absl::StrCat("concat axis=", p.axis); },
          [](const Gather&) { return "gather"; },
          [](const Scatter& p) {
            return p.combine ? absl::StrCat("scatter ", Info(*p.combine).name) : "scatter";
          },
          [](const Reduce& p) {
            return absl::StrCat("reduce ", Info(p.combine).name,
                                " axes=", absl::StrJoin(p.axes, ","));
          },
          [](const Scan& p) {
            return absl::StrCat("scan ", Info(p.combine).name, " axis=", p.axis);
          },
          [](const Dot& p) {
            return absl::StrCat("dot batch=", p.batch_rank, " contracted=", p.contracted_rank);
          },
          [](const Convolution& p) { return Format(p); },
          [](const Sort& p) { return p.descending ? "sort descending" : "sort"; },
          [](const Call& p) {
            return absl::StrCat("result ", p.result, " of ", subjit::ToString(p.callee->routine));
          },
      },
      primitive);
}

std::string FormatIds(std::span<const Id> ids) {
  std::string text;
  for (Id id : ids) absl::StrAppend(&text, " %", id);
  return text;
}

}  // namespace

Tensor Identity(Fn combine, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (combine == Fn::kAnd) return Tensor::OfInts(dtype, {}, std::array<int64_t, 1>{-1});
  double value = 0;
  if (combine == Fn::kMul) value = 1;
  // An infinity saturates to an integer's extreme.
  if (combine == Fn::kMin) value = kInfinity;
  if (combine == Fn::kMax && dtype != DType::kBool) value = -kInfinity;
  return Tensor::OfDoubles(dtype, {}, std::array{value});
}

std::string ToString(const Function& function) {
  std::string text;
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    absl::StrAppend(&text, "%", id, ": ", Name(instruction.type.dtype),
                    Format(instruction.type.dims), " = ", FormatPrimitive(instruction.primitive),
                    FormatIds(instruction.operands), "\n");
  }
  return absl::StrCat(text, "return", FormatIds(function.outputs), "\n");
}

}  // namespace subjit::ir
