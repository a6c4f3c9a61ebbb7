// Constant arguments that make a faster program if their values are known. They join a signature by
// value, but a program that takes them as data is right too.

#ifndef SUBJIT_RUNTIME_LAUNCH_KNOWN_CONSTANTS_H_
#define SUBJIT_RUNTIME_LAUNCH_KNOWN_CONSTANTS_H_

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace subjit {

enum class ByValue : uint8_t {
  kNever,
  // A weight's zero points. If all are 0, a product needs no sums of its other operand.
  kIfZero,
  // Attention's scale, which then needs no copy of the keys, and the single numbers that masks are
  // made of, which let it skip keys.
  kAlways,
};

// Per input.
std::vector<ByValue> FindKnownConstants(const Graph& body);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_KNOWN_CONSTANTS_H_
