// How a kernel's points are dealt out to the threads of a GPU.
//
// Groups of axes are flattened in row-major order, so neighbouring threads walk along the last axis
// of a group. The pass "order-axes" makes that the contiguous one.

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULE_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/dim.h"
#include "graph/dtype.h"
#include "support/encoding.h"

namespace subjit::gpu {

// A team of threads takes an outer point, and shares its inner points. It can run any kernel.
//
//   map, serial   a team is one thread, but a scan may run as rows, with a team of up to a wave
//   rows          a team's threads are neighbours, and vectors lie along the last inner axis
//   columns       neighbours are in different teams, and vectors lie along the last outer axis
struct Sweep {
  int team = 1;  // A power of two.
  bool rows = false;
  int lanes = 1;  // Consecutive points that a thread takes at once. It divides their axis.
  // Vectors that a thread has in flight: inner ones, or outer ones if there are no inner axes.
  int unroll = 1;
  // The unrolled vectors cover the inner axes, so values stay in registers from stage to stage.
  bool resident = false;
  // In a scatter, 32 neighbouring threads apply the same updates. Each tests one of the next 32.
  bool screens = false;

  SUBJIT_FIELDS(team, rows, lanes, unroll, resident, screens)
};

// Two reductions of one large tensor, along its rows and down its columns. Their blocks take turns
// in one grid, so each part of the tensor is still in the cache when it is read again.
struct Interleaved {
  Sweep rows;     // Of the dispatch's kernel.
  Sweep columns;  // Of its part.
  Dim column_blocks;
  Dim all_blocks;

  SUBJIT_FIELDS(rows, columns, column_blocks, all_blocks)
};

// Small kernels that do not depend on each other, in one grid.
struct SideBySide {
  std::vector<Sweep> sweeps;  // Of the dispatch's kernel, and then of its parts.
  Dims blocks;

  SUBJIT_FIELDS(sweeps, blocks)
};

// A matrix times a few vectors, with axes m, n | k. A team of threads takes all the vectors, and
// one column of the matrix, or one load's worth of columns.
struct Gemv {
  bool along_k = false;  // Whether loads and a team's threads lie along k, rather than n.
  int rows = 1;          // Of m, for a block.
  int lanes = 1;
  int team = 1;
  int unroll = 1;  // Loads of each matrix that a thread has in flight.
  Dim blocks;      // Unless it is the last product of its grid.

  int column_lanes() const { return along_k ? 1 : lanes; }

  SUBJIT_FIELDS(along_k, rows, lanes, team, unroll, blocks)
};

// GEMVs in one grid.
struct Gemvs {
  // The dispatch's last part, which computes the vectors. Each block runs it into shared memory,
  // and the first block alone has its other effects.
  struct Producer {
    Sweep sweep;
    int64_t steps = 0;  // The blocks that it would take by itself.
    int slot = 0;       // The buffer that shared memory stands in for.
    int64_t elements = 0;
    SUBJIT_FIELDS(sweep, steps, slot, elements)
  };

  std::vector<Gemv> products;
  std::optional<Producer> producer;
  // A bit for each buffer that can be read before the wait for the kernel before.
  uint64_t read_only = 0;
  bool streaming = false;  // Whether the L2 cache should evict the matrices first.

  bool IsReadOnly(int slot) const { return (read_only >> slot & 1) != 0; }

  SUBJIT_FIELDS(products, producer, read_only, streaming)
};

// A map whose stores run along the last axis while some loads run along the one before it. A block
// takes a square of those two axes, and turns such loads around in shared memory.
struct Transpose {
  static constexpr int kSide = 32;
};

// A block sorts or merges a tile of `each` keys for each thread, in shared memory.
struct MergeSort {
  int each = 1;  // It is odd, so that threads start in different banks.

  SUBJIT_FIELDS(each)
};

// How a contraction, whose axes are ordered as batch, m, n | k, reads and writes memory.
struct Factors {
  struct Operand {
    bool along_k = false;  // Whether neighbouring threads walk along k, rather than m or n.
    int lanes = 1;
    bool ragged = false;   // A row may end within a vector, which only matrix units allow.
    bool is_even = false;  // It has an EvenPanel (device/panel.h).
    SUBJIT_FIELDS(along_k, lanes, ragged, is_even)
  };

  Operand left;
  Operand right;
  int lanes = 1;  // Of the epilogue, along n.

  SUBJIT_FIELDS(left, right, lanes)
};

// A contraction in which a block takes an m by n tile, and steps along k through shared memory.
struct Tiling {
  Factors factors;
  int side = 0;           // Of a block's tile.
  int thread_side = 0;    // Of a thread's accumulators. Threads left over split each step along k.
  int depth = 0;          // Of a step along k.
  bool long_sum = false;  // Whether partial sums are moved to a float64 total now and then.

  SUBJIT_FIELDS(factors, side, thread_side, depth, long_sum)
};

// The same on matrix units.
struct MatrixTiling {
  static constexpr int kStepBytes = 128;  // Of a row, along k.

  Factors factors;
  int rows = 0;
  int columns = 0;
  int stages = 0;        // Steps that shared memory holds.
  bool overlap = false;  // Whether a step's product may still be running when the next one starts.
  int split = 1;         // Blocks that share a tile, each with a part of k.
  int unroll = 1;        // Rows that a thread takes at once in the epilogue.
  int staged_rows = 0;   // Those whose sums are in shared memory at once, for the epilogue.
  int dots = 1;          // With two, each has half of the tile's columns.
  int band = 1;          // Neighbouring blocks go down this many tiles before they move across.

  // The same two for the epilogue of each part of the dispatch.
  struct Sibling {
    int lanes = 1;
    int unroll = 1;
    SUBJIT_FIELDS(lanes, unroll)
  };
  std::vector<Sibling> siblings;

  SUBJIT_FIELDS(factors, rows, columns, stages, overlap, split, unroll, staged_rows, dots, band,
                siblings)
};

// The same for a packed product (packed.h), whose waves each take 16 columns.
struct PackedTiling {
  int rows = 0;
  int columns = 0;
  int stages = 0;
  int split = 1;
  int resident = 1;    // Blocks on a compute unit.
  int stretch = 0;     // Weights along k that share their scales.
  int batch = 1;       // Steps whose scales are loaded at once.
  int lanes = 1;       // Of the epilogue.
  bool early = false;  // Whether the weights can be read before the wait for the kernel before.
  bool turns = false;  // Whether the rows are reordered to suit the codes (device/wgmma_packed.h).

  SUBJIT_FIELDS(rows, columns, stages, split, resident, stretch, batch, lanes, early, turns)
};

// A block takes a tile of rows, and walks the keys that any of them sees. It loops over the tiles
// that the grid leaves over.
struct Attention {
  enum class Unit : uint8_t {
    kLanes,  // Multiply-adds, for any dtype on any GPU.
    kMma,
    kWgmma,   // One group of waves copies, and each of the others takes 64 rows.
    kStaged,  // MFMA or WMMA.
  };

  Unit unit = Unit::kLanes;
  int rows = 0;
  int keys = 0;          // In a step.
  int stages = 1;        // Steps that shared memory holds.
  int query_stages = 1;  // Tiles of queries that it holds.
  int copy_lanes = 1;    // Of queries, keys and values.
  int score_lanes = 1;   // Along the keys.
  int store_lanes = 1;

  SUBJIT_FIELDS(unit, rows, keys, stages, query_stages, copy_lanes, score_lanes, store_lanes)
};

// No kernel of a run, but the check of a matrix instruction (device/probe.h).
struct Probe {
  DType left = DType::kFloat16;
  DType right = DType::kFloat16;

  SUBJIT_FIELDS(left, right)
};

struct Schedule {
  std::variant<Sweep, Interleaved, SideBySide, Gemvs, Transpose, Tiling, MatrixTiling, PackedTiling,
               Attention, MergeSort, Probe>
      strategy;
  int threads = 0;       // Per block.
  int shared_bytes = 0;  // Beyond what the kernel declares.

  // Whether positions and offsets need 64 bits. If so there may be more blocks of work than a grid
  // holds, and the kernel loops over `blocks` of them.
  bool wide = false;
  Dim blocks;

  SUBJIT_FIELDS(strategy, threads, shared_bytes, wide, blocks)
};

// One line, such as "rows, teams of 32, 3x4 points a thread, in registers, 128 threads".
std::string ToString(const Schedule& schedule);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_SCHEDULE_H_
