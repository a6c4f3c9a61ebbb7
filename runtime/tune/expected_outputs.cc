#include "runtime/tune/expected_outputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "support/parallel.h"

namespace subjit {
namespace {

// An element may be off by this many tolerances, of its own size and its tensor's scale together.
constexpr double kOutlier = 10;

// Relative L2 errors, as `subjit run --verify` accepts.
double ToleranceOf(std::optional<DType> dtype) {
  return dtype == DType::kBFloat16 ? 5e-2 : dtype == DType::kFloat16 ? 1e-2 : 1e-4;
}

double ToleranceOf(const Graph& body, const Signature& signature) {
  double tolerance = ToleranceOf(DType::kFloat32);
  for (const ArgumentSignature& argument : signature)
    tolerance = std::max(tolerance, ToleranceOf(argument.dtype));
  for (const GraphNode& node : body.nodes) {
    const auto to = node.attributes.find("to");
    if (node.op_type != "Cast" || to == node.attributes.end()) continue;
    if (const auto* code = std::get_if<int64_t>(&to->second))
      tolerance = std::max(tolerance, ToleranceOf(DTypeFromOnnx(*code)));
  }
  return tolerance;
}

// The sum of part(begin, end) over pieces of the tensor.
template <typename Part>
double SumInParallel(const Tensor& tensor, const Part& part) {
  constexpr int64_t kPiece = 1 << 18;
  const int64_t size = tensor.size();
  std::vector<double> sums((size + kPiece - 1) / kPiece);
  RunInParallel(static_cast<int>(sums.size()),
                [&](int i) { sums[i] = part(i * kPiece, std::min((i + 1) * kPiece, size)); });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double ScaleOf(const Tensor& tensor) {
  const double squares = SumInParallel(tensor, [&](int64_t begin, int64_t end) {
    double sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      if (const double x = tensor.GetDouble(i); std::isfinite(x)) sum += x * x;
    }
    return sum;
  });
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(tensor.size(), 1)));
}

bool IsInformative(const Tensor& tensor) {
  const int64_t size = tensor.size();
  std::optional<double> first;
  for (int64_t i = 0; i < size; ++i) {
    const double x = tensor.GetDouble(i);
    if (!std::isfinite(x)) continue;
    if (first && x != *first) return true;
    first = x;
  }
  return size == 1 && first.value_or(0) != 0;
}

bool Agree(const Tensor& got, const Tensor& want, double scale, double tolerance) {
  const int width = SizeOf(want.dtype());
  const bool may_differ = IsFloat(want.dtype()) && std::isfinite(scale);
  const double squares = SumInParallel(want, [&](int64_t begin, int64_t end) -> double {
    if (std::memcmp(got.data() + begin * width, want.data() + begin * width,
                    (end - begin) * width) == 0)
      return 0;
    if (!may_differ) return INFINITY;
    double sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      const double a = got.GetDouble(i);
      const double b = want.GetDouble(i);
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      const double error = std::abs(a - b);
      if (!std::isfinite(error) || error > kOutlier * tolerance * (std::abs(b) + scale))
        return INFINITY;
      sum += error * error;
    }
    return sum;
  });
  return squares == 0 ||
         (std::isfinite(squares) &&
          std::sqrt(squares / static_cast<double>(want.size())) <= tolerance * scale);
}

}  // namespace

ExpectedOutputs::ExpectedOutputs(const Graph& body, const Signature& signature,
                                 std::vector<Tensor> outputs)
    : outputs_(std::move(outputs)),
      covered_(body.nodes.size()),
      tolerance_(ToleranceOf(body, signature)) {
  std::vector<bool> shows(body.values.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    scales_.push_back(IsFloat(outputs_[i].dtype()) ? ScaleOf(outputs_[i]) : 0);
    if (IsInformative(outputs_[i])) shows[body.outputs[i]] = true;
  }
  for (size_t i = body.nodes.size(); i-- > 0;) {
    const GraphNode& node = body.nodes[i];
    covered_[i] =
        std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNoValue && shows[id]; });
    for (const ValueId id : node.inputs) {
      if (covered_[i] && id != kNoValue) shows[id] = true;
    }
  }
}

bool ExpectedOutputs::AgreeWith(std::span<const Tensor> outputs) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!Agree(outputs[i], outputs_[i], scales_[i], tolerance_)) return false;
  }
  return true;
}

}  // namespace subjit
