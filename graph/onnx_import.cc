#include "graph/onnx_import.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graph/captures.h"
#include "graph/limits.h"
#include "graph/onnx_tensor.h"
#include "graph/onnx_values.h"
#include "graph/onnx_wire.h"
#include "graph/validate.h"
#include "subjit_onnx.pb.h"
#include "support/status.h"

namespace subjit {
namespace {

template <typename Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string Domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// A graph being built.
struct Frame {
  Graph graph;
  Frame* outer = nullptr;
  std::map<ValueId, ValueId> borrowed;  // From a value of `outer` to the one that stands for it.

  ValueId Add(GraphValue value) {
    graph.values.push_back(std::move(value));
    return static_cast<ValueId>(graph.values.size() - 1);
  }

  // The value that stands here for one of `owner`, which is this frame or one around it.
  ValueId Borrow(const Frame& owner, ValueId id) {
    if (&owner == this || id == kNoValue) return id;
    const ValueId original = outer->Borrow(owner, id);
    const auto [entry, is_new] = borrowed.try_emplace(original);
    if (is_new) entry->second = Add(outer->graph.values[original]);
    return entry->second;
  }
};

struct Scope;

// An attribute, with the scope that it was written in, which gives a graph's names their meaning.
struct BoundAttribute {
  const pb::AttributeProto* proto;
  const Scope* scope;
};
using BoundAttributes = std::map<std::string, BoundAttribute>;

// The names of one graph, or of one call of a function.
struct Scope {
  Frame* frame;
  const Scope* outer = nullptr;
  const Repeated<pb::OperatorSetIdProto>* opsets;
  const BoundAttributes* arguments = nullptr;  // Within a function.
  std::string prefix;                          // Tells the names of one call from another's.
  int depth = 0;
  absl::flat_hash_map<std::string, ValueId> names;

  ValueId Declare(const std::string& name) {
    if (name.empty()) return kNoValue;
    const auto [entry, is_new] = names.try_emplace(name);
    if (is_new) entry->second = frame->Add({.name = prefix + name});
    return entry->second;
  }

  // An unknown name becomes a value with no definition, which validation reports.
  ValueId Use(const std::string& name) {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->names.find(name);
      if (found != scope->names.end()) return frame->Borrow(*scope->frame, found->second);
    }
    return Declare(name);
  }
};

// The node's attributes, with references to a function's attributes followed.
BoundAttributes BindAttributes(const pb::NodeProto& node, const Scope& scope) {
  BoundAttributes bound;
  for (const pb::AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      bound[attribute.name()] = {&attribute, &scope};
    } else if (scope.arguments != nullptr && scope.arguments->contains(attribute.ref_attr_name())) {
      bound[attribute.name()] = scope.arguments->at(attribute.ref_attr_name());
    }
  }
  return bound;
}

absl::StatusOr<int> FindOpset(const Scope& scope, const std::string& domain) {
  int64_t version = 0;
  for (const pb::OperatorSetIdProto& opset : *scope.opsets) {
    if (Domain(opset.domain()) == domain) version = std::max(version, opset.version());
  }
  if (version == 0 && domain.empty()) {
    return InvalidArgument("the model does not say which opset it uses: see its opset_import");
  }
  return static_cast<int>(std::min<int64_t>(version, INT32_MAX));
}

// Gives `node` its graph attributes, and passes them whatever any of them borrows.
absl::Status AttachBodies(std::map<std::string, Frame>& bodies, GraphNode& node) {
  std::vector<ValueId> captures;
  for (const auto& [name, body] : bodies) {
    for (const auto& [original, copy] : body.borrowed) {
      if (!body.graph.values[copy].data) captures.push_back(original);
    }
  }
  std::ranges::sort(captures);
  captures.erase(std::ranges::unique(captures).begin(), captures.end());

  for (auto& [name, body] : bodies) {
    for (const ValueId id : captures) body.graph.inputs.push_back(body.Borrow(*body.outer, id));
    SUBJIT_RETURN_IF_ERROR(Annotate(ValidateAndSort(body.graph), "its " + name));
    node.attributes[name] = std::make_shared<const Graph>(std::move(body.graph));
  }
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  if (!captures.empty()) node.attributes[kCapturesAttribute] = int64_t{std::ssize(captures)};
  return absl::OkStatus();
}

absl::Status Define(GraphValue& value, absl::StatusOr<Tensor> data) {
  const std::string subject = absl::StrCat("the constant \"", value.name, "\"");
  if (!data.ok()) return Annotate(data.status(), subject);
  if (value.data) return InvalidArgument(subject, " is defined twice");
  value = ConstantValue(std::move(value.name), *std::move(data));
  return absl::OkStatus();
}

class Importer {
 public:
  Importer(const pb::ModelProto& model, TensorReader& tensors) : model_(model), tensors_(tensors) {
    for (const pb::FunctionProto& function : model.functions()) {
      functions_[{Domain(function.domain()), function.name(), function.overload()}] = &function;
    }
  }

  absl::StatusOr<Model> Import() {
    if (!model_.has_graph()) return InvalidArgument("not an ONNX model: it has no graph");
    Frame frame;
    Scope scope{.frame = &frame, .opsets = &model_.opset_import()};
    SUBJIT_RETURN_IF_ERROR(ImportGraph(model_.graph(), scope));
    SUBJIT_RETURN_IF_ERROR(ValidateAndSort(frame.graph));
    ModelInfo info = {.optional_inputs = OptionalInputs(scope)};
    return Model{std::move(frame.graph), std::move(info)};
  }

 private:
  std::map<ValueId, GraphValue> OptionalInputs(const Scope& outermost) const {
    std::map<ValueId, GraphValue> optional;
    for (const pb::ValueInfoProto& input : model_.graph().input()) {
      const ValueId id = outermost.names.at(input.name());
      const std::optional<Tensor>& data = outermost.frame->graph.values[id].data;
      if (!data) continue;
      GraphValue& declaration = optional[id] = {.name = input.name(), .dtype = data->dtype()};
      // A declaration that cannot be read must not refuse a model that runs without it.
      ReadType(input.type(), declaration).IgnoreError();
    }
    return optional;
  }

  absl::Status ImportGraph(const pb::GraphProto& proto, Scope& scope) {
    Graph& graph = scope.frame->graph;
    graph.name = proto.name();
    for (const pb::TensorProto& tensor : proto.initializer()) {
      SUBJIT_RETURN_IF_ERROR(StaysPacked(tensor, proto)
                                 ? AddPacked(tensor, scope)
                                 : AddConstant(tensor.name(), tensors_.Read(tensor), scope));
    }
    for (const pb::SparseTensorProto& tensor : proto.sparse_initializer()) {
      SUBJIT_RETURN_IF_ERROR(AddConstant(tensor.values().name(), tensors_.Read(tensor), scope));
    }
    for (const pb::ValueInfoProto& input : proto.input()) {
      const ValueId id = scope.Declare(input.name());
      if (id == kNoValue) return InvalidArgument("an input of the graph has no name");
      if (graph.values[id].data) continue;
      SUBJIT_RETURN_IF_ERROR(
          Annotate(ReadType(input.type(), graph.values[id]), "input \"" + input.name() + "\""));
      graph.inputs.push_back(id);
    }
    SUBJIT_RETURN_IF_ERROR(ImportNodes(proto.node(), scope));

    // These are hints: whether a type is supported is for the op that makes the value to say.
    for (const auto* infos : {&proto.output(), &proto.value_info()}) {
      for (const pb::ValueInfoProto& info : *infos) {
        const auto found = scope.names.find(info.name());
        if (found == scope.names.end() || graph.values[found->second].dtype) continue;
        ReadType(info.type(), graph.values[found->second]).IgnoreError();
      }
    }
    for (const pb::ValueInfoProto& output : proto.output()) {
      graph.outputs.push_back(scope.Use(output.name()));
    }
    return absl::OkStatus();
  }

  // A weight of under 8 bits an element would otherwise take a byte for each.
  static bool StaysPacked(const pb::TensorProto& tensor, const pb::GraphProto& graph) {
    constexpr int64_t kFewestElements = 1024;
    const std::optional<DType> dtype = DTypeFromOnnx(tensor.data_type());
    if (!dtype || !IsPacked(*dtype) || tensor.name().empty()) return false;
    const Shape shape(tensor.dims().begin(), tensor.dims().end());
    return CheckedByteSize(*dtype, shape).value_or(0) >= kFewestElements &&
           std::ranges::count(graph.input(), tensor.name(), &pb::ValueInfoProto::name) == 0;
  }

  absl::Status AddPacked(const pb::TensorProto& tensor, Scope& scope) {
    const ValueId bytes = scope.frame->Add({.name = scope.prefix + tensor.name() + "/packed"});
    const ValueId id = scope.Declare(tensor.name());
    Graph& graph = scope.frame->graph;
    graph.nodes.push_back(
        {.domain = "subjit",
         .op_type = "Unpack",
         .opset = 1,
         .inputs = {bytes},
         .outputs = {id},
         .attributes = {{"shape", std::vector(tensor.dims().begin(), tensor.dims().end())},
                        {"to", int64_t{tensor.data_type()}}}});
    return Define(graph.values[bytes], tensors_.ReadAsStored(tensor));
  }

  static absl::Status AddConstant(const std::string& name, absl::StatusOr<Tensor> data,
                                  Scope& scope) {
    const ValueId id = scope.Declare(name);
    if (id == kNoValue) return data.status();
    return Define(scope.frame->graph.values[id], std::move(data));
  }

  absl::Status ImportNodes(const Repeated<pb::NodeProto>& nodes, Scope& scope) {
    if (scope.depth > kMaxNesting) {
      return InvalidArgument("functions and subgraphs are nested more than ", kMaxNesting,
                             " deep; a function may not call itself");
    }
    node_count_ += nodes.size();
    SUBJIT_RETURN_IF_ERROR(CheckNodeCount(node_count_));

    // Nodes may come in any order, so a name is declared before any use could look further out.
    for (const pb::NodeProto& node : nodes) {
      for (const std::string& output : node.output()) scope.Declare(output);
    }
    for (const pb::NodeProto& node : nodes) SUBJIT_RETURN_IF_ERROR(ImportNode(node, scope));
    return absl::OkStatus();
  }

  const pb::FunctionProto* FindFunction(const pb::NodeProto& call) const {
    const auto found = functions_.find({Domain(call.domain()), call.op_type(), call.overload()});
    return found == functions_.end() ? nullptr : found->second;
  }

  // A lower bound on the nodes of one call, so that too many are refused before any is made.
  int64_t ExpandedSize(const pb::FunctionProto& function, int depth) {
    const auto [entry, is_new] = expanded_sizes_.try_emplace(&function, function.node_size());
    if (!is_new || depth > kMaxNesting) return entry->second;
    int64_t size = function.node_size();
    for (const pb::NodeProto& node : function.node()) {
      if (const pb::FunctionProto* callee = FindFunction(node))
        size += ExpandedSize(*callee, depth + 1);
    }
    return entry->second = std::min(size, kMaxNodes + 1);
  }

  absl::Status ImportNode(const pb::NodeProto& proto, Scope& scope) {
    GraphNode node{.name = proto.name().empty() ? "" : scope.prefix + proto.name(),
                   .domain = Domain(proto.domain()),
                   .op_type = proto.op_type()};
    for (const std::string& name : proto.input()) node.inputs.push_back(scope.Use(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(scope.Declare(name));
    BoundAttributes attributes = BindAttributes(proto, scope);

    if (const pb::FunctionProto* function = FindFunction(proto)) {
      SUBJIT_RETURN_IF_ERROR(CheckNodeCount(ExpandedSize(*function, scope.depth)));
      return Inline(*function, node, std::move(attributes), scope);
    }
    SUBJIT_ASSIGN_OR_RETURN(node.opset, FindOpset(scope, node.domain));
    Graph& graph = scope.frame->graph;
    if (const absl::Status status = ReadAttributes(attributes, scope, node); !status.ok()) {
      return Annotate(status, DescribeNode(graph, node));
    }
    if (node.domain.empty() && node.op_type == "Constant") {
      if (node.outputs.size() != 1 || node.outputs[0] == kNoValue) {
        return InvalidArgument(DescribeNode(graph, node), " must have one output");
      }
      return Define(graph.values[node.outputs[0]], ConstantNodeValue(node));
    }
    graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status ReadAttributes(const BoundAttributes& attributes, const Scope& scope,
                              GraphNode& node) {
    std::map<std::string, Frame> bodies;
    for (const auto& [name, attribute] : attributes) {
      if (name == kCapturesAttribute) return InvalidArgument("the name ", name, " is reserved");
      if (name == kOpsetAttribute) {
        node.opset = static_cast<int>(std::clamp<int64_t>(attribute.proto->i(), 0, INT32_MAX));
        continue;
      }
      // Only Optional has such an attribute, and an optional with no value needs no type.
      if (attribute.proto->has_tp() && node.op_type == "Optional") continue;
      if (!attribute.proto->has_g()) {
        absl::StatusOr<Attribute> value = ReadAttribute(*attribute.proto, tensors_);
        if (!value.ok()) return Annotate(value.status(), "attribute " + name);
        node.attributes[name] = *std::move(value);
        continue;
      }
      Frame& body = bodies[name];
      body.outer = scope.frame;
      Scope inner{.frame = &body,
                  .outer = attribute.scope,
                  .opsets = attribute.scope->opsets,
                  .arguments = attribute.scope->arguments,
                  .prefix = attribute.scope->prefix,
                  .depth = scope.depth + 1};
      SUBJIT_RETURN_IF_ERROR(Annotate(ImportGraph(attribute.proto->g(), inner), "its " + name));
    }
    return AttachBodies(bodies, node);
  }

  absl::Status Inline(const pb::FunctionProto& function, const GraphNode& call,
                      BoundAttributes arguments, const Scope& caller) {
    Graph& graph = caller.frame->graph;
    if (std::ssize(call.inputs) > function.input_size() ||
        std::ssize(call.outputs) > function.output_size()) {
      return InvalidArgument(DescribeNode(graph, call), " has ", call.inputs.size(), " inputs and ",
                             call.outputs.size(), " outputs, but its function has ",
                             function.input_size(), " and ", function.output_size());
    }
    Scope scope{
        .frame = caller.frame,
        .opsets = function.opset_import().empty() ? caller.opsets : &function.opset_import(),
        .arguments = &arguments,
        .prefix =
            (call.name.empty() ? absl::StrCat(call.op_type, "_", ++nameless_calls_) : call.name) +
            "/",
        .depth = caller.depth + 1};
    for (const pb::AttributeProto& fallback : function.attribute_proto()) {
      arguments.try_emplace(fallback.name(), BoundAttribute{&fallback, &scope});
    }
    for (int i = 0; i < function.input_size(); ++i) {
      scope.names[function.input(i)] = i < std::ssize(call.inputs) ? call.inputs[i] : kNoValue;
    }
    for (int i = 0; i < std::ssize(call.outputs); ++i) {
      if (call.outputs[i] == kNoValue) continue;
      const auto [entry, is_new] = scope.names.try_emplace(function.output(i), call.outputs[i]);
      if (is_new) continue;
      // The function returns an input, or one value twice.
      SUBJIT_ASSIGN_OR_RETURN(const int opset, FindOpset(scope, ""));
      graph.nodes.push_back({.op_type = "Identity",
                             .opset = opset,
                             .inputs = {entry->second},
                             .outputs = {call.outputs[i]}});
    }
    return ImportNodes(function.node(), scope);
  }

  const pb::ModelProto& model_;
  TensorReader& tensors_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const pb::FunctionProto*> functions_;
  std::map<const pb::FunctionProto*, int64_t> expanded_sizes_;
  int64_t node_count_ = 0;
  int nameless_calls_ = 0;
};

absl::StatusOr<Model> Import(const FileBytes& file, ExternalData external) {
  google::protobuf::Arena arena;
  pb::ModelProto& model = *google::protobuf::Arena::CreateMessage<pb::ModelProto>(&arena);
  SUBJIT_RETURN_IF_ERROR(ParseMessage(file.bytes, model));
  TensorReader tensors(file, std::move(external));
  SUBJIT_ASSIGN_OR_RETURN(Model imported, Importer(model, tensors).Import());
  SUBJIT_RETURN_IF_ERROR(tensors.Finish());
  imported.info.files.assign(tensors.external().paths().begin(), tensors.external().paths().end());
  return imported;
}

}  // namespace

absl::StatusOr<Model> LoadOnnx(const std::string& path, ReadMode mode) {
  SUBJIT_ASSIGN_OR_RETURN(const FileBytes file, ReadWholeFile(path, mode));
  const std::string folder = std::filesystem::path(path).parent_path();
  absl::StatusOr<Model> model =
      Import(file, ExternalData(folder.empty() ? "." : folder, path, mode));
  if (!model.ok()) return Annotate(model.status(), path);
  std::error_code unused;
  model->info.files.insert(model->info.files.begin(), std::filesystem::absolute(path, unused));
  return model;
}

absl::StatusOr<Model> ParseOnnxModel(std::string_view bytes) {
  return Import({bytes}, ExternalData());
}

absl::StatusOr<Graph> ParseOnnx(std::string_view bytes) {
  SUBJIT_ASSIGN_OR_RETURN(Model model, ParseOnnxModel(bytes));
  return std::move(model.graph);
}

}  // namespace subjit
