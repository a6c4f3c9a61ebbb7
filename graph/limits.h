// How large a graph may be. Real models are far below these, and anything past them is refused
// before it costs much time or memory. Tensors have a limit too, in graph/tensor.h.

#ifndef SUBJIT_GRAPH_LIMITS_H_
#define SUBJIT_GRAPH_LIMITS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace subjit {

// Of function calls and graph attributes together.
inline constexpr int kMaxNesting = 64;

// With functions inlined, and bodies counted once per use. Either can grow exponentially.
inline constexpr int64_t kMaxNodes = 1 << 20;

inline absl::Status CheckNodeCount(int64_t count) {
  if (count <= kMaxNodes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the graph has more than ", kMaxNodes, " nodes, counting those of its functions and bodies"));
}

}  // namespace subjit

#endif  // SUBJIT_GRAPH_LIMITS_H_
