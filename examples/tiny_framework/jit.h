// All that the framework needs to use subjit.

#ifndef SUBJIT_EXAMPLES_TINY_FRAMEWORK_JIT_H_
#define SUBJIT_EXAMPLES_TINY_FRAMEWORK_JIT_H_

#include "framework.h"

namespace tiny {

// Replaces each run of ops that subjit can compile with one "launch" op. The network's weights must
// not change afterwards.
void Compile(Network& network);

}  // namespace tiny

#endif  // SUBJIT_EXAMPLES_TINY_FRAMEWORK_JIT_H_
