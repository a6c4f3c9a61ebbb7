#include <array>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/api/helpers.h"

namespace subjit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::SizeIs;

// "Launch(Abs Mul) Floor"
std::string Outline(GraphView graph) {
  std::string text;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node node = graph.node(id);
    text +=
        (id == 0 ? "" : " ") + node.op_type + (node.body ? "(" + Outline(*node.body) + ")" : "");
  }
  return text;
}

TEST(Graph, ValuesReadBackAsTheyWereAdded) {
  const Graph graph = Chain();
  const Value x = graph.value(graph.inputs()[0]);
  EXPECT_EQ(x.name, "x");
  EXPECT_EQ(x.kind, SUBJIT_VALUE_INPUT);
  EXPECT_TRUE(SameDType(x.dtype, kFloat));
  EXPECT_THAT(x.shape, Optional(ElementsAre(Dim("rows"), Dim(2))));

  const Value scale = graph.value(1);
  EXPECT_EQ(scale.kind, SUBJIT_VALUE_CONSTANT);
  EXPECT_THAT(scale.shape, Optional(ElementsAre(Dim(2))));
  EXPECT_EQ(static_cast<const float*>(scale.data->data)[1], 3);

  const Value y = graph.value(graph.outputs()[0]);
  EXPECT_EQ(y.kind, SUBJIT_VALUE_COMPUTED);
  EXPECT_EQ(y.dtype.bits, 0);
  EXPECT_EQ(y.shape, std::nullopt);
  EXPECT_EQ(BiasRelu().value(1).kind, SUBJIT_VALUE_CONSTANT_INPUT);
}

TEST(Graph, AttributesOfEveryTypeReadBack) {
  const std::array<int32_t, 2> table = {7, 8};
  const Graph inner = Chain();
  Graph graph;
  graph.AddNode({.domain = "mine",
                 .op_type = "Everything",
                 .inputs = {SUBJIT_NO_VALUE},
                 .attributes = {{"i", 3},
                                {"f", 0.5F},
                                {"s", "text"},
                                {"t", View(table.data(), {2})},
                                {"g", inner},
                                {"fs", std::vector<float>{}},
                                {"is", std::vector<int64_t>{4, 5}},
                                {"ss", std::vector<std::string>{"a", "b"}}}});
  const Node node = graph.node(0);
  EXPECT_EQ(node.domain, "mine");
  EXPECT_THAT(node.inputs, ElementsAre(SUBJIT_NO_VALUE));
  EXPECT_EQ(get<int64_t>(node.attributes.at("i")), 3);
  EXPECT_EQ(get<float>(node.attributes.at("f")), 0.5);
  EXPECT_EQ(get<std::string>(node.attributes.at("s")), "text");
  EXPECT_EQ(static_cast<int32_t*>(get<DLTensor>(node.attributes.at("t")).data)[1], 8);
  EXPECT_EQ(Outline(get<GraphView>(node.attributes.at("g"))), "Abs Mul Floor Neg");
  EXPECT_THAT(get<std::vector<float>>(node.attributes.at("fs")), ElementsAre());
  EXPECT_THAT(get<std::vector<int64_t>>(node.attributes.at("is")), ElementsAre(4, 5));
  EXPECT_THAT(get<std::vector<std::string>>(node.attributes.at("ss")), ElementsAre("a", "b"));
}

TEST(Graph, RefusesWhatIsMalformed) {
  Graph graph = Chain();
  EXPECT_THAT([&] { graph.value(99); }, Fails(SUBJIT_OUT_OF_RANGE, "99"));
  EXPECT_THAT([&] { graph.node(-1); }, Fails(SUBJIT_OUT_OF_RANGE, "-1"));
  EXPECT_THAT([&] { graph.AddOutput(SUBJIT_NO_VALUE); }, Fails(SUBJIT_OUT_OF_RANGE, "-1"));
  EXPECT_THAT([&] { graph.Apply("Neg", {99}); }, Fails(SUBJIT_OUT_OF_RANGE, "99"));
  EXPECT_THAT([&] { graph.Apply("", {0}); }, Fails(SUBJIT_INVALID_ARGUMENT, "op_type"));
  EXPECT_THAT(([&] { graph.AddNode({.op_type = "Neg", .opset = 0}); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "opset"));
  EXPECT_THAT([&] { graph.AddInput("z", kFloat, {-2}); }, Fails(SUBJIT_INVALID_ARGUMENT, "-2"));
  EXPECT_THAT(([&] { graph.AddValue({"c", SUBJIT_VALUE_CONSTANT}); }),
              Fails(SUBJIT_INVALID_ARGUMENT, "data"));
}

TEST(Graph, NestingHasALimit) {
  const auto nest = [] {
    Graph graph;
    for (int depth = 0; depth < 1000; ++depth) {
      Graph outer;
      outer.AddNode({.domain = "mine", .op_type = "Wrap", .attributes = {{"body", graph}}});
      graph = std::move(outer);
    }
  };
  EXPECT_THAT(nest, Fails(SUBJIT_INVALID_ARGUMENT, "nested"));
}

TEST(Partition, ChecksTheWiringAndSortsTheNodes) {
  Graph graph;
  const ValueId x = graph.AddInput("x", kFloat, {});
  const ValueId middle = graph.AddValue({"middle"});
  graph.AddOutput(graph.Apply("Neg", {middle}));
  EXPECT_THAT([&] { graph.Partition(); }, Fails(SUBJIT_INVALID_ARGUMENT, "middle"));
  graph.AddNode({.op_type = "Abs", .inputs = {x}, .outputs = {middle}});
  EXPECT_EQ(Outline(graph.Partition()), "Launch(Abs Neg)");
}

TEST(Partition, FollowsTheOptions) {
  EXPECT_EQ(Outline(Chain().Partition()), "Launch(Abs Mul Floor Neg)");
  EXPECT_EQ(Outline(Chain().Partition({{"allow_ops", "Abs,Mul"}})), "Launch(Abs Mul) Floor Neg");
  EXPECT_EQ(Outline(Chain().Partition({{"deny_ops", "Floor"}, {"min_cluster_size", "2"}})),
            "Launch(Abs Mul) Floor Neg");

  const Graph graph = Chain().Partition({{"deny_ops", "Floor"}});
  EXPECT_EQ(Outline(graph), "Launch(Abs Mul) Floor Launch(Neg)");
  EXPECT_THAT(graph.node(0).compilation_key, SizeIs(64));
  EXPECT_EQ(graph.node(0).reason, "");
  EXPECT_EQ(graph.node(1).compilation_key, "");
  EXPECT_THAT(graph.node(1).reason, HasSubstr("den"));
}

TEST(Partition, AHostNodeHasItsOwnAttributesAlone) {
  Graph graph;
  graph.AddOutput(graph.Apply("Mystery", {graph.AddInput("x", kFloat, {2})}, {{"A", 1}, {"z", 2}}));
  const Graph partitioned = graph.Partition();
  EXPECT_THAT(partitioned.node(0).attributes, ElementsAre(testing::Key("A"), testing::Key("z")));
}

TEST(Partition, AMadeUpLaunchNodeIsRefused) {
  Graph graph;
  graph.AddNode({.domain = "subjit", .op_type = "Launch", .opset = 1});
  EXPECT_EQ(graph.node(0).compilation_key, "");
  EXPECT_THAT([&] { Launch(graph, 0); }, Fails(SUBJIT_INVALID_ARGUMENT, "body"));
}

TEST(Partition, AsksTheFilterAndPassesOnWhatItThrows) {
  const auto keep_mul = [](GraphView graph, NodeId id) { return graph.node(id).op_type == "Mul"; };
  EXPECT_EQ(Outline(Chain().Partition({}, keep_mul)), "Launch(Abs) Mul Launch(Floor Neg)");

  const auto fail = [](GraphView, NodeId) -> bool { throw Error(SUBJIT_NOT_FOUND, "mine"); };
  EXPECT_THAT([&] { Chain().Partition({}, fail); }, Fails(SUBJIT_NOT_FOUND, "mine"));
}

TEST(Partition, LeavesUnknownOpsToTheHostAndASessionRefusesThem) {
  Graph graph;
  const ValueId x = graph.Apply("Abs", {graph.AddInput("x", kFloat, {2})});
  const ValueId y = graph.AddValue({"y"});
  graph.AddNode({.domain = "mine", .op_type = "Mystery", .inputs = {x}, .outputs = {y}});
  graph.AddOutput(graph.Apply("Neg", {y}));
  EXPECT_EQ(Outline(graph.Partition()), "Launch(Abs) Mystery Launch(Neg)");
  EXPECT_NE(graph.Partition().node(1).reason, "");
  EXPECT_THAT([&] { Session{graph}; }, Fails(SUBJIT_UNIMPLEMENTED, "Mystery"));
}

TEST(Partition, ASavedGraphBringsItsKeysBack) {
  const std::string path = TempPath("partitioned.onnx");
  const std::string key = [&] {
    const Graph graph = Chain().Partition();
    graph.Save(path);
    return graph.node(0).compilation_key;
  }();
  EXPECT_THAT([&] { Launch{key}; }, Fails(SUBJIT_NOT_FOUND, key.substr(0, 8)));

  {
    const Graph loaded = Graph::Load(path);
    EXPECT_EQ(loaded.node(0).compilation_key, key);
    EXPECT_EQ(Launch(key).output_count(), 1);
  }
  const std::string bytes = (std::stringstream() << std::ifstream(path).rdbuf()).str();
  std::remove(path.c_str());
  const Graph parsed = Graph::Parse(bytes);
  EXPECT_EQ(Outline(parsed), "Launch(Abs Mul Floor Neg)");
  EXPECT_EQ(Launch(key).output_count(), 1);
  EXPECT_THROW(Graph::Parse(bytes.substr(0, bytes.size() / 2)), Error);
  EXPECT_THAT([&] { Graph::Load(path); }, Fails(SUBJIT_NOT_FOUND, path));
}

}  // namespace
}  // namespace subjit
