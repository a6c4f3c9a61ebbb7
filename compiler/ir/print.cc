#include <algorithm>
#include <charconv>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/text.h"
#include "support/overloaded.h"

namespace subjit::ir {
namespace {

constexpr int64_t kMaxPrintedElements = 64;

std::string Format(Dim dim) {
  return dim.varies() && dim.multiple_of() > 1
             ? absl::StrCat(subjit::ToString(dim), dim.multiple_of())
             : subjit::ToString(dim);
}

template <typename Sizes>
std::string List(const Sizes& sizes) {
  const auto append = [](std::string* text, Dim dim) { *text += Format(dim); };
  return absl::StrCat("[", absl::StrJoin(sizes, ",", append), "]");
}

std::string Format(const Type& type) { return Name(type.dtype) + List(type.dims); }

// With the fewest digits that read back as the same number.
std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (!IsFloat(tensor.dtype())) return absl::StrCat(tensor.GetInt(index));
  std::array<char, 32> text;
  const auto write = [&](auto number) {
    return std::to_chars(text.begin(), text.end(), number).ptr;
  };
  const double number = tensor.GetDouble(index);
  return {text.data(),
          tensor.dtype() == DType::kFloat64 ? write(number) : write(static_cast<float>(number))};
}

std::string Format(const Literal& literal) {
  const Tensor& value = literal.value;
  std::string text = "literal {";
  for (int64_t i = 0; i < std::min(value.size(), kMaxPrintedElements); ++i) {
    absl::StrAppend(&text, i > 0 ? "," : "", FormatElement(value, i), literal.varies(i) ? "?" : "");
  }
  return text + (value.size() > kMaxPrintedElements ? ",...}" : "}");
}

std::string Format(const View& view) {
  std::vector<std::string> indices;
  for (Dim offset : view.offsets) indices.push_back(offset.Is(0) ? "" : Format(offset));
  for (const View::Term& term : view.terms) {
    std::string& index = indices[term.operand_axis];
    absl::StrAppend(&index, index.empty() ? "" : "+",
                    term.step.Is(1) ? "" : Format(term.step) + "*", "i", term.result_axis);
  }
  std::ranges::replace(indices, "", "0");
  return absl::StrCat("view [", absl::StrJoin(indices, ","), "]");
}

std::string Format(const Convolution& convolution) {
  return absl::StrCat("convolution ", kDirectionNames[static_cast<int>(convolution.direction)],
                      " groups=", convolution.groups, " strides=", List(convolution.strides),
                      " dilations=", List(convolution.dilations),
                      " padding=", List(convolution.padding));
}

std::string FormatPrimitive(const Primitive& primitive) {
  return std::visit<std::string>(
      Overloaded{
          [](const Parameter& p) {
            return absl::StrCat(p.is_constant ? "constant " : "parameter ", p.index);
          },
          [](const Literal& p) { return Format(p); },
          [](const Iota&) { return "iota"; },
          [](const Elementwise& p) { return Info(p.fn).name; },
          [](const View& p) { return Format(p); },
          [](const Reshape&) { return "reshape"; },
          [](const Pad& p) { return "pad before=" + List(p.before); },
          [](const Concat& p) { return absl::StrCat("concat axis=", p.axis); },
          [](const Gather&) { return "gather"; },
          [](const Scatter& p) {
            return p.combine ? absl::StrCat("scatter ", Info(*p.combine).name) : "scatter";
          },
          [](const Reduce& p) {
            return absl::StrCat("reduce ", Info(p.combine).name, " axes=", List(p.axes));
          },
          [](const Scan& p) {
            return absl::StrCat("scan ", Info(p.combine).name, " axis=", p.axis);
          },
          [](const Dot& p) {
            return absl::StrCat("dot ", Name(p.accumulator), " batch=", p.batch_rank,
                                " contracted=", p.contracted_rank);
          },
          [](const Convolution& p) { return Format(p); },
          [](const Sort& p) { return p.descending ? "sort descending" : "sort"; },
          [](const ScoreDot& p) {
            return absl::StrCat("score_dot batch=", p.batch_rank, " scale=", p.scale);
          },
          [](const Attention& p) {
            return absl::StrCat("attention ", Name(p.weights), " bias=", p.bias,
                                " order=", List(p.order));
          },
          [](const Call& p) {
            const Loop* const loop = p.callee->loop.get();
            if (loop == nullptr)
              return absl::StrCat("call <", subjit::ToString(p.callee->routine), ">");
            return absl::StrCat("loop count=", Format(loop->count), " states=", loop->states,
                                " sequences=", loop->sequences);
          },
          [](const Result& p) { return absl::StrCat("result ", p.index); },
      },
      primitive);
}

std::string FormatTypes(const Instruction& instruction) {
  if (instruction.results().empty()) return Format(instruction.type);
  const auto append = [](std::string* text, const Type& type) { *text += Format(type); };
  return absl::StrCat("(", absl::StrJoin(instruction.results(), ", ", append), ")");
}

std::string FormatIds(std::span<const Id> ids) {
  std::string text;
  for (Id id : ids) absl::StrAppend(&text, " %", id);
  return text;
}

}  // namespace

std::string ToString(const Function& function) {
  std::string text;
  for (Id id = 0; id < function.size(); ++id) {
    const Instruction& instruction = function[id];
    absl::StrAppend(&text, "%", id, ": ", FormatTypes(instruction), " = ",
                    FormatPrimitive(instruction.primitive), FormatIds(instruction.operands),
                    instruction.source < 0 ? "" : absl::StrCat(" @", instruction.source), "\n");
    const auto* call = instruction.As<Call>();
    if (call == nullptr || call->callee->loop == nullptr) continue;
    const std::string body = ToString(call->callee->loop->body);
    for (const absl::string_view line : absl::StrSplit(body, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&text, "  ", line, "\n");
    }
  }
  return absl::StrCat(text, "return", FormatIds(function.outputs), "\n");
}

}  // namespace subjit::ir
