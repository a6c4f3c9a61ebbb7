#include "compiler/lower/differentiable.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "compiler/lower/op_table.h"
#include "compiler/ops/onnx/attribute_names.h"
#include "compiler/ops/onnx/scan.h"
#include "graph/attributes.h"

namespace subjit::ops {
namespace {

using enum Differentiable;

// Some of these run on the host. The random ones take only a shape, or draw whole numbers.
constexpr auto kGiveNoFloats = std::to_array<std::string_view>({"And",
                                                                "ArgMax",
                                                                "ArgMin",
                                                                "Bernoulli",
                                                                "BitShift",
                                                                "BitwiseAnd",
                                                                "BitwiseNot",
                                                                "BitwiseOr",
                                                                "BitwiseXor",
                                                                "ConvInteger",
                                                                "Equal",
                                                                "Greater",
                                                                "GreaterOrEqual",
                                                                "IsInf",
                                                                "IsNaN",
                                                                "Less",
                                                                "LessOrEqual",
                                                                "MatMulInteger",
                                                                "Multinomial",
                                                                "NonMaxSuppression",
                                                                "NonZero",
                                                                "Not",
                                                                "OptionalHasElement",
                                                                "Or",
                                                                "RandomNormalLike",
                                                                "RandomUniformLike",
                                                                "Shape",
                                                                "Size",
                                                                "Xor",
                                                                "com.microsoft.NhwcMaxPool",
                                                                "subjit.RandomBits",
                                                                "subjit.Unpack",
                                                                "subjit.WholeExtent"});

constexpr auto kHaveNone = std::to_array<std::string_view>(
    {"BitCast", "DynamicQuantize", "QLinear", "QAttention", "QGemm", "QuantizeLinear", "Gradient"});

}  // namespace

Differentiable DifferentiabilityOf(std::string_view op) {
  if (std::ranges::count(kGiveNoFloats, op) > 0) return kNoFloats;
  op.remove_prefix(op.rfind('.') + 1);
  const auto starts_it = [&](std::string_view start) { return op.starts_with(start); };
  return std::ranges::any_of(kHaveNone, starts_it) ? kNo : kYes;
}

Differentiable DifferentiabilityOf(const GraphNode& node) {
  constexpr int kInt8Accuracy = 4;
  const std::string name = QualifiedName(node);
  if (const Differentiable answer = DifferentiabilityOf(name); answer != kYes) return answer;
  if (!FindOp(node).ok() || TraitsOf(node).is_custom) return kNo;
  if (const auto* to = FindAttribute<int64_t>(node, "to"); to != nullptr && name == "Cast") {
    const DType dtype = DTypeFromOnnx(*to).value_or(DType::kFloat32);
    if (!IsFloat(dtype)) return IsCoded(dtype) ? kNo : kNoFloats;
  }
  const auto* accuracy = FindAttribute<int64_t>(node, "accuracy_level");
  if (accuracy != nullptr && *accuracy == kInt8Accuracy) return kNo;
  const std::optional<ScanParts> scan = PartsOfScan(node);
  const auto has_none = [](const GraphNode& inner) { return DifferentiabilityOf(inner) == kNo; };
  return scan && std::ranges::any_of(scan->body->nodes, has_none) ? kNo : kYes;
}

}  // namespace subjit::ops
