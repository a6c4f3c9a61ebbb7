// Scratch memory that the host supplies, on the device that SUBJIT_DEVICE names.

#include "tests/runtime/launch_fixture.h"

namespace subjit {
namespace {

// Hands out one block, once.
struct Block final : ScratchAllocator {
  absl::StatusOr<std::byte*> AllocateScratch(int64_t bytes, DeviceId device) override {
    EXPECT_EQ(device, memory.device);
    EXPECT_EQ(bytes % kScratchGranule, 0);
    EXPECT_EQ(std::exchange(used, bytes), 0);
    if (used > memory.shape[0] - offset) return absl::ResourceExhaustedError("the block is full");
    return memory.data.get() + offset;
  }

  OwnedTensor memory;
  int64_t offset = 0;
  int64_t used = 0;
};

class ScratchTest : public LaunchFixture {
 protected:
  Block MakeBlock(int64_t bytes, int64_t offset = 0) const {
    Block block;
    block.memory = AllocateTensor(DType::kUInt8, {{bytes + offset}}, options.device).value();
    block.offset = offset;
    return block;
  }

  const std::unique_ptr<LaunchOp> op = MakeOp(R"(
      (float[9,9] x, int64[9] i) => (float[9,9] y) {
        a = MatMul(x, x)
        b = Gather(a, i)
        y = MatMul(b, x)
      })");
  const Tensor x = RandomTensor(DType::kFloat32, {9, 9}, 1);
  const Tensor i = Ints({9}, {8, 7, 6, 5, 4, 3, 2, 1, 0});
};

TEST_F(ScratchTest, ABlockOfTheStatedSizeServesEveryPlacement) {
  const Tensor expected = Result(*op, {ViewOf(x), ViewOf(i)});
  for (const DeviceId place : Places()) {
    const OwnedTensor indices = CopyTo(place, i);
    const OwnedTensor wide = CopyTo(place, RandomTensor(DType::kFloat32, {9, 18}, 2));
    const OwnedTensor argument = CopyTo(place, x);
    const OwnedTensor apart = CopyTo(place, x);
    const OwnedTensor strided = Within(wide, 0, {9, 9}, {18, 2});
    const std::vector arguments = {ViewOf(argument), ViewOf(indices)};
    for (const OwnedTensor* target :
         std::vector<const OwnedTensor*>{nullptr, &apart, &strided, &argument}) {
      const TensorView view = ViewOf(target != nullptr ? *target : apart);
      const TensorView* const destination = target != nullptr ? &view : nullptr;
      CallContext context = {.destinations = {&destination, 1}};
      ASSERT_OK_AND_ASSIGN(const int64_t bytes, op->ScratchBytes(arguments, context));

      std::vector<TensorView> layouts = arguments;
      for (TensorView& layout : layouts) layout.data = nullptr;
      EXPECT_GE(op->ScratchBytes(layouts, context).value(), bytes);

      Block block = MakeBlock(bytes, kVectorAlignment);
      context.scratch = &block;
      OwnedTensor y;
      ASSERT_OK(op->Run(arguments, {&y, 1}, context));
      EXPECT_EQ(block.used, bytes);
      EXPECT_THAT(ToHost(y).value(), TensorNear(expected, 1e-5, 1e-5));
    }
  }
}

TEST_F(ScratchTest, ABadAnswerIsAnError) {
  struct Null final : ScratchAllocator {
    absl::StatusOr<std::byte*> AllocateScratch(int64_t, DeviceId) override { return nullptr; }
  } null;
  Block small = MakeBlock(kScratchGranule);
  Block misaligned = MakeBlock(1 << 16, 4);
  const auto outcome = [&](ScratchAllocator& scratch) {
    OwnedTensor y;
    return op->Run({{ViewOf(x), ViewOf(i)}}, {&y, 1}, {.scratch = &scratch});
  };
  EXPECT_THAT(outcome(null), StatusIs(absl::StatusCode::kResourceExhausted, "bytes of scratch"));
  EXPECT_THAT(outcome(small), FailsWith("the block is full"));
  EXPECT_THAT(outcome(misaligned), FailsWith("scratch memory is not aligned"));
  EXPECT_OK(Outcome(*op, {ViewOf(x), ViewOf(i)}));
}

}  // namespace
}  // namespace subjit
