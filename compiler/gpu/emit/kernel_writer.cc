#include "compiler/gpu/emit/kernel_writer.h"

#include <limits>

namespace subjit::gpu {

std::string StorageType(DType dtype) {
  if (dtype == DType::kBFloat16) return "bf16";
  if (dtype == DType::kBool) return "Bool";
  const char* kind = IsFloat(dtype) ? "f" : IsSigned(dtype) ? "s" : "u";
  return absl::StrCat(kind, 8 * SizeOf(dtype));
}

std::string ValueType(DType dtype) {
  return dtype == DType::kBool ? "bool" : StorageType(ComputeType(dtype));
}

std::string Int64(Dim dim) {
  if (dim.varies()) return absl::StrCat("p", dim.slot());
  if (dim == std::numeric_limits<int64_t>::min()) return "Integer<s64>::kLowest";
  return absl::StrCat(dim.value());
}

std::string KernelWriter::Count(Axes axes, int lanes) const {
  std::string varying;
  Dim fixed = 1;
  for (int axis = axes.begin; axis < axes.end; ++axis) {
    const Dim extent = kernel().extents[axis];
    const int divisor = axis == axes.last() ? lanes : 1;
    if (!extent.varies()) {
      fixed *= extent.value() / divisor;
      continue;
    }
    absl::StrAppend(&varying, varying.empty() ? "" : " * ", "(Count)", Int64(extent));
    if (divisor > 1) absl::StrAppend(&varying, " / ", divisor);
  }
  if (varying.empty()) return absl::StrCat("(Count)", fixed.value());
  return absl::StrCat("(", varying, fixed.Is(1) ? "" : absl::StrCat(" * (Count)", fixed.value()),
                      ")");
}

void KernelWriter::Unflatten(const std::string& flat, Axes axes, int lanes,
                             const std::string& suffix) {
  std::string rest = flat;
  for (int axis = axes.end - 1; axis >= axes.begin; --axis) {
    const int scale = axis == axes.last() ? lanes : 1;
    const std::string extent = Count({axis, axis + 1}, scale);
    Line("const Offset i", axis, suffix, " = (Offset)(", rest,
         axis == axes.begin ? "" : " % " + extent, ")",
         scale == 1 ? "" : absl::StrCat(" * ", scale), ";");
    absl::StrAppend(&rest, " / ", extent);
  }
}

void KernelWriter::PlaceTile(Axes batch, Axes rows, Axes columns, int height, int width, int split,
                             int band) {
  Line("const Count rows = ", Count(rows), ", columns = ", Count(columns), ";");
  Line("const Count down = (rows - 1) / ", height, " + 1, across = (columns - 1) / ", width,
       " + 1;");
  Line("const Count tile = block / ", split, ", batch = tile / across / down;");
  if (band == 1) {
    Line("const Count top = tile / across % down * ", height, ", left = tile % across * ", width,
         ";");
  } else {
    Line("const Count above = tile / across % down / ", band, " * ", band, ";");
    Line("const Count deep = Min<Count>(down - above, ", band,
         "), within = tile - (batch * down + above) * across;");
    Line("const Count top = (above + within % deep) * ", height, ", left = within / deep * ", width,
         ";");
  }
  Unflatten("batch", batch);
}

void KernelWriter::ShareGrid(std::span<const Dim> blocks,
                             absl::FunctionRef<void(KernelWriter&, size_t)> body) {
  std::string rest = "whole_block";
  Line("const Count ", rest, " = block;");
  for (size_t i = 0; i < blocks.size(); ++i) {
    KernelWriter writer(member(i), *this);
    const std::string count = "(Count)" + Int64(blocks[i]);
    writer.Open(i == 0 ? "" : "else ",
                i + 1 == blocks.size() ? "" : absl::StrCat("if (", rest, " < ", count, ")"));
    writer.Line("const Count block = ", rest, ";");
    body(writer, i);
    writer.Close();
    absl::StrAppend(&rest, " - ", count);
  }
}

}  // namespace subjit::gpu
