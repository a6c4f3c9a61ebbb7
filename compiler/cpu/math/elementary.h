// The elementary functions, from Exp to Atanh, Pow and the float Rem.
//
// On float32 they are inline vector code, within 4 ULP over the whole range. A lane's result
// depends on neither its neighbours nor their number. On float64 they call the C library.

#ifndef SUBJIT_COMPILER_CPU_MATH_ELEMENTARY_H_
#define SUBJIT_COMPILER_CPU_MATH_ELEMENTARY_H_

#include <cstdint>

#include "compiler/cpu/math/lanes.h"
#include "compiler/ir/elementwise.h"
#include "compiler/target/target.h"

namespace subjit::cpu {

// `y` is the second operand of the functions that have one.
Lanes Elementary32(Isa isa, Fn fn, Lanes x, Lanes y);
Lanes Elementary64(Fn fn, Lanes x, Lanes y);

// A shorter Exp, for a float32 that is not above 0.
Lanes ExpOfNonPositive(Isa isa, Lanes x);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_MATH_ELEMENTARY_H_
