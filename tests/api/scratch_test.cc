// A host's own working memory, and waiting for a stream.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/api/helpers.h"

namespace subjit {
namespace {

using testing::Each;
using testing::ElementsAre;

// x to the power of 8, as a matrix. The products before the last need somewhere to go.
Graph Powers() {
  Graph graph;
  ValueId x = graph.AddInput("x", kFloat, {2, 2});
  for (int i = 0; i < 3; ++i) x = graph.Apply("MatMul", {x, x});
  graph.AddOutput(x);
  return graph;
}

class ScratchTest : public testing::Test {
 protected:
  static constexpr uint8_t kUntouched = 0xAB;

  ScratchTest() { block.fill(kUntouched); }

  bool BlockWasWritten() const { return std::ranges::count(block, kUntouched) < std::ssize(block); }

  const Launch launch{Powers().Partition(), 0};
  const std::array<float, 4> elements = {1, 1, 1, 0};
  const std::array<int64_t, 2> shape = {2, 2};
  const DLTensor x = View(elements.data(), shape);
  const size_t bytes = launch.ScratchBytes({View(nullptr, kFloat, shape)});
  alignas(16) std::array<uint8_t, 8192> block;
  Context context;
};

TEST_F(ScratchTest, ABlockOfTheSizeThatIsToldSuffices) {
  ASSERT_GT(bytes, 0);
  ASSERT_LT(bytes, block.size());
  context.SetScratch(block.data(), bytes);
  EXPECT_THAT(Floats(launch.Run({x}, context).at(0)), ElementsAre(34, 21, 21, 13));
  EXPECT_TRUE(BlockWasWritten());
  EXPECT_THAT(std::vector(block.begin() + bytes, block.end()), Each(kUntouched));
}

TEST_F(ScratchTest, ASmallerBlockIsRefusedUnlessThereIsAnAllocator) {
  alignas(16) std::array<uint8_t, 16> small = {};
  context.SetScratch(small.data(), small.size());
  EXPECT_THAT([&] { launch.Run({x}, context); },
              Fails(SUBJIT_RESOURCE_EXHAUSTED, "needs " + std::to_string(bytes) + " bytes"));
  std::vector<size_t> requests;
  const auto source = [&](DLDevice device, size_t size) {
    EXPECT_EQ(device.device_type, kDLCPU);
    requests.push_back(size);
    return block.data();
  };
  context.SetScratchAllocator(source);
  EXPECT_THAT(Floats(launch.Run({x}, context).at(0)), ElementsAre(34, 21, 21, 13));
  EXPECT_THAT(requests, ElementsAre(bytes));
  EXPECT_TRUE(BlockWasWritten());
}

TEST_F(ScratchTest, AnAllocatorsFailureIsTheCalls) {
  const auto empty = [](DLDevice /*device*/, size_t /*size*/) { return nullptr; };
  context.SetScratchAllocator(empty);
  EXPECT_THAT([&] { launch.Run({x}, context); }, Fails(SUBJIT_RESOURCE_EXHAUSTED, "no memory"));
  const auto throwing = [](DLDevice /*device*/, size_t /*size*/) -> void* {
    throw Error(SUBJIT_UNAVAILABLE, "closed");
  };
  context.SetScratchAllocator(throwing);
  EXPECT_THAT([&] { launch.Run({x}, context); }, Fails(SUBJIT_UNAVAILABLE, "closed"));
}

TEST_F(ScratchTest, TheLaunchesOfASessionShareABlock) {
  Graph graph;
  ValueId value = graph.AddInput("x", kFloat, {2, 2});
  for (int i = 0; i < 4; ++i) {
    value = graph.Apply("MatMul", {value, value});
    if (i == 1) value = graph.Apply("Floor", {value});
  }
  graph.AddOutput(value);
  const Session session(graph, {{"deny_ops", "Floor"}});
  context.SetScratch(block.data(), bytes);
  EXPECT_THAT(Floats(session.Run({x}, context).at(0)), ElementsAre(1597, 987, 987, 610));
  EXPECT_TRUE(BlockWasWritten());
}

TEST_F(ScratchTest, AQueuedCallOnACpuIsCompleteAndLeavesNothingToWaitFor) {
  context.completion = SUBJIT_QUEUE_SUBJIT_WAITS;
  EXPECT_THAT(Floats(launch.Run({x}, context).at(0)), ElementsAre(34, 21, 21, 13));
  EXPECT_NO_THROW(Wait(kHost));
  EXPECT_THAT(([] { Wait({kDLMetal, 0}); }), Fails(SUBJIT_UNIMPLEMENTED, "device type"));
}

}  // namespace
}  // namespace subjit
