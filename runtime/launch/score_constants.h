#ifndef SUBJIT_RUNTIME_LAUNCH_SCORE_CONSTANTS_H_
#define SUBJIT_RUNTIME_LAUNCH_SCORE_CONSTANTS_H_

#include <vector>

#include "graph/graph.h"

namespace subjit {

// Per input: whether it is a constant argument of one element that attention gains from knowing.
// Those are its scale, which then needs no copy of the keys, and what masks are made of, which lets
// it skip keys. They join a signature by value, but a program that takes them as data is right too.
std::vector<bool> FindScoreConstants(const Graph& body);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_SCORE_CONSTANTS_H_
