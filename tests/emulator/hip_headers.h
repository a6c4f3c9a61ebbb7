// HIP's real headers, from whichever ROCm is installed.

#ifndef SUBJIT_TESTS_EMULATOR_HIP_HEADERS_H_
#define SUBJIT_TESTS_EMULATOR_HIP_HEADERS_H_

#define __HIP_DISABLE_CPP_FUNCTIONS__  // Overloads would hide the C functions' types.
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

// From ROCm 6 the library keeps the plain symbol and its struct, but the header hides them.
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipGetDeviceProperties
extern "C" __attribute__((visibility("default"))) hipError_t
hipGetDeviceProperties(hipDeviceProp_tR0000* properties, int device);
using PlainHipProperties = hipDeviceProp_tR0000;
#else
using PlainHipProperties = hipDeviceProp_t;
#endif

// User objects came with ROCm 5.3.
#if HIP_VERSION < 50300000
// NOLINTBEGIN(readability-identifier-naming)
using hipUserObject_t = struct hipUserObject*;
inline constexpr unsigned hipUserObjectNoDestructorSync = 1;
inline constexpr unsigned hipGraphUserObjectMove = 1;
extern "C" __attribute__((visibility("default"))) hipError_t hipUserObjectCreate(
    hipUserObject_t* object, void* state, hipHostFn_t destroy, unsigned count, unsigned flags);
extern "C" __attribute__((visibility("default"))) hipError_t
hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned count, unsigned flags);
// NOLINTEND(readability-identifier-naming)
#endif

#if HIP_VERSION_MAJOR >= 7
using HipUploadSource = const void*;
#else
using HipUploadSource = void*;
#endif

#endif  // SUBJIT_TESTS_EMULATOR_HIP_HEADERS_H_
