// What a host may pass to a launch, and what it gets back.

#include "runtime/launch/launch_op.h"

#include <cstdlib>
#include <thread>

#include "cache/subgraph_registry.h"
#include "runtime/device/registry/transfer.h"
#include "tests/runtime/launch_fixture.h"

namespace subjit {
namespace {

using LaunchOpTest = LaunchFixture;

constexpr char kNegate[] = "(float[N, M] x) => (float[N, M] y) { y = Neg(x) }";
constexpr char kTranspose[] = "(float[N, M] x) => (float[M, N] y) { y = Transpose(x) }";
constexpr char kGather[] =
    "(float[3] w, int64[N] i) => (float[N] picked) { picked = Gather(w, i) }";

Tensor Counting(int64_t size) {
  Tensor tensor = Tensor::Allocate(DType::kFloat32, {size}).value();
  for (int64_t i = 0; i < size; ++i) tensor.SetInt(i, i + 1);
  return tensor;
}

Tensor Negated(const OwnedTensor& tensor) {
  Tensor result = CopyToHost(ViewOf(tensor)).value();
  for (int64_t i = 0; i < result.size(); ++i) result.SetDouble(i, -result.GetDouble(i));
  return result;
}

TEST_F(LaunchOpTest, FindsItsBodyByKeyAndKeepsIt) {
  const Digest key = Digest::OfBytes("registered");
  EXPECT_THAT(LaunchOp::Create(key, options), FailsWith("unknown compilation key"));
  auto body = std::make_shared<const Graph>(ParseGraph(kNegate));
  RegisterSubgraph(key, body);
  ASSERT_OK_AND_ASSIGN(const std::unique_ptr<LaunchOp> op, LaunchOp::Create(key, options));
  body = nullptr;
  EXPECT_THAT(Result(*op, {ViewOf(Floats({1, 2}, {1, -2}))}), TensorEq(Floats({1, 2}, {-1, 2})));
}

TEST_F(LaunchOpTest, TakesArgumentsOfAnyLayout) {
  const auto op = MakeOp(kNegate);
  for (const DeviceId place : Places()) {
    const OwnedTensor base = CopyTo(place, Counting(64));
    for (const OwnedTensor& x :
         {Within(base, 0, {2, 8}), Within(base, 4, {2, 8}), Within(base, 0, {2, 8}, {1, 2}),
          Within(base, 16, {2, 8}, {20, 2}), Within(base, 0, {2, 8}, {0, 1}),
          Within(base, 200, {2, 8}, {-8, -1}), Within(base, 0, {0, 8}, {3, 5})}) {
      EXPECT_THAT(Result(*op, {ViewOf(x)}), TensorEq(Negated(x)));
    }
    for (const OwnedTensor& odd : {Within(base, 1, {2, 8}), Within(base, 2, {2, 8}, {1, 2})}) {
      ASSERT_OK(CopyTensor(ViewOf(Within(ToOwned(Counting(16)), 0, {2, 8})), ViewOf(odd)));
      EXPECT_THAT(Result(*op, {ViewOf(odd)}), TensorEq(Negated(odd)));
    }
  }
}

TEST_F(LaunchOpTest, WritesOutputsOfAnyLayoutAndNothingElse) {
  const auto op = MakeOp(kNegate);
  const OwnedTensor x = Within(ToOwned(Counting(16)), 0, {2, 8});
  for (const DeviceId place : Places()) {
    for (const auto& [offset, strides] : std::vector<std::pair<int64_t, Shape>>{
             {0, {}}, {4, {}}, {3, {}}, {0, {1, 2}}, {200, {-20, -2}}}) {
      const OwnedTensor got = CopyTo(place, Counting(64));
      const OwnedTensor want = ToOwned(Counting(64));
      ASSERT_OK(op->RunInto({{ViewOf(x)}}, {{ViewOf(Within(got, offset, {2, 8}, strides))}}));
      ASSERT_OK(CopyTensor(ViewOf(Negated(x)), ViewOf(Within(want, offset, {2, 8}, strides))));
      EXPECT_THAT(ToHost(got).value(), TensorEq(ToHost(want).value())) << offset;
    }
  }
}

TEST_F(LaunchOpTest, AnOutputMayOverlapAnArgument) {
  const auto op = MakeOp(kTranspose);
  for (const DeviceId place : Places()) {
    for (const int64_t offset : {0, 16, 64, 4000}) {
      const OwnedTensor base = CopyTo(place, Counting(4000));
      const OwnedTensor y = Within(base, offset, {50, 40});
      const Tensor want = CopyToHost(ViewOf(Within(base, 16, {50, 40}, {1, 50}))).value();
      ASSERT_OK(op->RunInto({{ViewOf(Within(base, 16, {40, 50}))}}, {{ViewOf(y)}}));
      EXPECT_THAT(ToHost(y).value(), TensorEq(want)) << offset;
    }
  }
}

TEST_F(LaunchOpTest, OutputsMayInterleaveButNotShareMemory) {
  const auto op = MakeOp(R"((float[2, 2] x) => (float[2, 2] a, float[2, 2] b) {
    a = MatMul(x, x)
    b = MatMul(a, a)
  })");
  const Tensor x = Floats({2, 2}, {1, 2, 3, 4});
  for (const DeviceId place : Places()) {
    const OwnedTensor base = CopyTo(place, Counting(8));
    const auto into = [&](const OwnedTensor& a, const OwnedTensor& b) {
      return op->RunInto({{ViewOf(x)}}, {{ViewOf(a), ViewOf(b)}});
    };
    const OwnedTensor first = Within(base, 0, {2, 2});
    for (const int64_t offset : {0, 12}) {
      EXPECT_THAT(into(first, Within(base, offset, {2, 2})),
                  FailsWith(R"(output "a" and output "b" share memory)"));
    }
    EXPECT_THAT(into(first, Within(base, 16, {2, 2}, {1, 1})),
                FailsWith(R"(output "b" would lose elements)"));
    EXPECT_THAT(ToHost(base).value(), TensorEq(Counting(8)));
    ASSERT_OK(into(Within(base, 0, {2, 2}, {4, 2}), Within(base, 4, {2, 2}, {4, 2})));
    EXPECT_THAT(ToHost(base).value(), TensorEq(Floats({8}, {7, 199, 10, 290, 15, 435, 22, 634})));
  }
}

TEST_F(LaunchOpTest, AnOutputMayReplaceTheArgumentsOnlyOwner) {
  const auto op = MakeOp(kNegate);
  OwnedTensor state = ToOwned(Floats({1, 2}, {1, 2}));
  for (int i = 0; i < 3; ++i) ASSERT_OK(op->Run({{ViewOf(state)}}, {&state, 1}));
  EXPECT_THAT(ToHost(state).value(), TensorEq(Floats({1, 2}, {-1, -2})));
}

TEST_F(LaunchOpTest, AllocatesOutputsWhereTheArgumentsAreOrWhereAsked) {
  const auto op = MakeOp(kNegate);
  for (const DeviceId place : Places()) {
    const OwnedTensor x = CopyTo(place, Floats({1, 2}, {1, 2}));
    for (const auto& [asked, expected] :
         {std::pair(OutputPlace::kLikeArguments, place), std::pair(OutputPlace::kHost, DeviceId()),
          std::pair(OutputPlace::kDevice, options.device)}) {
      OwnedTensor y;
      ASSERT_OK(op->Run({{ViewOf(x)}}, {&y, 1}, {.output_place = asked}));
      EXPECT_EQ(y.device, expected);
      EXPECT_THAT(ToHost(y).value(), TensorEq(Negated(x)));
    }
  }
}

TEST_F(LaunchOpTest, UsesTheHostsAllocator) {
  struct Allocator : OutputAllocator {
    absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int, DType dtype,
                                                        std::span<const int64_t> shape,
                                                        DeviceId) override {
      asked = FormatType(dtype, shape);
      return reply;
    }
    absl::StatusOr<std::shared_ptr<std::byte>> reply;
    std::string asked;
  } allocator;
  const auto op = MakeOp(kTranspose);
  const Tensor x = Floats({1, 2}, {5, 6});
  OwnedTensor y;
  const auto run = [&] { return op->Run({{ViewOf(x)}}, {&y, 1}, {.allocator = &allocator}); };

  allocator.reply = absl::ResourceExhaustedError("arena is full");
  EXPECT_THAT(run(), FailsWith(R"(output "y": arena is full)"));
  allocator.reply = std::shared_ptr<std::byte>();
  EXPECT_THAT(run(), FailsWith("gave no memory"));
  allocator.reply = Within(ToOwned(Counting(4)), 1, {}).data;
  ASSERT_OK(run());
  EXPECT_EQ(allocator.asked, "float32[2,1]");
  EXPECT_EQ(y.data, *allocator.reply);
  EXPECT_THAT(ToHost(y).value(), TensorEq(Floats({2, 1}, {5, 6})));
}

TEST_F(LaunchOpTest, ValuesThatDetermineShapesJoinTheSignature) {
  const auto op = MakeOp("(float[6] x, int64[2] to) => (float[A, B] y) { y = Reshape(x, to) }");
  const Tensor x = Counting(6);
  for (const DeviceId place : Places()) {
    const OwnedTensor to = CopyTo(place, Ints({2}, {0, 0}));
    for (const int64_t rows : {2, 3, 2}) {
      ASSERT_OK(CopyTensor(ViewOf(Ints({2}, {rows, -1})), ViewOf(to)));
      EXPECT_THAT(Result(*op, {ViewOf(x), ViewOf(to)}),
                  TensorEq(Floats({rows, 6 / rows}, {1, 2, 3, 4, 5, 6})));
    }
  }
  EXPECT_THAT(op->OutputTypes({{ViewOf(x), TensorView{DType::kInt64, {{2}}}}}),
              FailsWith(R"(input "to" determines shapes)"));
}

TEST_F(LaunchOpTest, IndexesATensorOfOverTwoBillionElements) {
  if (options.device.is_gpu()) GTEST_SKIP() << "the emulator is too slow";
  constexpr int64_t kColumns = (int64_t{1} << 30) + 7;
  // Pages that are only read take no memory.
  Tensor x(DType::kUInt8, {3, kColumns},
           {static_cast<std::byte*>(std::calloc(3, kColumns)), std::free});
  ASSERT_NE(x.data(), nullptr);
  x.SetInt(kColumns + 5, 8);
  x.SetInt(3 * kColumns - 1, 9);
  const auto result = [&](const std::string& nodes) {
    return Result(
        *MakeOp("(uint8[3, N] x) => (uint8[] y) <int64[1] one = {1}, int64[1] last = {-1}, "
                "int64[1] end = {9000000000}> {" +
                nodes + "}"),
        {ViewOf(x)});
  };
  EXPECT_THAT(result("y = ReduceMax(x, one)"), TensorEq(Ints({3, 1}, {0, 8, 9}, DType::kUInt8)));
  const Tensor ends = Ints({3, 1}, {0, 0, 9}, DType::kUInt8);
  EXPECT_THAT(result("y = Slice(x, last, end, one)"), TensorEq(ends));
  EXPECT_THAT(result("f = Reshape(x, last) y = Gather(f, last)"),
              TensorEq(Ints({1}, {9}, DType::kUInt8)));
}

TEST_F(LaunchOpTest, GivesOutputTypesWithoutData) {
  ASSERT_OK_AND_ASSIGN(const std::vector<OutputType> types,
                       MakeOp(kTranspose)->OutputTypes({{TensorView{DType::kFloat32, {{3, 7}}}}}));
  ASSERT_EQ(types.size(), 1);
  EXPECT_EQ(FormatType(types[0].dtype, types[0].shape), "float32[7,3]");
}

TEST_F(LaunchOpTest, AnIndexOutOfRangeNamesTheCallersNode) {
  const auto first = MakeOp(kGather);
  Graph renamed = first->body();
  renamed.nodes[0].name = "lookup";
  ASSERT_OK_AND_ASSIGN(const auto second, LaunchOp::Create(first->key(), options,
                                                           std::make_shared<const Graph>(renamed)));
  for (const auto& [op, name] : {std::pair(first.get(), "picked"), {second.get(), "lookup"}}) {
    ASSERT_OK(op->BindConstant(0, ToOwned(Counting(3))));
    const absl::Status status = Outcome(*op, {ViewOf(Ints({2}, {0, 3}))});
    EXPECT_THAT(status, StatusIs(absl::StatusCode::kOutOfRange, "index out of range"));
    EXPECT_THAT(status, FailsWith(name));
    EXPECT_THAT(Result(*op, {ViewOf(Ints({2}, {2, -3}))}), TensorEq(Floats({2}, {3, 1})));
  }
}

TEST_F(LaunchOpTest, NamesWhatIsWrongWithACall) {
  const auto op = MakeOp("(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }");
  const Tensor good = Floats({1, 2}, {1, 2});
  ASSERT_OK(Outcome(*op, {ViewOf(good)}));
  EXPECT_THAT(Outcome(*op, {}), FailsWith("got 0 arguments, but the subgraph takes 1"));
  EXPECT_THAT(op->Run({{ViewOf(good)}}, {}), FailsWith("got 0 outputs"));
  EXPECT_THAT(Outcome(*op, {ViewOf(Ints({1, 2}, {1, 2}))}),
              FailsWith(R"(input "x" has dtype int64, but the graph expects float32)"));
  EXPECT_THAT(Outcome(*op, {ViewOf(Counting(2))}), FailsWith("expects the shape [N,2]"));
  EXPECT_THAT(Outcome(*op, {ViewOf(Floats({1, 1}, {1}))}), FailsWith("is float32[1,1]"));
  EXPECT_THAT(Outcome(*op, {{DType::kFloat32, good.shape()}}), FailsWith("pointer is null"));
  TensorView elsewhere = ViewOf(good);
  elsewhere.device = {Platform::kCuda, 9};
  EXPECT_THAT(Outcome(*op, {elsewhere}), FailsWith(R"(input "x": it is on cuda:9)"));

  const auto into = [&](const TensorView& y) { return op->RunInto({{ViewOf(good)}}, {{y}}); };
  EXPECT_THAT(into(ViewOf(Counting(2))),
              FailsWith(R"(output "y" is float32[2], but these arguments give float32[1,2])"));
  EXPECT_THAT(into(ViewOf(Ints({1, 2}, {1, 2}))), FailsWith("is int64[1,2]"));
  EXPECT_THAT(into({DType::kFloat32, good.shape()}), FailsWith("pointer is null"));
  EXPECT_THAT(into(ViewOf(Within(ToOwned(good), 0, {1, 2}, {1}))), FailsWith("strides"));
  EXPECT_THAT(into(elsewhere), FailsWith(R"(output "y": it is on cuda:9)"));
}

TEST_F(LaunchOpTest, NamesWhatIsWrongWithABinding) {
  const auto op = MakeOp(kGather);
  EXPECT_THAT(Outcome(*op, {ViewOf(Ints({1}, {0}))}), FailsWith(R"("w" is a constant argument)"));
  EXPECT_THAT(op->BindConstant(2, {}), FailsWith("has 2 inputs"));
  EXPECT_THAT(op->BindConstant(1, {}), FailsWith("not a constant argument"));
  EXPECT_THAT(op->BindConstant(0, ToOwned(Counting(4))), FailsWith("expects the shape [3]"));
  EXPECT_THAT(op->BindConstant(0, {.shape = {3}}), FailsWith("pointer is null"));
}

TEST_F(LaunchOpTest, TakesConstantsOfAnyLayout) {
  const auto op = MakeOp("(float[2, 2] x, float[2, 2] w) => (float[2, 2] y) { y = MatMul(x, w) }");
  const Tensor minus_identity = Floats({2, 2}, {-1, 0, 0, -1});
  for (const DeviceId place : Places()) {
    const OwnedTensor base = CopyTo(place, Counting(16));
    for (const OwnedTensor& w :
         {Within(base, 4, {2, 2}), Within(base, 40, {2, 2}, {-1, -4}), Within(base, 2, {2, 2})}) {
      ASSERT_OK(CopyTensor(ViewOf(Floats({2, 2}, {5, 6, 7, 8})), ViewOf(w)));
      ASSERT_OK(op->BindConstant(1, w));
      EXPECT_THAT(Result(*op, {ViewOf(minus_identity)}), TensorEq(Negated(w)));
    }
  }
}

TEST_F(LaunchOpTest, ACallSeesOneBindingWhileOthersRebindAndRun) {
  const auto op = MakeOp("(float[N] x, float[1] w) => (float[N] y) { e = Neg(w) y = Mul(x, e) }");
  ASSERT_OK(op->BindConstant(1, ToOwned(Floats({1}, {-1}))));
  std::vector<std::jthread> threads;
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      for (int i = 0; i < 30; ++i) {
        if (id == 0) EXPECT_OK(op->BindConstant(1, ToOwned(Floats({1}, {-1.0 - i}))));
        const Tensor y = Result(*op, {ViewOf(Counting(2 + (id + i) % 5))});
        for (int64_t j = 0; j < y.size(); ++j) EXPECT_EQ(y.GetInt(j), (j + 1) * y.GetInt(0));
        if (id == 0) EXPECT_EQ(y.GetInt(0), 1 + i);
      }
    });
  }
}

}  // namespace
}  // namespace subjit
