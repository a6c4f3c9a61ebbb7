// How a kernel runs on a CPU.
//
// Its outer points are cut into units, numbered in row-major order over `unit_extents`, and a
// thread runs a range of them. So the code does not depend on the number of threads, nor its
// results.

#ifndef SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULE_H_
#define SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULE_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "compiler/kernel/kernel.h"
#include "support/encoding.h"

namespace subjit::cpu {

inline constexpr int kNoAxis = -1;

inline constexpr int kWidestSpacing = 4;

// Whether lanes this far apart are moved as whole masked vectors and shuffled, not one by one.
inline bool IsSpaced(Dim stride, DType dtype) {
  return !stride.varies() && stride >= 2 && stride <= kWidestSpacing && SizeOf(dtype) >= 4;
}

// The nodes that check a position against a bound, where it moves along `axis` and the inner axes
// by fixed steps.
std::vector<kernel::NodeId> BoundsAlong(const kernel::Kernel& kernel, int axis);

enum class InnerLoops : uint8_t {
  kPlain,
  // The inner axes are a small window, which is written out with no loops.
  kUnrolled,
  // Float sums are long enough to lose digits, so they go into a float64 total block by block.
  kBlocked,
};

// A map, reduce or serial kernel. One axis runs in the lanes of a vector. If it is an inner axis,
// reductions end with a sum across lanes; if it is an outer one, each lane has its own.
struct LoopSchedule {
  int lane_axis = kNoAxis;
  int lanes = 1;

  // The outer axes that units are made of, outermost first. Only the lane axis may be missing. It
  // and the tile axis count in vectors.
  std::vector<int> unit_axes;
  Dims unit_extents;

  // These Loads are contiguous along `tile_axis`, so they are read that way, in square tiles that
  // are transposed in registers.
  int tile_axis = kNoAxis;
  std::vector<kernel::NodeId> transposed;

  // These nodes are saved in scratch memory by the first pass that needs them, for the later ones.
  std::vector<kernel::NodeId> kept;

  InnerLoops inner_loops = InnerLoops::kPlain;

  // Vectors whose windows miss the padding get code of their own, which needs no masks.
  bool has_interior = false;

  // The results would leave the caches before anything reads them, so stores go round them, which
  // saves reading the old contents first.
  bool streaming = false;

  // These contiguous Loads and Stores walk through more than the caches hold. Each is fetched
  // ahead, since the hardware starts afresh on every page and follows only a few walks at once.
  std::vector<kernel::NodeId> walks;

  // While this stage works on a row that is in cache, it fetches the next row for these Loads.
  int prefetch_stage = 0;
  std::vector<kernel::NodeId> prefetched;

  SUBJIT_FIELDS(lane_axis, lanes, unit_axes, unit_extents, tile_axis, transposed, kept, inner_loops,
                has_interior, streaming, walks, prefetch_stage, prefetched)
};

// Narrow elements may be multiplied a 32-bit word at a time: two bfloat16 or four bytes. A panel
// then has the elements of each column's word together.
enum class Words : uint8_t {
  kNone,
  kUnpacked,  // With instructions that every x86 level has, or every Arm one.
  // With AVX512-BF16 or VNNI if the processor has it, and otherwise so. The kernel asks as it runs,
  // so code for a level serves all of its processors.
  kNative,
  // For bytes. Rows are a copy in int16, and a panel has each column's bytes in pairs, which widen
  // as they are loaded. With 16 registers, there is no room to unpack words.
  kShorts,
  kDot,     // Arm's sdot or bfdot.
  kMatrix,  // Arm's smmla or bfmmla, on two rows, two columns and two words at once.
};

// A contraction, as register tiles of `rows` x `vectors`. The Dot's first operand is broadcast, one
// element per row, and its second is read in panels of `vectors` * `lanes` columns.
//
// A unit is one tile. Units run over [batch axes..., row blocks, panels, tiles in a block], so that
// a panel stays in cache while a block of rows passes by.
struct TileSchedule {
  int lane_axis = kNoAxis;
  std::vector<int> row_axes;  // Taken together, as one axis.
  std::vector<int> batch_axes;
  Dims unit_extents;

  int lanes = 1;
  int vectors = 1;
  int rows = 1;
  int panels = 1;  // Neighbours that a tile reads side by side.

  Dim panel_stride;  // In elements.

  // If not 0, the first inner axis is cut into blocks of this length, which keeps a deep panel in
  // cache and a long sum exact.
  Dim depth_block;

  // If there is such an inner axis, accumulators are flushed to memory after each `chain` steps
  // along it, to limit rounding error.
  int chain_axis = kNoAxis;
  Dim chain;

  // The last inner axis is taken this many terms at a time. If they are several, rows are
  // contiguous along it, and its extent, blocks and chains are multiples of this.
  int unroll = 1;
  Words words = Words::kNone;
  int words_per_step = 1;  // Of each column of a panel. More than one only on Arm.

  // If there is such an axis, the second operand is no panel yet. Each block of one is computed
  // into scratch memory, with this axis in the lanes: the lane axis, or the last. It starts there
  // after `sums_bytes`.
  int fill_axis = kNoAxis;
  Dim sums_bytes;

  // Panels are read from DRAM, and follow each other in memory.
  bool prefetch = false;
  // Each tile fetches the rows of the next. Sums are then in chains, along their only inner axis.
  bool prefetch_rows = false;
  // A packed panel is larger than the first-level cache, and is fetched into it this many bytes
  // ahead.
  int lookahead = 0;

  // These contiguous Loads and Stores of the epilogue walk through more than the caches hold. A
  // tile fetches its part of each, and computes its sums while they come.
  std::vector<kernel::NodeId> fetched;

  // Of a panel.
  int elements_per_word() const { return words == Words::kShorts ? 2 : unroll / words_per_step; }
  int panel_columns() const { return vectors * lanes; }
  int columns() const { return panels * panel_columns(); }

  SUBJIT_FIELDS(lane_axis, row_axes, batch_axes, unit_extents, lanes, vectors, rows, panels,
                panel_stride, depth_block, chain_axis, chain, unroll, words, words_per_step,
                fill_axis, sums_bytes, prefetch, prefetch_rows, lookahead, fetched)
};

// Attention with rows along `lane_axis` in the lanes, so that a softmax needs no shuffles. A unit
// is `tiles` tiles of `width` rows. It copies each block of keys and of values to scratch memory,
// and broadcasts their elements.
struct AttentionTiles {
  static constexpr int kHeight = 6;  // The keys, or the columns, of a register tile.

  int lane_axis = kNoAxis;
  int width = 1;
  int tiles = 1;
  int keys = 1;       // In a block.
  Dims unit_extents;  // The other axes before the key's, and then the units along `lane_axis`.

  // These Loads differ by row and are contiguous along the keys, so each block is transposed.
  std::vector<kernel::NodeId> transposed;

  SUBJIT_FIELDS(lane_axis, width, tiles, keys, unit_extents, transposed)
};

// Attention for a few rows, as in a decode step. A unit is `rows` of them, and streams keys and
// values from where they lie, with the depth or the columns in the lanes.
struct AttentionRows {
  static constexpr int kKeys = 32;  // In a block.

  int rows = 1;
  int vectors = 1;    // Of columns, at once.
  Dims unit_extents;  // The outer axes, and then the groups of rows.

  SUBJIT_FIELDS(rows, vectors, unit_extents)
};

// A unit is a row. Its keys go between two halves of scratch memory, once for each byte of their
// high halves, from the lowest up.
struct RadixSort {
  int lanes = 1;  // Keys that are made at once. Each half has room for so many more.

  SUBJIT_FIELDS(lanes)
};

using Schedule = std::variant<LoopSchedule, TileSchedule, AttentionTiles, AttentionRows, RadixSort>;

// One line, such as "16 lanes along i1, blocked sums".
std::string ToString(const Schedule& schedule);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_SCHEDULE_SCHEDULE_H_
