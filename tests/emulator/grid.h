// Runs one launch of a kernel, in an order chosen to expose mistakes.
//
// Blocks run one after another, shuffled, each starting with poisoned shared memory. A block's
// waves are shuffled too, and each runs all the way to the next barrier before another starts. A
// wave's threads, shuffled again, each run to their next barrier or shuffle. So code that lacks a
// barrier, or counts on the threads of a wave moving in step, reads poison or stale values.
//
// An exchange is a shuffle or a vote that needs only some lanes. Where lanes wait at different
// ones, that of the lowest line goes first, and reading a lane that is not there gives poison.

#ifndef SUBJIT_TESTS_EMULATOR_GRID_H_
#define SUBJIT_TESTS_EMULATOR_GRID_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/emulator/abi.h"

namespace subjit::emulator {

// Fresh memory is full of this byte, which makes a NaN of every float type and -1 of an integer.
inline constexpr uint8_t kPoison = 0xff;

// What ends the description of a device assert. As with CUDA, its message goes to stderr.
inline constexpr char kFailedAssertion[] = "a failed assertion";

struct Grid {
  Registers* registers;
  const Entry* entry;
  std::vector<Argument> arguments;
  Index blocks;
  Index threads;
  unsigned shared_bytes;  // Dynamic.
  uint32_t seed;
};

// Stops at the first fault, and describes it. One call at a time.
std::optional<std::string> RunGrid(const Grid& grid);

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_GRID_H_
