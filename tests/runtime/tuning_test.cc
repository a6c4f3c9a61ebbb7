// Tuning with a clock that the tests set, so that who wins does not depend on the machine.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "cache/counters.h"
#include "runtime/launch/cache_folder.h"
#include "runtime/tune/expected_outputs.h"
#include "runtime/tune/search.h"
#include "tests/runtime/launch_fixture.h"

namespace subjit {
namespace {

using Kernels = std::vector<Digest>;
using ::testing::HasSubstr;

constexpr double kNoLimit = 1e6;
constexpr char kLayer[] = R"(
    (float[N, 40] x, float[40, 24] w) => (float[N, 24] y) {
      p = MatMul(x, w)
      y = Softmax(p)
    })";
constexpr char kMap[] = "(float[N, 40] x) => (float[N, 40] y) { y = Mul(x, x) }";

// What the clock says of the kernels that the call had at first, and of all others.
struct Script {
  double known = 2e-3;
  double others = 1e-3;
  bool others_are_wrong = false;
  double limit = kNoLimit;
  Interrupt* host = nullptr;
};

class ScriptedBench final : public TestBench {
 public:
  ScriptedBench(const TunableCall& call, Script script)
      : TestBench(call), known_(call.current->program.kernels), script_(script) {}

  absl::StatusOr<std::vector<StepTime>> TimeSteps(const Trial& trial,
                                                  Interrupt* /*interrupt*/) override {
    std::vector<StepTime> steps;
    for (const Step& step : trial.code->program.steps)
      steps.push_back({step.sources, IsKnown(trial, step) ? script_.known : script_.others});
    return steps;
  }

  absl::StatusOr<double> Time(const Trial& trial, Interrupt* interrupt) override {
    const std::vector<StepTime> steps = TimeSteps(trial, interrupt).value();
    double seconds = 0;
    for (const StepTime& step : steps) seconds += step.seconds;
    return seconds;
  }

  absl::StatusOr<std::vector<Tensor>> Outputs(const Trial& trial) override {
    std::vector<Tensor> outputs = TestBench::Outputs(trial).value();
    const auto is_known = [&](const Step& step) { return IsKnown(trial, step); };
    if (script_.others_are_wrong && !std::ranges::all_of(trial.code->program.steps, is_known))
      outputs[0].SetDouble(3, outputs[0].GetDouble(3) + 0.01);
    return outputs;
  }

 private:
  bool IsKnown(const Trial& trial, const Step& step) const {
    return std::ranges::count(known_, trial.code->program.kernels[step.launch()->kernel]) > 0;
  }

  const Kernels known_;
  const Script script_;
};

// Without a script, it only looks.
struct ScriptedTuner final : Tuner {
  absl::Status Tune(const TunableCall& call) override {
    found = call.current->program.kernels;
    if (!script) return absl::OkStatus();
    ScriptedBench bench(call, *script);
    Deadline deadline(kNoLimit, script->host);
    SUBJIT_ASSIGN_OR_RETURN(report, TuneCall(call, bench, deadline, script->limit));
    return absl::OkStatus();
  }

  std::optional<Script> script;
  Kernels found;
  TuningReport report;
};

class TuningTest : public LaunchFixture {
 protected:
  std::unique_ptr<LaunchOp> Open(const std::string& text) const {
    std::unique_ptr<LaunchOp> op = MakeOp(text);
    if (op->body().inputs.size() > 1)
      EXPECT_OK(op->BindConstant(1, ToOwned(RandomTensor(DType::kFloat32, {40, 24}, 1))));
    return op;
  }

  static Tensor Rows(int64_t count) { return RandomTensor(DType::kFloat32, {count, 40}, 2); }

  TuningReport Tune(const LaunchOp& op, const Tensor& x, Script script = {}) {
    ScriptedTuner tuner;
    tuner.script = script;
    const auto log = [&](LogLevel /*level*/, std::string_view message) { logged += message; };
    EXPECT_OK(op.Tune({{ViewOf(x)}}, {.log = log, .tuner = &tuner}));
    return tuner.report;
  }

  // Of the program that the cache gives.
  static Kernels KernelsFor(const LaunchOp& op, const Tensor& x) {
    ScriptedTuner tuner;
    EXPECT_OK(op.Tune({{ViewOf(x)}}, {.tuner = &tuner}));
    return tuner.found;
  }

  Tensor Reference(const std::string& text, const Tensor& x) {
    const Options usual = std::exchange(options, {.reference = true, .disk_cache = false});
    const Tensor result = Result(*Open(text), {ViewOf(x)});
    options = usual;
    return result;
  }

  const Tensor x = Rows(24);
  std::string logged;
};

TEST_F(TuningTest, WinnersAreStoredAndRight) {
  Kernels tuned;
  {
    const std::unique_ptr<LaunchOp> op = Open(kMap);
    const Kernels untuned = KernelsFor(*op, x);
    const TuningReport report = Tune(*op, x);
    EXPECT_EQ(report.winners, 1);
    EXPECT_TRUE(report.is_complete);
    EXPECT_EQ(report.seconds_after, report.seconds_before / 2);
    tuned = KernelsFor(*op, x);
    EXPECT_NE(tuned, untuned);
  }
  const double compiled = ReadCounter(Counter::kKernelsCompiled);
  options.compile_mode = CompileMode::kNever;
  const std::unique_ptr<LaunchOp> op = Open(kMap);
  EXPECT_THAT(Result(*op, {ViewOf(x)}), TensorEq(Reference(kMap, x)));
  EXPECT_EQ(KernelsFor(*op, x), tuned);
  EXPECT_EQ(Tune(*op, x).candidates, 0);
  EXPECT_EQ(ReadCounter(Counter::kKernelsCompiled), compiled);
}

TEST_F(TuningTest, ABundleHasTheWinnersAndServesEverySize) {
  const TemporaryFolder folder;
  Kernels untuned;
  Kernels tuned;
  {
    const std::unique_ptr<LaunchOp> op = Open(kLayer);
    untuned = KernelsFor(*op, x);
    EXPECT_GE(Tune(*op, x).winners, 2);
    tuned = KernelsFor(*op, x);
    EXPECT_NE(tuned, untuned);
    ASSERT_OK(op->Warm({{ViewOf(x)}}, TargetOf(options).value()).status());
    ASSERT_OK(PackCache(options, folder / "bundle", {}));
  }
  const Options usual = options;
  options.bundle = folder / "bundle";
  options.disk_cache = false;
  options.compile_mode = CompileMode::kNever;
  const std::unique_ptr<LaunchOp> op = Open(kLayer);
  EXPECT_EQ(KernelsFor(*op, x), tuned);
  EXPECT_EQ(KernelsFor(*op, Rows(23)), tuned);
  for (const int64_t rows : {2, 7, 17, 23, 24, 31, 32, 33, 200}) {
    const Tensor other = Rows(rows);
    EXPECT_THAT(Result(*op, {ViewOf(other)}), TensorNear(Reference(kLayer, other), 1e-5, 1e-7))
        << rows;
  }

  // What compiles the recipes again, as another release does, takes no winner along.
  options = usual;
  options.cache_dir = folder / "rebuilt";
  ASSERT_OK(WarmCacheFrom(options, folder / "bundle", {}));
  EXPECT_EQ(KernelsFor(*Open(kLayer), x), untuned);
}

TEST_F(TuningTest, AWinTakesAMarginAndTheSameOutputs) {
  for (const Script script :
       {Script{.others = 3e-3}, {.others = 1.99e-3}, {.others_are_wrong = true}}) {
    options.disk_cache = false;
    const std::unique_ptr<LaunchOp> op = Open(kMap);
    const Kernels untuned = KernelsFor(*op, x);
    const TuningReport report = Tune(*op, x, script);
    EXPECT_GT(report.candidates, 0);
    EXPECT_EQ(report.winners, 0);
    EXPECT_EQ(KernelsFor(*op, x), untuned);
  }
  EXPECT_THAT(logged, HasSubstr("its outputs differ"));
}

TEST_F(TuningTest, OutputsThatShowNothingTuneNothing) {
  const std::unique_ptr<LaunchOp> op = Open(kMap);
  for (const double value : {0.0, std::numeric_limits<double>::quiet_NaN()})
    EXPECT_EQ(Tune(*op, Floats(x.shape(), std::vector(x.size(), value))).candidates, 0);
  EXPECT_THAT(logged, HasSubstr("would show no mistake"));
  EXPECT_EQ(Tune(*op, x).winners, 1);
}

TEST_F(TuningTest, AnInterruptKeepsWhatWasWon) {
  struct AfterAWin final : Interrupt {
    explicit AfterAWin(const std::string& logged) : logged(logged) {}
    absl::Status Check() override {
      return logged.find("saved") == logged.npos ? absl::OkStatus() : absl::CancelledError();
    }
    const std::string& logged;
  } host(logged);
  const std::unique_ptr<LaunchOp> op = Open(kLayer);
  const Kernels untuned = KernelsFor(*op, x);
  EXPECT_FALSE(Tune(*op, x, {.host = &host}).is_complete);
  const Kernels tuned = KernelsFor(*op, x);
  EXPECT_NE(tuned, untuned);

  const TuningReport rest = Tune(*op, x, {.others = 3e-3});
  EXPECT_GT(rest.candidates, 0);
  EXPECT_TRUE(rest.is_complete);
  EXPECT_EQ(KernelsFor(*op, x), tuned);
}

// It plans for a GPU that need not be there.
TEST(SitesTest, EachNeighbourIsAnotherProgram) {
  const Graph body = ParseGraph(R"(
      (float16[512, 1024] x, float16[1024, 1024] v, float16[1024, 1024] w) => (float16[512, 1024] y) {
        p = MatMul(x, v)
        a = Relu(p)
        q = MatMul(a, w)
        y = Relu(q)
      })");
  const Signature signature = {{DType::kFloat16, {512, 1024}},
                               {DType::kFloat16, {1024, 1024}},
                               {DType::kFloat16, {1024, 1024}}};
  const Target target = ParseTarget(Platform::kCuda, "sm_90").value();
  const auto compile = [&](Answers answers, bool lists_sites = false) {
    return Compile(body, signature, target,
                   {.libraries = Libraries::kAll,
                    .answers = std::move(answers),
                    .lists_sites = lists_sites})
        .value();
  };
  const Digest untuned = Digest::Of(compile({}).program);
  const std::vector<Site> sites = compile({}, /*lists_sites=*/true).sites;
  ASSERT_EQ(sites.size(), 3);  // Split-K, the library and the schedule, each for both products.
  absl::flat_hash_set<Digest> programs = {untuned};
  int library_calls = 0;
  for (const Site& site : sites) {
    EXPECT_EQ(site.sources.back().front(), 2);
    EXPECT_EQ(Digest::Of(compile({{site.key, site.chosen.positions}}).program), untuned);
    EXPECT_EQ(Digest::Of(compile({{site.key, {-1, 1000}}}).program), untuned);
    EXPECT_FALSE(site.neighbours.empty());
    for (const Variant& variant : site.neighbours) {
      const Program program = compile({{site.key, variant.positions}}).program;
      EXPECT_OK(Verify(program));
      EXPECT_TRUE(programs.insert(Digest::Of(program)).second) << variant.description;
      library_calls += FewerLibraries(program) ? 1 : 0;
    }
  }
  EXPECT_EQ(library_calls, 1);
}

TEST(ExpectedOutputsTest, AllowsRoundingAndNothingElse) {
  const Graph body =
      ParseGraph("(float[4] x) => (float[4] y, float[4] z) { y = Neg(x) z = Abs(x) }");
  const Tensor zeros = Floats({4}, {0, 0, 0, 0});
  const ExpectedOutputs expected(body, {}, {Floats({4}, {1, 2, NAN, INFINITY}), zeros});
  EXPECT_TRUE(expected.Covers(0));
  EXPECT_FALSE(expected.Covers(1));
  const auto agrees = [&](const std::vector<double>& y, const Tensor& z) {
    return expected.AgreeWith({{Floats({4}, y), z}});
  };
  EXPECT_TRUE(agrees({1.00001, 2, NAN, INFINITY}, zeros));
  EXPECT_FALSE(agrees({1.001, 2, NAN, INFINITY}, zeros));
  EXPECT_FALSE(agrees({NAN, 2, NAN, INFINITY}, zeros));
  EXPECT_FALSE(agrees({1, 2, 3, INFINITY}, zeros));
  EXPECT_FALSE(agrees({1, 2, NAN, 4}, zeros));
  EXPECT_FALSE(agrees({1, 2, NAN, INFINITY}, Floats({4}, {0, 1e-9, 0, 0})));
}

}  // namespace
}  // namespace subjit
