#include "runtime/session/session_state.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

using Pairs = std::vector<SessionState::Pair>;

constexpr char kAccumulate[] = R"(
  (float[2] x, float[2] sum) => (float[2] next, float[2] twice) {
    whole = Floor(x)
    next = Add(sum, whole)
    twice = Add(sum, sum)
  })";

// Whether Floor is denied, which makes a graph of several steps.
class StateTest : public testing::TestWithParam<bool> {
 protected:
  absl::StatusOr<std::unique_ptr<SessionState>> Make(const std::string& text, Pairs pairs) {
    std::vector<std::string> denied;
    if (GetParam()) denied.emplace_back("Floor");
    session = Open(ParseGraph(text), denied).value();
    return SessionState::Create(session, std::move(pairs));
  }

  static Tensor ValueOf(SessionState& state, int pair) { return Download(state.Get(pair).value()); }

  std::shared_ptr<const Session> session;
  OwnedTensor y;
};

INSTANTIATE_TEST_SUITE_P(, StateTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "Steps" : "OneLaunch"; });

TEST_P(StateTest, CarriesValuesFromRunToRunAndOutlivesItsSession) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(kAccumulate, {{1, 0}}));
  ASSERT_OK_AND_ASSIGN(const auto other, SessionState::Create(session, {{1, 0}}));
  session.reset();
  const Tensor start = Floats({2}, {1, 10});
  ASSERT_OK(state->Set(0, ViewOf(start)));
  ASSERT_OK(other->Set(0, ViewOf(start)));
  std::vector<OwnedTensor> kept(3);
  for (OwnedTensor& twice : kept) ASSERT_OK(state->Run({{ViewOf(start)}}, {&twice, 1}));
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(kept[i].device, DeviceId{});
    EXPECT_THAT(Download(kept[i]), TensorEq(Floats({2}, {2.0 * (i + 1), 20.0 * (i + 1)})));
  }
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(Floats({2}, {4, 40})));
  EXPECT_THAT(ValueOf(*other, 0), TensorEq(Floats({2}, {1, 10})));
  EXPECT_THAT(start, TensorEq(Floats({2}, {1, 10})));
}

TEST_P(StateTest, Grows) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(R"(
    (float[P] past, float[N] x) => (float[T] present, float[1] total) {
      whole = Floor(x)
      present = Concat<axis = 0>(past, whole)
      total = ReduceSum(present)
    })",
                                              {{0, 0}}));
  ASSERT_OK(state->Set(0, ViewOf(Floats({0}, {}))));
  ASSERT_OK(state->Run({{ViewOf(Floats({2}, {1, 2}))}}, {&y, 1}));
  ASSERT_OK(state->Run({{ViewOf(Floats({1}, {4}))}}, {&y, 1}));
  EXPECT_THAT(Download(y), TensorEq(Floats({1}, {7})));
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(Floats({3}, {1, 2, 4})));
}

TEST_P(StateTest, MayTradePlacesOrShareOneValue) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(R"(
    (float a, float b, float c) => (float b, float sum, float sum, float a) {
      whole = Floor(c)
      sum = Add(a, whole)
    })",
                                              {{0, 0}, {1, 1}, {2, 2}}));
  for (int pair = 0; pair < 3; ++pair) ASSERT_OK(state->Set(pair, ViewOf(Floats({}, {1}))));
  for (const double fibonacci : {1, 1, 2, 3, 5, 8}) {
    ASSERT_OK(state->Run({}, {&y, 1}));
    EXPECT_THAT(Download(y), TensorEq(Floats({}, {fibonacci})));
  }
}

TEST_P(StateTest, NeverKeepsTheMemoryOfADonatedInput) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(R"(
    (float[2] old, float[2] x) => (float[2] next, float[2] whole) {
      next = Neg(x)
      whole = Floor(old)
    })",
                                              {{0, 0}}));
  ASSERT_OK(state->Set(0, ViewOf(Floats({2}, {1, 2}))));
  const OwnedTensor x = Upload(*session, Floats({2}, {3, 4}));
  const int donated[] = {0};
  ASSERT_OK(state->Run({{ViewOf(x)}}, {&y, 1}, {.donated = donated}));
  EXPECT_EQ(y.device, x.device);
  EXPECT_THAT(Download(y), TensorEq(Floats({2}, {1, 2})));
  ASSERT_OK(CopyTensor(ViewOf(Floats({2}, {0, 0})), ViewOf(x)));
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(Floats({2}, {-3, -4})));
}

TEST_P(StateTest, WritesTheOtherOutputsWhereTheHostAsks) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(kAccumulate, {{1, 0}}));
  const Tensor x = Floats({2}, {1, 10});
  ASSERT_OK(state->Set(0, ViewOf(x)));
  const TensorView view = ViewOf(x);
  const TensorView* const destinations[] = {&view};
  ASSERT_OK(state->Run({&view, 1}, {&y, 1}, {.destinations = destinations}));
  EXPECT_THAT(x, TensorEq(Floats({2}, {2, 20})));
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(Floats({2}, {2, 20})));
  EXPECT_EQ(state->Get(0, {.output_place = OutputPlace::kDevice})->device, session->DeviceOf());
}

TEST_P(StateTest, RefusesMistakesAndLosesNothing) {
  EXPECT_THAT(Make(kAccumulate, {{2, 0}}), FailsWith("cannot pair input 2 with output 0"));
  EXPECT_THAT(Make(kAccumulate, {{0, -1}}), FailsWith("cannot pair input 0 with output -1"));
  EXPECT_THAT(Make(kAccumulate, {{1, 0}, {1, 1}}), FailsWith("input \"sum\" is in two pairs"));
  EXPECT_THAT(Make(kAccumulate, {{0, 0}, {1, 0}}), FailsWith("output \"next\" is in two pairs"));
  EXPECT_THAT(Make("(float x) => (bool y) { y = IsNaN(x) }", {{0, 0}}),
              FailsWith("has dtype bool, so it cannot become input \"x\""));

  ASSERT_OK_AND_ASSIGN(const auto state, Make(kAccumulate, {{1, 0}}));
  const Tensor x = Floats({2}, {1, 10});
  EXPECT_THAT(state->Get(0), FailsWith("no value for input \"sum\""));
  EXPECT_THAT(state->Run({{ViewOf(x)}}, {&y, 1}), FailsWith("set it first"));
  ASSERT_OK(state->Set(0, ViewOf(x)));
  const Tensor wrong = Floats({3}, {1, 2, 3});
  EXPECT_THAT(state->Set(0, ViewOf(wrong)), FailsWith("expects the shape [2]"));
  EXPECT_THAT(state->Set(0, {x.dtype(), x.shape()}), FailsWith("has no data"));
  EXPECT_THAT(state->Run({{ViewOf(wrong)}}, {&y, 1}), FailsWith("input \"x\""));
  EXPECT_THAT(state->Run({}, {&y, 1}), FailsWith("besides those of the state"));
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(x));
}

TEST_P(StateTest, AFailedRunLeavesNoOtherValueInIt) {
  // `other` could be computed in the memory of `old`, which it reads directly or through a view.
  for (const char* start : {"other = Neg(old)", "same = Identity(old) other = Neg(same)", R"(
         yes = Constant<value = bool {1}>()
         same = If(yes) <then_branch = t () => (float[2] old) {}, else_branch = e () => (float[2] old) {}>
         other = Neg(same))"}) {
    SCOPED_TRACE(start);
    ASSERT_OK_AND_ASSIGN(
        const auto state,
        Make(absl::StrCat("(float[2] old, int64[2] at) => (float[2] next) {", start,
                          " whole = Floor(other) next = Gather(whole, at) }"),
             {{0, 0}}));
    const Tensor old = Floats({2}, {1, 2});
    ASSERT_OK(state->Set(0, ViewOf(old)));
    EXPECT_THAT(state->Run({{ViewOf(Ints({2}, {0, 2}))}}, {}), FailsWith("out of range"));
    EXPECT_THAT(ValueOf(*state, 0), TensorEq(old));
    ASSERT_OK(state->Run({{ViewOf(Ints({2}, {1, 0}))}}, {}));
    EXPECT_THAT(ValueOf(*state, 0), TensorEq(Floats({2}, {-2, -1})));
  }
}

TEST_P(StateTest, RefusesACallWhileAnotherIsUnderWayAndDoesNotAdvance) {
  ASSERT_OK_AND_ASSIGN(const auto state, Make(R"(
    (float[2] x, float[P] past) => (float[T] present, float[2] whole) {
      whole = Floor(x)
      present = Concat<axis = 0>(past, x)
    })",
                                              {{1, 0}}));
  struct Allocator final : OutputAllocator {
    absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int /*output*/, DType /*dtype*/,
                                                        std::span<const int64_t> /*shape*/,
                                                        DeviceId /*device*/) override {
      return state->Get(0).status();
    }
    SessionState* state = nullptr;
  } allocator;
  allocator.state = state.get();
  const Tensor x = Floats({2}, {1, 10});
  ASSERT_OK(state->Set(0, ViewOf(x)));
  EXPECT_THAT(state->Run({{ViewOf(x)}}, {&y, 1}, {.allocator = &allocator}), FailsWith("in use"));
  EXPECT_THAT(ValueOf(*state, 0), TensorEq(x));
  EXPECT_OK(state->Run({{ViewOf(x)}}, {&y, 1}));
}

}  // namespace
}  // namespace subjit
