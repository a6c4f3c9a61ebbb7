// A hand-written kernel between two generated ones, in one Launch node.
//
// usage: custom_kernel [cpu|cuda|hip]

#include <array>
#include <cstdio>
#include <numeric>
#include <span>
#include <subjit/subjit.hpp>

namespace {

// A running sum over rows of up to 32 elements, with a warp for each row.
constexpr char kSource[] = R"(
__global__ void running_sum(const float* x, float* y, int columns) {
  const int lane = threadIdx.x, at = blockIdx.x * columns + lane;
  float sum = lane < columns ? x[at] : 0;
  for (int step = 1; step < warpSize; step *= 2) {
    const float before = __shfl_up_sync(0xffffffff, sum, step);
    if (lane >= step) sum += before;
  }
  if (lane < columns) y[at] = sum;
})";

subjit::OpPlan Plan(const subjit::OpCall& call) {
  if (call.inputs.size() != 1 || call.inputs[0].ndim != 2 || call.inputs[0].shape[1] > 32 ||
      !subjit::SameDType(call.inputs[0].dtype, subjit::DTypeOf<float>())) {
    throw std::invalid_argument("expected one float32 matrix of up to 32 columns");
  }
  const DLTensor& x = call.inputs[0];
  return {.outputs = {x},
          .kernel = "running_sum",
          .grid = x.shape[0],
          .block = 32,
          .scalars = {x.shape[1]}};
}

void OnHost(const subjit::OpCall& call, std::span<const DLTensor> outputs) {
  const auto* x = static_cast<const float*>(call.inputs[0].data);
  auto* y = static_cast<float*>(outputs[0].data);
  const int64_t columns = outputs[0].shape[1];
  for (int64_t at = 0; at < outputs[0].shape[0] * columns; at += columns) {
    std::partial_sum(x + at, x + at + columns, y + at);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  subjit::RegisterOp({.domain = "com.example",
                      .name = "RunningSum",
                      .source = kSource,
                      .plan = Plan,
                      .host = OnHost});

  // y = Sqrt(RunningSum(Relu(x)))
  subjit::Graph graph;
  const subjit::ValueId x = graph.AddInput("x", subjit::DTypeOf<float>(), {"rows", 8});
  const subjit::ValueId sums = graph.AddValue({"sums"});
  graph.AddNode({.domain = "com.example",
                 .op_type = "RunningSum",
                 .opset = 1,
                 .inputs = {graph.Apply("Relu", {x})},
                 .outputs = {sums}});
  graph.AddOutput(graph.Apply("Sqrt", {sums}));

  const subjit::Session session(graph, {{"device", argc > 1 ? argv[1] : "cpu"}});
  std::printf("%g Launch node, %g others\n", session.Stats().at("launch_ops"),
              session.Stats().at("host_ops"));
  const std::array<float, 8> row = {-1, 1, -2, 3, 0, 5, -3, -4};
  const std::vector<subjit::Tensor> y = session.Run({subjit::View(row.data(), {1, 8})});
  for (const char* gap = ""; const float element : y[0].elements<float>()) {
    std::printf("%s%g", std::exchange(gap, " "), element);  // 0 1 1 2 2 3 3 3
  }
  std::printf("\n%g kernels compiled\n", subjit::Counters().at("kernels_compiled"));
} catch (const subjit::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
