#include <array>
#include <vector>

#include "tests/api/helpers.h"

namespace subjit {
namespace {

using testing::ElementsAre;

TEST(GradientsTest, OfALaunchsArgumentAndOfItsBoundWeight) {
  const Graph graph = BiasRelu().Partition();
  const int32_t bias_input = graph.value(graph.node(0).inputs[0]).name == "w" ? 0 : 1;
  const std::array<float, 2> bias = {-2, 10};
  const std::array<float, 4> elements = {1, 2, 3, 4};
  const std::array<float, 4> cotangent = {5, 6, 7, 8};
  const std::array<int64_t, 2> shape = {2, 2};
  const DLTensor x = View(elements.data(), shape);
  Launch launch(graph.node(0).compilation_key);
  launch.BindBorrowed(bias_input, View(bias.data(), {2}));

  const Launch forward = launch.Forward({1 - bias_input, bias_input}, {x});
  const std::vector<Tensor> results = forward.Run({x});
  EXPECT_THAT(Floats(results.at(0)), ElementsAre(0, 12, 1, 14));
  std::vector<DLTensor> arguments = {x};
  arguments.insert(arguments.end(), results.begin() + 1, results.end());
  arguments.push_back(View(cotangent.data(), shape));
  const std::vector<Tensor> gradients = forward.Backward({0}).Run(arguments);
  EXPECT_THAT(Floats(gradients.at(0)), ElementsAre(0, 6, 7, 8));
  EXPECT_THAT(Floats(gradients.at(1)), ElementsAre(7, 14));

  EXPECT_THROW(launch.Forward({2}, {x}), Error);
  EXPECT_THROW(launch.Backward({0}), Error);
  EXPECT_THROW(forward.Backward({9}), Error);
}

}  // namespace
}  // namespace subjit
