#include "compiler/kernel/kernel.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/function.h"

namespace subjit::kernel {
namespace {

std::string Scaled(Dim scale, const std::string& name) {
  return scale.Is(1) ? name : absl::StrCat(ToString(scale), "*", name);
}

std::string Format(const Index& index) {
  std::vector<std::string> parts;
  for (int axis = 0; axis < index.strides.size(); ++axis) {
    if (index.strides[axis].Is(0)) continue;
    parts.push_back(Scaled(index.strides[axis], absl::StrCat("i", axis)));
  }
  for (const Index::Term& term : index.terms) {
    parts.push_back(Scaled(term.scale, absl::StrCat("%", term.node)));
  }
  if (parts.empty() || !index.offset.Is(0)) parts.push_back(ToString(index.offset));
  return absl::StrJoin(parts, " + ");
}

std::string FormatConstant(const Node& node) {
  const int64_t bits = node.bits.value();
  if (node.bits.varies() || !IsFloat(node.dtype)) return ToString(node.bits);
  if (node.dtype == DType::kFloat64) return absl::StrCat(std::bit_cast<double>(bits));
  return absl::StrCat(std::bit_cast<float>(static_cast<uint32_t>(bits)));
}

std::string FormatOperation(const Node& node) {
  const std::string fn = node.fn ? Info(*node.fn).name : "";
  const std::string place = absl::StrCat("b", node.buffer, "[", Format(node.index), "]");
  switch (node.op) {
    case Op::kConstant:
      return FormatConstant(node);
    case Op::kIndex:
      return Format(node.index);
    case Op::kLoad:
      return "load " + place;
    case Op::kApply:
      return fn;
    case Op::kReduce:
      return "reduce " + fn;
    case Op::kScan:
      return "scan " + fn;
    case Op::kSort:
      return node.bits.Is(0) ? "sort" : "sort runs of " + ToString(node.bits);
    case Op::kMerge:
      return "merge runs of " + ToString(node.bits);
    case Op::kDot:
      return "dot";
    case Op::kStore:
      return absl::StrCat("store ", place, node.fn ? " " : "", fn);
    case Op::kFault:
      return absl::StrCat("fault b", node.buffer, " ", ToString(node.bits));
    case Op::kAttend:
      return absl::StrCat("attend ", Name(static_cast<ir::Attention::Weights>(node.bits.value())));
    case Op::kRowState:
      return "row " + fn;
  }
  return "";
}

}  // namespace

const char* Name(Kind kind) {
  switch (kind) {
    case Kind::kMap:
      return "map";
    case Kind::kReduce:
      return "reduce";
    case Kind::kSerial:
      return "serial";
    case Kind::kSort:
      return "sort";
    case Kind::kContraction:
      return "contraction";
    case Kind::kAttention:
      return "attention";
    case Kind::kRoutine:
      return "routine";
  }
  return "";
}

std::string ToString(const Kernel& kernel) {
  std::string text = Name(kernel.kind);
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    absl::StrAppend(&text, axis == kernel.outer_rank ? " |" : "", " i", axis, "<",
                    ToString(kernel.extents[axis]));
  }
  for (NodeId id = 0; id < kernel.size(); ++id) {
    const Node& node = kernel[id];
    text += "\n  ";
    if (node.op != Op::kStore && node.op != Op::kFault) {
      absl::StrAppend(&text, "%", id, ": ", Name(node.dtype), " = ");
    }
    text += FormatOperation(node);
    for (NodeId operand : node.operands) absl::StrAppend(&text, " %", operand);
    if (node.guard != kNoNode) absl::StrAppend(&text, " if %", node.guard);
  }
  return text + "\n";
}

std::string ToString(const Kernel& kernel, std::span<const Kernel> parts) {
  std::string text = ToString(kernel);
  for (const Kernel& part : parts) absl::StrAppend(&text, "with ", ToString(part));
  return text;
}

}  // namespace subjit::kernel
