#include "tests/emulator/fiber.h"

#include <sys/mman.h>

#include <cstddef>

// System V x86-64. A Continuation is a stack pointer, with the six registers that a callee must
// preserve above it, and then a return address.
asm(R"(
    .pushsection .text
    .globl subjit_emulator_switch_fiber
    .hidden subjit_emulator_switch_fiber
    .type subjit_emulator_switch_fiber, @function
subjit_emulator_switch_fiber:
    .irp name, rbp, rbx, r12, r13, r14, r15
    push %\name
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp name, r15, r14, r13, r12, rbx, rbp
    pop %\name
    .endr
    ret
    .popsection
)");

namespace subjit::emulator {
namespace {

constexpr size_t kSavedRegisters = 6;
constexpr size_t kStackBytes = 1 << 20;  // Unoptimized code has large frames.
constexpr size_t kGuardBytes = 4096;

std::byte* StackEnd(unsigned index) {
  static std::byte* stacks[kMaxFibers];
  if (stacks[index] == nullptr) {
    void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    mprotect(stack, kGuardBytes, PROT_NONE);
    stacks[index] = static_cast<std::byte*>(stack);
  }
  // Staggered, or the tops of all stacks would compete for the same few cache lines.
  return stacks[index] + kStackBytes - index * 320;
}

}  // namespace

Continuation StartFiber(unsigned index, void (*entry)()) {
  void** top = reinterpret_cast<void**>(StackEnd(index));
  *--top = nullptr;  // Where a call would have left its return address.
  *--top = reinterpret_cast<void*>(entry);
  return top - kSavedRegisters;
}

}  // namespace subjit::emulator
