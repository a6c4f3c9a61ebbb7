// Calls that return before their work is done.

#include <thread>

#include "runtime/device/gpu/driver.h"
#include "runtime/device/interrupt.h"
#include "tests/runtime/gpu/queue_fixture.h"

namespace subjit {
namespace {

class QueueTest : public QueueFixture {
 protected:
  void* const per_thread = reinterpret_cast<void*>(gpu::kPerThreadStream);
};

TEST_F(QueueTest, ASteadyLoopNeitherWaitsNorAllocates) {
  const auto chain = MakeChain(-1);
  const auto lookup = MakeOp(kLookup);
  const OwnedTensor table = OnGpu(Floats({4}, {1, 2, 3, 4}));
  const Tensor indices = Ints({2}, {3, 0});
  for (const Completion completion : {Completion::kSubjitWaits, Completion::kHostWaits}) {
    const bool looks_up =
        completion == Completion::kSubjitWaits || options.device.platform == Platform::kCuda;
    OwnedTensor x = OnGpu(Filled(3));
    OwnedTensor picked;
    const auto loop = [&](int count) {
      for (int i = 0; i < count; ++i) {
        x = Call(*chain, {ViewOf(x)}, On(first, completion));
        if (!looks_up) continue;
        picked = Call(*lookup, {ViewOf(table), ViewOf(indices)}, On(first, completion));
      }
    };
    loop(4);
    host->Stall(first);
    const std::optional<uint64_t> before = host->BlockingCalls();
    loop(21);
    EXPECT_EQ(host->BlockingCalls(), before);
    EXPECT_TRUE(host->IsBusy(first));
    EXPECT_THAT(Read(x, first), TensorEq(Filled(-3)));
    if (looks_up) EXPECT_THAT(Read(picked, first), TensorEq(Floats({2}, {4, 1})));
  }
}

TEST_F(QueueTest, FollowsTheHostsOrderAcrossStreams) {
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  Result(*op, {ViewOf(x)});
  host->Stall(first);
  const OwnedTensor y = Call(*op, {ViewOf(x)}, On(first));
  host->Follow(second, first);
  const OwnedTensor z = Call(*op, {ViewOf(y)}, On(second));
  EXPECT_THAT(Read(z, second), TensorEq(Filled(64)));
}

TEST_F(QueueTest, DestroyingALaunchWaitsForItsWork) {
  const auto other = MakeChain(1);  // The pool is emptied, which waits too, when no op is left.
  auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  Result(*other, {ViewOf(x)});
  Result(*op, {ViewOf(x)});
  host->Stall(first);
  const OwnedTensor y = Call(*op, {ViewOf(x)}, On(first));
  op.reset();
  EXPECT_THAT(Read(y, second), TensorEq(Filled(8)));
}

TEST_F(QueueTest, AReboundWeightLastsUntilItsWorkIsDone) {
  const auto op = MakeOp(kChain);
  const OwnedTensor x = OnGpu(Filled(1));
  OwnedTensor weight = OnGpu(Scaling(2));
  const OwnedTensor next = OnGpu(Scaling(3));
  const std::weak_ptr<std::byte> watched = weight.data;
  ASSERT_OK(op->BindConstant(1, std::move(weight)));
  Result(*op, {ViewOf(x)});

  host->Stall(first);
  const OwnedTensor y = Call(*op, {ViewOf(x)}, On(first));
  ASSERT_OK(op->BindConstant(1, next));
  EXPECT_FALSE(watched.expired());
  EXPECT_THAT(Result(*op, {ViewOf(x)}), TensorEq(Filled(27)));
  EXPECT_THAT(Read(y, first), TensorEq(Filled(8)));
  EXPECT_TRUE(watched.expired());
}

TEST_F(QueueTest, ADroppedOutputIsReusedOnlyWhereThatIsSafe) {
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  const OwnedTensor other = OnGpu(Filled(5));
  OwnedTensor y = Call(*op, {ViewOf(x)}, On(second, Completion::kBeforeReturn));
  const std::byte* const block = y.data.get();

  // Another stream than its maker's has yet to read it.
  host->Stall(first);
  const OwnedTensor z = Call(*op, {ViewOf(y)}, On(first));
  y = {};
  std::vector<OwnedTensor> held;
  for (int i = 0; i < 8; ++i) {
    held.push_back(Call(*op, {ViewOf(other)}, On(second)));
    ASSERT_OK(Wait(second));
    held.push_back(AllocateTensor(DType::kFloat32, {{2, 2}}, options.device).value());
  }
  if (host->IsBusy(first)) {
    for (const OwnedTensor& tensor : held) EXPECT_NE(tensor.data.get(), block);
  }
  EXPECT_THAT(Read(z, first), TensorEq(Filled(64)));
}

TEST_F(QueueTest, ABlockGoesToItsOwnStreamAtOnceAndToOthersWhenDone) {
  const auto op = MakeOp("(float[N] x) => (float[N] y) { y = Neg(x) }");
  const OwnedTensor x = OnGpu(RandomTensor(DType::kFloat32, {5000}, 1));
  Result(*op, {ViewOf(x)});
  const auto block_on = [&](void* stream) { return Call(*op, {ViewOf(x)}, On(stream)).data.get(); };

  host->Stall(first);
  const std::byte* const block = block_on(first);
  EXPECT_EQ(block_on(first), block);
  const OwnedTensor held = Call(*op, {ViewOf(x)}, On(second));
  if (host->IsBusy(first)) EXPECT_NE(held.data.get(), block);
  ASSERT_EQ(host->Synchronize(first), 0);
  EXPECT_EQ(block_on(second), block);
}

TEST_F(QueueTest, AStreamMayBeDestroyedWithWorkInFlight) {
  auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  Result(*op, {ViewOf(x)});
  std::vector<OwnedTensor> results;
  for (int i = 0; i < 3; ++i) {
    const GpuHost::Handle stream = host->MakeStream();
    host->Stall(stream.get());
    results.push_back(Call(*op, {ViewOf(x)}, On(stream.get())));
  }
  // It may have their handle, but waiting for it says nothing about them.
  ASSERT_OK(Wait(host->MakeStream().get()));
  op.reset();
  for (const OwnedTensor& y : results) EXPECT_THAT(Read(y, first), TensorEq(Filled(8)));
}

TEST_F(QueueTest, ServesThreadsOnSharedAndSeparateStreams) {
  const auto shared = MakeChain(-1);
  std::vector<std::jthread> threads;
  for (void* const stream : {first, first, second, per_thread, per_thread}) {
    threads.emplace_back([&, stream, value = static_cast<double>(threads.size() + 1)] {
      for (int round = 0; round < 10; ++round) {
        auto own = MakeChain(2);
        OwnedTensor x = Call(*own, {ViewOf(OnGpu(Filled(value)))}, On(stream));
        ASSERT_OK(own->BindConstant(1, OnGpu(Scaling(9))));
        for (int i = 0; i < 5; ++i) x = Call(*shared, {ViewOf(x)}, On(stream));
        if (round % 2 == 0) own.reset();
        EXPECT_THAT(Read(x, stream), TensorEq(Filled(-8 * value)));
      }
    });
  }
}

TEST_F(QueueTest, SmallHostArgumentsTravelInsideTheCall) {
  const auto op =
      MakeOp("(int8[N] a, int64 b) => (int64[N] y) { c = Cast<to=7>(a) y = Add(c, b) }");
  const Tensor a = Ints({7}, {1, 2, 3, 4, 5, 6, -7}, DType::kInt8);
  const Tensor b = Ints({}, {int64_t{5} << 40});
  const Tensor expected = Result(*op, {ViewOf(a), ViewOf(b)});
  host->Stall(first);
  const OwnedTensor y = Call(*op, {ViewOf(a), ViewOf(b)}, On(first));
  EXPECT_TRUE(host->IsBusy(first));
  for (const Tensor& tensor : {a, b}) std::fill_n(tensor.storage().get(), 7, std::byte{});
  EXPECT_THAT(Read(y, first), TensorEq(expected));
}

TEST_F(QueueTest, WaitsForLargeHostArgumentsAndForHostOutputs) {
  const auto op = MakeOp("(float[N] x) => (float[N] y) { y = Neg(x) }");
  const Tensor x = RandomTensor(DType::kFloat32, {9}, 1);
  const Tensor expected = Result(*op, {ViewOf(x)});
  const OwnedTensor y = Call(*op, {ViewOf(x)}, On(first));
  EXPECT_FALSE(host->IsBusy(first));
  EXPECT_THAT(Read(y, second), TensorEq(expected));

  CallContext context = On(first, Completion::kHostWaits);
  context.output_place = OutputPlace::kHost;
  EXPECT_THAT(Read(Call(*op, {ViewOf(OnGpu(x))}, context), second), TensorEq(expected));
}

TEST_F(QueueTest, ACallThatFailsMidwayLeavesNothingInFlight) {
  struct Always final : Interrupt {
    absl::Status Check() override { return absl::CancelledError("enough"); }
  } interrupt;
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  CallContext context = On(first);
  context.interrupt = &interrupt;
  OwnedTensor y;
  EXPECT_THAT(op->Run({{ViewOf(x)}}, {&y, 1}, context), FailsWith("enough"));
  EXPECT_FALSE(host->IsBusy(first));
  EXPECT_THAT(Read(Call(*op, {ViewOf(x)}, On(first)), first), TensorEq(Filled(8)));
}

TEST_F(QueueTest, EveryKindOfWaitReportsAFaultOnce) {
  auto op = MakeOp(kLookup);
  const OwnedTensor x = OnGpu(Floats({4}, {1, 2, 3, 4}));
  const OwnedTensor good = OnGpu(Ints({2}, {1, 2}));
  const OwnedTensor bad = OnGpu(Ints({2}, {1, 4}));
  OwnedTensor y;
  const std::function<absl::Status()> waits[] = {
      [&] { return Wait(first); }, [&] { return ToHost(y, first).status(); },
      [&] { return op->Run({{ViewOf(x), ViewOf(good)}}, {&y, 1}, {.stream = first}); },
      [&] {
        for (int i = 0; i < 20; ++i) Call(*op, {ViewOf(x), ViewOf(good)}, On(first));
        op.reset();
        return Wait(first);
      }};
  for (const auto& wait : waits) {
    y = Call(*op, {ViewOf(x), ViewOf(bad)}, On(first));
    ASSERT_EQ(host->Synchronize(first), 0);
    EXPECT_OK(Wait(second));
    EXPECT_THAT(wait(), StatusIs(absl::StatusCode::kOutOfRange, kLookupFault));
    EXPECT_OK(Wait(first));
  }
}

TEST_F(QueueTest, AFaultOnAThreadsOwnStreamStaysWithThatThread) {
  const auto op = MakeOp(kLookup);
  Call(*op, {ViewOf(Floats({4}, {1, 2, 3, 4})), ViewOf(Ints({2}, {-5, 0}))}, On(per_thread));
  std::thread([&] { EXPECT_OK(Wait(per_thread)); }).join();
  EXPECT_THAT(Wait(per_thread), FailsWith(kLookupFault));
}

}  // namespace
}  // namespace subjit
