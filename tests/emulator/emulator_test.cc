// The emulator runs right kernels right, and catches the mistakes that it is there to catch.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "tests/emulator/compile_source.h"
#include "tests/emulator/hip_headers.h"

namespace subjit::emulator {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;

constexpr char kSource[] = R"(
extern "C" __global__ void reverse(int* x, long long with_barrier) {
  __shared__ int tile[256];
  int* row = x + blockIdx.x * blockDim.x;
  tile[threadIdx.x] = row[threadIdx.x];
  if (with_barrier) __syncthreads();
  row[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
extern "C" __global__ void wave_sum(int* x, long long lanes) {
  int sum = x[threadIdx.x];
  for (int mask = 1; mask < lanes; mask *= 2) sum += __shfl_xor(sum, mask);
  x[threadIdx.x] = sum;
}
extern "C" __global__ void swap_in_step(int* x, long long) {
  __shared__ int tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = tile[threadIdx.x ^ 1];
}
extern "C" __global__ void reuse_tile(int* x, long long with_barrier) {
  __shared__ int word;
  for (int round = 0; round < 8; ++round) {
    if (threadIdx.x == 0) word = round;
    __syncthreads();
    x[threadIdx.x] = round == 0 ? word : x[threadIdx.x] + word;
    if (with_barrier) __syncthreads();
  }
}
extern "C" __global__ void skip_barrier(int*, long long from) {
  if (threadIdx.x < from) __syncthreads();
}
extern "C" __global__ void two_barriers(int*, long long from) {
  if (threadIdx.x < from) __syncthreads();
  else __syncthreads();
}
extern "C" __global__ void skip_shuffle(int* x, long long from) {
  if (threadIdx.x < from) x[threadIdx.x] = __shfl_xor(1, 1);
}
extern "C" __global__ void store(int* x, long long at) { x[at] = 7; }
extern "C" __global__ void load(int* x, long long at) { x[0] = x[at]; }
extern "C" __global__ void store_shared(int*, long long at) {
  __shared__ int tile[4];
  tile[at] = 0;
}
struct alignas(16) Quad { int lane[4]; };
extern "C" __global__ void load_quad(int* x, long long at) { Quad& quad = *(Quad*)(x + at); }
extern "C" __global__ void divide(int* x, long long by) { x[0] = 100 / (int)by; }
extern "C" __global__ void square(int* x, long long n) { x[0] = (int)n * (int)n; }
namespace subjit {
extern "C" __global__ void __launch_bounds__(64) half_root(int* __restrict__ x, long long n) {
  x[0] = (int)(float)(_Float16)sqrtf((float)n);
}
})";

std::vector<int> Iota(int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

std::string Reason(hipError_t error) { return error == hipSuccess ? "" : hipGetErrorString(error); }

class EmulatorTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_EQ(hipGetDeviceProperties(&properties, 0), hipSuccess);
    const Compiled compiled = CompileSource(kSource, properties.gcnArchName);
    ASSERT_EQ(hipModuleLoadData(&module, compiled.code.data()), hipSuccess) << compiled.log;
  }

  static int* Allocate(size_t count) {
    void* memory = nullptr;
    EXPECT_EQ(hipMalloc(&memory, count * sizeof(int)), hipSuccess);
    return static_cast<int*>(memory);
  }

  static hipError_t Launch(const char* name, int* x, int64_t n, int threads, int blocks = 1) {
    hipFunction_t kernel = nullptr;
    EXPECT_EQ(hipModuleGetFunction(&kernel, module, name), hipSuccess);
    void* values[] = {&x, &n};
    return hipModuleLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, nullptr, values, nullptr);
  }

  // Runs a kernel on `x_`, and returns why it failed, or nothing.
  std::string Run(const char* name, int64_t n, int threads = 1, int blocks = 1) {
    int* x = Allocate(x_.size());
    const size_t bytes = x_.size() * sizeof(int);
    hipError_t error = hipMemcpyHtoDAsync(x, x_.data(), bytes, nullptr);
    if (error == hipSuccess) error = Launch(name, x, n, threads, blocks);
    EXPECT_EQ(hipMemcpyDtoHAsync(x_.data(), x, bytes, nullptr), hipSuccess);
    const hipError_t finished = hipStreamSynchronize(nullptr);
    EXPECT_EQ(hipFree(x), hipSuccess);
    return Reason(error == hipSuccess ? finished : error);
  }

  static inline PlainHipProperties properties;
  static inline hipModule_t module;
  std::vector<int> x_ = Iota(256);
};

TEST_F(EmulatorTest, BarrierOrdersSharedMemory) {
  std::vector<int> expected = x_;
  std::reverse(expected.begin(), expected.begin() + 128);
  std::reverse(expected.begin() + 128, expected.end());
  EXPECT_EQ(Run("reverse", true, 128, 2), "");
  EXPECT_EQ(x_, expected);
}

TEST_F(EmulatorTest, MissingBarrierReadsPoisonInEveryBlock) {
  EXPECT_EQ(Run("reverse", false, 128, 2), "");
  EXPECT_EQ(std::count(x_.begin(), x_.begin() + 128, -1), 64);
  EXPECT_EQ(std::count(x_.begin() + 128, x_.end(), -1), 64);
}

TEST_F(EmulatorTest, MissingBarrierBeforeReuseReadsTheNextValue) {
  EXPECT_EQ(Run("reuse_tile", true, 256), "");
  EXPECT_THAT(x_, Each(28));
  EXPECT_EQ(Run("reuse_tile", false, 256), "");
  EXPECT_THAT(x_, Contains(::testing::Gt(28)));
}

TEST_F(EmulatorTest, ThreadsOfAWaveDoNotMoveInStep) {
  EXPECT_EQ(Run("swap_in_step", 0, 32), "");
  EXPECT_THAT(x_, Contains(-1));
}

TEST_F(EmulatorTest, ShufflesSpanOneWave) {
  const int wave = properties.warpSize;
  EXPECT_EQ(Run("wave_sum", wave, 256), "");
  for (int i = 0; i < 256; ++i) {
    ASSERT_EQ(x_[i], i / wave * wave * wave + wave * (wave - 1) / 2) << i;
  }
  EXPECT_THAT(Run("wave_sum", 2 * wave, 256), HasSubstr("its wave has " + std::to_string(wave)));
}

TEST_F(EmulatorTest, DivergenceFailsTheLaunch) {
  for (const int from : {5, 64}) {
    EXPECT_THAT(Run("skip_barrier", from, 128),
                AllOf(HasSubstr("skip_barrier"), HasSubstr("line 29"), HasSubstr("has returned")));
    EXPECT_THAT(Run("two_barriers", from, 128), AllOf(HasSubstr("line 32"), HasSubstr("line 33")));
  }
  EXPECT_THAT(Run("skip_shuffle", 5, 128), HasSubstr("threads diverge"));
  EXPECT_EQ(Run("skip_shuffle", 64, 128), "");
}

TEST_F(EmulatorTest, AccessOutOfBoundsFailsTheLaunch) {
  EXPECT_THAT(Run("load", 256), HasSubstr("out of bounds"));
  x_ = Iota(3);
  for (const int64_t at : {3, 64, 100'000, -1, -5000}) {
    EXPECT_THAT(Run("store", at), HasSubstr("out of bounds")) << at;
  }
  EXPECT_THAT(Run("store_shared", 4), HasSubstr("past the end of an array"));
  EXPECT_EQ(Run("store", 2), "");
  EXPECT_EQ(x_[2], 7);
}

TEST_F(EmulatorTest, ReadJustOutOfBoundsGetsPoison) {
  x_ = Iota(3);
  EXPECT_EQ(Run("load", 3), "");
  EXPECT_EQ(x_[0], -1);
}

TEST_F(EmulatorTest, UndefinedBehaviourFailsTheLaunch) {
  EXPECT_EQ(Run("load_quad", 4), "");
  EXPECT_THAT(Run("load_quad", 2), HasSubstr("misaligned access on line 45"));
  EXPECT_THAT(Run("divide", 0), HasSubstr("division by zero"));
  EXPECT_THAT(Run("square", 1 << 16), HasSubstr("signed overflow"));
}

TEST_F(EmulatorTest, HasMathAndHalvesAndLaunchBounds) {
  EXPECT_EQ(Run("half_root", 2049 * 2049, 64), "");
  EXPECT_EQ(x_[0], 2048);
  EXPECT_THAT(Run("half_root", 4, 65), HasSubstr("1 to 64 threads"));
}

TEST_F(EmulatorTest, KeepsHostAndDeviceMemoryApart) {
  int* device = Allocate(4);
  int* host = x_.data();
  EXPECT_THAT(Reason(Launch("store", host, 0, 1)), HasSubstr("argument 0 is not device memory"));
  EXPECT_THAT(Reason(hipMemcpyHtoDAsync(host, device, 4, nullptr)), HasSubstr("not device memory"));
  EXPECT_THAT(Reason(hipMemcpyDtoHAsync(device, device, 4, nullptr)), HasSubstr("not host memory"));
  EXPECT_THAT(Reason(hipMemcpyDtoHAsync(host, device, 17, nullptr)), HasSubstr("past the end"));
  EXPECT_DEATH(host[0] = *static_cast<volatile int*>(device), "");

  ASSERT_EQ(hipFree(device), hipSuccess);
  EXPECT_THAT(Reason(Launch("store", device, 0, 1)), HasSubstr("not device memory"));
}

TEST_F(EmulatorTest, CopyOfFreshMemoryBringsPoisonOnceWaitedFor) {
  ASSERT_EQ(hipMemcpyDtoHAsync(x_.data(), Allocate(256), 256 * sizeof(int), nullptr), hipSuccess);
  EXPECT_EQ(x_, Iota(256));
  ASSERT_EQ(hipStreamSynchronize(nullptr), hipSuccess);
  EXPECT_THAT(x_, Each(-1));
}

TEST_F(EmulatorTest, AnEventIsDoneOnlyOnceWaitedFor) {
  int* x = Allocate(1);
  hipEvent_t events[2] = {};
  for (hipEvent_t& event : events) {
    ASSERT_EQ(hipEventCreateWithFlags(&event, hipEventDisableTiming), hipSuccess);
    ASSERT_EQ(Launch("store", x, 0, 1), hipSuccess);
    ASSERT_EQ(hipEventRecord(event, nullptr), hipSuccess);
  }
  EXPECT_EQ(hipEventQuery(events[0]), hipErrorNotReady);
  ASSERT_EQ(hipEventSynchronize(events[0]), hipSuccess);
  EXPECT_EQ(hipEventQuery(events[0]), hipSuccess);
  EXPECT_EQ(hipEventQuery(events[1]), hipErrorNotReady);
  for (hipEvent_t event : events) EXPECT_EQ(hipEventDestroy(event), hipSuccess);
  EXPECT_EQ(hipFree(x), hipSuccess);
}

TEST_F(EmulatorTest, CatchesMistakesAroundACapture) {
  int* x = Allocate(1);
  hipStream_t stream = nullptr;
  hipGraph_t graph = nullptr;
  ASSERT_EQ(hipStreamCreate(&stream), hipSuccess);
  ASSERT_EQ(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal), hipSuccess);
  EXPECT_EQ(hipFree(x), hipErrorStreamCaptureUnsupported);
  EXPECT_EQ(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);

  ASSERT_EQ(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal), hipSuccess);
  ASSERT_EQ(hipMemsetD32Async(x, 1, 1, stream), hipSuccess);
  ASSERT_EQ(hipStreamEndCapture(stream, &graph), hipSuccess);
  hipGraphExec_t instance = nullptr;
  ASSERT_EQ(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0), hipSuccess);
  ASSERT_EQ(hipFree(x), hipSuccess);
  ASSERT_EQ(hipGraphLaunch(instance, stream), hipSuccess);
  EXPECT_THAT(Reason(hipStreamSynchronize(stream)), HasSubstr("was freed"));
  EXPECT_EQ(hipGraphExecDestroy(instance), hipSuccess);
  EXPECT_EQ(hipGraphDestroy(graph), hipSuccess);
  EXPECT_EQ(hipStreamDestroy(stream), hipSuccess);
}

TEST_F(EmulatorTest, RefusesCodeForAnotherDevice) {
  hipModule_t other = nullptr;
  const Compiled compiled = CompileSource("", properties.warpSize == 32 ? "gfx908" : "gfx1101");
  EXPECT_EQ(hipModuleLoadData(&other, compiled.code.data()), hipErrorNoBinaryForGpu);
  EXPECT_EQ(hipModuleLoadData(&other, "text"), hipErrorInvalidImage);
  EXPECT_THAT(CompileSource("", "gfx90a").log, HasSubstr("only for the architectures"));
}

TEST_F(EmulatorTest, FailedCompileLeavesALog) {
  const Compiled compiled =
      CompileSource("extern \"C\" __global__ void k(float* x, int n) {}", properties.gcnArchName);
  EXPECT_EQ(compiled.code, "");
  EXPECT_THAT(compiled.log, HasSubstr("only pointers and int64s"));
}

}  // namespace
}  // namespace subjit::emulator
