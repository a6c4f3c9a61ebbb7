// The name under which a subgraph's code is cached.

#ifndef SUBJIT_PASSES_COMPILATION_KEY_H_
#define SUBJIT_PASSES_COMPILATION_KEY_H_

#include "graph/graph.h"
#include "support/digest.h"

namespace subjit {

// A digest of all that can change the code of `body`: its nodes in order, with their opsets,
// attributes and wiring; its baked constants; and each input's declared dtype and sizes, and
// whether it is constant. Names and the numbering of values are left out.
Digest CompilationKey(const Graph& body);

}  // namespace subjit

#endif  // SUBJIT_PASSES_COMPILATION_KEY_H_
