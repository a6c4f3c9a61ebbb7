// Along one axis, 4 outputs of a 3-tap filter take 6 inputs. Both are evaluated as polynomials at 6
// points and multiplied there, and the outputs are interpolated from the products. In two
// dimensions that makes 36 matrix products over channels for each 4x4 tile, in place of 144.

#include "compiler/fusion/winograd.h"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/fusion/roots.h"
#include "compiler/ir/rewrite.h"

namespace subjit::fusion {
namespace {

using enum ConvolutionDirection;
using ops::Value;
using Values = std::vector<Value>;

constexpr int kTaps = 3;
constexpr int kTile = 4;
constexpr int kPoints = kTile + kTaps - 1;

// The points are 0, A, -A, B, -B and infinity. These two round less than the customary 1 and 2, and
// their powers are still exact.
constexpr double kA = 0.625;
constexpr double kB = 1.5;

// With fewer channels the transforms cost more than they save. With fewer tiles, reading four times
// the weights does.
constexpr int64_t kMinChannels = 32;
constexpr int64_t kMinTiles = 16;
// With fewer, transforming the weights in each run does.
constexpr int64_t kMinTilesInTraining = 96;

Values TransformInputs(const Values& d) {
  const auto at_ends = [&](int i) {
    return kA * kA * kB * kB * d[i] + (d[i + 4] - (kA * kA + kB * kB) * d[i + 2]);
  };
  Values result = {at_ends(0)};
  for (const auto& [point, other] : {std::pair(kA, kB), std::pair(kB, kA)}) {
    const Value even = d[4] - other * other * d[2];
    const Value odd = d[3] - other * other * d[1];
    result.insert(result.end(), {even + point * odd, even + -point * odd});
  }
  result.push_back(at_ends(1));
  return result;
}

Values TransformProducts(const Values& m) {
  const Value even_a = m[1] + m[2];
  const Value odd_a = m[1] - m[2];
  const Value even_b = m[3] + m[4];
  const Value odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kA * kA * even_a + kB * kB * even_b,
          kA * kA * kA * odd_a + (kB * kB * kB * odd_b + m[5])};
}

// The transpose of `TransformProducts`.
Values TransformOutputs(const Values& y) {
  Values result = {y[0]};
  for (const double point : {kA, kB}) {
    const Value even = y[0] + point * point * y[2];
    const Value odd = y[1] + point * point * y[3];
    result.insert(result.end(), {even + point * odd, even + -point * odd});
  }
  result.push_back(y[3]);
  return result;
}

// The weight of each tap at each point, with the interpolation's divisors folded in.
double TapWeight(int point, int tap) {
  if (point == 0) return tap == 0 ? 1 / (kA * kA * kB * kB) : 0;
  if (point == kPoints - 1) return tap == kTaps - 1 ? 1 : 0;
  const double x = std::array{kA, -kA, kB, -kB}[point - 1];
  const double other = point <= 2 ? kB : kA;
  return std::array{1.0, x, x * x}[tap] / (2 * x * x * (x * x - other * other));
}

// [6, 6, 3, 3]
Value TapWeights(ir::Builder& builder) {
  std::vector<double> values;
  for (int point = 0; point < kPoints * kPoints; ++point) {
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      values.push_back(TapWeight(point / kPoints, tap / kTaps) *
                       TapWeight(point % kPoints, tap % kTaps));
    }
  }
  return builder.Constant(
      Tensor::OfDoubles(DType::kFloat32, {kPoints, kPoints, kTaps, kTaps}, values));
}

// Applies `transform` down the columns of a square grid and then along its rows, and joins the
// results along two axes of extent 1.
Value TransformGrid(int size, absl::FunctionRef<Value(int, int)> element,
                    Values (*transform)(const Values&), int row_axis, int column_axis) {
  const auto join = [](const Values& pieces, int axis) {
    ir::Type type = pieces[0].type();
    if (!pieces[0].builder().ok()) return pieces[0];
    type.dims[axis] = static_cast<int64_t>(pieces.size());
    return pieces[0].builder().Add(ir::Concat{axis, /*shares_work=*/true}, pieces, type);
  };
  std::vector<Values> columns;
  for (int j = 0; j < size; ++j) {
    Values column;
    for (int i = 0; i < size; ++i) column.push_back(element(i, j));
    columns.push_back(transform(column));
  }
  Values rows;
  for (int i = 0; i < columns[0].size(); ++i) {
    Values row;
    for (const Values& column : columns) row.push_back(column[i]);
    rows.push_back(join(transform(row), column_axis));
  }
  return join(rows, row_axis);
}

// Transforms the `size` x `size` elements at each tile of `output`, which begin `padding` before
// it. [N, C, height, width] -> [6, 6, N, rows, columns, C]
Value TransformTiles(Value image, const Dims& padding, const Dims& output, int size,
                     Values (*transform)(const Values&)) {
  const Dim rows = CeilDiv(output[2], kTile);
  const Dim columns = CeilDiv(output[3], kTile);
  const Value padded = Pad(Transpose(image, {0, 2, 3, 1}), {0, padding[0], padding[1], 0},
                           {0, rows * kTile + (size - kTile) - padding[0] - image.dim(2),
                            columns * kTile + (size - kTile) - padding[1] - image.dim(3), 0},
                           0);
  const auto of_each_tile = [&](int i, int j) {
    return View(padded, {{0, i, j, 0}, {{2, 0}, {3, 1, kTile}, {4, 2, kTile}, {5, 3}}},
                {1, 1, output[0], rows, columns, image.dim(1)});
  };
  return TransformGrid(size, of_each_tile, transform, 0, 1);
}

Value Convolve(Value input, Value weight, const Dims& padding, const Dims& dims) {
  const Value tiles = TransformTiles(input, padding, dims, kPoints, TransformInputs);
  const Value filters = Dot(TapWeights(input.builder()), Transpose(weight, {2, 3, 0, 1}), 0, 2);
  const Value products = Dot(tiles, Transpose(filters, {0, 1, 3, 2}), 2, 1);
  const Dim rows = CeilDiv(dims[2], kTile);
  const Dim columns = CeilDiv(dims[3], kTile);
  const auto at_point = [&](int i, int j) {  // [N, rows, 1, columns, 1, M]
    return View(products, {{i, j, 0, 0, 0, 0}, {{0, 2}, {1, 3}, {3, 4}, {5, 5}}},
                {dims[0], rows, 1, columns, 1, dims[1]});
  };
  const Value whole = Reshape(TransformGrid(kPoints, at_point, TransformProducts, 2, 4),
                              {dims[0], rows * kTile, columns * kTile, dims[1]});
  return Transpose(Slice(Slice(whole, 1, 0, dims[2]), 2, 0, dims[3]), {0, 3, 1, 2});
}

// The gradient of `Convolve` with respect to its weight: the same steps, transposed and backwards.
Value WeightGradient(Value input, Value output, const Dims& padding) {
  const Dims& dims = output.dims();
  const Value tiles = TransformTiles(input, padding, dims, kPoints, TransformInputs);
  const Value products = TransformTiles(output, {0, 0}, dims, kTile, TransformOutputs);
  const Value filters = Dot(MoveAxis(tiles, 5, 2), products, 2, 3);  // [6, 6, C, M]
  const Value taps = Dot(Transpose(TapWeights(input.builder()), {2, 3, 0, 1}), filters, 0, 2);
  return Transpose(taps, {3, 2, 0, 1});
}

// With a stride of 1, these filters convolve an output's gradient into the input's.
Value Turn(Value weight) { return Reverse(Reverse(Transpose(weight, {1, 0, 2, 3}), 2), 3); }

// Training's forward pass stays direct: its rounding flips ReLUs, which changes the gradients by
// far more than their own rounding does.
bool Pays(const ir::Function& function, const ir::Instruction& instruction,
          bool has_constant_weights) {
  const auto* convolution = instruction.As<ir::Convolution>();
  const Shape ones = {1, 1};
  if (convolution == nullptr || instruction.type.dtype != DType::kFloat32 ||
      convolution->groups != 1 || convolution->strides != ones || convolution->dilations != ones) {
    return false;
  }
  const bool gives_weight = convolution->direction == kBackwardWeight;
  const Dims& weight = (gives_weight ? instruction : function[instruction.operands[1]]).type.dims;
  const Dims& tiled = (gives_weight ? function[instruction.operands[0]] : instruction).type.dims;
  const Dim tiles = tiled[0] * CeilDiv(tiled[2], kTile) * CeilDiv(tiled[3], kTile);
  if ((gives_weight || !has_constant_weights) &&
      (convolution->direction == kForward || tiles < kMinTilesInTraining)) {
    return false;
  }
  return weight[2] == kTaps && weight[3] == kTaps &&
         std::min(weight[0], weight[1]) >= kMinChannels && std::min(tiled[2], tiled[3]) >= kTile &&
         tiles >= kMinTiles;
}

}  // namespace

absl::StatusOr<ir::Function> UseWinograd(ir::Function function) {
  const auto may_pay = [&](const ir::Instruction& instruction) {
    return Pays(function, instruction, /*has_constant_weights=*/true);
  };
  if (std::ranges::none_of(function.instructions, may_pay)) return function;
  const std::vector<bool> is_constant = FindConstants(function, std::vector<bool>(function.size()));
  return ir::Rewrite(function, [&](ir::Builder& builder, const ir::Instruction& instruction,
                                   absl::Span<const Value> operands) {
    const auto* convolution = instruction.As<ir::Convolution>();
    if (convolution == nullptr ||
        !Pays(function, instruction, is_constant[instruction.operands[1]])) {
      return builder.Copy(instruction, operands);
    }
    const Dims& padding = convolution->padding;
    if (convolution->direction == kForward) {
      return Convolve(operands[0], operands[1], padding, instruction.type.dims);
    }
    // Both gradients come from the turned convolution, so that they share its transformed tiles.
    const Dims turned = {kTaps - 1 - padding[0], kTaps - 1 - padding[1]};
    if (convolution->direction == kBackwardData) {
      return Convolve(operands[0], Turn(operands[1]), turned, instruction.type.dims);
    }
    return Turn(WeightGradient(operands[1], operands[0], turned));
  });
}

}  // namespace subjit::fusion
