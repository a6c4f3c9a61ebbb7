// Contractions on matrix units: device/matrix_tile.h, given a kernel's operands and its epilogue.

#include <string>
#include <vector>

#include "compiler/gpu/emit/kernel_writer.h"
#include "compiler/gpu/emit/node_emitter.h"
#include "compiler/gpu/schedule/contraction.h"

namespace subjit::gpu {

using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;

namespace {

// Declares a function from a position on `axes` to the part of `index` that is not along `others`.
void EmitOffset(KernelWriter& writer, const std::string& name, kernel::Index index, Axes axes,
                Axes others, Axes batch) {
  for (int axis = others.begin; axis < others.end; ++axis) index.strides[axis] = 0;
  writer.Open("const auto ", name, " = [&](Count at) -> Offset");
  writer.Unflatten("batch", batch);
  writer.Unflatten("at", axes);
  writer.Line("return ", writer.Affine(index, [](int axis) { return absl::StrCat("i", axis); }),
              ";");
  writer.Close(";");
}

// Declares the Panel `name` of an operand of the Dot, for `side` positions from `first` on, and its
// offsets along k as <name>_k. `data` may name another buffer than the operand's own.
void EmitPanel(KernelWriter& writer, const std::string& name, const Factors& factors, bool is_left,
               int side, const char* first, const std::string& data = "") {
  const Kernel& kernel = writer.kernel();
  const Contraction parts = ContractionOf(kernel);
  const Node& load = kernel[kernel[parts.dot].operands[is_left ? 0 : 1]];
  const Factors::Operand& operand = is_left ? factors.left : factors.right;
  const Axes axes = is_left ? parts.m : parts.n;
  EmitOffset(writer, name + "_side", load.index, axes, parts.k, parts.batch);
  EmitOffset(writer, name + "_k", {.strides = load.index.strides}, parts.k, OuterAxes(kernel), {});
  const std::vector<NodeId> dots = Dots(kernel);
  const bool has_halves = !is_left && dots.size() > 1;
  writer.Line(
      "const Panel<", StorageType(load.dtype), ", ", CeilDiv(side, 64).value() * 64, ", ",
      writer.schedule().threads, ", ", operand.along_k ? "true" : "false", ", ", operand.lanes,
      ", ", operand.ragged ? "true" : "false", ", Count, Offset", has_halves ? ", 2> " : "> ", name,
      "(", data.empty() ? absl::StrCat("b", load.buffer) : data, ", ", name, "_side, ", first, ", ",
      writer.Count(axes),
      has_halves ? absl::StrCat(", b", kernel[kernel[dots[1]].operands[1]].buffer) : "", ");");
}

std::string RightBuffer(const Kernel& kernel) {
  return absl::StrCat("b", kernel[kernel[FindDot(kernel)].operands[1]].buffer);
}

// Runs the epilogue on the sums of `product`.
void EmitFinish(KernelWriter& writer, const MatrixTiling& tiling, int lanes, int unroll) {
  const Contraction parts = ContractionOf(writer.kernel());
  writer.Open(
      "const auto Epilogue = [&](Count m, Count step, Count end, Count n, const Vector<f32, ",
      lanes, ">* sums)");
  writer.Unflatten("n", parts.n);
  NodeEmitter nodes(writer, {.unrolled_axes = parts.m.set(),
                             .unroll = unroll,
                             .vector_axis = parts.n.last(),
                             .lanes = lanes});
  const std::vector<NodeId> dots = Dots(writer.kernel());
  for (int u = 0; u < unroll; ++u) {
    const std::string row = absl::StrCat("m + ", u, " * step");
    writer.Line("const bool live_", u, " = ", row, " < end;");
    writer.Unflatten("Min<Count>(" + row + ", end - 1)", parts.m, 1, absl::StrCat("_", u));
    for (int i = 0; i < tiling.dots * lanes; ++i) {
      writer.Line("const f32 ", nodes.Value(dots[i / lanes], u, i % lanes), " = sums[",
                  i / lanes * unroll + u, "].lane[", i % lanes, "];");
    }
  }
  for (const kernel::Stage& stage : writer.analysis().stages()) {
    nodes.Emit(writer.analysis().Needs(stage.once));
  }
  writer.Close(";");
  writer.Line("FinishTile<", tiling.rows, ", ", tiling.columns, ", ", tiling.split, ", ", lanes,
              ", ", unroll, ", ", tiling.dots, ">(product, top, left, rows, columns, Epilogue);");
}

}  // namespace

void EmitBody(KernelWriter& writer, const MatrixTiling& tiling) {
  const Contraction parts = ContractionOf(writer.kernel());
  const int products = static_cast<int>(tiling.siblings.size()) + 1;
  writer.PlaceTile(parts.batch, parts.m, parts.n, tiling.rows, tiling.columns / tiling.dots,
                   tiling.split * products, tiling.band);
  writer.Line("const u32 sibling = block / ", tiling.split, " % ", products, ";");
  std::string right;
  for (int i = 1; i < products; ++i) {
    absl::StrAppend(&right, "sibling == ", i, " ? ", RightBuffer(writer.parts()[i - 1]), " : ");
  }
  EmitPanel(writer, "a", tiling.factors, /*is_left=*/true, tiling.rows, "top");
  EmitPanel(writer, "b", tiling.factors, /*is_left=*/false, tiling.columns, "left",
            right + RightBuffer(writer.kernel()));
  writer.Line("Product<", tiling.columns, "> product;");
  writer.Line("MultiplyTile<", tiling.stages, ", ", tiling.overlap ? 1 : 0, ", ", tiling.split,
              ">(product, a, a_k, b, b_k, ", writer.Count(parts.k), ");");
  for (int i = 0; i < products; ++i) {
    const MatrixTiling::Sibling* sibling = i == 0 ? nullptr : &tiling.siblings[i - 1];
    KernelWriter epilogue(sibling != nullptr ? writer.parts()[i - 1] : writer.kernel(), writer);
    epilogue.Open("if (sibling == ", i, ")");
    EmitFinish(epilogue, tiling, sibling != nullptr ? sibling->lanes : tiling.factors.lanes,
               sibling != nullptr ? sibling->unroll : tiling.unroll);
    epilogue.Close();
  }
}

}  // namespace subjit::gpu
