// Brings a sort to what is quick: short rows and small counts become reductions, and a few of a
// long row are looked for in its best chunks alone.
#ifndef SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_SORT_H_
#define SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_SORT_H_

#include "compiler/builder/value.h"
#include "compiler/ir/dim.h"
#include "compiler/target/machine.h"

namespace subjit::ops {

// Equals Sort(x, count, descending). Any Sort that it uses is of elements of at most 32 bits, in
// rows of under 2^32. Requires a result that is not empty.
Value DecomposeSort(Value x, Dim count, bool descending, const TopKRule& rule);

}  // namespace subjit::ops

#endif  // SUBJIT_COMPILER_TRANSFORMS_DECOMPOSE_SORT_H_
