// Ops that keep every element and change only the shape or the order of axes.

#include <algorithm>
#include <optional>

#include "compiler/ops/onnx/op_families.h"
#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

Value BuildIdentity(OpContext& op) { return op.Input(0); }

Value BuildReshape(OpContext& op) {
  const Value x = op.Input(0);
  const Dims target = op.KnownDims(1);
  const auto fail = [&] {
    return op.Invalid(Describe(x), " cannot be reshaped to ", Describe(target));
  };
  const bool copies_zeros = !op.Flag("allowzero");
  Dims dims = target;
  std::optional<int> inferred;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 0 && copies_zeros) {
      if (axis >= x.rank()) return fail();
      dims[axis] = x.dim(axis);
    } else if (dims[axis] < 0) {
      if (dims[axis] != -1 || inferred) return fail();
      inferred = axis;
      dims[axis] = 1;
    }
  }
  if (inferred) {
    if (Product(dims) == 0) return fail();
    dims[*inferred] = FloorDiv(x.size(), Product(dims));
  }
  return Product(dims) == x.size() ? Reshape(x, dims) : fail();
}

Value BuildFlatten(OpContext& op) {
  const Value x = op.Input(0);
  const int64_t given = op.Int("axis", 1);
  const int axis = given == x.rank() ? x.rank() : op.Axis(given, x.rank());
  const std::span<const Dim> dims = x.dims();
  return Reshape(x, {Product(dims.first(axis)), Product(dims.subspan(axis))});
}

Value BuildSqueeze(OpContext& op) {
  const Value x = op.Input(0);
  const std::optional<Dims> given = op.AttributeOrInput("axes", 1, 13);
  const ir::Axes axes = op.Axes(given.value_or(Dims()), x.rank());
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (given ? std::ranges::count(axes, axis) == 0 : x.dim(axis) != 1) {
      dims.push_back(x.dim(axis));
    } else if (x.dim(axis) != 1) {
      return op.Invalid("axis ", axis, " of ", Describe(x), " cannot be squeezed, as it is not 1");
    }
  }
  return Reshape(x, dims);
}

Value BuildUnsqueeze(OpContext& op) {
  const Value x = op.Input(0);
  const std::optional<Dims> given = op.AttributeOrInput("axes", 1, 13);
  if (!given) return op.Invalid("the axes are missing");
  if (given->size() > ir::kMaxRank)
    return op.Unsupported("the rank would pass the limit of ", ir::kMaxRank);
  ir::Axes axes = op.Axes(*given, x.rank() + static_cast<int>(given->size()));
  std::ranges::sort(axes);
  Dims dims = x.dims();
  for (int axis : axes) dims.insert(dims.begin() + axis, 1);
  return Reshape(x, dims);
}

Value BuildTranspose(OpContext& op) {
  const Value x = op.Input(0);
  if (op.Has("perm")) return Transpose(x, op.Axes(ToDims(op.Ints("perm")), x.rank()));
  ir::Axes reversed = AxisRange(0, x.rank());
  std::ranges::reverse(reversed);
  return Transpose(x, reversed);
}

Value BuildExpand(OpContext& op) {
  const Value x = op.Input(0);
  const Dims target = op.KnownDims(1);
  return Broadcast(x, BroadcastDims(x.dims(), target).value_or(target));
}

// The block size, after a check that the input is an image.
Dim BlockSize(OpContext& op) {
  const int64_t size = op.Int("blocksize");
  if (size <= 0) op.Invalid("blocksize must be positive, but is ", size);
  if (op.Input(0).rank() != 4) {
    op.Invalid("the input must be [N, C, H, W], but is ", Describe(op.Input(0)));
  }
  return op.ok() ? size : 1;
}

Value BuildDepthToSpace(OpContext& op) {
  const Value x = op.Input(0);
  const Dim block = BlockSize(op);
  const Dim channels = FloorDiv(x.dim(1), block * block);
  if (channels * block * block != x.dim(1)) {
    return op.Invalid("the channels of ", Describe(x), " are not a multiple of blocksize squared");
  }
  const Value blocks =
      op.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? Transpose(Reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}),
                      {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}),
                      {0, 1, 4, 2, 5, 3});
  return Reshape(blocks, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Value BuildSpaceToDepth(OpContext& op) {
  const Value x = op.Input(0);
  const Dim block = BlockSize(op);
  const Dim height = FloorDiv(x.dim(2), block);
  const Dim width = FloorDiv(x.dim(3), block);
  if (height * block != x.dim(2) || width * block != x.dim(3)) {
    return op.Invalid("the height and width of ", Describe(x), " are not multiples of blocksize");
  }
  const Value blocks = Reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  return Reshape(Transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {x.dim(0), x.dim(1) * block * block, height, width});
}

constexpr OpInfo kOps[] = {
    {"DepthToSpace", Since(1), {1, 1}, kAll, BuildDepthToSpace},
    {"Expand", Since(8), {2, 2}, kStorable, BuildExpand, {.known = Inputs(1), .is_view = true}},
    {"Flatten", Since(1), {1, 1}, kStorable, BuildFlatten, {.is_view = true}},
    {"Identity", Since(1), {1, 1}, kStorable, BuildIdentity, {.is_view = true}},
    {"OptionalGetElement", Since(18), {1, 1}, kAll, BuildIdentity},
    {"Reshape", Since(5), {2, 2}, kStorable, BuildReshape, {.known = Inputs(1), .is_view = true}},
    {"SpaceToDepth", Since(1), {1, 1}, kAll, BuildSpaceToDepth},
    {"Squeeze", Since(1), {1, 2}, kStorable, BuildSqueeze, {.known = Inputs(1), .is_view = true}},
    {"Transpose", Since(1), {1, 1}, kStorable, BuildTranspose, {.is_view = true}},
    {"Unsqueeze",
     Since(1),
     {1, 2},
     kStorable,
     BuildUnsqueeze,
     {.known = Inputs(1), .is_view = true}},
};

}  // namespace

std::span<const OpInfo> ShapeOps() { return kOps; }

}  // namespace subjit::ops
