// What a call costs once its code is cached: one Add of 16 floats, through the C++ API.

#include <benchmark/benchmark.h>

#include <array>
#include <cstdint>

#include "subjit/subjit.hpp"

namespace subjit {
namespace {

constexpr int64_t kSize = 16;
constexpr std::array<int64_t, 1> kShape = {kSize};
constexpr std::array<float, kSize> kOperand = {1, 2, 3};

Graph OneAdd() {
  Graph graph;
  const ValueId a = graph.AddInput("a", DTypeOf<float>(), {"size"});
  const ValueId b = graph.AddInput("b", DTypeOf<float>(), {"size"});
  graph.AddOutput(graph.Apply("Add", {a, b}));
  return graph;
}

// The first call, which compiles, is not timed.
void Time(benchmark::State& state, auto call) {
  const std::array arguments = {View(kOperand.data(), kShape), View(kOperand.data(), kShape)};
  call(arguments);
  while (state.KeepRunning()) call(arguments);
}

void LaunchIntoHostOutputs(benchmark::State& state) {
  static const Launch launch(OneAdd().Partition(), 0);
  std::array<float, kSize> sum = {};
  Time(state,
       [&](List<DLTensor> arguments) { launch.RunInto(arguments, {View(sum.data(), kShape)}); });
}
BENCHMARK(LaunchIntoHostOutputs)->Threads(1)->Threads(2);

void LaunchAllocatingOutputs(benchmark::State& state) {
  const Launch launch(OneAdd().Partition(), 0);
  Time(state, [&](List<DLTensor> arguments) { launch.Run(arguments); });
}
BENCHMARK(LaunchAllocatingOutputs);

void SessionRun(benchmark::State& state) {
  const Session session(OneAdd());
  Time(state, [&](List<DLTensor> arguments) { session.Run(arguments); });
}
BENCHMARK(SessionRun);

}  // namespace
}  // namespace subjit
