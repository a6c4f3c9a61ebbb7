#include "integrations/onnxruntime/describe.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <unordered_map>
#include <utility>

#include "integrations/onnxruntime/gpu_memory.h"

namespace subjit::ort {
namespace {

// Shapes, axes and exponents are smaller than this, and the partitioner wants to read them.
constexpr size_t kMaxCopiedElements = 1024;

constexpr char kOpaqueDomain[] = "onnxruntime";

std::optional<DLDataType> ToDType(const OrtTensorTypeAndShapeInfo* type) {
  static const std::unordered_map<ElementType, DLDataType> kDTypes = {
      {ElementType::kBool, kBool},
      {ElementType::kInt8, DTypeOf<int8_t>()},
      {ElementType::kInt16, DTypeOf<int16_t>()},
      {ElementType::kInt32, DTypeOf<int32_t>()},
      {ElementType::kInt64, DTypeOf<int64_t>()},
      {ElementType::kUint8, DTypeOf<uint8_t>()},
      {ElementType::kUint16, DTypeOf<uint16_t>()},
      {ElementType::kUint32, DTypeOf<uint32_t>()},
      {ElementType::kUint64, DTypeOf<uint64_t>()},
      {ElementType::kFloat16, kFloat16},
      {ElementType::kBFloat16, kBFloat16},
      {ElementType::kFloat32, DTypeOf<float>()},
      {ElementType::kFloat64, DTypeOf<double>()},
  };
  const auto found = kDTypes.find(Query(api.GetTensorElementType, type));
  return found == kDTypes.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int64_t> ShapeOf(const OrtTensorTypeAndShapeInfo* type) {
  return QueryList(api.GetDimensionsCount, api.GetDimensions, type);
}

Owned<OrtTensorTypeAndShapeInfo> TypeOf(const OrtValue* tensor) {
  return Owned<OrtTensorTypeAndShapeInfo>(Query(api.GetTensorTypeAndShape, tensor));
}

// Nothing unless the value is a tensor of a dtype that subjit has.
std::optional<DLDataType> DTypeOfValue(const OrtValueInfo* value) {
  const OrtTypeInfo* type = nullptr;
  if (!Succeeded(api.GetValueInfoTypeInfo(value, &type)) || type == nullptr ||
      Query(api.GetOnnxTypeFromTypeInfo, type) != TypeKind::kTensor) {
    return std::nullopt;
  }
  return ToDType(Query(api.CastTypeInfoToTensorInfo, type));
}

// ONNX Runtime 1.23 cannot tell a scalar from a tensor of unknown rank, so neither is declared.
std::optional<std::vector<Dim>> DeclaredShape(const OrtValueInfo* value) {
  const OrtTypeInfo* type = Query(api.GetValueInfoTypeInfo, value);
  std::vector<Dim> shape;
  for (const int64_t size : ShapeOf(Query(api.CastTypeInfoToTensorInfo, type))) {
    shape.emplace_back(std::max<int64_t>(size, SUBJIT_DYNAMIC));
  }
  return shape.empty() ? std::nullopt : std::optional(shape);
}

// Whether a provider that comes before this one has the node.
bool IsTaken(const OrtNode* node) {
  const char* provider = Query(api.Node_GetEpName, node);
  return provider != nullptr && *provider != '\0';
}

std::unordered_map<std::string, int64_t> OpsetsOf(const OrtGraph* graph) {
  const size_t count = Query(api.Graph_GetNumOperatorSets, graph);
  if (count == 0) return {};
  std::vector<const char*> domains(count);
  std::vector<int64_t> versions(count);
  ThrowIfFailed(api.Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  std::unordered_map<std::string, int64_t> opsets;
  for (size_t i = 0; i < count; ++i) opsets[domains[i]] = versions[i];
  return opsets;
}

template <typename T>
T ReadOne(const OrtOpAttr* attribute, AttributeType type) {
  T value{};
  Query(api.ReadOpAttr, attribute, type, &value, sizeof(value));
  return value;
}

// Into a vector or a string.
template <typename Items>
Items ReadAll(const OrtOpAttr* attribute, AttributeType type) {
  // With no room to write to, the call fails and tells how much it needs.
  size_t bytes = 0;
  Succeeded(api.ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  if (bytes == 0) return {};
  Items items(bytes / sizeof(typename Items::value_type), 0);
  Query(api.ReadOpAttr, attribute, type, items.data(), bytes);
  return items;
}

// They come in one buffer, with a null character after each.
std::vector<std::string> ReadStrings(const OrtOpAttr* attribute) {
  std::istringstream joined(ReadAll<std::string>(attribute, AttributeType::kStrings));
  std::vector<std::string> strings;
  for (std::string one; std::getline(joined, one, '\0');) strings.push_back(one);
  return strings;
}

class Describer {
 public:
  explicit Describer(const OrtGraph* source)
      : source_(source), is_outermost_(!IsNested(source)), opsets_(OpsetsOf(source)) {}

  Graph Run() && {
    const std::vector<const OrtNode*> nodes = NodesOf(source_);
    for (const OrtNode* node : nodes) {
      for (const OrtValueInfo* output : OutputsOf(node)) {
        if (output != nullptr) ids_[NameOf(output)] = graph_.AddValue({NameOf(output)});
      }
    }
    for (const OrtNode* node : nodes) AddNode(node);
    for (const OrtValueInfo* output :
         QueryList(api.Graph_GetNumOutputs, api.Graph_GetOutputs, source_)) {
      graph_.AddOutput(Id(output));
    }
    return std::move(graph_);
  }

 private:
  void AddNode(const OrtNode* from) {
    const char* domain = Query(api.Node_GetDomain, from);
    Node node = {.name = Query(api.Node_GetName, from),
                 .domain = domain,
                 .op_type = Query(api.Node_GetOperatorType, from),
                 .opset = static_cast<int32_t>(opsets_[domain])};
    bool is_opaque = IsTaken(from) || !ReadAttributes(from, node.attributes);
    const auto wire = [&](const std::vector<const OrtValueInfo*>& values,
                          std::vector<ValueId>& ids) {
      for (const OrtValueInfo* value : values) {
        ids.push_back(Id(value));
        is_opaque |= value != nullptr && !DTypeOfValue(value);
      }
    };
    wire(InputsOf(from), node.inputs);
    wire(QueryList(api.Node_GetNumImplicitInputs, api.Node_GetImplicitInputs, from), node.inputs);
    wire(OutputsOf(from), node.outputs);
    if (is_opaque) {
      node.domain = kOpaqueDomain;
      node.attributes.clear();
    }
    graph_.AddNode(node);
    KeepAlive(from);
  }

  // ONNX Runtime runs even a node that nothing reads, and needs its inputs. subjit would drop it.
  void KeepAlive(const OrtNode* node) {
    std::vector<const OrtValueInfo*> outputs = OutputsOf(node);
    std::erase(outputs, nullptr);
    const auto is_read = [](const OrtValueInfo* output) {
      return Query(api.ValueInfo_IsGraphOutput, output) ||
             Query(api.ValueInfo_GetValueNumConsumers, output) > 0;
    };
    if (!outputs.empty() && std::ranges::none_of(outputs, is_read))
      graph_.AddOutput(Id(outputs[0]));
  }

  // False if some attribute has a type that no compiled op takes.
  bool ReadAttributes(const OrtNode* node, Attributes& attributes) {
    for (const OrtOpAttr* attribute :
         QueryList(api.Node_GetNumAttributes, api.Node_GetAttributes, node)) {
      std::optional<Attribute> value = Read(attribute);
      if (!value) return false;
      attributes.emplace(Query(api.OpAttr_GetName, attribute), *std::move(value));
    }
    return true;
  }

  std::optional<Attribute> Read(const OrtOpAttr* attribute) {
    AttributeType type = {};
    if (!Succeeded(api.OpAttr_GetType(attribute, &type))) return std::nullopt;
    switch (type) {
      case AttributeType::kInt:
        return ReadOne<int64_t>(attribute, type);
      case AttributeType::kFloat:
        return ReadOne<float>(attribute, type);
      case AttributeType::kString:
        return ReadAll<std::string>(attribute, type);
      case AttributeType::kInts:
        return ReadAll<std::vector<int64_t>>(attribute, type);
      case AttributeType::kFloats:
        return ReadAll<std::vector<float>>(attribute, type);
      case AttributeType::kStrings:
        return ReadStrings(attribute);
      case AttributeType::kTensor:
        return ReadTensor(attribute);
      default:
        return std::nullopt;
    }
  }

  std::optional<Attribute> ReadTensor(const OrtOpAttr* attribute) {
    OrtValue* made = nullptr;
    if (!Succeeded(api.OpAttr_GetTensorAttributeAsOrtValue(attribute, &made))) return std::nullopt;
    const Owned<OrtValue> value(made);
    if (!ToDType(TypeOf(value.get()).get())) return std::nullopt;
    return tensor_attributes_.emplace_back(BorrowedTensor(value.get()).Copy());
  }

  ValueId Id(const OrtValueInfo* value) {
    if (value == nullptr) return SUBJIT_NO_VALUE;
    const auto [found, is_new] = ids_.try_emplace(NameOf(value));
    if (is_new) found->second = AddSource(value);
    return found->second;
  }

  // Adds a value that no node of this graph computes.
  ValueId AddSource(const OrtValueInfo* from) {
    Value value = {.name = NameOf(from), .kind = SUBJIT_VALUE_INPUT};
    const std::optional<DLDataType> dtype = DTypeOfValue(from);
    if (!dtype) return graph_.AddValue(value);
    value.dtype = *dtype;

    if (Query(api.ValueInfo_IsConstantInitializer, from)) {
      const BorrowedTensor tensor = BorrowInitializer(from);
      if (tensor.size() <= kMaxCopiedElements) return graph_.AddConstant(value.name, tensor.view());
      value.kind = SUBJIT_VALUE_CONSTANT_INPUT;
      value.shape.emplace(tensor.shape().begin(), tensor.shape().end());
    } else if (is_outermost_) {
      // ONNX Runtime holds only a model's own inputs to their declared shapes.
      value.shape = DeclaredShape(from);
    }
    return graph_.AddValue(value);
  }

  const OrtGraph* const source_;
  const bool is_outermost_;
  std::unordered_map<std::string, int64_t> opsets_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::vector<Tensor> tensor_attributes_;  // What the views in a Node's attributes point to.
};

}  // namespace

BorrowedTensor::BorrowedTensor(const OrtValue* value)
    : data_(Query(api.GetTensorData, value)),
      device_(ToDevice(api.Value_GetMemoryDevice(value)).value()) {
  const Owned<OrtTensorTypeAndShapeInfo> type = TypeOf(value);
  dtype_ = ToDType(type.get()).value();
  shape_ = ShapeOf(type.get());
}

size_t BorrowedTensor::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), size_t{1}, std::multiplies<>());
}

Tensor BorrowedTensor::Copy() const {
  Tensor copy = Tensor::Allocate(dtype_, shape_);
  subjit::Copy(view(), copy);
  return copy;
}

BorrowedTensor BorrowInitializer(const OrtValueInfo* value) {
  return BorrowedTensor(Query(api.ValueInfo_GetInitializerValue, value));
}

Graph Describe(const OrtGraph* graph) { return Describer(graph).Run(); }

}  // namespace subjit::ort
