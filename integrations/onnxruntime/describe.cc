#include "integrations/onnxruntime/describe.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "integrations/onnxruntime/gpu_memory.h"

namespace subjit::ort {
namespace {

// Shapes, axes and exponents are smaller than this, and the partitioner wants to read them.
constexpr size_t kMaxCopiedElements = 1024;

constexpr char kOpaqueDomain[] = "onnxruntime";

std::optional<DLDataType> ToDType(ONNXTensorElementDataType type) {
  static const std::unordered_map<ONNXTensorElementDataType, DLDataType> kDTypes = {
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, kBool},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, DTypeOf<int8_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, DTypeOf<int16_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, DTypeOf<int32_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, DTypeOf<int64_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, DTypeOf<uint8_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, DTypeOf<uint16_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, DTypeOf<uint32_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, DTypeOf<uint64_t>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, kFloat16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, kBFloat16},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, DTypeOf<float>()},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, DTypeOf<double>()},
  };
  const auto found = kDTypes.find(type);
  return found == kDTypes.end() ? std::nullopt : std::optional(found->second);
}

// Nothing unless the value is a tensor of a dtype that subjit has.
std::optional<DLDataType> DTypeOfValue(Ort::ConstValueInfo value) {
  const OrtTypeInfo* found = nullptr;
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &found)).IsOK()) return std::nullopt;
  const Ort::ConstTypeInfo type(found);
  if (found == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return std::nullopt;
  return ToDType(type.GetTensorTypeAndShapeInfo().GetElementType());
}

// ONNX Runtime 1.23 cannot tell a scalar from a tensor of unknown rank, so neither is declared.
std::optional<std::vector<Dim>> DeclaredShape(Ort::ConstValueInfo value) {
  std::vector<Dim> shape;
  for (const int64_t size : value.TypeInfo().GetTensorTypeAndShapeInfo().GetShape()) {
    shape.emplace_back(std::max<int64_t>(size, SUBJIT_DYNAMIC));
  }
  return shape.empty() ? std::nullopt : std::optional(shape);
}

// Whether a provider that comes before this one has the node.
bool IsTaken(Ort::ConstNode node) {
  const char* provider = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &provider));
  return provider != nullptr && *provider != '\0';
}

template <typename T>
T ReadOne(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> ReadAll(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

class Describer {
 public:
  explicit Describer(Ort::ConstGraph source)
      : source_(source), is_outermost_(source.GetParentNode() == nullptr) {
    for (const Ort::OperatorSet& set : source.GetOperatorSets()) opsets_[set.domain] = set.version;
  }

  Graph Run() && {
    const std::vector<Ort::ConstNode> nodes = source_.GetNodes();
    for (const Ort::ConstNode& node : nodes) {
      for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
        if (output != nullptr) ids_[output.GetName()] = graph_.AddValue({output.GetName()});
      }
    }
    for (const Ort::ConstNode& node : nodes) AddNode(node);
    for (const Ort::ConstValueInfo& output : source_.GetOutputs()) graph_.AddOutput(Id(output));
    return std::move(graph_);
  }

 private:
  void AddNode(Ort::ConstNode from) {
    Node node = {.name = from.GetName(),
                 .domain = from.GetDomain(),
                 .op_type = from.GetOperatorType(),
                 .opset = static_cast<int32_t>(opsets_[from.GetDomain()])};
    bool is_opaque = IsTaken(from) || !ReadAttributes(from, node.attributes);
    const auto wire = [&](const std::vector<Ort::ConstValueInfo>& values,
                          std::vector<ValueId>& ids) {
      for (const Ort::ConstValueInfo& value : values) {
        ids.push_back(Id(value));
        is_opaque |= value != nullptr && !DTypeOfValue(value);
      }
    };
    wire(from.GetInputs(), node.inputs);
    wire(from.GetImplicitInputs(), node.inputs);
    wire(from.GetOutputs(), node.outputs);
    if (is_opaque) {
      node.domain = kOpaqueDomain;
      node.attributes.clear();
    }
    graph_.AddNode(node);
    KeepAlive(from);
  }

  // ONNX Runtime runs even a node that nothing reads, and needs its inputs. subjit would drop it.
  void KeepAlive(Ort::ConstNode node) {
    std::vector<Ort::ConstValueInfo> outputs = node.GetOutputs();
    std::erase(outputs, nullptr);
    const auto is_read = [](Ort::ConstValueInfo output) {
      return output.IsGraphOutput() || !output.GetConsumers().empty();
    };
    if (!outputs.empty() && std::ranges::none_of(outputs, is_read))
      graph_.AddOutput(Id(outputs[0]));
  }

  // False if some attribute has a type that no compiled op takes.
  bool ReadAttributes(Ort::ConstNode node, Attributes& attributes) {
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      std::optional<Attribute> value = Read(attribute);
      if (!value) return false;
      attributes.emplace(attribute.GetName(), *std::move(value));
    }
    return true;
  }

  std::optional<Attribute> Read(Ort::ConstOpAttr attribute) {
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    if (!Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &type)).IsOK()) return std::nullopt;
    switch (type) {
      case ORT_OP_ATTR_INT:
        return ReadOne<int64_t>(attribute);
      case ORT_OP_ATTR_FLOAT:
        return ReadOne<float>(attribute);
      case ORT_OP_ATTR_STRING:
        return ReadOne<std::string>(attribute);
      case ORT_OP_ATTR_INTS:
        return ReadAll<int64_t>(attribute);
      case ORT_OP_ATTR_FLOATS:
        return ReadAll<float>(attribute);
      case ORT_OP_ATTR_STRINGS:
        return ReadAll<std::string>(attribute);
      case ORT_OP_ATTR_TENSOR:
        return ReadTensor(attribute);
      default:
        return std::nullopt;
    }
  }

  std::optional<Attribute> ReadTensor(Ort::ConstOpAttr attribute) {
    Ort::Value value;
    if (!attribute.GetTensorAttributeAsOrtValue(value).IsOK() ||
        !ToDType(value.GetTensorTypeAndShapeInfo().GetElementType())) {
      return std::nullopt;
    }
    return tensor_attributes_.emplace_back(BorrowedTensor(value.GetConst()).Copy());
  }

  ValueId Id(Ort::ConstValueInfo value) {
    if (value == nullptr) return SUBJIT_NO_VALUE;
    const auto [found, is_new] = ids_.try_emplace(value.GetName());
    if (is_new) found->second = AddSource(value);
    return found->second;
  }

  // Adds a value that no node of this graph computes.
  ValueId AddSource(Ort::ConstValueInfo from) {
    Value value = {.name = from.GetName(), .kind = SUBJIT_VALUE_INPUT};
    const std::optional<DLDataType> dtype = DTypeOfValue(from);
    if (!dtype) return graph_.AddValue(value);
    value.dtype = *dtype;

    if (from.IsConstantInitializer()) {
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

  const Ort::ConstGraph source_;
  const bool is_outermost_;
  std::unordered_map<std::string, int64_t> opsets_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::vector<Tensor> tensor_attributes_;  // What the views in a Node's attributes point to.
};

}  // namespace

BorrowedTensor::BorrowedTensor(Ort::ConstValue value)
    : data_(value.GetTensorRawData()),
      device_(ToDevice(Ort::GetEpApi().Value_GetMemoryDevice(value)).value()) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  dtype_ = ToDType(type.GetElementType()).value();
  shape_ = type.GetShape();
}

size_t BorrowedTensor::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), size_t{1}, std::multiplies<>());
}

Tensor BorrowedTensor::Copy() const {
  Tensor copy = Tensor::Allocate(dtype_, shape_);
  subjit::Copy(view(), copy);
  return copy;
}

BorrowedTensor BorrowInitializer(Ort::ConstValueInfo value) {
  Ort::ConstValue initializer;
  Ort::ThrowOnError(value.GetInitializer(initializer));
  return BorrowedTensor(initializer);
}

Graph Describe(Ort::ConstGraph graph) { return Describer(graph).Run(); }

}  // namespace subjit::ort
