// A state whose tensors grow in place gives what the evaluator does, and writes only the new rows.

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "cache/counters.h"
#include "runtime/device/registry/devices.h"
#include "runtime/session/session_state.h"
#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

constexpr int kGraphs = 64;
constexpr int kGraphsOnGpu = 8;  // The emulator compiles each kernel with a C++ compiler.
constexpr int kSteps = 14;

// Each makes `present` from `past` and `rows`, along the axis $0.
constexpr const char* kGrowths[] = {
    "present = Concat<axis = $0>(past, rows)",
    "present = Concat<axis = $0>(past, rows, new)",
    "old = Identity(past) longer = Concat<axis = $0>(old, rows) present = Identity(longer)",
};

// Each makes `y`.
constexpr const char* kReaders[] = {
    "y = ReduceSum(present, axes)",
    "y = Transpose(present)",
    "y = Neg(past)",
    "most = ReduceMax(present) y = Add(past, most)",
    "y = Softmax<axis = $0>(present)",
    "flat = Flatten<axis = $0>(present) turned = Transpose(flat) y = MatMul(flat, turned)",
    "size = Size(present) y = Cast<to = 1>(size)",
    "y = Concat<axis = $0>(present, past)",
};

// Its inputs are past, new and index, and its outputs present, y and item. A bad index fails it.
class Trial {
 public:
  explicit Trial(int seed)
      : random_(seed), seed_(seed), shape_(1 + Below(4)), axis_(Below(shape_.size())) {
    for (int64_t& extent : shape_) extent = 1 + Below(4);
    if (seed % 16 == 15) shape_[Below(shape_.size())] = 0;
  }

  int Below(size_t count) { return static_cast<int>(random_() % count); }

  std::string Text() {
    std::vector<std::string> dims;
    for (const int64_t extent : shape_) {
      dims.push_back(Below(2) == 0 ? absl::StrCat(extent) : absl::StrCat("d", dims.size()));
    }
    const auto type = [&](const char* length) {
      dims[axis_] = length;
      return absl::StrCat("float[", absl::StrJoin(dims, ","), "]");
    };
    const int64_t axis = Below(2) == 0 ? axis_ : axis_ - std::ssize(shape_);
    return absl::StrCat(
        "(", type("P"), " past, ", type("N"), " new, int64 index) => (float[] present, float[] y,",
        " float item) <int64[1] axes = {", axis, "}, float[2] table = {1.0, 2.0}> {\n",
        "whole = Floor(new) rows = Neg(whole) item = Gather(table, index)\n",
        absl::Substitute(kGrowths[Below(std::size(kGrowths))], axis), "\n",
        absl::Substitute(kReaders[seed_ % std::size(kReaders)], axis), "}");
  }

  Tensor Rows(int64_t count, double low = -4, double high = 4) {
    shape_[axis_] = count;
    return RandomTensor(DType::kFloat32, shape_, random_(), low, high);
  }

  Tensor Nans(int64_t count) {
    shape_[axis_] = count;
    return Floats(shape_, std::vector<double>(ElementCount(shape_), NAN));
  }

 private:
  std::mt19937 random_;
  int seed_;
  Shape shape_;
  int axis_;
};

// It waits for a queued step too.
absl::Status Step(SessionState& state, const Session& session, const Tensors& inputs,
                  std::span<OwnedTensor> outputs, bool is_queued) {
  if (!is_queued) return state.Run(ViewsOf(inputs), outputs);
  const OwnedTensor rows = Upload(session, inputs[0]);
  SUBJIT_RETURN_IF_ERROR(state.Run({{ViewOf(rows), ViewOf(inputs[1])}}, outputs,
                                   {.completion = Completion::kSubjitWaits}));
  return WaitForStream(session.DeviceOf(), nullptr);
}

TEST(GrowingState, GivesWhatTheEvaluatorDoes) {
  Options evaluating;
  evaluating.reference = true;
  const int graphs = OptionsFromEnvironment()->device.is_gpu() ? kGraphsOnGpu : kGraphs;
  for (int seed = 0; seed < graphs; ++seed) {
    Trial trial(seed);
    const std::string text = trial.Text();
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", text));
    const Graph graph = ParseGraph(text);
    const std::vector<std::string> lists[] = {{}, {}, {"Floor"}};
    ASSERT_OK_AND_ASSIGN(const std::shared_ptr<const Session> session,
                         Open(graph, lists[seed % 3]));
    ASSERT_OK_AND_ASSIGN(const auto evaluator, Session::Create(graph, evaluating));
    ASSERT_OK_AND_ASSIGN(const auto state, SessionState::Create(session, {{0, 0}}));

    Tensor past;
    for (int step = 0; step < kSteps; ++step) {
      SCOPED_TRACE(absl::StrCat("step ", step));
      if (step == 0 || trial.Below(12) == 0) {
        past = trial.Rows(3 * trial.Below(2));
        ASSERT_OK(state->Set(0, ViewOf(past), {.output_place = OutputPlace::kDevice}));
      }
      constexpr int kCounts[] = {0, 1, 1, 1, 1, 2, 3, 9};
      const int count = kCounts[trial.Below(std::size(kCounts))];
      const bool is_queued = trial.Below(2) == 0;
      std::vector<OwnedTensor> outputs(2);
      if (trial.Below(4) == 0) {
        // This leaves NaNs behind the last row, where nothing may look.
        EXPECT_THAT(Step(*state, *session, {trial.Nans(9), Ints({}, {2})}, outputs, is_queued),
                    StatusIs(absl::StatusCode::kOutOfRange, "(Gather)"));
      }
      const Tensors inputs = {trial.Rows(count), Ints({}, {1})};
      ASSERT_OK_AND_ASSIGN(const Tensors want, RunOn(*evaluator, {past, inputs[0], inputs[1]}));
      ASSERT_OK(Step(*state, *session, inputs, outputs, is_queued));
      past = want[0];
      const OutputPlace place = is_queued ? OutputPlace::kDevice : OutputPlace::kHost;
      ASSERT_OK_AND_ASSIGN(const OwnedTensor kept, state->Get(0, {.output_place = place}));
      EXPECT_TRUE(kept.strides.empty());
      ASSERT_THAT(Download(kept), TensorEq(past));
      ASSERT_THAT(Download(outputs[0]), TensorNear(want[1], 1e-5, 1e-5));
    }
  }
}

// The past is read after the present is made, and an earlier launch takes its length.
constexpr char kCache[] = R"(
  (float[B, 3, P, 8] past, float[B, 3, 1, 8] new) => (float[B, 3, T, 8] present, float[] ends)
      <int64 last = {-1}> {
    size = Size(past)
    length = Cast<to = 1>(size)
    whole = Floor(length)
    rows = Add(new, whole)
    present = Concat<axis = 2>(past, rows)
    newest = Gather<axis = 2>(present, last)
    zero = Sub(whole, whole)
    first = Cast<to = 7>(zero)
    oldest = Gather<axis = 2>(past, first)
    ends = Sub(newest, oldest)
  })";

TEST(GrowingState, TouchesAsManyBytesAtAnyLengthAndPlansOncePerDoubling) {
  for (const std::vector<std::string>& denied : {std::vector<std::string>{}, {"Floor"}}) {
    ASSERT_OK_AND_ASSIGN(const std::shared_ptr<const Session> session,
                         Open(ParseGraph(kCache), denied));
    ASSERT_OK_AND_ASSIGN(const auto state, SessionState::Create(session, {{0, 0}}));
    ASSERT_OK(state->Set(0, ViewOf(RandomTensor(DType::kFloat32, {2, 3, 33, 8}, 0))));
    const Tensor rows = RandomTensor(DType::kFloat32, {2, 3, 1, 8}, 1);
    const double planned = ReadCounter(Counter::kProgramsPlanned);
    for (int length = 33; length <= 256; ++length) {
      Profile profile;
      OwnedTensor ends;
      ASSERT_OK(state->Run({{ViewOf(rows)}}, {&ends, 1}, {.profile = &profile}));
      double bytes = 0;
      for (const KernelTime& kernel : profile) bytes += kernel.work.bytes;
      ASSERT_LE(bytes, 7 * rows.byte_size()) << length;
    }
    EXPECT_LE(ReadCounter(Counter::kProgramsPlanned) - planned, 3 * session->counts().launch_ops);
  }
}

TEST(GrowingState, KeepsItsMemoryUntilThatIsFullAndThenDoublesIt) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kCache)));
  OwnedTensor storage = Upload(*session, RandomTensor(DType::kFloat32, {2, 3, 2, 8}, 0));
  const GrowingArgument growing = {0, session->GrowthOf(0).value(), &storage};
  const Tensor rows = RandomTensor(DType::kFloat32, {2, 3, 1, 8}, 1);
  int moves = 0;
  for (Shape shape = storage.shape; shape[2] < 100;) {
    const TensorView past = {storage.dtype, shape, {}, storage.data.get(), storage.device};
    std::vector<OwnedTensor> outputs(2);
    ASSERT_OK(session->Run({{past, ViewOf(rows)}}, outputs, {.growing = {&growing, 1}}));
    moves += storage.data.get() != past.data;
    ++shape[2];
    EXPECT_EQ(outputs[0].shape, shape);
    EXPECT_EQ(outputs[0].data, storage.data);
    EXPECT_LE(storage.shape[2], 2 * shape[2]);
  }
  EXPECT_EQ(moves, 6);  // To 4, 8, ..., 128 rows.
}

TEST(GrowingState, CopiesWhatAnotherStepReadsOrTheCallerGets) {
  constexpr const char* kOthers[] = {"y) { y = Floor(present)", "y) { y = Floor(past)",
                                     "present) {", "past) {"};
  for (const char* other : kOthers) {
    SCOPED_TRACE(other);
    const Graph graph = ParseGraph(
        absl::StrCat("(float[2, P] past, float[2, 1] new) => (float[2, T] present, float[2, ?] ",
                     other, " present = Concat<axis = 1>(past, new) }"));
    ASSERT_OK_AND_ASSIGN(const std::shared_ptr<const Session> session, Open(graph, {"Floor"}));
    EXPECT_FALSE(session->GrowthOf(0).has_value());
    ASSERT_OK_AND_ASSIGN(const auto state, SessionState::Create(session, {{0, 0}}));
    Tensors inputs = {Floats({2, 2}, {1, 2, 3, 4}), Floats({2, 1}, {5, 6})};
    ASSERT_OK(state->Set(0, ViewOf(inputs[0])));
    for (int step = 0; step < 3; ++step) {
      ASSERT_OK_AND_ASSIGN(const Tensors want, RunOn(*session, inputs));
      OwnedTensor y;
      ASSERT_OK(state->Run({{ViewOf(inputs[1])}}, {&y, 1}));
      EXPECT_THAT(Download(y), TensorEq(want[1]));
      EXPECT_THAT(Download(state->Get(0).value()), TensorEq(inputs[0] = want[0]));
    }
  }
}

}  // namespace
}  // namespace subjit
