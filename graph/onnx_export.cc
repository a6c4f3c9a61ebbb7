#include "graph/onnx_export.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "graph/captures.h"
#include "graph/file.h"
#include "graph/file_kinds.h"
#include "graph/onnx_tensor.h"
#include "graph/onnx_values.h"
#include "graph/write_file.h"
#include "subjit_onnx.pb.h"
#include "support/overloaded.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr int kIrVersion = 8;
constexpr int kOpsetOfEmptyGraph = 17;

// With more bytes of tensors than this, the large ones go to a file of their own.
constexpr int64_t kMaxEmbeddedBytes = int64_t{1} << 30;
constexpr int64_t kMinExternalBytes = 4096;
constexpr std::array<char, 64> kExternalPadding = {};

using Opsets = std::map<std::string, int>;

void FindNewestOpsets(const Graph& graph, Opsets& opsets) {
  for (const GraphNode& node : graph.nodes) {
    opsets[node.domain] = std::max(opsets[node.domain], node.opset);
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body != nullptr) FindNewestOpsets(**body, opsets);
    }
  }
}

// A graph that stands alone, with the bodies of its If, Loop and Scan nodes. Those see its names,
// so they share its initializers.
struct Namespace {
  pb::GraphProto& root;
  absl::flat_hash_set<std::string> taken;
  std::map<std::tuple<const std::byte*, DType, Shape>, std::string> initializers;

  std::string Claim(const std::string& wish) {
    const std::string stem = wish.empty() ? "value" : wish;
    std::string name = stem;
    for (size_t i = taken.size(); !taken.insert(name).second; ++i)
      name = absl::StrCat(stem, "_", i);
    return name;
  }
};

class Exporter {
 public:
  explicit Exporter(const Graph& graph) {
    FindNewestOpsets(graph, opsets_);
    opsets_.try_emplace("", kOpsetOfEmptyGraph);
    model_.set_ir_version(kIrVersion);
    model_.set_producer_name("subjit");
    for (const auto& [domain, version] : opsets_) {
      pb::OperatorSetIdProto& opset = *model_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    WriteRoot(graph, *model_.mutable_graph());
  }

  bool NeedsExternalData() const { return tensor_bytes_ > kMaxEmbeddedBytes; }

  // Points the large tensors into a file at `location`, and returns its contents.
  std::vector<std::string_view> MoveTensorsOut(const std::string& location) {
    std::vector<std::string_view> parts;
    size_t offset = 0;
    std::erase_if(tensors_, [&](const std::pair<pb::TensorProto*, std::string_view>& tensor) {
      const auto& [proto, bytes] = tensor;
      if (bytes.size() < kMinExternalBytes) return false;
      proto->set_data_location(pb::TensorProto::EXTERNAL);
      for (const auto& [key, value] :
           {std::pair("location", location), std::pair("offset", absl::StrCat(offset)),
            std::pair("length", absl::StrCat(bytes.size()))}) {
        pb::StringStringEntryProto& entry = *proto->add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
      parts.push_back(bytes);
      parts.emplace_back(kExternalPadding.data(), -bytes.size() % kExternalPadding.size());
      offset += bytes.size() + parts.back().size();
      return true;
    });
    return parts;
  }

  absl::StatusOr<std::string> Serialize() {
    constexpr size_t kFieldHeader = 64;  // A bound, with the growth of the messages around it.
    size_t size = model_.ByteSizeLong();
    for (const auto& [proto, bytes] : tensors_) size += kFieldHeader + bytes.size();
    if (size > std::numeric_limits<int>::max()) {
      return absl::ResourceExhaustedError("the model passes protobuf's limit of 2 GiB");
    }
    for (const auto& [proto, bytes] : tensors_) proto->mutable_raw_data()->assign(bytes);
    return model_.SerializeAsString();
  }

 private:
  void WriteRoot(const Graph& graph, pb::GraphProto& proto) {
    Namespace names{proto};
    WriteGraph(graph, {}, names, proto);
  }

  // `captures` are the names that the graph's last inputs have outside it.
  void WriteGraph(const Graph& graph, std::span<const std::string> captures, Namespace& space,
                  pb::GraphProto& proto) {
    const std::span<const ValueId> inputs(graph.inputs.data(),
                                          graph.inputs.size() - captures.size());
    std::vector<std::string> names(graph.values.size());
    for (size_t i = 0; i < captures.size(); ++i)
      names[graph.inputs[inputs.size() + i]] = captures[i];
    const auto name_of = [&](ValueId id) {
      if (id == kNoValue) return std::string();
      const GraphValue& value = graph.values[id];
      if (names[id].empty()) {
        names[id] =
            value.data ? AddInitializer(value, *value.data, space) : space.Claim(value.name);
      }
      return names[id];
    };
    const auto declare = [&](ValueId id, pb::ValueInfoProto& info) {
      info.set_name(name_of(id));
      WriteType(graph.values[id], *info.mutable_type());
    };

    proto.set_name(graph.name.empty() ? "graph" : graph.name);
    for (const ValueId id : inputs) declare(id, *proto.add_input());
    for (const ValueId id : graph.outputs) declare(id, *proto.add_output());
    for (const GraphNode& node : graph.nodes) {
      pb::NodeProto& written = *proto.add_node();
      std::vector<std::string> operands;
      for (const ValueId id : node.inputs) operands.push_back(name_of(id));
      const auto captured = operands.end() - CaptureCount(node);
      written.mutable_input()->Add(operands.begin(), captured);
      for (const ValueId id : node.outputs) written.add_output(name_of(id));
      WriteOp(node, {captured, operands.end()}, space, written);
    }
  }

  std::string AddInitializer(const GraphValue& value, const Tensor& data, Namespace& space) {
    std::string& name = space.initializers[{data.data(), data.dtype(), data.shape()}];
    if (name.empty()) {
      name = space.Claim(value.name);
      pb::TensorProto& proto = *space.root.add_initializer();
      proto.set_name(name);
      WriteTensor(data, proto);
    }
    return name;
  }

  void WriteOp(const GraphNode& node, std::span<const std::string> captures, Namespace& space,
               pb::NodeProto& proto) {
    if (!node.name.empty()) proto.set_name(node.name);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    proto.set_op_type(node.op_type);
    const auto add = [&](const std::string& name, const Attribute& attribute) {
      pb::AttributeProto& written = *proto.add_attribute();
      written.set_name(name);
      const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body == nullptr) return WriteAttribute(attribute, written);
      written.set_type(pb::AttributeProto::GRAPH);
      if (node.domain.empty() || !captures.empty()) {
        WriteGraph(**body, captures, space, *written.mutable_g());
      } else {
        WriteRoot(**body, *written.mutable_g());
      }
    };
    for (const auto& [name, attribute] : node.attributes) {
      if (name != kCapturesAttribute) add(name, attribute);
    }
    if (node.opset != opsets_[node.domain]) add(kOpsetAttribute, int64_t{node.opset});
  }

  // Any attribute but a graph.
  void WriteAttribute(const Attribute& attribute, pb::AttributeProto& proto) {
    const auto write =
        Overloaded{[&](int64_t value) {
                     proto.set_i(value);
                     return pb::AttributeProto::INT;
                   },
                   [&](float value) {
                     proto.set_f(value);
                     return pb::AttributeProto::FLOAT;
                   },
                   [&](const std::string& value) {
                     proto.set_s(value);
                     return pb::AttributeProto::STRING;
                   },
                   [&](const std::vector<int64_t>& values) {
                     proto.mutable_ints()->Add(values.begin(), values.end());
                     return pb::AttributeProto::INTS;
                   },
                   [&](const std::vector<float>& values) {
                     proto.mutable_floats()->Add(values.begin(), values.end());
                     return pb::AttributeProto::FLOATS;
                   },
                   [&](const std::vector<std::string>& values) {
                     proto.mutable_strings()->Add(values.begin(), values.end());
                     return pb::AttributeProto::STRINGS;
                   },
                   [&](const Tensor& value) {
                     WriteTensor(value, *proto.mutable_t());
                     return pb::AttributeProto::TENSOR;
                   },
                   [](const std::shared_ptr<const Graph>&) { return pb::AttributeProto::GRAPH; }};
    proto.set_type(std::visit(write, attribute));
  }

  // Where its elements go is decided once all tensors are known.
  void WriteTensor(const Tensor& tensor, pb::TensorProto& proto) {
    WriteTensorType(tensor, proto);
    tensors_.emplace_back(
        &proto, IsPacked(tensor.dtype()) ? packed_.emplace_back(Packed(tensor)) : BytesOf(tensor));
    tensor_bytes_ += tensor.byte_size();
  }

  pb::ModelProto model_;
  Opsets opsets_;
  std::vector<std::pair<pb::TensorProto*, std::string_view>> tensors_;
  std::deque<std::string> packed_;
  int64_t tensor_bytes_ = 0;
};

// Raw weights look like nothing, so it is the model at `path` that tells whose they are.
FileKind KindOfDataOf(const std::string& path, const std::string& location) {
  constexpr const char* kName = "the external data of the model being replaced";
  const absl::StatusOr<FileBytes> old = ReadWholeFile(path);
  if (old.ok() && old->bytes.find(location) != std::string_view::npos) {
    return {kName, [](std::string_view /*contents*/) { return true; }};
  }
  return {kName, [](std::string_view /*contents*/) { return false; }};
}

}  // namespace

absl::Status SaveOnnx(const Graph& graph, const std::string& path,
                      std::span<const std::string> inputs) {
  Exporter exporter(graph);
  if (exporter.NeedsExternalData()) {
    SUBJIT_RETURN_IF_ERROR(CheckOutput(path, kOnnxModelKind, inputs));
    const std::filesystem::path data_path = path + ".data";
    const std::string location = data_path.filename();
    SUBJIT_RETURN_IF_ERROR(WriteFile(data_path, exporter.MoveTensorsOut(location),
                                     KindOfDataOf(path, location), inputs));
  }
  SUBJIT_ASSIGN_OR_RETURN(const std::string bytes, exporter.Serialize());
  return WriteFile(path, std::array<std::string_view, 1>{bytes}, kOnnxModelKind, inputs);
}

absl::StatusOr<std::string> SerializeOnnx(const Graph& graph) {
  return Exporter(graph).Serialize();
}

}  // namespace subjit
