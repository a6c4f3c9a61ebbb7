// Runs that update in place give the very bits of plain runs, over random graphs of updates.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "runtime/session/session_state.h"
#include "tests/runtime/session_fixture.h"

namespace subjit {
namespace {

constexpr int kGraphs = 40;
constexpr int kGraphsOnGpu = 10;  // The emulator compiles each kernel with a C++ compiler.
constexpr int kCaches = 2;        // The first inputs, which the first outputs stand for.
constexpr int kTensorScatterOpset = 24;

// Each makes the cache $0 from the caches $1 and $2. The inputs `rows` and `write` pick two rows.
constexpr const char* kUpdates[] = {
    "$0 = ScatterND($1, rows, new)",
    "$0 = ScatterND<reduction = \"add\">($1, rows, new)",
    "$0_read = GatherND($2, others) $0 = ScatterND($1, rows, $0_read)",
    "$0_read = GatherND($1, others) $0_new = Mul($0_read, new) $0 = ScatterND($1, rows, $0_new)",
    "$0_new = Mul($1, $2) $0 = ScatterElements<axis = 0>($1, order, $0_new)",
    "$0 = ScatterElements<axis = 0>($1, order, $2)",
    "$0 = ScatterElements<axis = 0, reduction = \"max\">($1, order, $1)",
    R"($0_past = Unsqueeze($1, zero) $0_new = Unsqueeze(new, zero)
       $0_present = TensorScatter($0_past, $0_new, write) $0 = Squeeze($0_present, zero))",
    "$0 = Add($1, $2)",
    "$0_step = Mul($2, half) $0 = Sub($1, $0_step)",
    "$0_turned = Transpose($2) $0 = Add($1, $0_turned)",
    "$0_sum = ReduceSum($2, zero) $0 = Sub($1, $0_sum)",
    "$0_product = MatMul($1, $2) $0 = Add($1, $0_product)",
    "$0 = Floor($1)",
    "$0_flat = Reshape($1, flat) $0_whole = Floor($0_flat) $0 = Reshape($0_whole, square)",
    "$0 = Identity($1)",
};

class Trial {
 public:
  explicit Trial(uint32_t seed) : random_(seed) {}

  int Below(size_t count) { return static_cast<int>(random_() % count); }

  // Any value may be an output: an old one, an input, or one that is an output already.
  std::string Text() {
    std::vector<std::string> caches = {"a", "b"};
    const auto recent = [&] { return caches[caches.size() - 1 - Below(2)]; };
    const auto any = [&] { return caches[Below(caches.size())]; };
    std::string nodes;
    for (int i = 0, count = 1 + Below(5); i < count; ++i) {
      const std::string first = Below(4) > 0 ? recent() : any();
      const std::string second = any();
      const char* const update = kUpdates[Below(std::size(kUpdates))];
      caches.push_back(absl::StrCat("v", i));
      absl::StrAppend(&nodes, absl::Substitute(update, caches.back(), first, second), "\n");
    }
    std::vector<std::string> outputs = {caches.back(), any()};
    if (Below(2) == 0) std::swap(outputs[0], outputs[1]);
    if (Below(3) == 0) outputs.push_back(any());
    return absl::StrCat(
        "(float[8, 8] a, float[8, 8] b, float[2, 8] new, int64[2, 1] rows, int64[2, 1] others,"
        " int64[8, 8] order, int64[1] write) => (float[8, 8] ",
        absl::StrJoin(outputs, ", float[8, 8] "),
        ") <int64[1] zero = {0}, int64[1] flat = {64}, int64[2] square = {8, 8},"
        " float half = {0.5}> {\n",
        nodes, "}");
  }

  Tensors Inputs() {
    const auto floats = [&](const Shape& shape) {
      return RandomTensor(DType::kFloat32, shape, random_(), -4, 4);
    };
    const int64_t row = Below(7);
    const int64_t shift = Below(8);
    std::vector<int64_t> order(64);
    for (int i = 0; i < 64; ++i) order[i] = (i / 8 * 3 + i + shift) % 8;
    return {floats({8, 8}),
            floats({8, 8}),
            floats({2, 8}),
            Ints({2, 1}, {row + 1, row}),
            Ints({2, 1}, {row, Below(8)}),
            Ints({8, 8}, order),
            Ints({1}, {row})};
  }

 private:
  std::mt19937 random_;
};

std::string Bits(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

// Donates some inputs, and gives some outputs a place: fresh memory, or a cache among the inputs.
// Returns how many outputs took a donated input.
int CheckPlacedRun(const Session& session, const Tensors& inputs, const Tensors& want,
                   Trial& trial) {
  std::vector<OwnedTensor> tensors;
  std::vector<int> donated;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    tensors.push_back(Upload(session, inputs[i]));
    if (trial.Below(3) > 0) donated.push_back(i);
  }
  for (size_t i = 0; i < want.size(); ++i) tensors.push_back(Upload(session, inputs[0]));
  std::vector<TensorView> views;
  for (const OwnedTensor& tensor : tensors) views.push_back(ViewOf(tensor));

  std::vector<const TensorView*> destinations;
  for (size_t i = 0; i < want.size(); ++i) {
    const TensorView* cache = &views[trial.Below(kCaches)];
    if (std::ranges::count(destinations, cache) > 0) cache = nullptr;
    const TensorView* const choices[] = {nullptr, nullptr, cache, &views[inputs.size() + i]};
    destinations.push_back(choices[trial.Below(std::size(choices))]);
  }
  std::vector<OwnedTensor> outputs(want.size());
  EXPECT_OK(session.Run(std::span(views).first(inputs.size()), outputs,
                        {.destinations = destinations, .donated = donated}));
  int taken = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(Bits(Download(outputs[i])) == Bits(want[i])) << "output " << i;
    EXPECT_EQ(std::ranges::count(outputs, outputs[i].data, &OwnedTensor::data), 1);
    if (destinations[i] != nullptr) {
      EXPECT_EQ(outputs[i].data.get(), destinations[i]->data);
    } else if (outputs[i].data.use_count() == 0) {
      ++taken;
    }
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (std::ranges::count(donated, i) + std::ranges::count(destinations, &views[i]) > 0) continue;
    EXPECT_TRUE(Bits(Download(views[i])) == Bits(inputs[i])) << "input " << i;
  }
  return taken;
}

void CheckState(const std::shared_ptr<const Session>& session, Tensors inputs) {
  ASSERT_OK_AND_ASSIGN(const auto state, SessionState::Create(session, {{0, 0}, {1, 1}}));
  for (int i = 0; i < kCaches; ++i) ASSERT_OK(state->Set(i, ViewOf(inputs[i])));
  for (int step = 0; step < 3; ++step) {
    ASSERT_OK_AND_ASSIGN(const Tensors want, RunOn(*session, inputs));
    std::vector<OwnedTensor> outputs(want.size() - kCaches);
    ASSERT_OK(state->Run(std::span<const TensorView>(ViewsOf(inputs)).subspan(kCaches), outputs));
    for (size_t i = 0; i < want.size(); ++i) {
      const Tensor got = Download(i < kCaches ? state->Get(i).value() : outputs[i - kCaches]);
      EXPECT_TRUE(Bits(got) == Bits(want[i])) << "output " << i << " of step " << step;
    }
    std::copy_n(want.begin(), kCaches, inputs.begin());
  }
}

TEST(RandomUpdates, InPlaceRunsGiveTheBitsOfPlainOnes) {
  Options reference;
  reference.reference = true;
  const int graphs = OptionsFromEnvironment()->device.is_gpu() ? kGraphsOnGpu : kGraphs;
  int taken = 0;
  for (int seed = 0; seed < graphs; ++seed) {
    Trial trial(seed);
    const std::string text = trial.Text();
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", text));
    const Graph graph = ParseGraph(text, kTensorScatterOpset);
    const std::vector<std::string> lists[] = {{}, {"Floor", "GatherND", "Mul", "Transpose"}};
    ASSERT_OK_AND_ASSIGN(const std::shared_ptr<const Session> session,
                         Open(graph, lists[seed % 2]));
    const Tensors inputs = trial.Inputs();
    ASSERT_OK_AND_ASSIGN(const Tensors want, RunOn(*session, inputs));

    // A plain run also updates its temporaries in place, which the evaluator never does.
    ASSERT_OK_AND_ASSIGN(const Tensors exact,
                         RunOn(*Session::Create(graph, reference).value(), inputs));
    for (size_t i = 0; i < want.size(); ++i) EXPECT_THAT(want[i], TensorNear(exact[i], 1e-4, 1e-4));

    for (int run = 0; run < 12; ++run) taken += CheckPlacedRun(*session, inputs, want, trial);
    CheckState(session, inputs);
  }
  EXPECT_GT(taken, graphs);
}

}  // namespace
}  // namespace subjit
