#include "compiler/ops/onnx/delegate.h"

#include <string>
#include <utility>

#include "compiler/ops/checks.h"
#include "compiler/ops/onnx/op_families.h"

namespace subjit::ops {
namespace {

const OpInfo* FindNewest(std::string_view type) {
#define SUBJIT_LIST(family) family(),
  for (const std::span<const OpInfo> rows : {SUBJIT_OP_FAMILIES(SUBJIT_LIST)}) {
    for (const OpInfo& row : rows) {
      if (row.name == type && row.opsets.contains(kNewestOpset)) return &row;
    }
  }
#undef SUBJIT_LIST
  return nullptr;
}

}  // namespace

std::vector<Value> DelegateForAll(OpContext& op, std::string_view type, int count,
                                  OptionalValues inputs, Attributes attributes) {
  const OpInfo* const row = FindNewest(type);
  GraphNode node = {
      .op_type = std::string(type), .opset = kNewestOpset, .attributes = std::move(attributes)};
  OptionalValues values = std::move(inputs);
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    node.inputs.push_back(values[id] ? id : kNoValue);
    if (!values[id] && row != nullptr && id < row->inputs.first) op.Invalid("an input is missing");
  }
  for (int i = 0; i < count; ++i) {
    node.outputs.push_back(static_cast<ValueId>(values.size()));
    values.emplace_back();
  }
  if (row == nullptr) {
    op.Unsupported("the op ", node.op_type, " is not supported");
  } else if (op.ok() && CheckDType(*values[0], "the operand", row->dtypes)) {
    OpContext inner = op.For(node, values);
    inner.SetOutput(0, row->build(inner));
  }
  std::vector<Value> outputs;
  for (const ValueId id : node.outputs)
    outputs.push_back(values[id] ? *values[id] : op.Invalid(node.op_type, " lacks an output"));
  return outputs;
}

}  // namespace subjit::ops
