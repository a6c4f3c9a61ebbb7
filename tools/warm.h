// subjit warm: compiles models for sets of shapes and targets, into the cache or a bundle.

#ifndef SUBJIT_TOOLS_WARM_H_
#define SUBJIT_TOOLS_WARM_H_

#include "tools/request.h"

namespace subjit::tools {

// One failure does not stop the rest.
void Warm(const Request& request);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_WARM_H_
