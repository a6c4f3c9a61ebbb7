// What launches share, and what they do not repeat.

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <latch>
#include <new>
#include <thread>

#include "absl/base/config.h"
#include "cache/counters.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/bindings.h"
#include "tests/runtime/launch_fixture.h"

namespace {
thread_local int64_t allocations = 0;
}  // namespace

// Sanitizers bring their own.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)
void* operator new(size_t bytes) {
  ++allocations;
  if (void* const memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace subjit {
namespace {

constexpr char kLayer[] = R"((float[N, 32] x, float[32, 32] w) => (float[N, 32] y) {
  v = Neg(w)
  p = MatMul(x, v)
  y = Softmax(p)
})";

// How much a counter has grown.
class Growth {
 public:
  explicit Growth(Counter counter) : counter_(counter), start_(ReadCounter(counter)) {}
  double operator*() const { return ReadCounter(counter_) - start_; }

 private:
  Counter counter_;
  double start_;
};

class LaunchReuseTest : public LaunchFixture {
 protected:
  std::unique_ptr<LaunchOp> MakeLayer() const {
    std::unique_ptr<LaunchOp> op = MakeOp(kLayer);
    EXPECT_OK(op->BindConstant(1, ToOwned(weight)));
    return op;
  }

  static Tensor Rows(int64_t count) { return RandomTensor(DType::kFloat32, {count, 32}, 1); }

  void ExpectRight(const LaunchOp& op, int64_t rows) const {
    ASSERT_OK_AND_ASSIGN(
        const auto reference,
        LaunchOp::Create(op.key(), {.reference = true}, std::make_shared<const Graph>(op.body())));
    ASSERT_OK(reference->BindConstant(1, ToOwned(CopyToHost(ViewOf(weight)).value())));
    const Tensor x = Rows(rows);
    EXPECT_THAT(Result(op, {ViewOf(x)}), TensorNear(Result(*reference, {ViewOf(x)}), 1e-4, 1e-6));
  }

  Tensor weight = RandomTensor(DType::kFloat32, {32, 32}, 2);
};

TEST_F(LaunchReuseTest, ANewLengthReusesKernelsAndPreparedWeights) {
  const auto op = MakeLayer();
  ExpectRight(*op, 96);
  const Growth kernels(Counter::kKernelsCompiled);
  const Growth derived(Counter::kDerivedComputed);
  ExpectRight(*op, 100);
  ExpectRight(*MakeLayer(), 100);
  EXPECT_EQ(*kernels, 0);
  EXPECT_EQ(*derived, 0);
}

TEST_F(LaunchReuseTest, AWarmedFolderServesWithoutCompiling) {
  ASSERT_OK_AND_ASSIGN(const Target own, TargetOf(options));
  ASSERT_OK(MakeLayer()->Warm({{TensorView{DType::kFloat32, {{5, 32}}}}}, own));
  const Growth programs(Counter::kProgramsPlanned);
  ExpectRight(*MakeLayer(), 5);
  EXPECT_EQ(*programs, 0);
}

TEST_F(LaunchReuseTest, TheNeverModeRunsOnlyWhatWarmedProgramsServe) {
  options.compile_mode = CompileMode::kNever;
  const auto op = MakeLayer();
  EXPECT_THAT(Outcome(*op, {ViewOf(Rows(5))}), FailsWith("compile_mode is never"));
  ASSERT_OK(op->Warm({{ViewOf(Rows(5))}}, TargetOf(options).value()));
  ExpectRight(*op, 5);
  const Growth programs(Counter::kProgramsPlanned);
  for (const int64_t rows : {6, 1, 0, 700}) ExpectRight(*op, rows);
  EXPECT_EQ(*programs, 0);

  options.bake_shapes = true;
  const auto baked = MakeLayer();
  ASSERT_OK(baked->Warm({{ViewOf(Rows(5))}}, TargetOf(options).value()));
  EXPECT_THAT(baked->Poll({{ViewOf(Rows(6))}}), FailsWith("input \"x\": dim 0 was 5, now 6"));
}

// Each call's tensor is gone before the work that it started ends.
absl::Status PollUntilReady(const LaunchOp& op, const Shape& shape, const LogCallback& log = {}) {
  while (true) {
    const Tensor x = RandomTensor(DType::kFloat32, shape, 1);
    SUBJIT_ASSIGN_OR_RETURN(const bool ready, op.Poll({{ViewOf(x)}}, {.log = log}));
    if (ready) return absl::OkStatus();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST_F(LaunchReuseTest, TheBackgroundModeSaysNotReadyAndThenRunsWithNoMiss) {
  EXPECT_TRUE(MakeLayer()->Poll({{ViewOf(Rows(4))}}).value_or(false));
  options.compile_mode = CompileMode::kBackground;
  const auto op = MakeLayer();
  EXPECT_FALSE(op->Poll({{ViewOf(Rows(5))}}).value_or(true));
  std::vector<std::string> messages;
  const auto log = [&, caller = std::this_thread::get_id()](LogLevel, std::string_view message) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    messages.emplace_back(message);
  };
  ASSERT_OK(PollUntilReady(*op, {6, 32}, log));
  EXPECT_THAT(messages, ::testing::Contains("cache miss: input \"x\": dim 0 was 4, now 5"));

  const Growth misses(Counter::kLaunchMisses);
  for (const int rows : {5, 6}) ASSERT_OK(Outcome(*op, {ViewOf(Rows(rows))}));
  EXPECT_EQ(*misses, 0);
  ExpectRight(*op, 5);
  EXPECT_FALSE(op->Poll({{ViewOf(Rows(700))}}).value_or(true));  // The destructor waits for it.
}

TEST_F(LaunchReuseTest, AnErrorInTheBackgroundReachesALaterPoll) {
  options.compile_mode = CompileMode::kBackground;
  const auto op = MakeOp("(float[N, M] x) => (float[N, M] y) { y = MatMul(x, x) }");
  EXPECT_THAT(PollUntilReady(*op, {2, 3}), FailsWith("MatMul"));
  EXPECT_OK(PollUntilReady(*op, {3, 3}));
}

TEST_F(LaunchReuseTest, AForkedChildCompilesAndRunsOnThreadsOfItsOwn) {
  if (options.device.is_gpu()) GTEST_SKIP() << "GPU drivers do not survive a fork";
  options.threads = 3;
  const auto op = MakeLayer();
  ExpectRight(*op, 3000);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    for (const int rows : {3000, 1}) ExpectRight(*op, rows);
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  ExpectRight(*op, 3001);
}

TEST_F(LaunchReuseTest, ExplainsForAnAbsentDeviceAndGeneratesNothing) {
  const Growth kernels(Counter::kKernelsCompiled);
  ASSERT_OK_AND_ASSIGN(const Target target, ParseTarget(Platform::kCuda, "sm_90"));
  ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                       MakeLayer()->Explain({{ViewOf(Rows(5))}}, target));
  EXPECT_FALSE(compilation.program.steps.empty());
  EXPECT_EQ(*kernels, 0);
}

TEST_F(LaunchReuseTest, ManyThreadsPlanAndDeriveOnce) {
  const Growth alone(Counter::kDerivedComputed);
  ASSERT_OK(Outcome(*MakeLayer(), {ViewOf(Rows(7))}));
  const double buffers = *alone;
  ASSERT_GT(buffers, 0);

  const auto op = MakeLayer();
  const Growth programs(Counter::kProgramsPlanned);
  const Growth derived(Counter::kDerivedComputed);
  std::latch start(64);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 64; ++i) {
    threads.emplace_back([&] {
      start.arrive_and_wait();
      ExpectRight(*op, 9);
    });
  }
  threads.clear();
  EXPECT_EQ(*programs, 1);
  EXPECT_EQ(*derived, buffers);
}

TEST_F(LaunchReuseTest, RebindingTheSameMemorySeesItsNewContents) {
  const auto op = MakeLayer();
  const auto other = MakeLayer();
  for (int round = 0; round < 3; ++round) {
    ExpectRight(*op, 3);
    ExpectRight(*other, 3);
    weight.SetDouble(round, 9);
    ASSERT_OK(op->BindConstant(1, ToOwned(weight)));
    ASSERT_OK(other->BindConstant(1, ToOwned(weight)));
  }
}

TEST_F(LaunchReuseTest, AnAddressIsNotAnIdentity) {
  std::vector<std::unique_ptr<LaunchOp>> ops;
  for (int round = 0; round < 2; ++round) {
    weight.SetDouble(0, 9 * round);
    OwnedTensor borrowed = ToOwned(weight);
    borrowed.data = {std::shared_ptr<std::byte>(), weight.mutable_data()};
    ASSERT_OK(ops.emplace_back(MakeOp(kLayer))->BindConstant(1, borrowed));
    ExpectRight(*ops.back(), 3);
  }
}

TEST_F(LaunchReuseTest, RebindingLetsGoOfOneWeightAndKeepsWhatDerivesFromOthers) {
  const Growth bytes(Counter::kDerivedBytes);
  auto op = MakeOp(R"((float[N, 32] x, float[32, 32] w, float[32, 32] w2) => (float[N, 32] y) {
    a = Neg(w)
    b = Neg(w2)
    p = MatMul(x, a)
    y = MatMul(p, b)
  })");
  ASSERT_OK(op->BindConstant(2, ToOwned(Rows(32))));
  ASSERT_OK(op->BindConstant(1, ToOwned(weight)));
  const Growth first(Counter::kDerivedComputed);
  ASSERT_OK(Outcome(*op, {ViewOf(Rows(7))}));
  const double both = *first;
  const double held = *bytes;
  ASSERT_GT(held, 0);

  ASSERT_OK(op->BindConstant(1, ToOwned(Rows(32))));
  EXPECT_EQ(weight.storage().use_count(), 1);
  const Growth second(Counter::kDerivedComputed);
  ASSERT_OK(Outcome(*op, {ViewOf(Rows(7))}));
  EXPECT_EQ(*second, both / 2);
  EXPECT_EQ(*bytes, held);
  op = nullptr;
  EXPECT_EQ(*bytes, 0);
}

TEST_F(LaunchReuseTest, AnOpKeepsItsMostRecentCallsReadyWhateverTheCacheEvicts) {
  options.memory_cache_bytes = 0;
  options.bake_shapes = true;
  const auto op = MakeOp("(float[N, 32] x) => (float[N, 32] y) { y = Neg(x) }");
  const auto misses = [&](int64_t rows) {
    const Growth growth(Counter::kLaunchMisses);
    EXPECT_OK(Outcome(*op, {ViewOf(Rows(rows))}));
    return *growth;
  };
  for (int i = 0; i < Bindings::kMaxRecent; ++i) EXPECT_EQ(misses(2 + i), 1);
  EXPECT_EQ(misses(2), 0);
  EXPECT_EQ(misses(1000), 1);
  EXPECT_EQ(misses(2), 0);
  EXPECT_EQ(misses(3), 1);
}

TEST_F(LaunchReuseTest, AHitOnTheCpuAllocatesNothing) {
  if (options.device.is_gpu()) GTEST_SKIP() << "a driver may allocate";
  std::string inputs = "int64[1] to";
  std::string names;
  const Tensor to = Ints({1}, {-1});
  const Tensor x = Rows(2);
  std::vector<TensorView> arguments = {ViewOf(to)};
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&inputs, ", float[N, 32] x", i);
    absl::StrAppend(&names, i == 0 ? "x" : ", x", i);
    arguments.push_back(ViewOf(x));
  }
  const auto op = MakeOp(absl::StrCat("(", inputs, ") => (float[M] y) { s = Sum(", names,
                                      ") p = Softmax(s) y = Reshape(p, to) }"));
  const TensorView in_place = ViewOf(x);
  const Shape flat = {64};
  const std::vector<TensorView> outputs = {{DType::kFloat32, flat, {}, in_place.data}};
  for (int i = 0; i < 2; ++i) ASSERT_OK(op->RunInto(arguments, outputs));

  int64_t kernels = 0;
  const int64_t before = allocations;
  const absl::Status status = op->RunInto(arguments, outputs, {.kernels_launched = &kernels});
  EXPECT_EQ(allocations, before);
  EXPECT_OK(status);
  EXPECT_GT(kernels, 0);
}

}  // namespace
}  // namespace subjit
