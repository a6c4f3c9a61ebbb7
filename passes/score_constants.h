#ifndef SUBJIT_PASSES_SCORE_CONSTANTS_H_
#define SUBJIT_PASSES_SCORE_CONSTANTS_H_

#include <vector>

#include "graph/graph.h"

namespace subjit {

// Per value: whether attention gains from knowing it, if it is a single number. Those are its
// scale, which then needs no copy of the keys, and what masks are made of, which lets it skip keys.
std::vector<bool> ValuesThatShapeScores(const Graph& body);

}  // namespace subjit

#endif  // SUBJIT_PASSES_SCORE_CONSTANTS_H_
