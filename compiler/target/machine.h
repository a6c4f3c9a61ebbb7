// What is fast on a processor. Schedulers derive their thresholds from these numbers, so new
// hardware is a row in machines.cc. A wrong number costs speed, and never a right answer.

#ifndef SUBJIT_COMPILER_TARGET_MACHINE_H_
#define SUBJIT_COMPILER_TARGET_MACHINE_H_

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace subjit {

// A block's tile of a GEMM on matrix units, and what it costs in microseconds.
struct GemmTile {
  int rows = 0;
  int columns = 0;
  int stages = 0;         // Steps along k that shared memory holds.
  double step_time = 0;   // For each step along k.
  double fixed_time = 0;  // For each tile, less what other blocks on its compute unit hide.
};

// When a reduction becomes two: a kernel for chunks, and one for their results.
struct SplitRule {
  int64_t most_results = 0;  // With more, there is parallel work enough.
  int64_t most_terms = 0;    // With no more for each result, a second kernel costs too much.
  int64_t chunk = 0;
};

// When attention gets further kernels, which pay only for many keys.
struct AttentionRule {
  int64_t fewest_searched_keys = 0;  // To find the keys that a mask hides.

  // To split the keys into parts, which are then merged.
  int64_t tile_rows = 0;  // Rows that are one piece of work.
  int64_t tiles = 0;      // So many pieces fill the machine.
  int64_t fewest_split_keys = 0;
  int64_t shortest_part = 0;
};

// When the first k of a row are found by sorting all of it, and not only its best chunks.
struct TopKRule {
  int64_t longest_row = 0;
  int64_t most_elements = 0;  // In all rows.
};

struct Machine {
  std::string_view name;

  int64_t l1_bytes = 0;  // CPU: one core's data cache.
  int64_t l2_bytes = 0;  // One core's on a CPU, and the whole card's on a GPU.
  int64_t l3_bytes = 0;  // CPU: what one core can use of it.

  int compute_units = 0;  // GPU: NVIDIA's SMs, or AMD's CUs.
  int threads_per_unit = 0;
  int shared_bytes_per_unit = 0;

  // Large GEMMs go to a vendor's library, unless these times were measured on this machine.
  std::span<const GemmTile> gemm_tiles;
  double split_k_time = 0;           // What it costs the blocks of a cluster to add up their sums.
  double kernel_time = 0;            // What one more small kernel costs.
  double bytes_per_microsecond = 0;  // For what is written and soon read again.
  bool gemm_tiles_measured = false;

  SplitRule split_rows;  // The reduced axis is the contiguous one.
  SplitRule split_few_columns;
  SplitRule split_columns;
  SplitRule split_row_scans;  // The results are the rows, or the columns.
  SplitRule split_column_scans;
  TopKRule top_k;
  AttentionRule attention;

  // Work that keeps a GPU busy. Powers of two let nearby sizes share their kernels.
  constexpr int64_t blocks_that_fill() const { return std::bit_floor<uint64_t>(compute_units); }
  constexpr int64_t threads_that_fill() const {
    return std::bit_floor<uint64_t>(compute_units * threads_per_unit / 2);
  }
};

// The row of this name, or null.
const Machine* FindMachine(std::string_view name);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_TARGET_MACHINE_H_
