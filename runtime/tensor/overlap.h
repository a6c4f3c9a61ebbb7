// Whether elements share memory. Views that interleave, as a matrix's even and odd columns do,
// share none. Both answers are exact, but for strides so tangled that a million tries do not settle
// it: those count as overlapping. The views must have passed CheckLayout.

#ifndef SUBJIT_RUNTIME_TENSOR_OVERLAP_H_
#define SUBJIT_RUNTIME_TENSOR_OVERLAP_H_

#include "runtime/tensor/tensor_view.h"

namespace subjit {

bool Overlap(const TensorView& a, const TensorView& b);
bool OverlapsItself(const TensorView& view);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TENSOR_OVERLAP_H_
