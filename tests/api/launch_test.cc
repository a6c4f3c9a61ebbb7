#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/api/helpers.h"

namespace subjit {
namespace {

using testing::Each;
using testing::ElementsAre;

class LaunchTest : public testing::Test {
 protected:
  Launch Bound() const {
    Launch launch(graph.node(0).compilation_key);
    launch.BindBorrowed(bias_input, View(bias.data(), {2}));
    return launch;
  }

  const Graph graph = BiasRelu().Partition();
  const size_t bias_input = graph.value(graph.node(0).inputs[0]).name == "w" ? 0 : 1;
  const std::array<float, 2> bias = {-2, 10};
  const std::array<int64_t, 2> shape = {2, 2};
  std::array<float, 4> elements = {1, 2, 3, 4};
  const DLTensor x = View(elements.data(), shape);
};

TEST_F(LaunchTest, AllocatesOutputsThatOutliveIt) {
  EXPECT_EQ(Bound().argument_inputs().size(), 1);
  const std::vector<Tensor> outputs = Bound().Run({x});
  EXPECT_THAT(Floats(outputs.at(0)), ElementsAre(0, 12, 1, 14));
}

TEST_F(LaunchTest, WritesIntoAnOutputThatIsAlsoTheArgument) {
  Bound().RunInto({x}, {x});
  EXPECT_THAT(elements, ElementsAre(0, 12, 1, 14));
}

TEST_F(LaunchTest, ReadsStridedArguments) {
  std::array<int64_t, 2> strides = {-1, 2};
  DLTensor view = x;
  view.strides = strides.data();
  view.byte_offset = sizeof(float);
  EXPECT_THAT(Floats(Bound().Run({view}).at(0)), ElementsAre(0, 14, 0, 13));
}

TEST_F(LaunchTest, InfersOutputsWithoutData) {
  const std::vector<Tensor> types = Bound().Infer({View(nullptr, kFloat, {5, 2})});
  EXPECT_TRUE(SameDType(types.at(0).dtype(), kFloat));
  EXPECT_THAT(std::vector(types[0].shape().begin(), types[0].shape().end()), ElementsAre(5, 2));
  EXPECT_EQ(types[0].data(), nullptr);
}

TEST_F(LaunchTest, RefusesMistakes) {
  const std::array<int32_t, 4> integers = {};
  EXPECT_THAT([] { Launch("nonsense"); }, Fails(SUBJIT_INVALID_ARGUMENT, "nonsense"));
  EXPECT_THAT([] { Launch(std::string(64, '0')); }, Fails(SUBJIT_NOT_FOUND, "00000000"));
  EXPECT_THAT([] { Launch(Chain(), 0); }, Fails(SUBJIT_INVALID_ARGUMENT, "Launch"));
  EXPECT_THAT([&] { Launch(graph, 0).Run({x}); }, Fails(SUBJIT_FAILED_PRECONDITION, "\"w\""));
  EXPECT_THROW(Bound().BindBorrowed(1 - bias_input, x), Error);
  EXPECT_THROW(Bound().BindBorrowed((size_t{1} << 32) + bias_input, View(bias.data(), {2})), Error);
  EXPECT_THAT(([&] { Bound().Run({View(integers.data(), shape)}); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "int32"));
  EXPECT_THAT(([&] { Bound().RunInto({x}, {View(elements.data(), {4})}); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "float32[2,2]"));
}

TEST_F(LaunchTest, ReleasesABoundTensorOnceWhateverHappens) {
  int releases = 0;
  const std::array<float, 2> other = {1, 1};
  const std::array<int64_t, 1> two = {2};
  DLManagedTensor managed = {View(other.data(), two), &releases, [](DLManagedTensor* self) {
                               ++*static_cast<int*>(self->manager_ctx);
                             }};
  std::optional<Launch> launch = Bound();
  EXPECT_THAT(Floats(launch->Run({x}).at(0)), ElementsAre(0, 12, 1, 14));
  launch->Bind(bias_input, Tensor(&managed));
  EXPECT_THAT(Floats(launch->Run({x}).at(0)), ElementsAre(2, 3, 4, 5));
  EXPECT_EQ(releases, 0);
  EXPECT_THROW(launch->Bind(99, Tensor(&managed)), Error);
  EXPECT_EQ(releases, 1);
  launch.reset();
  EXPECT_EQ(releases, 2);
  subjit_status_destroy(subjit_launch_bind(nullptr, 0, &managed));
  EXPECT_EQ(releases, 3);
}

TEST_F(LaunchTest, UsesTheHostsAllocator) {
  std::vector<float> memory;
  const auto allocate = [&](size_t output, const DLTensor& type) {
    EXPECT_EQ(output, 0);
    memory.resize(type.shape[0] * type.shape[1]);
    return memory.data();
  };
  Context context;
  context.SetAllocator(allocate);
  const std::vector<Tensor> outputs = Bound().Run({x}, context);
  EXPECT_EQ(outputs.at(0).data(), memory.data());
  EXPECT_THAT(memory, ElementsAre(0, 12, 1, 14));

  const auto give_nothing = [](size_t, const DLTensor&) { return nullptr; };
  context.SetAllocator(give_nothing);
  EXPECT_THAT([&] { Bound().Run({x}, context); }, Fails(SUBJIT_RESOURCE_EXHAUSTED, "no memory"));
  EXPECT_EQ(Bound().Run({View(nullptr, kFloat, {0, 2})}, context).at(0).size(), 0);

  const auto fail = [](size_t, const DLTensor&) -> void* { throw std::runtime_error("mine"); };
  context.SetAllocator(fail);
  EXPECT_THAT([&] { Bound().Run({x}, context); }, Fails(SUBJIT_UNKNOWN, "mine"));
}

TEST_F(LaunchTest, UsesTheHostsThreads) {
  int64_t tasks = 0;
  const auto backwards = [&](int64_t count, subjit_task task, void* state) {
    tasks += count;
    while (count > 0) task(state, --count);
  };
  Context context;
  context.SetThreadPool(4, backwards);
  const std::vector<float> large(1 << 21, 3);
  const std::vector<float> y = Floats(Bound().Run({View(large.data(), {1 << 20, 2})}, context)[0]);
  EXPECT_GT(tasks, 1);
  EXPECT_EQ(std::count(y.begin(), y.end(), 1), 1 << 20);
  EXPECT_EQ(std::count(y.begin(), y.end(), 13), 1 << 20);

  context.thread_count = 0;
  EXPECT_THAT([&] { Bound().Run({x}, context); }, Fails(SUBJIT_INVALID_ARGUMENT, "thread_count"));
}

TEST_F(LaunchTest, TakesAThreadCountForOneCall) {
  Context context;
  context.thread_count = 3;
  EXPECT_THAT(Floats(Bound().Run({x}, context).at(0)), ElementsAre(0, 12, 1, 14));
  for (const int32_t count : {-1, 1 << 20}) {
    context.thread_count = count;
    EXPECT_THAT([&] { Bound().Run({x}, context); }, Fails(SUBJIT_INVALID_ARGUMENT, "thread_count"));
  }
}

TEST_F(LaunchTest, TracesAKernelAndThenReleasesItsArgument) {
  using Events = std::vector<std::string>;
  Events events;
  Context context;
  context.tracer = context.releaser = &events;
  context.trace = [](void* all, const char* nodes) {
    static_cast<Events*>(all)->emplace_back(nodes != nullptr ? "begin" : "end");
  };
  context.release = [](void* all, size_t argument) {
    static_cast<Events*>(all)->push_back("release " + std::to_string(argument));
  };
  EXPECT_THAT(Floats(Bound().Run({x}, context).at(0)), ElementsAre(0, 12, 1, 14));
  EXPECT_THAT(events, ElementsAre("begin", "end", "release 0"));
}

TEST_F(LaunchTest, RunsFromManyThreadsAtOnce) {
  const Launch launch = Bound();
  std::vector<std::vector<float>> results(4);
  {
    std::vector<std::jthread> threads;
    for (std::vector<float>& result : results) {
      threads.emplace_back([&] { result = Floats(launch.Run({x}).at(0)); });
    }
  }
  EXPECT_THAT(results, Each(ElementsAre(0, 12, 1, 14)));
}

TEST_F(LaunchTest, ANodesLaunchKeepsTheConstantsOfItsGraph) {
  const Launch launch(Chain().Partition(), 0);
  EXPECT_THAT(Floats(launch.Run({x}).at(0)), ElementsAre(-2, -6, -6, -12));
}

TEST_F(LaunchTest, CompilingIsLoggedAndCounted) {
  Graph fresh;
  fresh.AddOutput(fresh.Apply("Ceil", {fresh.AddInput("x", kFloat, {2, 2})}));
  const Launch launch(fresh.Partition(), 0, {{"disk_cache", "false"}});
  std::vector<subjit_log_level> levels;
  const auto log = [&](subjit_log_level level, const char*) { levels.push_back(level); };
  Context context;
  context.SetLog(log);

  const double before = Counters().at("kernels_compiled");
  launch.Run({x}, context);
  launch.Run({x}, context);
  EXPECT_EQ(Counters().at("kernels_compiled"), before + 1);
  EXPECT_THAT(levels, testing::Contains(SUBJIT_LOG_INFO));
}

}  // namespace
}  // namespace subjit
