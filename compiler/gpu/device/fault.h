// Reports an index that is out of range. It follows ptx.h or amdgcn.h.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_FAULT_H_
#define SUBJIT_COMPILER_GPU_DEVICE_FAULT_H_

#include "compiler/gpu/device/types.h"

namespace subjit {

// As in compiler/ir/index_fault.h.
struct IndexFault {
  s32 code;
  s64 index;
  s64 extent;
};
constexpr s64 kImpossibleIndex = -0x7fffffffffffffffLL - 1 + 1234567;

// As in runtime/launch/queued_calls.h.
struct AssertTable {
  s32 state;
  u32 count;
  char message[96];
  s32 offsets[1];
};

// These write backwards from `end`, and return where their text starts.
INLINE char* Prepend(char* end, const char* text, int length) {
#pragma unroll 1
  while (length > 0) *--end = text[--length];
  return end;
}

// The text of IndexOutOfRange on the host.
INLINE const char* DescribeFault(char* end, s64 index, s64 extent) {
  *--end = 0;
  if (index == kImpossibleIndex) return Prepend(end, "index out of range", 18);
  if (extent < 0 && index < 0) index += extent;
#pragma unroll 1
  for (int part = 0; part < 3; ++part) {
    const s64 low = extent < 0 ? extent : 0, high = (extent < 0 ? -extent : extent) - 1;
    const s64 number = part == 0 ? high : part == 1 ? low : index;
    end = Prepend(end,
                  part == 0   ? "]"
                  : part == 1 ? ", "
                              : " is not in [",
                  part < 2 ? part + 1 : 12);
    u64 digits = number < 0 ? 0 - (u64)number : (u64)number;
    do {
      *--end = (char)('0' + digits % 10);
    } while ((digits /= 10) != 0);
    if (number < 0) *--end = '-';
  }
  return Prepend(end, "index out of range: ", 20);
}

// Reports a code that is not 0 when its scope ends. Earlier, with values still live, the mere
// chance of a call would make the assembler spill them.
//
// A status that starts with 0 is an IndexFault, which the first thread to come fills in. One that
// starts with -1 is an AssertTable: the first thread fails the stream, and the others go on until
// that stops them.
struct Fault {
  __device__ __forceinline__ ~Fault() {
    if (seen.code == 0) return;
    if (status[0] >= 0) {
      if (atomicCAS(status, 0, seen.code) != 0) return;
      ((IndexFault*)status)->index = seen.index;
      ((IndexFault*)status)->extent = seen.extent;
    } else if (atomicExch(status, -2) == -1) {
      AssertTable& table = *(AssertTable*)status;
      const s32* const offsets = table.offsets;
      FailStream(DescribeFault(table.message + sizeof table.message, seen.index, seen.extent),
                 (const char*)status + offsets[(u32)seen.code < table.count ? seen.code : 0]);
    }
  }

  s32* status;
  IndexFault seen;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_FAULT_H_
