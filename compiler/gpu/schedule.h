// How a kernel's points are dealt out to the threads of a GPU.
//
// Groups of axes are flattened in row-major order, so neighbouring threads walk along the last axis
// of a group. The scheduler reorders a kernel's axes to make that the contiguous one.

#ifndef SUBJIT_COMPILER_GPU_SCHEDULE_H_
#define SUBJIT_COMPILER_GPU_SCHEDULE_H_

#include <cstdint>
#include <string>
#include <variant>

#include "compiler/ir/dim.h"
#include "support/encoding.h"

namespace subjit::gpu {

// A team of threads takes an outer point, and shares its inner points. It can run any kernel.
//
//   map, serial   a team is one thread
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

  SUBJIT_FIELDS(team, rows, lanes, unroll, resident)
};

// A map whose stores run along the last axis while some loads run along the one before it. A block
// takes a square of those two axes, and turns such loads around in shared memory.
struct Transpose {
  static constexpr int kSide = 32;
};

// A contraction whose axes are ordered batch, m, n | k. A block takes an m by n tile, and steps
// along k through shared memory.
struct Tiling {
  // How tiles of one of the Dot's operands are read.
  struct Operand {
    bool along_k = false;  // Whether neighbouring threads walk along k, rather than m or n.
    int lanes = 1;
    SUBJIT_FIELDS(along_k, lanes)
  };

  int batch_rank = 0;
  int m_rank = 0;
  int side = 0;           // Of a block's tile.
  int thread_side = 0;    // Of a thread's accumulators. Threads left over split each step along k.
  int depth = 0;          // Of a step along k.
  bool long_sum = false;  // Whether partial sums are moved to a float64 total now and then.
  Operand left;
  Operand right;
  int lanes = 1;  // Of the epilogue, along n.

  SUBJIT_FIELDS(batch_rank, m_rank, side, thread_side, depth, long_sum, left, right, lanes)
};

// The most blocks in a grid. HIP counts a grid's threads in 32 bits.
inline constexpr int64_t kMaxGrid = int64_t{1} << 21;

struct Schedule {
  std::variant<Sweep, Transpose, Tiling> layout;
  int threads = 0;  // Per block.

  // Whether positions and offsets need 64 bits. If so there may be more blocks of work than a grid
  // holds, and the kernel loops over `blocks` of them.
  bool wide = false;
  Dim blocks;

  SUBJIT_FIELDS(layout, threads, wide, blocks)
};

// One line, such as "rows, teams of 32, 3x4 points a thread, in registers, 128 threads".
std::string ToString(const Schedule& schedule);

}  // namespace subjit::gpu

#endif  // SUBJIT_COMPILER_GPU_SCHEDULE_H_
