// subjit hipify: translates files of CUDA kernels to HIP.

#ifndef SUBJIT_TOOLS_HIPIFY_H_
#define SUBJIT_TOOLS_HIPIFY_H_

#include "tools/request.h"

namespace subjit::tools {

void Hipify(const Request& request);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_HIPIFY_H_
