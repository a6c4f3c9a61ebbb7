// Counted loops, on the device that SUBJIT_DEVICE names.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cache/counters.h"
#include "graph/onnx_export.h"
#include "graph/onnx_import.h"
#include "runtime/device/interrupt.h"
#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

using testing::HasSubstr;
using testing::Not;

// Around the sizes of a GPU's graphs. Those are built at their second use, so some come twice.
constexpr int64_t kLengths[] = {0, 1, 2, 3, 7, 63, 64, 65, 131, 7, 131, 2};

// Rows of 12 bytes are not aligned for vectors, and the two states trade places.
constexpr char kFibonacci[] = R"(
  (int32[3] a, int32[3] b, int32[T, 3] x) => (int32[3] c, int32[3] d, int32[T, 3] y) {
    c, d, y = Scan(a, b, x) <num_scan_inputs = 1,
        body = f (int32[3] p, int32[3] q, int32[3] v) => (int32[3] q, int32[3] r, int32[3] p) {
      s = Add(p, q)
      r = Add(s, v)
    }>
  })";

Tensor Integers(const Shape& shape, uint32_t seed) {
  return RandomTensor(DType::kInt32, shape, seed, -3, 4);
}

void ExpectFibonacci(const Session& session, int64_t length) {
  const Tensors inputs = {Integers({3}, 1), Integers({3}, 2), Integers({length, 3}, length)};
  std::vector<int64_t> series;
  for (int64_t i = 0; i < 6; ++i) series.push_back(inputs[i / 3].GetInt(i % 3));
  for (int64_t i = 0; i < 3 * length; ++i) {
    series.push_back(static_cast<int32_t>(series[i] + series[i + 3] + inputs[2].GetInt(i)));
  }
  const auto part = [&](const Shape& shape, int64_t row) {
    const auto first = series.begin() + 3 * row;
    return Ints(shape, {first, first + ElementCount(shape)}, DType::kInt32);
  };
  EXPECT_THAT(RunOn(session, inputs),
              Gives(part({3}, length), part({3}, length + 1), part({length, 3}, 0)))
      << length << " steps";
}

// With the Scan on the host, which launches its body for each step.
void ExpectAsOnTheHost(const Graph& graph, const Tensors& inputs) {
  ASSERT_OK_AND_ASSIGN(const auto compiled, Open(graph));
  ASSERT_OK_AND_ASSIGN(const auto denied, Open(graph, {"Scan"}));
  EXPECT_EQ(compiled->counts().host_ops, 0);
  ASSERT_OK_AND_ASSIGN(const Tensors want, RunOn(*denied, inputs));
  for (int run = 0; run < 3; ++run) EXPECT_THAT(RunOn(*compiled, inputs), GivesAll(want));
}

// The lines of an explanation that list the steps of the loop.
std::string RepeatedSteps(const Graph& graph, const Tensors& inputs) {
  const std::string text = Open(graph).value()->Explain(ViewsOf(inputs)).value();
  std::string steps;
  for (size_t at = 0; (at = text.find(" times: ", at + 1)) != text.npos;) {
    steps += text.substr(at, text.find('\n', at) + 1 - at);
  }
  return steps;
}

TEST(CountedLoop, RunsEveryLength) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kFibonacci)));
  EXPECT_EQ(session->counts().host_ops, 0);
  for (const int64_t length : kLengths) ExpectFibonacci(*session, length);
}

TEST(CountedLoop, RunsOnManyThreadsAtOnce) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kFibonacci)));
  std::vector<std::jthread> threads;
  for (const int64_t length : {70, 70, 71}) {
    threads.emplace_back([&, length] {
      for (int run = 0; run < 4; ++run) ExpectFibonacci(*session, length);
    });
  }
}

TEST(CountedLoop, ANewLengthIsNotPlanned) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kFibonacci)));
  ExpectFibonacci(*session, 140);
  const double planned = ReadCounter(Counter::kProgramsPlanned);
  for (const int64_t length : {141, 130, 250}) ExpectFibonacci(*session, length);
  EXPECT_EQ(ReadCounter(Counter::kProgramsPlanned), planned);
}

TEST(CountedLoop, AProgramDoesNotGrowWithItsSteps) {
  const Graph graph = ParseGraph(R"(
    (float[T, 2, 4] x, float[2, 32, 4] w, float[2, 32, 8] r) => (float[] y) {
      y = LSTM<hidden_size = 8, direction = "bidirectional">(x, w, r)
    })");
  ASSERT_OK_AND_ASSIGN(const auto session, Open(graph));
  const auto size_for = [&](int64_t length) {
    const Shape shapes[] = {{length, 2, 4}, {2, 32, 4}, {2, 32, 8}};
    std::vector<TensorView> inputs;
    for (const Shape& shape : shapes) inputs.push_back({DType::kFloat32, shape});
    const std::string text = session->Explain(inputs).value();
    const size_t end = text.find(" per run");
    const size_t begin = text.rfind(": ", end);
    return text.substr(begin, end - begin);
  };
  EXPECT_THAT(size_for(10), HasSubstr(" calls"));
  EXPECT_EQ(size_for(100'000), size_for(10));
}

TEST(CountedLoop, DumpsShowItsBodyAndItsSlices) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kFibonacci)));
  const Tensors inputs = {Integers({3}, 1), Integers({3}, 2), Integers({9, 3}, 3)};
  const std::string text = session->Explain(ViewsOf(inputs), {.dump_after = "all"}).value();
  for (const char* part : {"loop count=9? states=2 sequences=1", "    %2: int32[3] = parameter 2",
                           "next state of #", "row of #", "9 times, kernel"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
}

TEST(CountedLoop, AStepOfABidirectionalLstmIsTwoKernels) {
  const Graph graph = ParseGraph(R"(
    (float16[5, 32, 64] x, float16[2, 256, 64] w, float16[2, 256, 64] r) => (float16[] y) {
      y = LSTM<hidden_size = 64, direction = "bidirectional">(x, w, r)
    })");
  const Tensor weight = RandomTensor(DType::kFloat16, {2, 256, 64}, 1);
  const Tensor x = RandomTensor(DType::kFloat16, {5, 32, 64}, 2);
  EXPECT_EQ(std::ranges::count(RepeatedSteps(graph, {x, weight, weight}), '\n'), 2);
}

TEST(CountedLoop, ProductsOfTheInputLeaveTheLoop) {
  const Graph graph = ParseGraph(R"(
    (int32[2, 5] h, int32[T, 2] ids, int32[7, 6] table, int32[6, 5] w, int32[2, 2] mix)
        => (int32[] last, int32[] y) {
      last, y = Scan(h, ids) <num_scan_inputs = 1,
          body = b (int32[] s, int32[] id) => (int32[] t, int32[] m) <int64[1] one = {1}> {
        e = Gather(table, id)
        total = ReduceSum(e, one)
        c = Sub(e, total)
        n = Neg(w)
        p = MatMul(c, n)
        m = MatMul(mix, p)
        t = Sub(m, s)
      }>
    })");
  const Tensors inputs = {Integers({2, 5}, 1), Integers({9, 2}, 2), Integers({7, 6}, 3),
                          Integers({6, 5}, 4), Integers({2, 2}, 5)};
  ExpectAsOnTheHost(graph, inputs);
  EXPECT_THAT(RepeatedSteps(graph, inputs), HasSubstr("map"));
  EXPECT_THAT(RepeatedSteps(graph, inputs), Not(HasSubstr("contraction")));
}

TEST(CountedLoop, UpdatesPartOfAValueAfreshInEachStep) {
  ExpectAsOnTheHost(ParseGraph(R"(
    (int32[4] h, int32[T, 1] at, int32[4] base) => (int32[] last, int32[] y) {
      last, y = Scan(h, at) <num_scan_inputs = 1,
          body = b (int32[] s, int32[] i) => (int32[] t, int32[] all) {
        u = ScatterElements<reduction = "add">(base, i, i)
        t = Add(s, u)
        all = Concat<axis = 0>(base, t, i, base, u)
      }>
    })"),
                    {Integers({4}, 1), Integers({9, 1}, 2), Integers({4}, 3)});
}

TEST(CountedLoop, TakesEmptyTensorsAndValuesThatNeverChange) {
  ExpectAsOnTheHost(ParseGraph(R"(
    (int32[0] none, int32[2] h, int32[T, 0] x, int32[2] k)
        => (int32[] a, int32[] b, int32[] c, int32[] d) {
      a, b, c, unread, d = Scan(none, h, x) <num_scan_inputs = 1,
          body = f (int32[] e, int32[] s, int32[] v) => (int32[] e, int32[] s, int32[] v, int32[] n, int32[] m) {
        n = Neg(s)
        m = Neg(k)
      }>
    })"),
                    {Integers({0}, 1), Integers({2}, 2), Integers({5, 0}, 3), Integers({2}, 4)});
}

// A weight in the body, a constant shape from outside, and a shape that follows from an input's.
constexpr char kCapturing[] = R"(
  (int32[N, 2] h, int32[T, N] x) => (int32[] last) <int64[2] column = {-1, 1}> {
    shape = Shape(h)
    last = Scan(h, x) <num_scan_inputs = 1,
        body = b (int32[] s, int32[] v) => (int32[] t) <int32[2, 2] w = {1, 2, -1, 0}> {
      c = Reshape(v, column)
      e = Expand(c, shape)
      p = MatMul(s, w)
      t = Add(p, e)
    }>
  })";

TEST(CountedLoop, CapturesWeightsAndShapes) {
  for (const int64_t rows : {3, 4}) {
    ExpectAsOnTheHost(ParseGraph(kCapturing), {Integers({rows, 2}, 1), Integers({6, rows}, 2)});
  }
}

TEST(CountedLoop, ASavedPartitionRunsIt) {
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kCapturing)));
  ASSERT_OK_AND_ASSIGN(const Graph loaded, ParseOnnx(SerializeOnnx(session->graph()).value()));
  ASSERT_OK_AND_ASSIGN(const auto again, Open(loaded));
  EXPECT_EQ(again->counts().host_ops, 0);
  const Tensors inputs = {Integers({3, 2}, 1), Integers({6, 3}, 2)};
  EXPECT_THAT(RunOn(*again, inputs), GivesAll(RunOn(*session, inputs).value()));
}

TEST(CountedLoop, ErrorsNameTheScan) {
  const auto run = [](const std::string& nodes, const Tensor& x, const Tensor& z) {
    return RunText(absl::StrCat(R"((int32[3] h, int32[T, K] x, int32[U] z) => (int32[] y) {
                                     y = Scan(h, x, z) <num_scan_inputs = 2,
                                       body = b (int32[] s, int32[] v, int32[] u) => (int32[] t) {)",
                                nodes, "}> }"),
                   {Integers({3}, 1), x, z});
  };
  const Tensor x = Ints({2, 3}, {0, 1, 2, 0, 3, 0}, DType::kInt32);
  const Tensor z = Integers({2}, 2);
  for (const auto& [result, message] :
       {std::pair(run("t = Gather(s, v)", x, z), "out of range"),
        {run("t = Add(s, v)", x, Integers({3}, 2)), "the lengths 2 and 3"},
        {run("t = Add(s, v)", Integers({2, 2}, 1), z), "(Add): the shapes"},
        {run("t = Concat<axis = 0>(s, v)", x, z), "int32[3] before a step and int32[6] after"}}) {
    EXPECT_THAT(result, FailsWith("(Scan)"));
    EXPECT_THAT(result, FailsWith(message));
  }
}

TEST(CountedLoop, CanBeInterruptedBetweenSteps) {
  struct AfterSome final : Interrupt {
    absl::Status Check() override {
      return --left < 0 ? absl::CancelledError("stopped") : absl::OkStatus();
    }
    int left = 12;
  } interrupt;
  ASSERT_OK_AND_ASSIGN(const auto session, Open(ParseGraph(kFibonacci)));
  const Tensors inputs = {Integers({3}, 1), Integers({3}, 2), Integers({5000, 3}, 3)};
  std::vector<OwnedTensor> outputs(3);
  EXPECT_THAT(session->Run(ViewsOf(inputs), outputs, {.interrupt = &interrupt}),
              FailsWith("stopped"));
  ExpectFibonacci(*session, 9);
}

}  // namespace
}  // namespace subjit
