// Donated inputs and destinations, through graphs of one launch and of several steps.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/session/session.h"
#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

// Floor runs on the host if it is denied, between two launches.
constexpr char kUpdate[] = R"(
  (float[4, 4] cache, int64[1, 1] at, float[1, 4] row) => (float[4, 4] next, float[1, 4] whole) {
    negated = Neg(row)
    whole = Floor(negated)
    positive = Neg(whole)
    next = ScatterND(cache, at, positive)
  })";

Tensor Rows(const std::vector<double>& rows) {
  std::vector<double> elements;
  for (const double row : rows) elements.insert(elements.end(), 4, row);
  return Floats({std::ssize(rows), 4}, elements);
}

// Whether Floor is denied.
class InPlace : public testing::TestWithParam<bool> {
 protected:
  static std::unique_ptr<Session> Make(const std::string& text) {
    std::vector<std::string> denied;
    if (GetParam()) denied.emplace_back("Floor");
    return Open(ParseGraph(text), denied).value();
  }

  absl::Status Update(const TensorView& from, int64_t at, CallContext context) {
    return session->Run({{from, ViewOf(Ints({1, 1}, {at})), ViewOf(Rows({8.5}))}}, outputs,
                        context);
  }

  // Rows [first, first + 4) of `base`.
  static OwnedTensor RowsOf(const OwnedTensor& base, int64_t first) {
    return {base.dtype, {4, 4}, {}, {base.data, base.data.get() + 16 * first}, base.device};
  }

  static constexpr int kFirst[] = {0};
  const std::unique_ptr<Session> session = Make(kUpdate);
  const Tensor before = Rows({0, 1, 2, 3});
  const Tensor after = Rows({0, 1, 9, 3});
  const OwnedTensor cache = Upload(*session, before);
  const TensorView view = ViewOf(cache);
  std::vector<OwnedTensor> outputs{2};
};

INSTANTIATE_TEST_SUITE_P(, InPlace, testing::Bool(),
                         [](const auto& test) { return test.param ? "Steps" : "OneLaunch"; });

TEST_P(InPlace, AnInputThatIsNotDonatedIsLeftAlone) {
  EXPECT_EQ(session->counts().launch_ops, GetParam() ? 2 : 1);
  ASSERT_OK(Update(view, 2, {}));
  EXPECT_THAT(Download(outputs[0]), TensorEq(after));
  EXPECT_THAT(Download(cache), TensorEq(before));
}

TEST_P(InPlace, AnOutputTakesADonatedInputAndDoesNotOwnIt) {
  ASSERT_OK(Update(view, 2, {.donated = kFirst}));
  EXPECT_EQ(outputs[0].data, cache.data);
  EXPECT_EQ(outputs[0].data.use_count(), 0);
  EXPECT_THAT(Download(cache), TensorEq(after));
  EXPECT_THAT(Download(outputs[1]), TensorEq(Rows({-9})));
}

TEST_P(InPlace, ADestinationThatIsTheInputIsUpdatedWithNoCopy) {
  // Each time that it is asked, it changes a row that the update leaves alone. A copy that was
  // taken earlier, and is written back at the end, would undo that.
  struct Meddler final : Interrupt {
    absl::Status Check() override { return CopyTensor(ViewOf(Rows({++count})), row); }
    TensorView row;
    double count = 0;
  } meddler;
  const Shape row_shape = {1, 4};
  meddler.row = {view.dtype, row_shape, {}, view.data, view.device};
  const auto twice = Make(R"(
    (float[4, 4] cache, int64[1, 1] at, float[1, 4] row) => (float[4, 4] next) <int64 one = {1}> {
      whole = Floor(row)
      once = ScatterND(cache, at, whole)
      below = Add(at, one)
      next = ScatterND(once, below, row)
    })");
  const TensorView* const destinations[] = {&view};
  Profile profile;  // It keeps a GPU from launching both kernels at once.
  ASSERT_OK(twice->Run({{view, ViewOf(Ints({1, 1}, {2})), ViewOf(Rows({8.5}))}},
                       {outputs.data(), 1},
                       {.destinations = destinations, .profile = &profile, .interrupt = &meddler}));
  EXPECT_GT(meddler.count, 0);
  EXPECT_THAT(Download(cache), TensorEq(Rows({meddler.count, 1, 8, 8.5})));
}

TEST_P(InPlace, ADestinationMayLieAnywhere) {
  const OwnedTensor on_device = Upload(*session, Rows({7, 7, 7, 7}));
  const Tensor on_host = Rows({7, 7, 7, 7});
  const Shape transposed = {1, 4};
  for (TensorView destination : {ViewOf(on_device), ViewOf(on_host)}) {
    for (const bool is_strided : {false, true}) {
      if (is_strided) destination.strides = transposed;
      const TensorView* const destinations[] = {&destination, nullptr};
      ASSERT_OK(Update(view, 2, {.destinations = destinations}));
      EXPECT_EQ(outputs[0].data.get(), destination.data);
      EXPECT_THAT(Download(outputs[0]), TensorEq(after));
      EXPECT_THAT(Download(destination), TensorEq(after));
      EXPECT_THAT(Download(cache), TensorEq(before));
    }
  }
}

TEST_P(InPlace, ADestinationMayOverlapAPartOfTheInput) {
  for (const int64_t shift : {0, 2}) {
    const OwnedTensor base = Upload(*session, Rows({5, 0, 1, 2, 3, 6}));
    const OwnedTensor shifted = RowsOf(base, shift);
    const TensorView destination = ViewOf(shifted);
    const TensorView* const destinations[] = {&destination, nullptr};
    ASSERT_OK(
        Update(ViewOf(RowsOf(base, 1)), 2, {.destinations = destinations, .donated = kFirst}));
    EXPECT_THAT(Download(base),
                TensorEq(shift == 0 ? Rows({0, 1, 9, 3, 3, 6}) : Rows({5, 0, 0, 1, 9, 3})));
  }
}

TEST_P(InPlace, ADonatedInputThatIsAlsoAnotherInputIsLeftAlone) {
  const Shape row_shape = {1, 4};
  const TensorView last_row = {view.dtype, row_shape, {}, view.data + 48, view.device};
  ASSERT_OK(
      session->Run({{view, ViewOf(Ints({1, 1}, {0})), last_row}}, outputs, {.donated = kFirst}));
  EXPECT_THAT(Download(outputs[0]), TensorEq(Rows({3, 1, 2, 3})));
  EXPECT_THAT(Download(cache), TensorEq(before));
}

TEST_P(InPlace, AStridedDonatedInputIsLeftAlone) {
  const Shape backwards = {-4, 1};
  ASSERT_OK(Update({view.dtype, view.shape, backwards, view.data + 48, view.device}, 2,
                   {.donated = kFirst}));
  EXPECT_THAT(Download(outputs[0]), TensorEq(Rows({3, 2, 9, 0})));
  EXPECT_THAT(Download(cache), TensorEq(before));
}

TEST_P(InPlace, OutputsMayTradePlaces) {
  for (const char* text : {"(float[4, 4] a, float[4, 4] b) => (float[4, 4] b, float[4, 4] a) {}",
                           R"((float[4, 4] a, float[4, 4] b) => (float[4, 4] p, float[4, 4] q) {
             negated = Neg(b) whole = Floor(negated) p = Neg(whole) q = Abs(a) })"}) {
    const OwnedTensor a = Upload(*session, before);
    const OwnedTensor b = Upload(*session, after);
    const TensorView views[] = {ViewOf(a), ViewOf(b)};
    const TensorView* const destinations[] = {&views[0], &views[1]};
    ASSERT_OK(Make(text)->Run(views, outputs, {.destinations = destinations}));
    EXPECT_THAT(Download(a), TensorEq(after));
    EXPECT_THAT(Download(b), TensorEq(before));
  }
}

TEST_P(InPlace, ABadIndexWritesNothingAndTheOtherUpdatesLand) {
  const auto scatter = Make(R"(
    (float[4, 4] cache, int64[2, 1] at, float[2, 4] rows) => (float[4, 4] next) {
      whole = Floor(rows)
      next = ScatterND(cache, at, whole)
    })");
  EXPECT_THAT(scatter->Run({{view, ViewOf(Ints({2, 1}, {4, 2})), ViewOf(Rows({7, 9}))}},
                           {outputs.data(), 1}, {.donated = kFirst}),
              StatusIs(absl::StatusCode::kOutOfRange, "(ScatterND)"));
  EXPECT_THAT(Download(cache), TensorEq(after));
}

TEST_P(InPlace, RefusesMistakes) {
  for (const int position : {-1, 3}) {
    EXPECT_THAT(Update(view, 2, {.donated = {&position, 1}}),
                FailsWith("cannot donate argument " + std::to_string(position)));
  }
  const auto into = [&](const std::vector<const TensorView*>& destinations) {
    return Update(view, 2, {.destinations = destinations});
  };
  EXPECT_THAT(into({&view}), FailsWith("got 1 destinations for 2 outputs"));
  const Tensor short_one = Rows({7, 7, 7});
  TensorView wrong = ViewOf(short_one);
  EXPECT_THAT(into({&wrong, nullptr}),
              FailsWith("\"next\" is float32[3,4], but these arguments give float32[4,4]"));
  EXPECT_THAT(short_one, TensorEq(Rows({7, 7, 7})));
  wrong = {DType::kInt32, view.shape, {}, view.data, view.device};
  EXPECT_THAT(into({&wrong, nullptr}), FailsWith("\"next\" is int32[4,4]"));
  wrong = {view.dtype, view.shape};
  EXPECT_THAT(into({&wrong, nullptr}), FailsWith("data pointer is null"));
  EXPECT_THAT(Download(cache), TensorEq(before));
}

TEST_P(InPlace, RefusesAnAllocatorThatGivesTwoOutputsOneBlock) {
  struct Allocator final : OutputAllocator {
    absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int /*output*/, DType /*dtype*/,
                                                        std::span<const int64_t> /*shape*/,
                                                        DeviceId /*device*/) override {
      return block.storage();
    }
    Tensor block = Rows({7, 7, 7, 7});
  } allocator;
  EXPECT_THAT(Update(view, 2, {.allocator = &allocator, .output_place = OutputPlace::kHost}),
              FailsWith(R"(output "next" and output "whole" share memory)"));
}

TEST_P(InPlace, ALoopNeverWritesWhatItStartedFromOrHasStacked) {
  const auto loop = Make(R"(
    (float[4, 4] start, int64 trips) => (float[4, 4] end, float[] all, float[4, 4] start) {
      end, all = Loop(trips, , start) <body = b (int64 i, bool c, float[4, 4] x) =>
                                             (bool c, float[4, 4] y, float[4, 4] x) {
        sum = Add(x, start)
        whole = Floor(sum)
        y = Abs(whole)
      }>
    })");
  outputs.resize(3);
  ASSERT_OK(loop->Run({{view, ViewOf(Ints({}, {3}))}}, outputs, {.donated = kFirst}));
  EXPECT_THAT(Download(outputs[0]), TensorEq(Rows({0, 4, 8, 12})));
  const Tensor all = Rows({0, 1, 2, 3, 0, 2, 4, 6, 0, 3, 6, 9});
  EXPECT_THAT(Download(outputs[1]), TensorEq(Tensor(all.dtype(), {3, 4, 4}, all.storage())));
  EXPECT_THAT(Download(outputs[2]), TensorEq(before));
}

TEST_P(InPlace, ALoopUpdatesACarriedValue) {
  const auto loop = Make(R"(
    (float[4, 4] start, int64 trips, float[1, 4] row) => (float[4, 4] end) {
      end = Loop(trips, , start) <body = b (int64 i, bool c, float[4, 4] x) => (bool c, float[4, 4] y) {
        shape = Constant<value = int64[2] {1, 1}>()
        at = Reshape(i, shape)
        whole = Floor(row)
        y = ScatterND(x, at, whole)
      }>
    })");
  ASSERT_OK(loop->Run({{view, ViewOf(Ints({}, {3})), ViewOf(Rows({8.5}))}}, {outputs.data(), 1}));
  EXPECT_THAT(Download(outputs[0]), TensorEq(Rows({8, 8, 8, 3})));
  EXPECT_THAT(Download(cache), TensorEq(before));
}

TEST(InPlaceWeights, AreCopiedBeforeTheyAreUpdated) {
  Graph graph = ParseGraph(R"(
    (int64[1, 1] at, float[1, 4] row) => (float[4, 4] next) <float w = {0.0}> {
      next = ScatterND(w, at, row)
    })");
  graph.values[FindValue(graph, "w")].data = Rows({0, 1, 2, 3});
  ASSERT_OK_AND_ASSIGN(const auto session, Open(graph));
  EXPECT_THAT(RunOn(*session, {Ints({1, 1}, {1}), Rows({9})}), Gives(Rows({0, 9, 2, 3})));
  EXPECT_THAT(RunOn(*session, {Ints({1, 1}, {3}), Rows({8})}), Gives(Rows({0, 1, 2, 8})));
}

}  // namespace
}  // namespace subjit
