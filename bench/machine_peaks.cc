// Prints the float32 FMA rate of this machine, and the bandwidth of its memory when it is updated
// and when it is only read, for a number of threads.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "benchmark/benchmark.h"

namespace {

using Floats = float __attribute__((vector_size(64)));

// Enough independent sums to fill the FMA units, and few enough to stay in registers.
#ifdef __AVX512F__
constexpr int kSums = 12;
#else
constexpr int kSums = 6;
#endif
constexpr int kSteps = 4'000'000;
constexpr size_t kFloatsPerThread = 64 << 20;

double FastestSeconds(int threads, auto work) {
  std::chrono::duration<double> fastest = std::chrono::hours(1);
  for (int round = 0; round < 10; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> crew;
    crew.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) crew.emplace_back(work, thread);
    for (std::thread& thread : crew) thread.join();
    fastest =
        std::min<std::chrono::duration<double>>(fastest, std::chrono::steady_clock::now() - start);
  }
  return fastest.count();
}

void Multiply(int thread) {
  std::array<Floats, kSums> sums;
  for (int i = 0; i < kSums; ++i) sums[i] = Floats{} + static_cast<float>(thread + i);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * 0.5F + 1.0F;
  }
  Floats total = {};
  for (const Floats& sum : sums) total += sum;
  benchmark::DoNotOptimize(total);
}

// A core reads several sequential streams faster than one.
void Read(const float* data) {
  constexpr size_t kStreams = 4;
  constexpr size_t kLanes = sizeof(Floats) / sizeof(float);
  // Streams that were a power of two apart would contend for cache sets and banks.
  constexpr size_t kLength = kFloatsPerThread / kStreams - 101 * kLanes;
  std::array<Floats, kStreams> sums = {};
  for (size_t i = 0; i < kLength; i += kLanes) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream) {
      Floats line;
      std::memcpy(&line, &data[stream * kLength + i], sizeof line);
      sums[stream] += line;
    }
  }
  Floats total = {};
  for (const Floats& sum : sums) total += sum;
  benchmark::DoNotOptimize(total);
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::max(std::atoi(argv[1]), 1) : 1;
  const double flops = 2.0 * threads * kSteps * kSums * sizeof(Floats) / sizeof(float);

  // In place, so that each line is read once and written once.
  std::vector<std::vector<float>> data(threads, std::vector<float>(kFloatsPerThread));
  const auto update = [&](int thread) {
    for (float& x : data[thread]) x += 1;
  };
  const double bytes = 2.0 * threads * kFloatsPerThread * sizeof(float);

  // In huge pages, as large weights are.
  constexpr size_t kHugePage = 2 << 20;
  const size_t size = threads * kFloatsPerThread * sizeof(float);
  const std::unique_ptr<float, decltype(&std::free)> huge(
      static_cast<float*>(std::aligned_alloc(kHugePage, size)), &std::free);
  if (huge == nullptr) return EXIT_FAILURE;
  madvise(huge.get(), size, MADV_HUGEPAGE);
  std::fill_n(huge.get(), threads * kFloatsPerThread, 1.0F);

  std::printf("{\"gflops\": %f, \"gb_per_s\": %f, \"read_gb_per_s\": %f}\n",
              flops / FastestSeconds(threads, Multiply) / 1e9,
              bytes / FastestSeconds(threads, update) / 1e9,
              bytes / 2 / FastestSeconds(threads, [&](int thread) {
                Read(huge.get() + thread * kFloatsPerThread);
              }) / 1e9);
}
