#include "compiler/lower/op_table.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/lower/lower.h"
#include "compiler/ops/native/custom_ops.h"
#include "compiler/ops/native/mark_ops.h"
#include "compiler/ops/native/random_ops.h"
#include "compiler/ops/onnx/attribute_names.h"
#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/onnx/scan.h"
#include "support/status.h"

namespace subjit::ops {
namespace {

constexpr OpInfo kCustomOp = {.name = "a custom op",
                              .inputs = {0, 64},
                              .dtypes = kAll,
                              .traits = {.max_outputs = 64, .is_custom = true}};

std::vector<const OpInfo*> JoinFamilies() {
  std::vector<const OpInfo*> ops;
#define SUBJIT_LIST(family) family(),
  for (std::span<const OpInfo> rows : {SUBJIT_OP_FAMILIES(SUBJIT_LIST) RandomOps(), MarkOps()}) {
    for (const OpInfo& row : rows) ops.push_back(&row);
  }
#undef SUBJIT_LIST
  std::ranges::sort(ops, {}, [](const OpInfo* op) {
    return std::pair(std::string_view(op->name), op->opsets.first);
  });
  return ops;
}

std::span<const OpInfo* const> RowsNamed(const std::string& name) {
  static const auto* const kIndex = [] {
    auto* index = new absl::flat_hash_map<std::string, std::vector<const OpInfo*>>;
    for (const OpInfo* op : AllOps()) (*index)[op->name].push_back(op);
    return index;
  }();
  const auto entry = kIndex->find(name);
  return entry == kIndex->end() ? std::span<const OpInfo* const>() : entry->second;
}

std::string Describe(Interval counts) {
  if (counts.first == counts.last) return absl::StrCat(counts.first);
  if (counts.last == kAnyNumber) return absl::StrCat(counts.first, " or more");
  return absl::StrCat(counts.first, " to ", counts.last);
}

absl::Status CheckArity(const OpInfo& op, const GraphNode& node) {
  if (!op.inputs.contains(std::ssize(node.inputs))) {
    return InvalidArgument("the number of inputs is ", node.inputs.size(), ", but ", op.name,
                           " takes ", Describe(op.inputs), " in opset ", node.opset);
  }
  const Interval outputs = {1, op.traits.max_outputs};
  if (!outputs.contains(std::ssize(node.outputs))) {
    return InvalidArgument("the number of outputs is ", node.outputs.size(), ", but ", op.name,
                           " gives ", Describe(outputs));
  }
  for (int i = 0; i < op.inputs.first; ++i) {
    if (node.inputs[i] == kNoValue) return InvalidArgument("input ", i, " cannot be left out");
  }
  return absl::OkStatus();
}

absl::Status CheckNode(const OpInfo& op, const GraphNode& node) {
  absl::Status status = CheckArity(op, node);
  if (status.ok()) status = CheckAttributeNames(node);
  // Other domains add inputs and attributes within an opset, so the node may be right.
  if (!status.ok())
    return node.domain.empty() ? status : absl::UnimplementedError(status.message());
  return op.traits.check_support != nullptr ? op.traits.check_support(node) : status;
}

// The inputs of a Scan that its body must know at compile time, if it can be a counted loop.
absl::StatusOr<Inputs> KnownInputsOfScan(const GraphNode& node) {
  const std::optional<ScanParts> parts = PartsOfScan(node);
  if (!parts)
    return Unimplemented("its body and num_scan_inputs do not fit its inputs and outputs");
  const Graph& body = *parts->body;
  for (const GraphNode& inner : body.nodes) {
    const absl::StatusOr<const OpInfo*> op = FindOp(inner);
    if (op.ok() && !(*op)->traits.has_loop && !(*op)->traits.is_custom) continue;
    return Unimplemented("its body has ", DescribeNode(body, inner),
                         ", which cannot be compiled into a loop");
  }
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  Inputs known;
  for (int i = 0; i < std::ssize(body.inputs); ++i) {
    if (!needed[body.inputs[i]]) continue;
    if (i < parts->states + parts->sequences || i >= Inputs::kLimit) {
      return Unimplemented("shapes in its body depend on the elements of \"",
                           body.values[body.inputs[i]].name, "\"");
    }
    known.insert(i);
  }
  return known;
}

bool IsScan(const OpInfo& op) { return op.name == std::string_view("Scan"); }

}  // namespace

std::span<const OpInfo* const> AllOps() {
  // Never destroyed: other threads may still compile while the process exits.
  static const auto* const kOps = new std::vector(JoinFamilies());
  return *kOps;
}

absl::StatusOr<const OpInfo*> FindOp(const GraphNode& node) {
  if (IsCustom(node)) {
    SUBJIT_RETURN_IF_ERROR(CheckArity(kCustomOp, node));
    return &kCustomOp;
  }
  const std::span<const OpInfo* const> rows = RowsNamed(QualifiedName(node));
  if (rows.empty() && !node.domain.empty()) {
    return Unimplemented("the op ", node.op_type, " of domain \"", node.domain,
                         "\" is not supported");
  }
  if (rows.empty()) return Unimplemented("the op ", node.op_type, " is not supported");
  for (const OpInfo* op : rows) {
    if (!op->opsets.contains(node.opset)) continue;
    SUBJIT_RETURN_IF_ERROR(CheckNode(*op, node));
    if (IsScan(*op)) SUBJIT_RETURN_IF_ERROR(KnownInputsOfScan(node).status());
    return op;
  }
  return Unimplemented(node.op_type, " is supported in opsets ",
                       Describe({rows.front()->opsets.first, rows.back()->opsets.last}),
                       ", but not in opset ", node.opset, "; try onnx.version_converter");
}

OpTraits TraitsOf(const GraphNode& node) {
  const absl::StatusOr<const OpInfo*> op = FindOp(node);
  if (!op.ok()) return {};
  OpTraits traits = (*op)->traits;
  if (IsScan(**op)) traits.known = *KnownInputsOfScan(node);
  return traits;
}

}  // namespace subjit::ops
