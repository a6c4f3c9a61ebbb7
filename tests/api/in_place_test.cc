// Donation, destinations, state and cancellation, through the public API.

#include <array>
#include <cstdint>
#include <latch>
#include <stop_token>
#include <thread>
#include <vector>

#include "tests/api/helpers.h"

namespace subjit {
namespace {

using testing::ElementsAre;

// next = cache with `value` at `at`, and total = its sum
Graph Update() {
  Graph graph;
  const ValueId cache = graph.AddInput("cache", kFloat, {4});
  const ValueId at = graph.AddInput("at", DTypeOf<int64_t>(), {1});
  const ValueId value = graph.AddInput("value", kFloat, {1});
  const ValueId next = graph.Apply("ScatterElements", {cache, at, value});
  graph.AddOutput(next);
  graph.AddOutput(graph.Apply("ReduceSum", {next}));
  return graph;
}

class InPlaceTest : public testing::Test {
 protected:
  const Session session{Update()};
  const std::array<int64_t, 1> one = {1};
  const std::array<int64_t, 1> four = {4};
  std::array<float, 4> elements = {1, 2, 3, 4};
  float total = 0;
  const float nine = 9;
  const DLTensor cache = View(elements.data(), four);
  const DLTensor sum = View(&total, one);
  const DLTensor at = View(one.data(), one);
  const DLTensor value = View(&nine, one);
  const std::array<int32_t, 1> first = {0};
  Context context;
};

TEST_F(InPlaceTest, AnOutputTakesADonatedArgumentWithoutAskingTheAllocator) {
  const Launch launch(session.graph(), 0);
  std::vector<size_t> asked;
  const auto allocate = [&](size_t output, const DLTensor& /*type*/) {
    asked.push_back(output);
    return &total;
  };
  context.SetAllocator(allocate);
  context.Donate(first);
  EXPECT_EQ(launch.Run({cache, at, value}, context).at(0).data(), elements.data());
  EXPECT_THAT(elements, ElementsAre(1, 9, 3, 4));
  EXPECT_THAT(asked, ElementsAre(1));
  EXPECT_EQ(total, 17);
}

TEST_F(InPlaceTest, SomeOutputsHaveDestinations) {
  const std::array<const DLTensor*, 2> destinations = {nullptr, &sum};
  context.SetDestinations(destinations);
  const std::vector<Tensor> outputs = session.Run({cache, at, value}, context);
  EXPECT_THAT(Floats(outputs.at(0)), ElementsAre(1, 9, 3, 4));
  EXPECT_EQ(outputs.at(1).data(), &total);
  EXPECT_EQ(total, 17);
  EXPECT_THAT(elements, ElementsAre(1, 2, 3, 4));
}

TEST_F(InPlaceTest, ASessionRunsIntoTheHostsTensors) {
  session.RunInto({cache, at, value}, {cache, sum});
  EXPECT_THAT(elements, ElementsAre(1, 9, 3, 4));
  EXPECT_EQ(total, 17);
  EXPECT_THAT(([&] { session.RunInto({cache, at, value}, {cache}); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "got 1 outputs"));
}

TEST_F(InPlaceTest, RefusesABadContext) {
  const auto run_with = [&](auto change) {
    return [this, change] {
      Context changed;
      change(changed);
      session.Run({cache, at, value}, changed);
    };
  };
  EXPECT_THAT(run_with([](Context& c) { c.donated_count = 1; }),
              Fails(SUBJIT_INVALID_ARGUMENT, "`donated` is null"));
  EXPECT_THAT(run_with([](Context& c) { c.destination_count = 2; }),
              Fails(SUBJIT_INVALID_ARGUMENT, "`destinations` is null"));
  EXPECT_THAT(run_with([](Context& c) { c.completion = static_cast<subjit_completion>(3); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "not a subjit_completion"));
  EXPECT_THAT(run_with([](Context& c) { c.scratch_bytes = 16; }),
              Fails(SUBJIT_INVALID_ARGUMENT, "`scratch` is null"));
  alignas(16) std::array<char, 32> block = {};
  EXPECT_THAT(run_with([&](Context& c) { c.SetScratch(&block[1], 16); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "aligned to 16 bytes"));
  DLTensor bad = sum;
  bad.ndim = -1;
  const std::array<const DLTensor*, 2> destinations = {nullptr, &bad};
  EXPECT_THAT(run_with([&](Context& c) { c.SetDestinations(destinations); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "destination 1: the rank is -1"));
}

TEST_F(InPlaceTest, AStateKeepsACacheAndOutlivesItsSession) {
  State state(Session(Update()), {{.input = 0, .output = 0}});
  EXPECT_THAT(([&] { state.Run({at, value}); }), Fails(SUBJIT_FAILED_PRECONDITION, "set it first"));
  state.Set(0, cache);
  EXPECT_THAT(Floats(state.Run({at, value}).at(0)), ElementsAre(17));
  const int64_t last = 3;
  EXPECT_THAT(Floats(state.Run({View(&last, one), value}).at(0)), ElementsAre(22));
  EXPECT_THAT(Floats(state.Get(0)), ElementsAre(1, 9, 3, 9));
  EXPECT_THAT(elements, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT([&] { state.Get(1); }, Fails(SUBJIT_OUT_OF_RANGE, "there is no pair 1"));
}

TEST_F(InPlaceTest, ARunThatIsCancelledBeforehandWritesNothing) {
  const std::stop_source source;
  const std::stop_token token = source.get_token();
  context.SetStopToken(token);
  context.Donate(first);
  source.request_stop();
  EXPECT_THAT(([&] { session.Run({cache, at, value}, context); }),
              Fails(SUBJIT_CANCELLED, "cancel"));
  EXPECT_THAT(elements, ElementsAre(1, 2, 3, 4));
}

TEST(Cancellation, AnotherThreadStopsAnEndlessLoop) {
  Graph body;
  body.AddInput("i", DTypeOf<int64_t>(), {});
  body.AddOutput(body.AddInput("go_on", kBool, {}));
  body.AddOutput(body.Apply("Neg", {body.AddInput("carried", kFloat, {})}));
  Graph graph;
  const ValueId trips = graph.AddInput("trips", DTypeOf<int64_t>(), {});
  const ValueId x = graph.AddInput("x", kFloat, {});
  graph.AddOutput(graph.Apply("Loop", {trips, SUBJIT_NO_VALUE, x}, {{"body", GraphView(body)}}));
  const Session session(graph);
  const float start = 2;

  std::latch started(1);
  std::jthread runner([&](const std::stop_token& token) {
    Context context;
    context.SetStopToken(token);
    const Context stoppable = context;
    int checks = 0;
    const auto announce = [&] {
      if (++checks == 10) started.count_down();
      detail::Check(stoppable.interrupt(stoppable.interrupter));
    };
    context.SetInterrupt(announce);
    const int64_t endless = INT64_MAX;
    EXPECT_THAT(([&] { session.Run({View(&endless, {}), View(&start, {})}, context); }),
                Fails(SUBJIT_CANCELLED, "(Loop)"));
  });
  started.wait();
  runner.request_stop();
  runner.join();
  const int64_t three = 3;
  EXPECT_THAT(Floats(session.Run({View(&three, {}), View(&start, {})}).at(0)), ElementsAre(-2));
}

}  // namespace
}  // namespace subjit
