// For clang-tidy: what generated kernels start with on CDNA.

#define SUBJIT_WAVE_SIZE 64
#define SUBJIT_CAPABILITY 0
#define SUBJIT_GENERATION 3

// clang-format off: the order matters.
#include "compiler/gpu/device/amdgcn.h"
#include "compiler/gpu/device/mfma.h"
#include "compiler/gpu/device/probe.h"
#include "compiler/gpu/device/sort.h"
#include "compiler/gpu/device/attention_staged.h"
// clang-format on
