#include "tools/compare/cases.h"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <set>
#include <utility>
#include <variant>

#include "tools/tensors.h"

namespace subjit::tools {
namespace {

// kPast is the tokens in a decoder's cache, and kTotal is those and the new ones.
enum class Role : uint8_t { kBatch, kChannels, kPixels, kPast, kTotal, kLength };

Role RoleOf(const std::vector<Dim>& shape, size_t axis) {
  std::string name = shape[axis].symbol;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (has("batch")) return Role::kBatch;
  if (has("channel")) return Role::kChannels;
  if (has("height") || has("width")) return Role::kPixels;
  if (has("total") || (has("past") && has("+"))) return Role::kTotal;
  if (has("past")) return Role::kPast;
  if (axis == 0 && !has("seq") && (shape.size() > 1 || name.empty())) return Role::kBatch;
  const bool is_image = shape.size() == 4 && (shape[1].size == 3 || shape[3].size == 3);
  return is_image ? Role::kPixels : Role::kLength;
}

struct DynamicAxis {
  size_t input;
  size_t axis;
  Role role;
};

std::vector<DynamicAxis> DynamicAxes(GraphView model) {
  std::vector<DynamicAxis> axes;
  for (size_t i = 0; i < model.inputs().size(); ++i) {
    const std::vector<Dim> shape =
        model.value(model.inputs()[i]).shape.value_or(std::vector<Dim>());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].size == SUBJIT_DYNAMIC) axes.push_back({i, axis, RoleOf(shape, axis)});
    }
  }
  return axes;
}

int64_t RealisticSize(GraphView model, Role role, const SizeOfAxis& size_of) {
  constexpr int64_t kTokens = 128;
  constexpr int64_t kImageSide = 224;
  const auto size_of_first = [&](Role wanted, int64_t otherwise) {
    const std::vector<DynamicAxis> axes = DynamicAxes(model);
    const auto found = std::ranges::find(axes, wanted, &DynamicAxis::role);
    if (found == axes.end()) return otherwise;
    return size_of(model.value(model.inputs()[found->input]), found->axis);
  };
  switch (role) {
    case Role::kBatch:
      return 1;
    case Role::kChannels:
      return 3;
    case Role::kPixels:
      return kImageSide;
    case Role::kPast:
      return 0;
    case Role::kTotal:
      return size_of_first(Role::kPast, 0) + size_of_first(Role::kLength, kTokens);
    case Role::kLength:
      break;
  }
  return kTokens;
}

Tensor Ones(const DLTensor& like) {
  Tensor ones = Tensor::Allocate(DTypeOf<float>(), std::span<const int64_t>(like.shape, like.ndim));
  std::ranges::fill(ones.elements<float>(), 1.0F);
  return Cast(ones, like.dtype);
}

// The rows of the smallest constant table that a Gather looks this input up in, or 0.
int64_t TableRows(GraphView model, ValueId input) {
  const std::set<std::string> moves = {"Cast",    "Flatten", "Identity",
                                       "Reshape", "Squeeze", "Unsqueeze"};
  std::set<ValueId> copies = {input};
  std::set<int64_t> rows;
  for (NodeId id = 0; id < model.node_count(); ++id) {
    const Node node = model.node(id);
    if (node.inputs.empty() || node.inputs[0] == SUBJIT_NO_VALUE) continue;
    if (moves.contains(node.op_type) && copies.contains(node.inputs[0]))
      copies.insert(node.outputs.begin(), node.outputs.end());
    if (node.op_type != "Gather" || !copies.contains(node.inputs.back())) continue;
    const auto given = node.attributes.find("axis");
    const int64_t* axis =
        given == node.attributes.end() ? nullptr : std::get_if<int64_t>(&given->second);
    const DLTensor* table = model.value(node.inputs[0]).data;
    const bool is_known = table != nullptr && table->ndim > 0 && (axis == nullptr || *axis == 0);
    rows.insert(is_known ? table->shape[0] : 0);
  }
  return rows.empty() ? 0 : *rows.begin();
}

Tensor RandomIndices(const DLTensor& like, int64_t rows, uint64_t seed) {
  Tensor indices =
      Tensor::Allocate(DTypeOf<int64_t>(), std::span<const int64_t>(like.shape, like.ndim));
  std::mt19937_64 engine(seed);
  for (int64_t& index : indices.elements<int64_t>()) index = static_cast<int64_t>(engine() % rows);
  return Cast(indices, like.dtype);
}

// Cuts an axis short, or repeats it from its start.
Tensor Resize(const DLTensor& tensor, size_t axis, int64_t size) {
  std::vector<int64_t> positions(size);
  for (int64_t i = 0; i < size; ++i) positions[i] = i % tensor.shape[axis];
  Graph graph;
  const ValueId from = graph.AddValue({"from", SUBJIT_VALUE_INPUT, tensor.dtype});
  const ValueId at = graph.AddConstant("at", View(positions.data(), {size}));
  graph.AddOutput(graph.Apply("Gather", {from, at}, {{"axis", static_cast<int64_t>(axis)}}));
  return std::move(Session(graph, {{"device", "reference"}}).Run({tensor}).front());
}

}  // namespace

FirstCase MakeFirstCase(const InputRequest& request, const InputFiles& files, GraphView model) {
  const auto guess = [&](const Value& input, size_t axis, const SizeOfAxis& size_of) {
    return RealisticSize(model, RoleOf(*input.shape, axis), size_of);
  };
  FirstCase made = {MakeInputs(request, files, model, /*data_matters=*/false, guess)};
  for (size_t i = 0; i < made.inputs.views.size(); ++i) {
    const std::string name = model.value(model.inputs()[i]).name;
    DLTensor& view = made.inputs.views[i];
    std::string& source = made.sources.emplace_back("random");
    if (files.by_name.contains(name)) {
      source = "file";
    } else if (name.ends_with("attention_mask")) {
      // Under a random one, a decoder's first tokens may have no key, and then no defined result.
      view = made.inputs.made.emplace_back(Ones(view));
      source = "ones";
    } else if (view.dtype.code == kDLInt && view.dtype.bits >= 32) {
      // Tokens 0 and 1 are special ones, on whose runs a language model can be ill-conditioned.
      const int64_t rows = TableRows(model, model.inputs()[i]);
      const uint64_t seed = uint64_t{request.seed} << 32 | i;
      if (rows > 0) view = made.inputs.made.emplace_back(RandomIndices(view, rows, seed));
    }
  }
  return made;
}

std::vector<Tensor> MakeNewCase(GraphView model, std::span<const DLTensor> inputs, int step,
                                int steps) {
  std::vector<DynamicAxis> axes = DynamicAxes(model);
  const auto size_of = [&](const DynamicAxis& a) { return inputs[a.input].shape[a.axis]; };
  std::erase_if(axes, [&](const DynamicAxis& a) {
    return a.axis >= inputs[a.input].ndim || size_of(a) == 0 || a.role == Role::kChannels;
  });
  const auto narrow_to = [&](const auto& is_wanted) {
    const bool has_some = std::ranges::any_of(axes, is_wanted);
    if (has_some) std::erase_if(axes, std::not_fn(is_wanted));
    return has_some;
  };
  // A longer sequence might not fit the model's table of positions.
  const bool shortens = narrow_to([&](const DynamicAxis& a) {
    return a.role != Role::kBatch && a.role != Role::kPixels && size_of(a) > steps;
  });
  if (!shortens) narrow_to([](const DynamicAxis& a) { return a.role == Role::kBatch; });
  if (axes.empty()) return {};

  std::vector<Tensor> resized;
  for (const DLTensor& input : inputs) resized.push_back(Cast(input, input.dtype));
  for (const DynamicAxis& a : axes)
    resized[a.input] = Resize(resized[a.input], a.axis, size_of(a) + (shortens ? -step : step));
  return resized;
}

}  // namespace subjit::tools
