// Stacks that take turns on one thread. A switch costs a dozen instructions, where swapcontext
// makes a system call.

#ifndef SUBJIT_TESTS_EMULATOR_FIBER_H_
#define SUBJIT_TESTS_EMULATOR_FIBER_H_

namespace subjit::emulator {

inline constexpr unsigned kMaxFibers = 1024;

// Where a suspended fiber, or the thread that it was resumed from, goes on.
using Continuation = void*;

// Abandons whatever was on stack number `index`, and readies it to call `entry`, which must not
// return. The process has one set of stacks.
Continuation StartFiber(unsigned index, void (*entry)());

// Suspends the caller in `from`, and goes on at `to`.
void SwitchFiber(Continuation* from, Continuation to) asm("subjit_emulator_switch_fiber");

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_FIBER_H_
