// Custom ops through the C API. tests/python/test_custom_ops.py has the rest.

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "tests/api/from_c.h"
#include "tests/api/helpers.h"

namespace subjit {
namespace {

using ::testing::ElementsAre;

Graph Apply(const std::string& op_type) {
  Graph graph;
  const ValueId x = graph.AddInput("x", kFloat, {"size"});
  const ValueId y = graph.AddValue({"y"});
  graph.AddNode({.domain = "com.example",
                 .op_type = op_type,
                 .opset = 1,
                 .inputs = {x},
                 .outputs = {y},
                 .attributes = {{"term", 10.0F}}});
  graph.AddOutput(graph.Apply("Neg", {y}));
  return graph;
}

std::vector<float> RunOnPair(GraphView graph) {
  const std::vector<float> x = {1, 2};
  return Floats(Session(graph).Run({View(x.data(), {2})})[0]);
}

TEST(CustomOpTest, IsRegisteredFromC) {
  EXPECT_THAT([] { Session(Apply("Shift")); }, Fails(SUBJIT_UNIMPLEMENTED, "is not supported"));
  detail::Check(subjit_test_register_shift());
  EXPECT_THAT(RunOnPair(Apply("Shift")), ElementsAre(-11, -12));
}

TEST(CustomOpTest, NeedsItsParts) {
  EXPECT_THAT([] { detail::Check(subjit_register_op(nullptr)); },
              Fails(SUBJIT_INVALID_ARGUMENT, "null"));
  EXPECT_THAT([] { RegisterOp({.domain = "com.example", .name = "A"}); },
              Fails(SUBJIT_INVALID_ARGUMENT, "plan"));

  subjit_op op = {sizeof op, "com.example", "Silent", ""};
  op.plan = [](void*, const subjit_op_call*, subjit_op_planner*) -> subjit_status* {
    return nullptr;
  };
  detail::Check(subjit_register_op(&op));
  EXPECT_THAT([] { RunOnPair(Apply("Silent")); },
              Fails(SUBJIT_INVALID_ARGUMENT, "did not call subjit_op_set_plan"));
}

TEST(CustomOpTest, APlanMayRefuseItsInputs) {
  RegisterOp({.domain = "com.example", .name = "Picky", .plan = [](const OpCall&) -> OpPlan {
                throw Error(SUBJIT_OUT_OF_RANGE, "too short");
              }});
  EXPECT_THAT([] { RunOnPair(Apply("Picky")); }, Fails(SUBJIT_OUT_OF_RANGE, "(Picky): too short"));
}

TEST(CustomOpTest, ASavedPartitionNeedsItsOwnSource) {
  const auto fill_with = [](float value, const char* source) {
    RegisterOp({.domain = "com.example",
                .name = "Fill",
                .source = source,
                .plan = [](const OpCall& call) { return OpPlan{{call.inputs[0]}, "fill"}; },
                .host =
                    [value](const OpCall&, std::span<const DLTensor> outputs) {
                      std::fill_n(static_cast<float*>(outputs[0].data), 2, value);
                    }});
  };
  const std::string path = TempPath("custom.onnx");
  fill_with(1, "// source 1");
  Apply("Fill").Partition().Save(path);
  fill_with(2, "// source 2");
  EXPECT_THAT(RunOnPair(Graph::Load(path)), ElementsAre(-1, -1));

  std::ifstream file(path);
  std::string bytes(std::istreambuf_iterator<char>{file}, {});
  bytes.replace(bytes.find("source 1"), 8, "source 3");
  EXPECT_THAT([&] { RunOnPair(Graph::Parse(bytes)); },
              Fails(SUBJIT_FAILED_PRECONDITION, "registered with another source"));
  std::remove(path.c_str());
}

}  // namespace
}  // namespace subjit
