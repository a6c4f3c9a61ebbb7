// The tile of a sort: one that holds a row or a run, or for a merge one that divides two runs.

#include <vector>

#include "compiler/gpu/schedule/schedulers.h"

namespace subjit::gpu {

Schedule ScheduleSort(const kernel::Kernel& kernel, kernel::Choices& choices) {
  constexpr int kMergeThreads = 256;
  const kernel::Node& sort = kernel[FindSort(kernel)];
  const Dim length = kernel.extents[1];
  std::vector<Schedule> legal;  // The best first.
  for (int threads = 64; threads <= 512; threads *= 2) {
    for (int each = 3; each <= 9; each += 2) {
      const int tile = threads * each;
      const Schedule schedule = {
          .strategy = MergeSort{each}, .threads = threads, .blocks = kernel.extents[0]};
      if (sort.bits.Is(0)) {
        if (legal.size() < 3 && (tile == kLargestSortTile || AtMost(length, tile)))
          legal.push_back(schedule);
      } else if (sort.op == kernel::Op::kSort ? sort.bits.Is(tile)
                                              : (2 * sort.bits).IsMultipleOf(tile)) {
        legal.insert(threads <= kMergeThreads ? legal.begin() : legal.end(), schedule)->blocks *=
            CeilDiv(length, tile);
      }
    }
  }
  return legal[choices.Position(static_cast<int>(legal.size()))];
}

}  // namespace subjit::gpu
