#include "passes/partition.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cache/subgraph_registry.h"
#include "graph/attributes.h"
#include "graph/onnx_export.h"
#include "graph/onnx_import.h"
#include "graph/validate.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"

namespace subjit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// "[Relu Neg] Floor [Add]": the ops in order, with those of each launch in brackets.
std::string Layout(const Graph& graph) {
  return absl::StrJoin(graph.nodes, " ", [](std::string* out, const GraphNode& node) {
    *out += IsLaunch(node) ? "[" + Layout(*LaunchBody(node)) + "]" : node.op_type;
  });
}

Graph Partitioned(const std::string& text, const PartitionOptions& options = {}) {
  return Partition(ParseGraph(text), options).value();
}

std::string LayoutOf(const std::string& text, const PartitionOptions& options = {}) {
  return Layout(Partitioned(text, options));
}

std::vector<std::string> NamesOf(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  return names;
}

constexpr char kChain[] =
    "(float[2] x) => (float[2] y) { a = Relu(x) b = Neg(a) c = Floor(b) y = Abs(c) dead = Exp(x) }";

TEST(Partition, MakesOneLaunchOfWhatTheOutputsNeed) {
  EXPECT_EQ(LayoutOf(kChain), "[Relu Neg Floor Abs]");
}

TEST(Partition, SaysWhyEachNodeStaysWithTheHost) {
  const auto not_third = [](const Graph& /*graph*/, int node) { return node != 2; };
  const std::pair<PartitionOptions, const char*> cases[] = {
      {{.deny_ops = {"Floor"}}, "deny_ops"},
      {{.allow_ops = {"Relu", "Neg", "Abs"}}, "allow_ops"},
      {{.predicate = not_third}, "predicate"}};
  for (const auto& [options, reason] : cases) {
    const Graph graph = Partitioned(kChain, options);
    ASSERT_EQ(Layout(graph), "[Relu Neg] Floor [Abs]");
    EXPECT_THAT(HostReason(graph.nodes[1]), HasSubstr(reason));
    EXPECT_EQ(HostReason(graph.nodes[0]), "");
  }
  const Graph small = Partitioned(kChain, {.deny_ops = {"Floor"}, .min_cluster_size = 2});
  ASSERT_EQ(Layout(small), "[Relu Neg] Floor Abs");
  EXPECT_THAT(HostReason(small.nodes[2]), HasSubstr("min_cluster_size"));

  const Graph foreign = Partitioned("(float x) => (int64[] y) { t = custom.Op(x) y = NonZero(t) }");
  EXPECT_THAT(HostReason(foreign.nodes[0]), HasSubstr("\"custom\" is not supported"));
  EXPECT_THAT(HostReason(foreign.nodes[1]), HasSubstr("depends on its data"));
}

TEST(Partition, RefusesAMalformedNode) {
  EXPECT_THAT(Partition(ParseGraph("(float x) => (float y) { y = Add(x) }")),
              FailsWith("\"y\" (Add): the number of inputs is 1"));
}

TEST(Partition, KeepsConvexClustersFromFormingACycle) {
  EXPECT_EQ(LayoutOf(R"(
    (float[1] x, float[1] y) => (float[1] c, float[1] d) {
      a = Relu(x) b = Neg(y) p = Floor(b) q = Floor(a) c = Add(a, p) d = Mul(b, q)
    })",
                     {.deny_ops = {"Floor"}}),
            "[Relu Neg] Floor Floor [Add Mul]");
}

TEST(Partition, FoldsShapesThatComeFromShapesOrFromAFewIntegers) {
  EXPECT_EQ(LayoutOf(R"(
    (float[N] x, int64[1] n) => (float[] y) {
      a = Relu(x) s = Shape(a) m = Div(s, n) t = Concat<axis = 0>(n, m) y = Reshape(a, t)
    })"),
            "[Relu Shape Div Concat Reshape]");
}

TEST(Partition, CutsOnceWhereAShapeComesFromComputedData) {
  EXPECT_EQ(LayoutOf(R"(
    (float[N] x) => (float[] z) {
      n = ArgMax(x) y = Expand(x, n) s = Shape(y) t = Concat<axis = 0>(n, s) z = Expand(y, t)
    })"),
            "[ArgMax] [Expand Shape Concat Expand]");
}

TEST(Partition, NeverBakesAWeightToLearnAShape) {
  Graph graph = ParseGraph(R"(
    (int64[1] token) => (float[] y) <float[1] table = {0.0}> {
      row = Gather(table, token) n = Cast<to = 7>(row) y = ConstantOfShape(n)
    })");
  ASSERT_OK_AND_ASSIGN(graph.values[FindValue(graph, "table")].data,
                       Tensor::Allocate(DType::kFloat32, {30000}));
  ASSERT_OK_AND_ASSIGN(const Graph partitioned, Partition(graph));
  EXPECT_EQ(Layout(partitioned), "[Gather Cast] [ConstantOfShape]");
  EXPECT_THAT(NamesOf(partitioned, partitioned.nodes[0].inputs), ElementsAre("table", "token"));
}

TEST(Partition, PreparesAWeightInTheLaunchThatReadsIt) {
  EXPECT_EQ(LayoutOf(R"(
    (float[1, 2] x) => (float[1, 1] y) <float[1, 2] w = {1.0, 2.0}> {
      n = Neg(w) t = Transpose(n) a = Relu(x) b = Floor(a) y = MatMul(b, t)
    })",
                     {.deny_ops = {"Floor"}}),
            "[Relu] Floor [Neg Transpose MatMul]");
}

TEST(Partition, ViewsAnInputInTheLaunchThatReadsIt) {
  EXPECT_EQ(LayoutOf(R"(
    (float[1, 2] x, float[1, 2] w) => (float[1, 1] y, float[2, 1] z) {
      t = Transpose(w) a = Relu(x) u = Transpose(a) b = Floor(a) y = MatMul(b, t) z = Add(u, y)
    })",
                     {.deny_ops = {"Floor"}}),
            "[Relu Transpose] Floor [Transpose MatMul Add]");
}

TEST(Partition, EntersTheBodiesOfControlFlowEvenIfItIsDenied) {
  const Graph graph = Partitioned(R"(
    (bool c, float x) => (float y) {
      y = If(c) <then_branch = a () => (float t) { u = Neg(x) t = Floor(u) },
                 else_branch = b () => (float t) { t = Abs(x) }>
    })",
                                  {.deny_ops = {"Floor", "If"}});
  EXPECT_EQ(Layout(**FindAttribute<std::shared_ptr<const Graph>>(graph.nodes[0], "then_branch")),
            "[Neg] Floor");
}

// `count` nodes that each read two of the `reach` values before them. "Sub" is there to be denied.
Graph RandomGraph(std::mt19937& random, int count, unsigned reach, unsigned denied_one_in) {
  Graph graph{.values = std::vector<GraphValue>(count + 1), .inputs = {0}};
  for (ValueId id = 1; id <= count; ++id) {
    const auto earlier = [&] { return std::max(id - 1 - static_cast<int>(random() % reach), 0); };
    graph.nodes.push_back({.op_type = random() % denied_one_in == 0 ? "Sub" : "Add",
                           .opset = kTestOpset,
                           .inputs = {earlier(), earlier()},
                           .outputs = {id}});
    if (id == count || random() % 8 == 0) graph.outputs.push_back(id);
  }
  return graph;
}

// Each output as a number that depends on every op and edge behind it.
std::vector<uint64_t> Fingerprints(const Graph& graph, const std::vector<uint64_t>& inputs) {
  std::vector<uint64_t> values(graph.values.size());
  const auto gather = [&](const std::vector<ValueId>& ids) {
    std::vector<uint64_t> gathered(ids.size());
    std::ranges::transform(ids, gathered.begin(), [&](ValueId id) { return values[id]; });
    return gathered;
  };
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const GraphNode& node : graph.nodes) {
    const std::vector<uint64_t> in = gather(node.inputs);
    const std::vector<uint64_t> out =
        IsLaunch(node) ? Fingerprints(*LaunchBody(node), in)
                       : std::vector{in[0] * 1000003 + (in[1] ^ in[1] >> 7) + node.op_type[0]};
    for (size_t i = 0; i < out.size(); ++i) values[node.outputs[i]] = out[i];
  }
  return gather(graph.outputs);
}

// No partition has fewer launches than a path has runs of compiled nodes.
int MostRunsOnAPath(const Graph& graph) {
  std::vector<int> runs(graph.values.size());
  std::vector<bool> is_compiled(graph.values.size());
  for (const GraphNode& node : graph.nodes) {
    const ValueId out = node.outputs[0];
    is_compiled[out] = node.op_type != "Sub";
    for (const ValueId in : node.inputs) {
      runs[out] = std::max(runs[out], runs[in] + (is_compiled[out] && !is_compiled[in] ? 1 : 0));
    }
  }
  int most = 0;
  for (const ValueId id : graph.outputs) most = std::max(most, runs[id]);
  return most;
}

void ExpectAFaithfulAndMinimalPartition(const Graph& graph) {
  ASSERT_OK_AND_ASSIGN(Graph partitioned, Partition(graph, {.deny_ops = {"Sub"}}));
  EXPECT_EQ(Fingerprints(partitioned, {1}), Fingerprints(graph, {1}));
  EXPECT_EQ(std::ranges::count_if(partitioned.nodes, IsLaunch), MostRunsOnAPath(graph));
  EXPECT_OK(ValidateAndSort(partitioned));
}

TEST(Partition, RandomGraphsStayAcyclicWithTheFewestLaunches) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ExpectAFaithfulAndMinimalPartition(
        RandomGraph(random, 1 + seed % 60, 2 + seed % 9, 2 + seed % 5));
  }
}

TEST(Partition, TakesAHundredThousandNodes) {
  std::mt19937 random(0);  // NOLINT(cert-msc*): the test must repeat.
  ExpectAFaithfulAndMinimalPartition(RandomGraph(random, 100'000, /*reach=*/1, UINT32_MAX));
  ExpectAFaithfulAndMinimalPartition(RandomGraph(random, 100'000, /*reach=*/1, 10));
}

constexpr char kLayer[] = R"(
  (float[N, 2] x) => (float[] y) <float[2] w = {1.0, 2.0}, float p = {2.0}, int64[1] s = {-1}> {
    a = Mul(x, w)
    b = Sub(a, x)
    e = Identity(p)
    c = Pow(b, e)
    d = Softmax<axis = 1>(c)
    y = Reshape(d, s)
  })";

Digest KeyWith(const char* from, const char* to) {
  return LaunchKey(Partitioned(absl::StrReplaceAll(kLayer, {{from, to}})).nodes.at(0));
}

TEST(CompilationKey, IgnoresNamesAndWeights) {
  const Graph graph = Partitioned(kLayer);
  EXPECT_THAT(NamesOf(graph, graph.nodes[0].inputs), ElementsAre("x", "w"));
  const Digest key = LaunchKey(graph.nodes[0]);
  EXPECT_EQ(KeyWith(" w", " weight"), key);
  EXPECT_EQ(KeyWith("N", "batch"), key);
  EXPECT_EQ(KeyWith("{1.0, 2.0}", "{3.0, 4.0}"), key);
  EXPECT_EQ(KeyWith("<float[2] w", "<float unused = {0.0}, float[2] w"), key);
}

// The body has the state s, the row v, and `shape` from outside.
std::string ScanWith(const std::string& nodes) {
  return R"((float[2] zero, float[T, 2] x, int64[1] shape) => (float[2] y) {
    y = Scan(zero, x) <num_scan_inputs = 1, body = b (float[2] s, float[2] v) => (float[2] t) {)" +
         nodes + "}> }";
}

TEST(Partition, CompilesAScanIfAllOfItsBodyCanBe) {
  const std::string text = ScanWith("u = Reshape(v, shape) t = Add(s, u)");
  EXPECT_EQ(LayoutOf(text), "[Scan]");
  EXPECT_EQ(LayoutOf(text, {.min_cluster_size = 3}), "[Scan]");
  EXPECT_EQ(LayoutOf(text, {.allow_ops = {"Scan", "Reshape", "Add"}}), "[Scan]");
}

TEST(Partition, LeavesOtherScansToTheHostAndPartitionsTheirBodies) {
  struct Case {
    const char* nodes;
    PartitionOptions options;
    const char* reason;
    const char* body;
  };
  const Case cases[] = {
      {"t = Add(s, v)", {.deny_ops = {"Scan"}}, "deny_ops", "[Add]"},
      {"t = Add(s, v)", {.allow_ops = {"Add"}}, "allow_ops", "[Add]"},
      {"t = Add(s, v)", {.min_cluster_size = 3}, "min_cluster_size", "Add"},
      {"u = Neg(v) t = Add(s, u)", {.deny_ops = {"Neg"}}, "(Neg)", "Neg [Add]"},
      {"u = RandomNormalLike(v) t = Add(s, u)", {}, "(RandomNormalLike)", "RandomNormalLike [Add]"},
      {"u = Det(v) t = Add(s, u)", {}, "(Det)", "[Det Add]"},
      {"n = Cast<to = 7>(v) t = Tile(s, n)", {}, "elements of \"v\"", "[Cast] [Tile]"},
  };
  for (const Case& each : cases) {
    const Graph graph = Partitioned(ScanWith(each.nodes), each.options);
    ASSERT_EQ(Layout(graph), "Scan") << each.nodes;
    EXPECT_THAT(HostReason(graph.nodes[0]), HasSubstr(each.reason));
    EXPECT_EQ(Layout(**FindAttribute<std::shared_ptr<const Graph>>(graph.nodes[0], "body")),
              each.body);
    EXPECT_EQ(Layout(Partition(ParseOnnx(SerializeOnnx(graph).value()).value()).value()), "Scan");
  }
}

TEST(CompilationKey, CoversAllThatShapesTheCode) {
  const Digest key = LaunchKey(Partitioned(kLayer).nodes[0]);
  EXPECT_NE(KeyWith("Mul", "Add"), key);
  EXPECT_NE(KeyWith("Sub(a, x)", "Sub(x, a)"), key);
  EXPECT_NE(KeyWith("axis = 1", "axis = 0"), key);
  EXPECT_NE(KeyWith("p = {2.0}", "p = {3.0}"), key);
  EXPECT_NE(KeyWith("{-1}", "{4}"), key);
  EXPECT_NE(KeyWith("[N, 2]", "[2, 2]"), key);
  EXPECT_NE(KeyWith("(float[] y)", "(float[] y, float[] a)"), key);
  EXPECT_NE(LaunchKey(Partition(ParseGraph(kLayer, /*opset=*/12)).value().nodes[0]), key);
}

TEST(CompilationKey, IsTheSameInEveryProcess) {
  EXPECT_EQ(LaunchKey(Partitioned(kLayer).nodes[0]).ToHex(),
            "f8e01fa7c170fd2da9c7380e864877cc83856d0a44f495568b604734d1d027ed");
}

TEST(CompilationKey, IsRegisteredWhileItsNodeLives) {
  Graph graph = Partitioned(kLayer);
  const Digest key = LaunchKey(graph.nodes[0]);
  EXPECT_EQ(FindSubgraph(key).value(), LaunchBody(graph.nodes[0]));
  graph = {};
  EXPECT_THAT(FindSubgraph(key), FailsWith("unknown compilation key"));
}

TEST(SavedPartition, KeepsItsLayoutReasonsAndKeys) {
  const Graph saved = Partitioned(kLayer, {.deny_ops = {"Sub"}});
  ASSERT_OK_AND_ASSIGN(Graph loaded, ParseOnnx(SerializeOnnx(saved).value()));
  loaded.nodes[0].attributes["compilation_key"] = "stale";
  ASSERT_OK_AND_ASSIGN(const Graph again, Partition(loaded));
  ASSERT_EQ(Layout(again), "[Mul] Sub [Identity Pow Softmax Reshape]");
  EXPECT_EQ(LaunchKey(again.nodes[0]), LaunchKey(saved.nodes[0]));
  EXPECT_EQ(HostReason(again.nodes[1]), HostReason(saved.nodes[1]));
  EXPECT_EQ(LaunchKey(again.nodes[2]), LaunchKey(saved.nodes[2]));
}

TEST(SavedPartition, IsChecked) {
  const auto after = [](void (*damage)(GraphNode&)) {
    Graph graph = Partitioned(kLayer);
    damage(graph.nodes[0]);
    return Partition(graph);
  };
  EXPECT_THAT(after([](GraphNode& node) { ++node.opset; }), FailsWith("format version 2"));
  EXPECT_THAT(after([](GraphNode& node) { node.attributes.clear(); }), FailsWith("\"body\""));
  EXPECT_THAT(after([](GraphNode& node) { node.inputs.pop_back(); }), FailsWith("its body has 2"));
  EXPECT_THAT(after([](GraphNode& node) { node.inputs[0] = kNoValue; }), FailsWith("left out"));
}

}  // namespace
}  // namespace subjit
