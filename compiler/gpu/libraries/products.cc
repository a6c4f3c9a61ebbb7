#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/gpu/libraries/libraries.h"
#include "compiler/gpu/schedule/contraction.h"
#include "compiler/kernel/simplify.h"

namespace subjit::gpu {
namespace {

using kernel::Dispatch;
using kernel::Gemm;
using kernel::Index;
using kernel::Kernel;
using kernel::Node;
using Product = BasicProduct<Dim>;
using Matrix = Product::Matrix;

// Some of a kernel's axes, which the library sees as one.
using Group = ir::Axes;

// The result's rows run along n, so that is the side that the epilogue runs along.
Gemm Oriented(const Kernel& kernel) {
  const Gemm gemm = GemmOf(kernel);
  const int along = MostContiguous(kernel, EpilogueAccesses(kernel), OuterAxes(kernel)).axis;
  return std::ranges::count(gemm.m, along) > 0 ? gemm.Transposed() : gemm;
}

// The one stride that walks `group`, or -1.
Dim Stride(const Kernel& kernel, const Index& index, const Group& group) {
  for (size_t i = 1; i < group.size(); ++i) {
    if (!Same(index.strides[group[i - 1]], index.strides[group[i]] * kernel.extents[group[i]]))
      return -1;
  }
  return group.empty() ? 0 : index.strides[group.back()];
}

// Nothing unless the rows or the columns are contiguous, and lie apart.
std::optional<Matrix> AsMatrix(const Kernel& kernel, const Node& access, const Group& batch,
                               const Group& rows, const Group& columns) {
  const Index& index = access.index;
  const Matrix matrix = {index.offset, Stride(kernel, index, batch), Stride(kernel, index, rows),
                         Stride(kernel, index, columns)};
  const bool is_plain =
      (matrix.column_stride.Is(1) && AtMost(Extent(kernel, columns), matrix.row_stride)) ||
      (matrix.row_stride.Is(1) && AtMost(Extent(kernel, rows), matrix.column_stride));
  if (!is_plain || matrix.batch_stride < 0 || !kernel.buffers[access.buffer].aligned) {
    return std::nullopt;
  }
  return matrix;
}

// The Store of a kernel that does nothing else with its sums, if the library can do that too.
std::optional<Matrix> DirectResult(const Kernel& kernel, const Gemm& gemm) {
  const Node& store = kernel.nodes.back();
  constexpr int kBareSize = 4;  // Two loads, the Dot and the Store.
  if (kernel.size() != kBareSize || store.fn) return std::nullopt;
  const std::optional<Matrix> result = AsMatrix(kernel, store, gemm.batch, gemm.m, gemm.n);
  return result && result->column_stride.Is(1) ? result : std::nullopt;
}

// The rest of a contraction, with its sums read from `sums`, in the order batch, m, n.
Dispatch Epilogue(Dispatch dispatch, const Gemm& gemm, kernel::BufferId sums) {
  Kernel& kernel = dispatch.kernel;
  Node& dot = kernel.nodes[FindDot(kernel)];
  dot = {.op = kernel::Op::kLoad,
         .dtype = dot.dtype,
         .buffer = static_cast<int>(dispatch.buffers.size()),
         .index = {.strides = Dims(kernel.rank(), 0)}};
  Dim stride = 1;
  for (const Group* group : {&gemm.n, &gemm.m, &gemm.batch}) {
    for (auto axis = group->rbegin(); axis != group->rend(); ++axis) {
      dot.index.strides[*axis] = std::exchange(stride, stride * kernel.extents[*axis]);
    }
  }
  kernel.buffers.push_back({.dtype = dot.dtype});
  dispatch.buffers.push_back(sums);
  kernel.kind = kernel::Kind::kMap;
  kernel.extents.resize(kernel.outer_rank);
  for (Node& node : kernel.nodes) {
    if (!node.index.strides.empty()) node.index.strides.resize(kernel.outer_rank);
  }
  kernel::Simplify(dispatch);
  return dispatch;
}

std::shared_ptr<const ir::Callee> CalleeOf(const Product& product) {
  const auto callee = std::make_shared<ir::Callee>();
  const auto note = [&](Dim size) { return callee->config_sizes.emplace_back(size).example(); };
  const auto matrix = [&](const Matrix& m) {
    return LibraryProduct::Matrix{note(m.offset), note(m.batch_stride), note(m.row_stride),
                                  note(m.column_stride)};
  };
  callee->routine = AsCall(LibraryProduct{product.dtype, note(product.batch), note(product.m),
                                          note(product.n), note(product.k), matrix(product.left),
                                          matrix(product.right), matrix(product.result)});
  return callee;
}

// A 16-bit product with nothing to fuse, on which the library is 15 to 25% faster on an H100.
// Smaller ones lose that to the library's time on the host. After a long sum, a pass of its own
// for a cast or two costs little.
bool IsLargeAndBare(const Kernel& kernel, const LibraryProduct& size, bool is_direct) {
  constexpr int kSizeWithTwoCasts = 6;
  constexpr int kVectorElements = 8;
  return IsNarrowFloat(size.dtype) && AsCall(size).flops >= 3e10 && size.m % kVectorElements == 0 &&
         size.n % kVectorElements == 0 && size.k % kVectorElements == 0 &&
         (is_direct || (size.k >= 8192 && kernel.size() <= kSizeWithTwoCasts));
}

// Anything smaller loses more by ending a CUDA graph than it could win.
bool LibraryMayWin(const LibraryProduct& size) {
  return IsFloat(size.dtype) && AsCall(size).flops >= 1e9 &&
         std::min({size.m, size.n, size.k}) >= 64;
}

// Appends the dispatches that replace `dispatch`, unless it is better left as it is.
bool TryLibrary(const Target& target, const Dispatch& dispatch, LibraryChoice calls,
                kernel::Plan& plan) {
  const Kernel& kernel = dispatch.kernel;
  const auto is_constant = [&](kernel::BufferId id) { return plan.buffers[id].is_constant; };
  if (kernel.kind != kernel::Kind::kContraction ||
      std::ranges::all_of(dispatch.buffers, is_constant)) {
    return false;
  }
  const Node& dot = kernel[FindDot(kernel)];
  const Gemm gemm = Oriented(kernel);
  const Node* left = &kernel[gemm.left];
  const Node* right = &kernel[gemm.right];
  if (IsPrologue(*left) || IsPrologue(*right)) return false;
  const Dim batch = Extent(kernel, gemm.batch);
  const Dim m = Extent(kernel, gemm.m);
  const Dim n = Extent(kernel, gemm.n);
  const Dim k = Extent(kernel, gemm.k);
  const LibraryProduct size = {dot.dtype, batch.typical(), m.typical(), n.typical(), k.typical()};
  const std::optional<Matrix> direct = DirectResult(kernel, gemm);
  const bool guess =
      LibraryIsFaster(target, size) || IsLargeAndBare(kernel, size, direct.has_value());
  const bool is_open = guess || (LibraryMayWin(size) && right->dtype == dot.dtype);
  if (!is_open || !calls(dispatch, guess) ||
      !std::ranges::all_of(Dims{batch, m, n, k},
                           [](Dim size) { return AtMost(size, INT32_MAX); })) {
    return false;
  }
  const std::optional<Matrix> a = AsMatrix(kernel, *left, gemm.batch, gemm.m, gemm.k);
  const std::optional<Matrix> b = AsMatrix(kernel, *right, gemm.batch, gemm.k, gemm.n);
  if (!a || !b || left->dtype != dot.dtype) return false;

  const Product product = {dot.dtype, batch, m,  n,
                           k,         *a,    *b, direct.value_or(Matrix{0, m * n, n, 1})};

  const kernel::BufferId sums = direct
                                    ? dispatch.buffers[kernel.nodes.back().buffer]
                                    : plan.AddBuffer({.bytes = batch * m * n * SizeOf(dot.dtype)});
  const kernel::BufferId workspace = plan.AddBuffer({.bytes = kWorkspaceBytes});
  plan.dispatches.push_back({.kernel = {.kind = kernel::Kind::kRoutine,
                                        .buffers = {{dot.dtype},
                                                    {dot.dtype},
                                                    {dot.dtype, /*written=*/true},
                                                    {DType::kUInt8, /*written=*/true}}},
                             .buffers = {dispatch.buffers[left->buffer],
                                         dispatch.buffers[right->buffer], sums, workspace},
                             .sources = dispatch.sources,
                             .callee = CalleeOf(product)});
  if (!direct) plan.dispatches.push_back(Epilogue(dispatch, gemm, sums));
  return true;
}

}  // namespace

bool LibraryIsFaster(const Target& target, const LibraryProduct& product) {
  const double flops = AsCall(product).flops;
  const int64_t side = std::min(product.m, product.n);
  if (product.dtype == DType::kFloat64) return flops >= 2e8 && side >= 16 && product.k >= 64;
  // With a short sum, an epilogue's own pass would cost too large a share.
  if (!IsFloat(product.dtype) || side < 64 || product.k < 512) return false;
  if (product.dtype == DType::kFloat32) return flops >= 2e9;
  // Where generated kernels were tuned, they lose only a long sum for few tiles.
  const bool has_few_tiles = Dim(product.batch) * product.m * product.n <= 1 << 20;
  return flops >= 4e9 &&
         (!target.machine->gemm_tiles_measured || (has_few_tiles && product.k >= 8192));
}

void UseLibraryProducts(const Target& target, LibraryChoice calls, kernel::Plan& plan) {
  for (Dispatch& dispatch : std::exchange(plan.dispatches, {})) {
    if (!TryLibrary(target, dispatch, calls, plan)) plan.dispatches.push_back(std::move(dispatch));
  }
}

}  // namespace subjit::gpu
