// Fine-tunes a sentence encoder, such as all-MiniLM-L6-v2, with no framework.
//
//   [mpiexec -n 2 -bind-to core] fine_tune MODEL.onnx DATA.npz [STEPS]
//
// DATA has the model's inputs for some sentences, and a "target" for the mean of each one's token
// vectors. Each step is on a batch of 8, which the ranks share out.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "subjit/subjit.hpp"

namespace {

using subjit::Graph;
using subjit::Tensor;
using subjit::ValueId;

constexpr int64_t kBatch = 8;
constexpr float kRate = 0.1F;
constexpr DLDataType kFloat = subjit::DTypeOf<float>();

ValueId InputNamed(const Graph& graph, const std::string& name) {
  for (const ValueId id : graph.inputs()) {
    if (graph.value(id).name == name) return id;
  }
  throw std::runtime_error("the model has no input " + name);
}

// The mean squared error becomes the model's last output.
void AddLoss(Graph& graph) {
  const auto integer = [&](int64_t value) {
    return graph.AddConstant("axis", subjit::View(&value, {1}));
  };
  const ValueId tokens = graph.outputs().front();
  const ValueId mask = graph.Apply(
      "Unsqueeze",
      {graph.Apply("CastLike", {InputNamed(graph, "attention_mask"), tokens}), integer(2)});
  const auto sum = [&](ValueId x) {
    return graph.Apply("ReduceSum", {x, integer(1)}, {{"keepdims", 0}});
  };
  const ValueId mean = graph.Apply("Div", {sum(graph.Apply("Mul", {tokens, mask})), sum(mask)});
  const ValueId error =
      graph.Apply("Sub", {mean, graph.AddInput("target", kFloat, {"batch", SUBJIT_DYNAMIC})});
  graph.AddOutput(
      graph.Apply("ReduceMean", {graph.Apply("Mul", {error, error})}, {{"keepdims", 0}}));
}

struct Weights {
  explicit Weights(const Graph& graph) {
    for (ValueId id = 0; id < graph.value_count(); ++id) {
      const subjit::Value value = graph.value(id);
      if (value.data == nullptr || value.data->ndim == 0 || !subjit::SameDType(value.dtype, kFloat))
        continue;
      names.push_back(value.name);
      views.push_back(tensors.emplace_back(subjit::PartOf(*value.data, 0, {})));
    }
  }

  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  std::vector<DLTensor> views;
};

// (weights..., gradients...) -> (weights...)
Graph Descent(const Weights& weights) {
  Graph graph;
  const auto add_inputs = [&](const std::string& role) {
    std::vector<ValueId> ids;
    for (const Tensor& weight : weights.tensors)
      ids.push_back(graph.AddInput(role, kFloat, {weight.shape().begin(), weight.shape().end()}));
    return ids;
  };
  const std::vector<ValueId> olds = add_inputs("weight");
  const std::vector<ValueId> gradients = add_inputs("gradient");
  const ValueId rate = graph.AddConstant("rate", subjit::View(&kRate, {}));
  for (size_t i = 0; i < olds.size(); ++i)
    graph.AddOutput(graph.Apply("Sub", {olds[i], graph.Apply("Mul", {gradients[i], rate})}));
  return graph;
}

// This rank's rows of a step's batch, for each of the model's own inputs.
std::vector<Tensor> Batch(const Graph& model, const std::map<std::string, Tensor>& data, int step,
                          subjit::Rank rank) {
  std::vector<Tensor> batch;
  for (const ValueId id : model.inputs()) {
    const auto all = data.find(model.value(id).name);
    if (all == data.end() || all->second.shape().empty() || all->second.shape()[0] < kBatch)
      throw std::runtime_error("the data needs at least 8 rows of " + model.value(id).name);
    const auto batches = static_cast<int32_t>(all->second.shape()[0] / kBatch);
    batch.push_back(
        subjit::PartOf(subjit::PartOf(all->second, 0, {step % batches, batches}), 0, rank));
  }
  return batch;
}

void FineTune(const std::string& model_file, const std::string& data_file, int steps) {
  const subjit::Options options = {
      {"shard", "input_ids=0,attention_mask=0,token_type_ids=0,target=0"}};
  const subjit::Rank rank = options.rank();
  const std::map<std::string, Tensor> data = subjit::LoadArchive(data_file);
  Graph model = Graph::Load(model_file);
  AddLoss(model);
  const auto loss = static_cast<int32_t>(model.outputs().size() - 1);
  const Weights weights(model);
  const auto arguments_of = [&](const std::vector<Tensor>& batch) {
    std::vector<DLTensor> arguments(batch.begin(), batch.end());
    arguments.insert(arguments.end(), weights.views.begin(), weights.views.end());
    return arguments;
  };

  const subjit::Session forward =
      subjit::Session(model.WithWeightsAsInputs(weights.names), options)
          .Forward(weights.names, arguments_of(Batch(model, data, 0, rank)));
  const subjit::Session backward = forward.Backward({loss});
  const subjit::Session descent(Descent(weights));
  const float one = 1;

  for (int step = 0; step < steps; ++step) {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor> batch = Batch(model, data, step, rank);
    std::vector<DLTensor> arguments = arguments_of(batch);
    const std::vector<Tensor> results = forward.Run(arguments);
    arguments.insert(arguments.end(), results.begin() + loss + 1, results.end());
    arguments.push_back(subjit::View(&one, {}));
    const std::vector<Tensor> gradients = backward.Run(arguments);

    arguments = weights.views;
    arguments.insert(arguments.end(), gradients.begin(), gradients.end());
    descent.RunInto(arguments, weights.views);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (rank.index == 0)
      std::printf("step %d: loss %.7f in %.1f ms\n", step, results[loss].elements<float>()[0],
                  time.count());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3 || argc > 4)
    throw std::runtime_error("usage: fine_tune MODEL.onnx DATA.npz [STEPS]");
  FineTune(argv[1], argv[2], argc == 4 ? std::stoi(argv[3]) : 20);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fine_tune: %s\n", error.what());
  return 1;
}
