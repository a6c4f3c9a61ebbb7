// Plans the body of each loop, and puts its dispatches in the loop's place. They work on slices:
//
//   dispatch #0 #1 #2 #3: loop    ->    #4: temporary              dispatch #0 #4: copy
//                                       #5: state of #4            dispatch #5 #6 #7 #8: the body
//   #0 and #2 are the first and         #6: row of #1              dispatch #4 #2: copy
//   the last state, and #1 and #3       #7: next state of #4
//   the sequences in and out.           #8: row of #3
//
// Until then a loop is a routine to every pass, so none moves work into or out of it.

#ifndef SUBJIT_COMPILER_BACKEND_EXPAND_LOOPS_H_
#define SUBJIT_COMPILER_BACKEND_EXPAND_LOOPS_H_

#include "absl/status/status.h"
#include "compiler/backend/backend.h"

namespace subjit {

// `fuse` takes a body from its Function to a Plan, and `refine` runs the passes over that.
absl::Status ExpandLoops(Unit& unit, PassFunction fuse, PassFunction refine);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_EXPAND_LOOPS_H_
