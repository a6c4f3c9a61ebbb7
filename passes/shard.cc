#include "passes/shard.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/ops/native/mark_ops.h"
#include "compiler/transforms/shard/sharding.h"
#include "graph/file.h"
#include "passes/launch_node.h"
#include "support/digest.h"
#include "support/overloaded.h"
#include "support/status.h"

namespace subjit {
namespace {

using Body = std::shared_ptr<const Graph>;

// Reading a mapped file in pieces of this size keeps few of its pages in memory.
constexpr int64_t kPieceBytes = int64_t{8} << 20;

bool Matches(const std::string& pattern, absl::string_view name) {
  const std::vector<absl::string_view> pieces = absl::StrSplit(pattern, '*');
  if (pieces.size() == 1) return name == pattern;
  if (!absl::ConsumePrefix(&name, pieces.front()) || !absl::ConsumeSuffix(&name, pieces.back()))
    return false;
  for (const absl::string_view piece : std::span(pieces).subspan(1, pieces.size() - 2)) {
    const size_t at = name.find(piece);
    if (at == name.npos) return false;
    name.remove_prefix(at + piece.size());
  }
  return true;
}

// Reading all of the weights would undo loading a part of them. Their ends tell checkpoints apart.
void WriteSample(const Tensor& tensor, std::string& text) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  const size_t length = std::min<size_t>(bytes.size(), 1024);
  text += Encode(tensor.dtype(), tensor.shape(), bytes.substr(0, length),
                 bytes.substr(bytes.size() - length));
  ReleaseMappedPages(tensor.storage(), tensor.byte_size());
}

std::string DigestOf(const Graph& graph) {
  std::string text = Encode(graph.inputs, graph.outputs);
  for (const GraphValue& value : graph.values) {
    text += Encode(value.name);
    if (value.data) WriteSample(*value.data, text);
  }
  for (const GraphNode& node : graph.nodes) {
    text += Encode(node.domain, node.op_type, node.opset, node.inputs, node.outputs);
    for (const auto& [name, attribute] : node.attributes) {
      text += Encode(name);
      std::visit(Overloaded{[&](const Tensor& tensor) { WriteSample(tensor, text); },
                            [&](const Body& body) { text += DigestOf(*body); },
                            [&](const auto& plain) { text += Encode(plain); }},
                 attribute);
    }
  }
  return Digest::OfBytes(text).ToHex();
}

// Positions [first, first + count) of an axis. A scalar is taken as one position.
absl::StatusOr<Tensor> CopyRange(const Tensor& whole, int axis, int64_t first, int64_t count) {
  Shape shape = whole.shape();
  const int64_t extent = shape.empty() ? 1 : std::exchange(shape[axis], count);
  SUBJIT_ASSIGN_OR_RETURN(Tensor part, Tensor::Allocate(whole.dtype(), shape));
  if (part.size() == 0) return part;
  const int64_t rows = ElementCount(std::span(shape).first(axis));
  const int64_t step = part.byte_size() / rows / count;
  for (int64_t done = 0, released = 0; done < part.byte_size();) {
    const int64_t within = done % (count * step);
    const int64_t from = (done / (count * step) * extent + first) * step + within;
    const int64_t bytes = std::min(count * step - within, kPieceBytes);
    std::memcpy(part.mutable_data() + done, whole.data() + from, bytes);
    done += bytes;
    if (from + bytes - released < kPieceBytes && done < part.byte_size()) continue;
    ReleaseMappedPages(whole.storage(), released = from + bytes);
  }
  return part;
}

// A body has its own copy of each outer weight that it reads, and the two must go on sharing
// memory.
class Copies {
 public:
  absl::StatusOr<Tensor> Range(const Tensor& whole, int axis, int64_t first, int64_t count) {
    const auto key = std::tuple(whole.data(), whole.dtype(), whole.shape(), axis);
    if (!copies_.contains(key)) {
      SUBJIT_ASSIGN_OR_RETURN(Tensor copy, CopyRange(whole, axis, first, count));
      copies_[key] = {whole, std::move(copy)};
    }
    return copies_[key].second;
  }

 private:
  // With the original, so that its address is not used again.
  std::map<std::tuple<const std::byte*, DType, Shape, int>, std::pair<Tensor, Tensor>> copies_;
};

absl::Status EditBodies(Graph& graph, const auto& edit) {
  for (GraphNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      Body* const body = std::get_if<Body>(&attribute);
      if (body == nullptr || IsLaunch(node)) continue;
      Graph edited = **body;
      SUBJIT_RETURN_IF_ERROR(edit(edited));
      *body = std::make_shared<const Graph>(std::move(edited));
    }
  }
  return absl::OkStatus();
}

ValueId AddValue(Graph& graph, GraphValue value) {
  graph.values.push_back(std::move(value));
  return static_cast<ValueId>(graph.values.size() - 1);
}

class Sharder {
 public:
  Sharder(std::span<const ShardRule> rules, shard::Ranks ranks)
      : rules_(rules), ranks_(ranks), is_used_(rules.size()) {}

  absl::Status Run(Graph& graph, bool is_outermost) {
    SUBJIT_RETURN_IF_ERROR(EditBodies(graph, [&](Graph& body) { return Run(body, false); }));
    const std::vector<GraphValue> declared = graph.values;
    std::vector<GraphNode> nodes = std::exchange(graph.nodes, {});
    std::map<ValueId, GraphNode> wholes;  // By the part, and with no output yet.
    for (ValueId id = 0; id < std::ssize(declared); ++id) {
      if (!declared[id].data && !(is_outermost && std::ranges::count(graph.inputs, id) > 0))
        continue;
      SUBJIT_ASSIGN_OR_RETURN(const std::optional<int> axis, AxisOf(declared[id]));
      if (!axis) continue;
      SUBJIT_ASSIGN_OR_RETURN(wholes[id], KeepPart(graph, id, *axis));
    }
    // Each reader has its own Whole, which goes into the reader's launch.
    const auto read = [&](ValueId& id) {
      if (!wholes.contains(id)) return;
      GraphNode& whole = graph.nodes.emplace_back(wholes[id]);
      id = whole.outputs.emplace_back(AddValue(graph, {.name = declared[id].name}));
    };
    for (GraphNode& node : nodes) {
      if (IsLaunch(node))
        return Unimplemented("a partitioned model cannot be split; use the original");
      std::ranges::for_each(node.inputs, read);
      graph.nodes.push_back(std::move(node));
    }
    for (ValueId& id : graph.outputs) {
      GraphValue output = declared[id];
      read(id);
      if (!is_outermost) continue;
      SUBJIT_ASSIGN_OR_RETURN(const std::optional<int> axis, AxisOf(output));
      if (!axis) continue;
      output.data.reset();
      DeclarePart(output, *axis);
      graph.nodes.push_back(Marked(ops::kPart, {id}, *axis));
      id = graph.nodes.back().outputs.emplace_back(AddValue(graph, std::move(output)));
    }
    return absl::OkStatus();
  }

  absl::Status CheckAllUsed() const {
    const auto unused = std::find(is_used_.begin(), is_used_.end(), false);
    if (unused == is_used_.end()) return absl::OkStatus();
    return InvalidArgument("option shard names \"", rules_[unused - is_used_.begin()].first,
                           "\", but the model has no such input, weight or output");
  }

 private:
  absl::StatusOr<std::optional<int>> AxisOf(const GraphValue& value) {
    std::optional<int> axis;
    for (size_t i = 0; i < rules_.size(); ++i) {
      if (!Matches(rules_[i].first, value.name)) continue;
      is_used_[i] = true;
      axis = rules_[i].second;
    }
    if (!axis) return axis;
    if (value.is_container())
      return InvalidArgument("option shard names \"", value.name, "\", which is not a tensor");
    if (!value.data && !value.shape && *axis >= 0) return axis;
    const int64_t rank = value.data    ? value.data->rank()
                         : value.shape ? std::ssize(*value.shape)
                                       : 0;
    if (*axis >= -rank && *axis < rank) return *axis < 0 ? *axis + rank : *axis;
    return InvalidArgument("option shard splits \"", value.name, "\" along axis ", *axis,
                           ", but it ",
                           value.data || value.shape ? absl::StrCat("has ", rank, " axes")
                                                     : "has no declared shape to count back in");
  }

  GraphNode Marked(const char* op_type, std::vector<ValueId> inputs, int axis) const {
    GraphNode node = ops::Mark(op_type, std::move(inputs), {});
    node.attributes = {{"axis", axis}, {"rank", ranks_.own}, {"ranks", ranks_.count}};
    return node;
  }

  void DeclarePart(GraphValue& value, int axis) const {
    value.split_axis = axis;
    if (!value.shape) return;
    DeclaredDim& dim = (*value.shape)[axis];
    if (dim.size) dim.size = ShareOf(*dim.size, ranks_).count.value();
  }

  // Gives the Whole of the value.
  absl::StatusOr<GraphNode> KeepPart(Graph& graph, ValueId id, int axis) {
    GraphValue& value = graph.values[id];
    std::optional<int64_t> size = value.shape ? (*value.shape)[axis].size : std::nullopt;
    if (value.data) {
      const auto [first, count] = ShareOf(size.emplace(value.data->shape()[axis]), ranks_);
      SUBJIT_ASSIGN_OR_RETURN(value.data,
                              copies_.Range(*value.data, axis, first.value(), count.value()));
    }
    DeclarePart(value, axis);
    GraphValue extent = {.name = value.name + ":extent"};
    if (size) extent.data = Tensor::OfInts(DType::kInt64, {}, std::array{*size});
    const ValueId extent_id = AddValue(graph, std::move(extent));
    if (!size)
      graph.nodes.emplace_back(Marked(ops::kWholeExtent, {id}, axis)).outputs = {extent_id};
    return Marked(ops::kWhole, {id, extent_id}, axis);
  }

  const std::span<const ShardRule> rules_;
  const shard::Ranks ranks_;
  std::vector<bool> is_used_;
  Copies copies_;
};

absl::Status CopyMapped(Graph& graph, Copies& copies) {
  const auto copy = [&](Tensor& tensor) {
    if (!IsMapped(tensor.storage())) return absl::OkStatus();
    const int64_t rows = tensor.rank() > 0 ? tensor.shape()[0] : 1;
    SUBJIT_ASSIGN_OR_RETURN(tensor, copies.Range(tensor, 0, 0, rows));
    return absl::OkStatus();
  };
  for (GraphValue& value : graph.values) {
    if (value.data) SUBJIT_RETURN_IF_ERROR(copy(*value.data));
  }
  for (GraphNode& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* tensor = std::get_if<Tensor>(&attribute)) SUBJIT_RETURN_IF_ERROR(copy(*tensor));
    }
  }
  return EditBodies(graph, [&](Graph& body) { return CopyMapped(body, copies); });
}

}  // namespace

absl::StatusOr<Graph> ShardGraph(Graph graph, std::span<const ShardRule> rules, int rank,
                                 int ranks) {
  if (graph.share) {
    if (graph.share->rank == rank && graph.share->ranks == ranks) return graph;
    return InvalidArgument("the model was loaded for rank ", graph.share->rank, " of ",
                           graph.share->ranks, ", and this is rank ", rank, " of ", ranks,
                           "; load it with the session's options");
  }
  std::string model = DigestOf(graph);
  for (const auto& [pattern, axis] : rules) model += Encode(pattern, axis);
  Sharder sharder(rules, {rank, ranks});
  SUBJIT_RETURN_IF_ERROR(sharder.Run(graph, /*is_outermost=*/true));
  SUBJIT_RETURN_IF_ERROR(sharder.CheckAllUsed());
  graph.share = {rank, ranks, std::move(model)};
  return graph;
}

absl::Status CopyMappedWeights(Graph& graph) {
  Copies copies;
  return CopyMapped(graph, copies);
}

}  // namespace subjit
