// For clang-tidy: what generated kernels start with on Ampere.

#define SUBJIT_WAVE_SIZE 32
#define SUBJIT_CAPABILITY 80

int __shfl_xor_sync(unsigned lanes, int x, int mask);
unsigned long __cvta_generic_to_shared(const void* place);
#undef __shared__
#define __shared__
#define __syncthreads() __syncthreads(__LINE__)  // Clang has a builtin of this name.

// clang-format off: the order matters.
#include "compiler/gpu/device/ptx.h"
#include "compiler/gpu/device/fault.h"
#include "compiler/gpu/device/mma.h"
#include "compiler/gpu/device/wave_product.h"
// clang-format on
