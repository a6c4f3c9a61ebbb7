#include "tools/verify.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "tools/console.h"
#include "tools/tensors.h"

namespace subjit::tools {
namespace {

// By Precision. A last bit can move a quantized value by a whole step, which the next layers turn
// into many more steps. Two right runs of an int8 MiniLM differ by 6%.
constexpr std::array kTolerances = {1e-4, 1e-2, 5e-2, 0.15};

Precision PrecisionOf(DLDataType dtype) {
  if (SameDType(dtype, kBFloat16)) return Precision::kBFloat16;
  return SameDType(dtype, kFloat16) ? Precision::kFloat16 : Precision::kFloat32;
}

Precision PrecisionOf(const Node& node) {
  const auto has = [&](const char* name, int64_t value) {
    const auto found = node.attributes.find(name);
    const auto* given =
        found == node.attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
    return given != nullptr && *given == value;
  };
  const std::string& op = node.op_type;
  if (op == "QuantizeLinear" || op == "QGemm" || op.starts_with("QLinear") ||
      op.starts_with("DynamicQuantize") || (op == "MatMulNBits" && has("accuracy_level", 4))) {
    return Precision::kQuantized;
  }
  constexpr int64_t kOnnxFloat16 = 10;
  constexpr int64_t kOnnxBFloat16 = 16;
  constexpr int64_t kLastOnnxSmallType = 26;
  for (int64_t type = kOnnxBFloat16 + 1; op == "Cast" && type <= kLastOnnxSmallType; ++type) {
    if (has("to", type)) return Precision::kQuantized;
  }
  if (op == "Cast" && has("to", kOnnxBFloat16)) return Precision::kBFloat16;
  Precision coarsest =
      op == "Cast" && has("to", kOnnxFloat16) ? Precision::kFloat16 : Precision::kFloat32;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<GraphView>(&attribute))
      coarsest = std::max(coarsest, tools::PrecisionOf(*body));
  }
  return coarsest;
}

std::string DescribeElement(const Tensor& got, const Tensor& want, size_t at,
                            const std::string& source) {
  return "element " + std::to_string(at) + " is " + FormatElements(got, at, 1) + ", and " + source +
         " has " + FormatElements(want, at, 1);
}

Verdict CompareExactly(const Tensor& got, const Tensor& want, const std::string& source) {
  const size_t width = got.dtype().bits / 8;
  const std::span bytes(static_cast<const std::byte*>(got.data()), got.size() * width);
  const auto* wanted = static_cast<const std::byte*>(want.data());
  const auto differs = std::mismatch(bytes.begin(), bytes.end(), wanted).first;
  if (differs == bytes.end()) return {true, "equal", 0};
  return {false, DescribeElement(got, want, (differs - bytes.begin()) / width, source)};
}

Verdict CompareFloats(const Tensor& got, const Tensor& want, double tolerance,
                      const std::string& source) {
  const Tensor wide_got = Cast(got, DTypeOf<double>());
  const Tensor wide_want = Cast(want, DTypeOf<double>());
  const std::span<const double> a = wide_got.elements<double>();
  const std::span<const double> b = wide_want.elements<double>();

  // The square of a float64 needs a wider range than its own.
  long double squared_error = 0;
  long double squared_norm = 0;
  long double worst_error = 0;
  size_t worst = 0;
  size_t not_finite = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      ++not_finite;
      if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      return {false, DescribeElement(got, want, i, source), std::nullopt, tolerance};
    }
    const long double wanted = b[i];
    const long double error = std::abs(a[i] - wanted);
    squared_error += error * error;
    squared_norm += wanted * wanted;
    if (error > worst_error) {
      worst_error = error;
      worst = i;
    }
  }
  if (squared_error == 0) return {true, "equal", 0, tolerance, not_finite};
  const auto relative = static_cast<double>(std::sqrt(squared_error / squared_norm));
  const std::string detail = "relative L2 error " + FormatNumber(relative);
  if (relative <= tolerance) return {true, detail, relative, tolerance, not_finite};
  return {false,
          detail + " is over " + FormatNumber(tolerance) + "; " +
              DescribeElement(got, want, worst, source),
          relative, tolerance};
}

}  // namespace

Precision PrecisionOf(GraphView model) {
  Precision coarsest = Precision::kFloat32;
  for (ValueId id = 0; id < model.value_count(); ++id)
    coarsest = std::max(coarsest, PrecisionOf(model.value(id).dtype));
  for (NodeId id = 0; id < model.node_count(); ++id)
    coarsest = std::max(coarsest, PrecisionOf(model.node(id)));
  return coarsest;
}

Verdict Compare(const Tensor& got, const Tensor& want, std::optional<double> tolerance,
                Precision precision, const std::string& source) {
  if (FormatType(got) != FormatType(want)) {
    return {false, "it is " + FormatType(got) + ", and " + source + " has " + FormatType(want)};
  }
  const bool is_quantized =
      precision == Precision::kQuantized &&
      (SameDType(got.dtype(), DTypeOf<uint8_t>()) || SameDType(got.dtype(), DTypeOf<int8_t>()));
  if (!IsFloat(got.dtype()) && !is_quantized) return CompareExactly(got, want, source);
  precision = std::max(precision, PrecisionOf(got.dtype()));
  return CompareFloats(got, want, tolerance.value_or(kTolerances[static_cast<int>(precision)]),
                       source);
}

}  // namespace subjit::tools
