// The text of one kernel's body, and the index arithmetic that every strategy needs.
//
// The body has these names in scope:
//   b0, b1, ...  the buffers           Count   the unsigned type of flattened positions
//   p0, p1, ...  the parameters        Offset  the type of positions on axes, and of offsets
//   block        the block of work

#ifndef SUBJIT_COMPILER_GPU_EMIT_KERNEL_WRITER_H_
#define SUBJIT_COMPILER_GPU_EMIT_KERNEL_WRITER_H_

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/gpu/schedule/access.h"
#include "compiler/gpu/schedule/schedule.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/plan.h"

namespace subjit::gpu {

// The device type of an element in memory, and of its value. None is spelled like a variable.
std::string StorageType(DType dtype);
std::string ValueType(DType dtype);

// A size as an int64 expression.
std::string Int64(Dim dim);

class KernelWriter {
 public:
  // The arguments must outlive it.
  KernelWriter(const kernel::Scheduled<Schedule>& code, std::string& out)
      : code_(code), kernel_(code.kernel), analysis_(kernel_), out_(out) {}

  // Writes another kernel's nodes into the open block of `outer`.
  KernelWriter(const kernel::Kernel& kernel, const KernelWriter& outer)
      : code_(outer.code_),
        kernel_(kernel),
        analysis_(kernel),
        out_(outer.out_),
        depth_(outer.depth_) {}

  const kernel::Kernel& kernel() const { return kernel_; }
  const std::vector<kernel::Kernel>& parts() const { return code_.parts; }
  // The dispatch's kernel, and then its parts.
  const kernel::Kernel& member(size_t i) const {
    return i == 0 ? code_.kernel : code_.parts[i - 1];
  }
  const Schedule& schedule() const { return code_.schedule; }
  const kernel::Analysis& analysis() const { return analysis_; }

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&out_, std::string(2 * depth_, ' '), parts..., "\n");
  }

  // Starts a block, whose head may be empty.
  template <typename... Parts>
  void Open(const Parts&... head) {
    Line(head..., sizeof...(head) == 0 ? "{" : " {");
    ++depth_;
  }
  void Close(const char* tail = "") {
    --depth_;
    Line("}", tail);
  }

  // The number of vectors in `axes`, with `lanes` points to a vector, as a Count.
  std::string Count(Axes axes, int lanes = 1) const;

  // Declares the position of vector number `flat` on each of `axes`, as i<axis><suffix>.
  void Unflatten(const std::string& flat, Axes axes, int lanes = 1, const std::string& suffix = "");

  // Cuts `rows` by `columns` into tiles, and deals each to `split` blocks. Declares the Counts
  // `rows` and `columns`, the tile's corner `top` and `left`, and the positions on `batch`, which
  // flatten to the Count `batch`. Tiles are numbered down `band` rows of them, and then across.
  void PlaceTile(Axes batch, Axes rows, Axes columns, int height, int width, int split = 1,
                 int band = 1);

  // Gives the first members so many blocks each, and the last one the rest. body(writer, i) writes
  // the code of member i, in which `block` counts from 0.
  void ShareGrid(std::span<const Dim> blocks, absl::FunctionRef<void(KernelWriter&, size_t)> body);

  // `index` less its terms, as a signed integer. position(axis) names the position on an axis.
  template <typename Position>
  std::string Affine(const kernel::Index& index, Position position) const {
    std::string sum;
    for (int axis = 0; axis < index.strides.size(); ++axis) {
      const Dim stride = index.strides[axis];
      if (stride.Is(0)) continue;
      absl::StrAppend(&sum, sum.empty() ? "" : " + ", stride.Is(1) ? "" : Offset(stride) + " * ",
                      position(axis));
    }
    if (sum.empty() || !index.offset.Is(0)) {
      absl::StrAppend(&sum, sum.empty() ? "" : " + ", Offset(index.offset));
    }
    return schedule().wide ? absl::StrCat("(s64)(", sum, ")") : sum;
  }

 private:
  static std::string Offset(Dim dim) { return dim.varies() ? "(Offset)" + Int64(dim) : Int64(dim); }

  const kernel::Scheduled<Schedule>& code_;
  const kernel::Kernel& kernel_;
  kernel::Analysis analysis_;
  std::string& out_;
  int depth_ = 0;
};

// Each writes the body for its strategy.
void EmitBody(KernelWriter& writer, const Sweep& sweep);
void EmitBody(KernelWriter& writer, const Interleaved& interleaved);
void EmitBody(KernelWriter& writer, const SideBySide& all);
void EmitBody(KernelWriter& writer, const Gemvs& gemvs);
void EmitBody(KernelWriter& writer, const Transpose& transpose);
void EmitBody(KernelWriter& writer, const Tiling& tiling);
void EmitBody(KernelWriter& writer, const MatrixTiling& tiling);
void EmitBody(KernelWriter& writer, const PackedTiling& tiling);
void EmitBody(KernelWriter& writer, const Attention& attention);
void EmitBody(KernelWriter& writer, const MergeSort& sort);
void EmitBody(KernelWriter& writer, const Probe& probe);

// One step of the producer of `gemvs`, with the wait for the kernel before.
void EmitProducerBody(KernelWriter& writer, const Gemvs& gemvs);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_EMIT_KERNEL_WRITER_H_
