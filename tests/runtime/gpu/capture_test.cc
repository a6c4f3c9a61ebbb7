// Calls in a host's graph, and faults that fail a stream.

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "tests/runtime/gpu/queue_fixture.h"

namespace subjit {
namespace {

using CaptureTest = QueueFixture;

TEST_F(CaptureTest, AFirstCallReplaysWithNewValuesAfterItsLaunchIsGone) {
  TemporaryFolder empty;
  options.cache_dir = empty.path();
  auto op = MakeOp(kChain);
  OwnedTensor weight = ToOwned(Scaling(2));
  const std::weak_ptr<std::byte> watched = weight.data;
  ASSERT_OK(op->BindConstant(1, std::move(weight)));
  const OwnedTensor x = OnGpu(Filled(0));
  OwnedTensor y;
  GpuHost::Handle graph = host->Capture(first, [&] {
    y = Call(*op, {ViewOf(Call(*op, {ViewOf(x)}, On(first)))}, On(first, Completion::kHostWaits));
  });
  op.reset();
  TrimPools();

  for (const double value : {1, 2, 3}) {
    ASSERT_OK(CopyTensor(ViewOf(Filled(value)), ViewOf(x), second));
    host->Replay(graph, second);
    EXPECT_THAT(Read(y, second), TensorEq(Filled(64 * value)));
  }
  EXPECT_FALSE(watched.expired());

  // A driver lets go on a thread of its own.
  graph.reset();
  for (int i = 0; i < 10'000 && !watched.expired(); ++i) {
    ASSERT_OK(Wait(second));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_TRUE(watched.expired());
}

TEST_F(CaptureTest, AGraphSharesNoMemoryWithOtherCalls) {
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  const GpuHost::Handle graph = host->Capture(first, [&] { Call(*op, {ViewOf(x)}, On(first)); });
  std::vector<OwnedTensor> others(8);
  for (OwnedTensor& other : others) other = OnGpu(Filled(7));
  host->Replay(graph, first);
  for (const OwnedTensor& other : others) EXPECT_THAT(Read(other, first), TensorEq(Filled(7)));
}

TEST_F(CaptureTest, KeepsTheValuesOfSmallHostArguments) {
  const auto op = MakeOp(kLookup);
  const OwnedTensor x = OnGpu(Floats({4}, {1, 2, 3, 4}));
  OwnedTensor y;
  const GpuHost::Handle graph = host->Capture(
      first, [&] { y = Call(*op, {ViewOf(x), ViewOf(Ints({2}, {3, -4}))}, On(first)); });
  host->Replay(graph, first);
  EXPECT_THAT(Read(y, first), TensorEq(Floats({2}, {4, 1})));
}

TEST_F(CaptureTest, AnUpdateOfAHostsWeightStartsAfreshInEachReplay) {
  const auto op = MakeOp(R"(
      (float[16] w, int64[1] i, float[1] u) => (float[16] y) {
        y = ScatterElements<reduction="add">(w, i, u)
      })");
  std::vector<double> expected(16, 1);
  ASSERT_OK(op->BindConstant(0, ToOwned(Floats({16}, expected))));
  const OwnedTensor i = OnGpu(Ints({1}, {3}));
  const OwnedTensor u = OnGpu(Floats({1}, {4}));
  OwnedTensor y;
  const GpuHost::Handle graph =
      host->Capture(first, [&] { y = Call(*op, {ViewOf(i), ViewOf(u)}, On(first)); });
  host->Replay(graph, first);
  host->Replay(graph, first);
  expected[3] = 5;
  EXPECT_THAT(Read(y, first), TensorEq(Floats({16}, expected)));
}

TEST_F(CaptureTest, TakesAVendorsLibraryOnItsFirstUse) {
  if (host->BlockingCalls()) GTEST_SKIP() << "the emulator has no libraries";
  const auto op = MakeOp("(float[N,N] x) => (float[N,N] y) { y = MatMul(x, x) }");
  const OwnedTensor x = OnGpu(RandomTensor(DType::kFloat32, {1536, 1536}, 1));
  OwnedTensor y;
  const GpuHost::Handle graph =
      host->Capture(first, [&] { y = Call(*op, {ViewOf(x)}, On(first)); });
  host->Replay(graph, first);
  const Tensor replayed = Read(y, first);
  EXPECT_THAT(replayed, TensorEq(Result(*op, {ViewOf(x)})));
}

TEST_F(CaptureTest, SurvivesTheFreeingOfOtherThings) {
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  TemporaryFolder empty;
  options.cache_dir = empty.path();
  auto doomed = MakeOp("(float[2,2] x) => (float[2,2] y) { y = Abs(x) }");
  OwnedTensor dropped = Call(*doomed, {ViewOf(x)}, On(first));
  Call(*doomed, {ViewOf(x)}, On(second));
  OwnedTensor y;
  const GpuHost::Handle graph = host->Capture(first, [&] {
    y = Call(*op, {ViewOf(x)}, On(first));
    doomed.reset();
    dropped = {};
    TrimPools();
    y = Call(*op, {ViewOf(y)}, On(first));
  });
  host->Replay(graph, first);
  EXPECT_THAT(Read(y, first), TensorEq(Filled(64)));
}

TEST_F(CaptureTest, SurvivesAnotherThreadsCalls) {
  const auto op = MakeChain(2);
  const OwnedTensor x = OnGpu(Filled(1));
  OwnedTensor y;
  const GpuHost::Handle graph = host->Capture(first, [&] {
    y = Call(*op, {ViewOf(x)}, On(first));
    std::thread([&] {
      for (const Completion completion : {Completion::kBeforeReturn, Completion::kSubjitWaits}) {
        EXPECT_THAT(Read(Call(*op, {ViewOf(x)}, On(second, completion)), second),
                    TensorEq(Filled(8)));
      }
    }).join();
    y = Call(*op, {ViewOf(y)}, On(first));
  });
  host->Replay(graph, first);
  EXPECT_THAT(Read(y, first), TensorEq(Filled(64)));
}

TEST_F(CaptureTest, RefusesWhatHasToWaitAndGoesOn) {
  const auto op = MakeOp("(float[N] x) => (float[N] y) { y = Neg(x) }");
  const auto reshape = MakeOp("(float[N] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }");
  const Tensor on_host = RandomTensor(DType::kFloat32, {10}, 1);
  const OwnedTensor x = OnGpu(on_host);
  const OwnedTensor shape = OnGpu(Ints({2}, {2, 5}));
  const OwnedTensor strided = Within(OnGpu(RandomTensor(DType::kFloat32, {20}, 1)), 0, {10}, {2});
  OwnedTensor y;
  const GpuHost::Handle graph = host->Capture(first, [&] {
    const auto outcome = [&](const OwnedTensor& argument, const CallContext& context) {
      return op->Run({{ViewOf(argument)}}, {&y, 1}, context);
    };
    EXPECT_THAT(outcome(x, {.stream = first}), FailsWith("the call is synchronous"));
    EXPECT_THAT(outcome(ToOwned(on_host), On(first)), FailsWith("large argument is on the host"));
    CallContext context = On(first);
    context.output_place = OutputPlace::kHost;
    EXPECT_THAT(outcome(x, context), FailsWith("an output is on the host"));
    Profile profile;
    context = On(first);
    context.profile = &profile;
    EXPECT_THAT(outcome(x, context), FailsWith("profiled"));
    EXPECT_THAT(op->RunInto({{ViewOf(x)}}, {{ViewOf(strided)}}, On(first)), FailsWith("strided"));
    EXPECT_THAT(reshape->Run({{ViewOf(x), ViewOf(shape)}}, {&y, 1}, On(first)),
                FailsWith("input \"s\": the stream is being captured"));
    EXPECT_THAT(ToHost(x, first), FailsWith("being captured"));
    EXPECT_THAT(Wait(first), FailsWith("being captured"));
    EXPECT_OK(outcome(x, On(first)));
  });
  host->Replay(graph, first);
  EXPECT_THAT(Read(y, first), TensorEq(Result(*op, {ViewOf(x)})));
}

// A failed stream ends a process's use of its GPU, so each of these starts one of its own.
class AssertDeathTest : public QueueFixture {
 protected:
  AssertDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  bool is_cuda() const { return options.device.platform == Platform::kCuda; }

  // The message comes once, though both of its threads are at fault.
  static auto NamesTheNode() {
    return ::testing::AllOf(
        ::testing::HasSubstr(kLookupFault),
        ::testing::ContainsRegex("`index out of range: (4|-5) is not in \\[-4, 3]`"),
        ::testing::Not(::testing::ContainsRegex("Assertion.*Assertion")));
  }

  // Exits with 0 if the stream has failed and nothing else has.
  [[noreturn]] void ExitWithFailedStream() const {
    const bool has_failed = host->Synchronize(first) != 0;
    std::filesystem::remove_all(options.cache_dir);
    std::filesystem::remove_all(cache_folder.path());
    std::_Exit(has_failed && !HasFailure() ? 0 : 1);
  }
};

TEST_F(AssertDeathTest, AFaultInALastCallFailsTheStream) {
  const auto op = MakeOp(kLookup);
  const OwnedTensor x = OnGpu(Floats({4}, {1, 2, 3, 4}));
  const OwnedTensor bad = OnGpu(Ints({2}, {4, -5}));
  const CallContext context = On(first, Completion::kHostWaits);
  OwnedTensor y = Call(*op, {ViewOf(x), ViewOf(OnGpu(Ints({2}, {1, 2})))}, context);
  EXPECT_THAT(Read(y, first), TensorEq(Floats({2}, {2, 3})));
  if (!is_cuda()) {
    EXPECT_THAT(op->Run({{ViewOf(x), ViewOf(bad)}}, {&y, 1}, context), FailsWith(kLookupFault));
    return;
  }
  const auto fault = [&] {
    y = Call(*op, {ViewOf(x), ViewOf(bad)}, context);
    ExitWithFailedStream();
  };
  EXPECT_EXIT(fault(), ::testing::ExitedWithCode(0), NamesTheNode());
}

TEST_F(AssertDeathTest, AFaultInAReplayFailsTheStream) {
  auto op = MakeOp(kLookup);
  const OwnedTensor x = OnGpu(Floats({4}, {1, 2, 3, 4}));
  const OwnedTensor i = OnGpu(Ints({2}, {1, 2}));
  OwnedTensor y;
  const GpuHost::Handle graph =
      host->Capture(first, [&] { y = Call(*op, {ViewOf(x), ViewOf(i)}, On(first)); });
  op.reset();
  host->Replay(graph, first);
  EXPECT_THAT(Read(y, first), TensorEq(Floats({2}, {2, 3})));

  ASSERT_OK(CopyTensor(ViewOf(Ints({2}, {4, -5})), ViewOf(i), first));
  const auto fault = [&] {
    host->Replay(graph, first);
    ExitWithFailedStream();
  };
  if (is_cuda()) {
    EXPECT_EXIT(fault(), ::testing::ExitedWithCode(0), NamesTheNode());
  } else {
    // ROCm aborts a process whose kernel traps.
    const auto has_failed = [](int status) { return status == 0 || WIFSIGNALED(status); };
    EXPECT_EXIT(fault(), has_failed, "");
  }
}

}  // namespace
}  // namespace subjit
