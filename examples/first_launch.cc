// From nothing to a first launch. docs/embedding.md walks through it.

#include <array>
#include <cstdio>
#include <subjit/subjit.hpp>

int main() try {
  subjit::Graph graph;
  const subjit::ValueId x = graph.AddInput("x", subjit::DTypeOf<float>(), {"rows", 2});
  const subjit::ValueId y = graph.AddInput("y", subjit::DTypeOf<float>(), {2});
  graph.AddOutput(graph.Apply("Relu", {graph.Apply("Add", {x, y})}));

  const subjit::Graph partitioned = graph.Partition();
  const subjit::Node node = partitioned.node(0);
  const subjit::Launch launch(node.compilation_key);

  const std::array<float, 4> matrix = {1, 2, 3, 4};
  const std::array<float, 2> row = {-2, 10};
  std::array<float, 4> result = {};
  launch.RunInto({subjit::View(matrix.data(), {2, 2}), subjit::View(row.data(), {2})},
                 {subjit::View(result.data(), {2, 2})});
  std::printf("%g %g %g %g\n", result[0], result[1], result[2], result[3]);  // 0 12 1 14
} catch (const subjit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
