// Updates a cache in place, in three ways. docs/embedding.md walks through it.

#include <array>
#include <cstdint>
#include <cstdio>
#include <subjit/subjit.hpp>
#include <vector>

int main() try {
  subjit::Graph graph;
  const subjit::ValueId past = graph.AddInput("cache", subjit::DTypeOf<float>(), {"rows"});
  const subjit::ValueId index = graph.AddInput("at", subjit::DTypeOf<int64_t>(), {1});
  const subjit::ValueId update = graph.AddInput("value", subjit::DTypeOf<float>(), {1});
  graph.AddOutput(graph.Apply("ScatterElements", {past, index, update}));
  const subjit::Session session(graph);

  std::array<float, 4> elements = {};
  int64_t position = 0;
  const float seven = 7;
  const std::array<int64_t, 1> rows = {4};
  const std::array<int64_t, 1> one = {1};
  const DLTensor cache = subjit::View(elements.data(), rows);
  const DLTensor at = subjit::View(&position, one);
  const DLTensor value = subjit::View(&seven, one);

  session.RunInto({cache, at, value}, {cache});

  position = 1;
  const std::array<int32_t, 1> donated = {0};
  subjit::Context context;
  context.Donate(donated);
  const std::vector<subjit::Tensor> next = session.Run({cache, at, value}, context);

  position = 3;
  subjit::State state(session, {{.input = 0, .output = 0}});
  state.Set(0, next[0]);
  state.Run({at, value});
  const subjit::Tensor copy = state.Get(0);

  for (const float element : copy.elements<float>()) std::printf("%g ", element);  // 7 7 0 7
  std::printf("\n");
} catch (const subjit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
