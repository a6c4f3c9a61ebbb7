#include "compiler/gpu/emit/node_emitter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace subjit::gpu {

using kernel::kNoNode;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

namespace {

// From a value to an element in memory. Unpack, on the device, is its inverse.
std::string Pack(DType dtype, const std::string& value) {
  if (dtype == DType::kBool) return "PackBool(" + value + ")";
  if (dtype == DType::kFloat16) return "PackF16(" + value + ")";
  if (dtype == DType::kBFloat16) return "PackBf16(" + value + ")";
  return value;
}

std::string Constant(DType dtype, Dim bits) {
  const std::string type = ValueType(dtype);
  if (dtype == DType::kBool) return absl::StrCat("(u8)", Int64(bits), " != 0");
  if (!IsFloat(dtype)) return absl::StrCat("(", type, ")", Int64(bits));
  const bool is_double = dtype == DType::kFloat64;
  if (!bits.varies()) {
    const double wide = std::bit_cast<double>(bits.value());
    const float single = std::bit_cast<float>(static_cast<uint32_t>(bits.value()));
    // With this many digits a decimal reads back exactly.
    if (is_double && std::isnormal(wide)) return absl::StrFormat("%.16e", wide);
    if (!is_double && std::isnormal(single)) return absl::StrFormat("%.8ef", single);
  }
  return absl::StrCat("Bitcast<", type, ">((", is_double ? "u64" : "u32", ")", Int64(bits), ")");
}

std::string Cast(DType from, DType to, const std::string& value) {
  if (kFloat8s.contains(from))
    return Cast(DType::kFloat32, to,
                (from == DType::kFloat8E5M2 ? "FromE5M2(" : "FromE4M3(") + value + ")");
  if (to == DType::kBool) return value + " != 0";
  if (IsFloat(from) && IsInteger(to)) {
    return absl::StrCat("Saturate<", ValueType(to), ">(", value, ")");
  }
  if (!IsNarrowFloat(to)) return absl::StrCat("(", ValueType(to), ")", value);
  const bool exact_in_float32 = from == DType::kFloat32 || SizeOf(from) <= 2;
  return absl::StrCat(
      "Unpack(", Pack(to, exact_in_float32 ? "(f32)" + value : "RoundToOdd(" + value + ")"), ")");
}

}  // namespace

std::string Identity(Fn fn, DType dtype) {
  const std::string type = ValueType(dtype);
  if (fn != Fn::kMax && fn != Fn::kMin) {
    return absl::StrCat("(", type, ")", fn == Fn::kMul ? 1 : fn == Fn::kAnd ? -1 : 0);
  }
  if (IsFloat(dtype)) {
    return absl::StrCat("(", type, ")Bitcast<f32>(", fn == Fn::kMax ? "0xff" : "0x7f", "800000u)");
  }
  return absl::StrCat("Integer<", type, ">::", fn == Fn::kMax ? "kLowest" : "kHighest");
}

std::string AllReduce(const Node& reduction, int stride, int size, const std::string& value,
                      const char* exchange) {
  const std::string type = ValueType(reduction.dtype);
  return absl::StrCat("AllReduce<", stride, ", ", size, ">(", value, ", ", exchange, ", [](", type,
                      " a, ", type, " b) { return ", Info(reduction.fn.value_or(Fn::kAdd)).name,
                      "(a, b); })");
}

NodeEmitter::NodeEmitter(KernelWriter& writer, const Points& points)
    : writer_(writer), kernel_(writer.kernel()), points_(points), in_scope_(kernel_.size()) {}

void NodeEmitter::Emit(std::span<const NodeId> nodes, const std::string& condition) {
  // Stores go last, since the compiler may not know that a load can move ahead of one.
  std::vector<NodeId> order(nodes.begin(), nodes.end());
  std::ranges::sort(order, {},
                    [&](NodeId id) { return std::pair(kernel_[id].op == Op::kStore, id); });
  std::vector<NodeId> faults;
  for (NodeId id : order) {
    const Op op = kernel_[id].op;
    if (in_scope_[id] || Accumulates(kernel_[id])) continue;
    in_scope_[id] = true;
    if (op == Op::kFault) {
      faults.push_back(id);
      continue;
    }
    const bool is_vector =
        (op == Op::kLoad || op == Op::kStore) && points_.lanes > 1 &&
        IsVector(kernel_, writer_.analysis(), id, points_.vector_axis, points_.lanes);
    for (int u = 0; u < (IsUnrolled(id) ? points_.unroll : 1); ++u) {
      if (op == Op::kScan && points_.scan_team > 0) {
        EmitTeamScan(id, u);
      } else if (!is_vector) {
        for (int lane = 0; lane < Lanes(id); ++lane) EmitScalar(id, u, lane, condition);
      } else if (op == Op::kLoad) {
        EmitVectorLoad(id, u);
      } else {
        EmitVectorStore(id, u, condition);
      }
    }
  }
  if (!faults.empty()) EmitFaults(faults, condition);
}

// They share one report, whose code is long and seldom runs.
void NodeEmitter::EmitFaults(std::span<const NodeId> faults, const std::string& condition) {
  const std::string report = absl::StrCat("fault", faults.front());
  writer_.Line("Fault ", report, " = {b", kernel_[faults.front()].buffer, ", {}};");
  for (NodeId id : faults) {
    for (int u = 0; u < (IsUnrolled(id) ? points_.unroll : 1); ++u) {
      for (int lane = 0; lane < Lanes(id); ++lane) {
        writer_.Line(Condition(id, u, lane, condition), report, ".seen = {(s32)",
                     Int64(kernel_[id].bits), ", ", Value(kernel_[id].operands[0], u, lane), ", ",
                     Value(kernel_[id].operands[1], u, lane), "};");
      }
    }
  }
}

std::string NodeEmitter::Value(NodeId id, int u, int lane) const {
  std::string name = absl::StrCat("v", id);
  if (IsUnrolled(id)) absl::StrAppend(&name, "_", u);
  if (Lanes(id) > 1) name += static_cast<char>('a' + lane);
  return name;
}

std::string NodeEmitter::Accumulate(NodeId id, int u, int lane) const {
  const Node& node = kernel_[id];
  const std::string total = Value(id, 0, lane);
  const std::string term = Value(node.operands[0], u, lane);
  if (node.op != Op::kDot) {
    return absl::StrCat(total, " = ", Info(*node.fn).name, "(", total, ", ", term, ");");
  }
  const std::string cast = "(" + ValueType(node.dtype) + ")";
  return absl::StrCat(total, " = MulAdd(", cast, term, ", ", cast, Value(node.operands[1], u, lane),
                      ", ", total, ");");
}

int NodeEmitter::Lanes(NodeId id) const {
  const bool differs = points_.lanes > 1 && writer_.analysis().DependsOn(id, points_.vector_axis);
  return differs ? points_.lanes : 1;
}

bool NodeEmitter::IsUnrolled(NodeId id) const {
  return (writer_.analysis().axes(id) & points_.unrolled_axes) != 0;
}

std::string NodeEmitter::Index(NodeId id, int u, int lane) const {
  const kernel::Index& index = kernel_[id].index;
  std::string sum = writer_.Affine(index, [&](int axis) {
    std::string position = absl::StrCat("i", axis);
    if ((points_.unrolled_axes & kernel::AxisBit(axis)) != 0) absl::StrAppend(&position, "_", u);
    if (axis != points_.vector_axis || lane == 0) return position;
    return absl::StrCat("(", position, " + ", lane, ")");
  });
  // A term may hold anything where the guard is false, so this arithmetic wraps.
  for (const kernel::Index::Term& term : index.terms) {
    sum = absl::StrCat("MulAdd<s64>(", Int64(term.scale), ", ", Value(term.node, u, lane), ", ",
                       sum, ")");
  }
  return sum;
}

std::string NodeEmitter::Place(NodeId id, int u, int lane) const {
  return absl::StrCat("b", kernel_[id].buffer, "[", Index(id, u, lane), "]");
}

std::string NodeEmitter::Apply(const Node& node, int u, int lane) const {
  const auto value = [&](NodeId id) { return Value(id, u, lane); };
  const auto& operands = node.operands;
  if (node.fn == Fn::kCast) return Cast(kernel_[operands[0]].dtype, node.dtype, value(operands[0]));
  if (node.fn == Fn::kBitcast) {
    return absl::StrCat("Bitcast<", ValueType(node.dtype), ">(", value(operands[0]), ")");
  }
  const auto append = [&](std::string* out, NodeId id) { *out += value(id); };
  return absl::StrCat(Info(*node.fn).name, "(", absl::StrJoin(operands, ", ", append), ")");
}

// "if (...) ", or nothing.
std::string NodeEmitter::Condition(NodeId id, int u, int lane, const std::string& condition) const {
  std::vector<std::string> parts;
  if (!condition.empty()) parts.push_back(condition);
  if (!restriction_.empty() && kernel_[id].buffer != exempt_) parts.push_back(restriction_);
  if (IsUnrolled(id)) parts.push_back(absl::StrCat("live_", u));
  if (kernel_[id].guard != kNoNode) parts.push_back(Value(kernel_[id].guard, u, lane));
  return parts.empty() ? "" : absl::StrCat("if (", absl::StrJoin(parts, " && "), ") ");
}

// Vectors past the end come after all that count, so their terms do no harm.
void NodeEmitter::EmitTeamScan(NodeId id, int u) {
  const Node& node = kernel_[id];
  const std::string fn = Info(*node.fn).name;
  const std::string type = absl::StrCat("decltype(scan", id, ")");
  const auto within = [&](int lane) { return "within_" + Value(id, u, lane); };
  for (int lane = 0; lane < points_.lanes; ++lane) {
    const std::string term = absl::StrCat("(", type, ")", Value(node.operands[0], u, lane));
    writer_.Line("const auto ", within(lane), " = ",
                 lane == 0 ? term : absl::StrCat(fn, "(", within(lane - 1), ", ", term, ")"), ";");
  }
  const std::string before = "before_" + Value(id, u, 0);
  writer_.Line("const auto ", before, " = ScanTeam<", points_.scan_team, ">(",
               within(points_.lanes - 1), ", scan", id, ", [](auto a, auto b) { return ", fn,
               "(a, b); });");
  for (int lane = 0; lane < points_.lanes; ++lane)
    Define(id, u, lane,
           absl::StrCat("(", ValueType(node.dtype), ")", fn, "(", before, ", ", within(lane), ")"));
}

void NodeEmitter::EmitVectorLoad(NodeId id, int u) {
  const Node& node = kernel_[id];
  const std::string name = absl::StrCat("w", id, "_", u);
  const std::string load = absl::StrCat("Load<", points_.lanes, ">(&", Place(id, u, 0), ");");
  if (node.guard == kNoNode) {
    writer_.Line("const auto ", name, " = ", load);
  } else {
    writer_.Line("Vector<", StorageType(kernel_.buffers[node.buffer].dtype), ", ", points_.lanes,
                 "> ", name, " = {};");
    writer_.Line("if (", Value(node.guard, u, 0), ") ", name, " = ", load);
  }
  for (int lane = 0; lane < points_.lanes; ++lane) {
    Define(id, u, lane, absl::StrCat("Unpack(", name, ".lane[", lane, "])"));
  }
}

void NodeEmitter::EmitVectorStore(NodeId id, int u, const std::string& condition) {
  const Node& node = kernel_[id];
  std::vector<std::string> elements;
  for (int lane = 0; lane < points_.lanes; ++lane) {
    elements.push_back(Pack(kernel_.buffers[node.buffer].dtype, Value(node.operands[0], u, lane)));
  }
  writer_.Line(Condition(id, u, 0, condition), "Store<", points_.lanes, ">(&", Place(id, u, 0),
               ", {{", absl::StrJoin(elements, ", "), "}});");
}

void NodeEmitter::EmitScalar(NodeId id, int u, int lane, const std::string& condition) {
  const Node& node = kernel_[id];
  switch (node.op) {
    case Op::kConstant:
      return Define(id, u, lane, Constant(node.dtype, node.bits));
    case Op::kIndex:
      return Define(id, u, lane, Index(id, u, lane));
    case Op::kLoad: {
      const std::string load = "Unpack(" + Place(id, u, lane) + ")";
      if (node.guard == kNoNode) return Define(id, u, lane, load);
      return Define(id, u, lane, absl::StrCat(Value(node.guard, u, lane), " ? ", load, " : 0"));
    }
    case Op::kApply:
      return Define(id, u, lane, Apply(node, u, lane));
    case Op::kScan: {
      const std::string operand = Value(node.operands[0], u, lane);
      if (!writer_.analysis().DependsOnInner(id)) return Define(id, u, lane, operand);
      const std::string running = absl::StrCat("scan", id);
      writer_.Line(running, " = ", Info(*node.fn).name, "(", running, ", (decltype(", running, "))",
                   operand, ");");
      return Define(id, u, lane, absl::StrCat("(", ValueType(node.dtype), ")", running));
    }
    case Op::kStore: {
      const std::string place = Place(id, u, lane);
      std::string value = Value(node.operands[0], u, lane);
      if (node.fn) value = absl::StrCat(Info(*node.fn).name, "(Unpack(", place, "), ", value, ")");
      return writer_.Line(Condition(id, u, lane, condition), place, " = ",
                          Pack(kernel_.buffers[node.buffer].dtype, value), ";");
    }
    case Op::kSort:
    case Op::kMerge:
    case Op::kFault:
    case Op::kReduce:
    case Op::kDot:
    case Op::kAttend:
    case Op::kRowState:
      return;
  }
}

void NodeEmitter::Define(NodeId id, int u, int lane, const std::string& value) {
  writer_.Line("const ", ValueType(kernel_[id].dtype), " ", Value(id, u, lane), " = ", value, ";");
}

}  // namespace subjit::gpu
