// subjit's own declarations against the vendors' headers, and its loaders against their libraries.

#include "runtime/device/gpu/driver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdlib>
#include <string>

#include "runtime/device/gpu/cuda/cuda_driver.h"
#include "runtime/device/gpu/cuda/cuda_graph.h"
#include "runtime/device/gpu/hip/hip_driver.h"
#include "runtime/device/gpu/hip/hip_graph.h"
#include "tests/runtime/gpu/declarations.h"

#ifdef SUBJIT_HAS_CUDA_HEADERS
#include <cuda.h>
#endif
#ifdef SUBJIT_HAS_HIP_HEADERS
#include "tests/emulator/hip_headers.h"
#endif

namespace subjit::gpu {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

#define SUBJIT_EXPECT_CUDA(member, cuda, hip, type) SUBJIT_EXPECT_DECLARED(#cuda, cuda, type)
#define SUBJIT_EXPECT_HIP(member, cuda, hip, type) SUBJIT_EXPECT_DECLARED(#hip, hip, type)

TEST(DriverTest, MatchesCudaHeader) {
#ifdef SUBJIT_HAS_CUDA_HEADERS
  SUBJIT_GPU_FUNCTIONS(SUBJIT_EXPECT_CUDA)
  SUBJIT_CUDA_FUNCTIONS(SUBJIT_EXPECT_OWN)
#if CUDA_VERSION >= 13000  // Earlier headers give these names to older versions of the functions.
  SUBJIT_CUDA_STREAM_FUNCTIONS(SUBJIT_EXPECT_OWN)
  SUBJIT_CUDA_GRAPH_FUNCTIONS(SUBJIT_EXPECT_OWN)
  EXPECT_EQ(offsetof(CudaKernelNode, block), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
  EXPECT_EQ(offsetof(CudaKernelNode, values), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
  EXPECT_EQ(offsetof(CudaEdge, type), offsetof(CUgraphEdgeData, type));
  EXPECT_EQ(kCudaDependentLaunch.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
  EXPECT_EQ(kCudaDependentLaunch.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
#endif
  EXPECT_EQ(offsetof(CudaRowCopy, from.memory_type), offsetof(CUDA_MEMCPY2D, srcMemoryType));
  EXPECT_EQ(offsetof(CudaRowCopy, from.device), offsetof(CUDA_MEMCPY2D, srcDevice));
  EXPECT_EQ(offsetof(CudaRowCopy, to.pitch), offsetof(CUDA_MEMCPY2D, dstPitch));
  EXPECT_EQ(offsetof(CudaRowCopy, count), offsetof(CUDA_MEMCPY2D, Height));
  EXPECT_EQ(CudaRowCopy().to.memory_type, CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(kSuccess, CUDA_SUCCESS);
  EXPECT_EQ(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(kPerThreadStream, reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD));
  EXPECT_EQ(kUntimedEvent, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(kNotReady, CUDA_ERROR_NOT_READY);
  EXPECT_EQ(kLegacyStream, reinterpret_cast<uintptr_t>(CU_STREAM_LEGACY));
  EXPECT_EQ(kNonBlockingStream, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(kCapturing, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_EQ(kUserObjectNoSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  EXPECT_EQ(kMoveUserObject, CU_GRAPH_USER_OBJECT_MOVE);
  EXPECT_EQ(kCudaMemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
  EXPECT_EQ(kCudaWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  EXPECT_EQ(kCudaCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(kCudaCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(kCudaSharedBytesOnRequest, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  EXPECT_EQ(kCudaStaticSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  EXPECT_EQ(kCudaDynamicSharedLimit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
#else
  GTEST_SKIP() << "cuda.h is not installed";
#endif
}

TEST(DriverTest, MatchesHipHeader) {
#ifdef SUBJIT_HAS_HIP_HEADERS
  SUBJIT_GPU_FUNCTIONS(SUBJIT_EXPECT_HIP)
  SUBJIT_HIP_FUNCTIONS(SUBJIT_EXPECT_OWN)
  SUBJIT_HIP_CAPTURE_FUNCTIONS(SUBJIT_EXPECT_OWN)
  SUBJIT_HIP_GRAPH_FUNCTIONS(SUBJIT_EXPECT_OWN)
  EXPECT_EQ(offsetof(HipKernelNode, block), offsetof(hipKernelNodeParams, blockDim));
  EXPECT_EQ(offsetof(HipKernelNode, kernel), offsetof(hipKernelNodeParams, func));
  EXPECT_EQ(offsetof(HipKernelNode, grid), offsetof(hipKernelNodeParams, gridDim));
  EXPECT_EQ(offsetof(HipKernelNode, values), offsetof(hipKernelNodeParams, kernelParams));
  EXPECT_EQ(offsetof(HipKernelNode, shared_bytes), offsetof(hipKernelNodeParams, sharedMemBytes));
  EXPECT_EQ(kUntimedEvent, hipEventDisableTiming);
  EXPECT_EQ(kNotReady, hipErrorNotReady);
  EXPECT_EQ(kNonBlockingStream, hipStreamNonBlocking);
  EXPECT_EQ(kRelaxedCapture, hipStreamCaptureModeRelaxed);
  EXPECT_EQ(kNotCapturing, hipStreamCaptureStatusNone);
  EXPECT_EQ(kCapturing, hipStreamCaptureStatusActive);
  EXPECT_EQ(kUserObjectNoSync, hipUserObjectNoDestructorSync);
  EXPECT_EQ(kMoveUserObject, hipGraphUserObjectMove);
  EXPECT_EQ(kHipDeviceToDevice, hipMemcpyDeviceToDevice);
  EXPECT_EQ(kSuccess, hipSuccess);
  EXPECT_EQ(kOutOfMemory, hipErrorOutOfMemory);
  EXPECT_EQ(kNoDevice, hipErrorNoDevice);
  EXPECT_EQ(kPerThreadStream, reinterpret_cast<uintptr_t>(hipStreamPerThread));

#define SUBJIT_EXPECT_FIELD(ours, theirs)                                               \
  EXPECT_EQ(offsetof(HipDeviceProperties, ours), offsetof(PlainHipProperties, theirs)); \
  EXPECT_EQ(sizeof(HipDeviceProperties::ours), sizeof(PlainHipProperties::theirs))
  SUBJIT_EXPECT_FIELD(name, name);
  SUBJIT_EXPECT_FIELD(memory_bytes, totalGlobalMem);
  SUBJIT_EXPECT_FIELD(wave_size, warpSize);
  SUBJIT_EXPECT_FIELD(arch, gcnArchName);
#else
  GTEST_SKIP() << "HIP's headers are not installed";
#endif
}

// The outcome of `load`, with `variable` naming `library`.
absl::Status LoadFrom(absl::StatusOr<std::unique_ptr<Driver>> (*load)(), const char* variable,
                      const char* library) {
  setenv(variable, library, /*overwrite=*/1);
  absl::Status status = load().status();
  unsetenv(variable);
  return status;
}

TEST(DriverTest, NamesAMissingLibrary) {
  const absl::Status status = LoadFrom(LoadHipDriver, "SUBJIT_HIP_LIBRARY", "/nowhere/libhip.so");
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status.ToString(), AllOf(HasSubstr("no HIP runtime"), HasSubstr("SUBJIT_HIP_LIBRARY"),
                                       HasSubstr("/nowhere/libhip.so")));
}

TEST(DriverTest, NamesAMissingFunction) {
  EXPECT_THAT(LoadFrom(LoadCudaDriver, "SUBJIT_CUDA_LIBRARY", "libm.so.6").ToString(),
              HasSubstr("libm.so.6 has no function cuInit"));
}

#ifdef SUBJIT_CUDA_STUB
TEST(DriverTest, FindsEveryFunctionInTheToolkitsStub) {
  EXPECT_THAT(LoadFrom(LoadCudaDriver, "SUBJIT_CUDA_LIBRARY", SUBJIT_CUDA_STUB).ToString(),
              HasSubstr("finds no usable GPU"));
}
#endif

TEST(DriverTest, RealHipWithoutAGpuSaysSoAndPrintsNothing) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  const absl::Status status = LoadHipDriver().status();
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "");
  if (status.ok() || status.ToString().find("no HIP runtime") != std::string::npos) {
    GTEST_SKIP() << "this machine has a GPU, or no HIP";
  }
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status.ToString(), AllOf(HasSubstr("finds no usable GPU"), HasSubstr("hipError")));
}

}  // namespace
}  // namespace subjit::gpu
