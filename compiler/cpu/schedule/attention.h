// Where the two schedules of attention keep their arrays in scratch memory.

#ifndef SUBJIT_COMPILER_CPU_SCHEDULE_ATTENTION_H_
#define SUBJIT_COMPILER_CPU_SCHEDULE_ATTENTION_H_

#include <cstdint>
#include <vector>

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/kernel/kernel.h"

namespace subjit::cpu {

// Every array holds 4-byte elements, and starts at a cache line. Offsets count elements.
struct AttentionScratch {
  struct Array {
    int64_t offset = 0;
    int64_t pitch = 0;  // From one line of it to the next.
  };

  // Per Dot.
  std::vector<Array> queries;
  std::vector<Array> keys;
  std::vector<Array> products;

  std::vector<Array> transposed;
  Array values;
  Array lines;    // On their way to or from a transposition.
  Array weights;  // Those of AttentionTiles take the place of the first products.
  Array sums;

  // One line for each tile, or for each row.
  Array first;
  Array end;
  Array plain_first;
  Array plain_end;
  Array bounds;
  Array maximum;
  Array total;
  Array shrink;

  int64_t size = 0;
};

AttentionScratch ScratchOf(const kernel::Kernel& kernel, const AttentionTiles& schedule);
AttentionScratch ScratchOf(const kernel::Kernel& kernel, const AttentionRows& schedule);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_SCHEDULE_ATTENTION_H_
