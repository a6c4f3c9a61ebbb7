#include "passes/compilation_key.h"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "support/encoding.h"
#include "support/overloaded.h"

namespace subjit {
namespace {

// Spells a graph out as bytes. Every list has its length in front, so no two graphs read the same.
class CanonicalForm {
 public:
  explicit CanonicalForm(const Graph& graph)
      : graph_(graph), numbers_(graph.values.size(), kNoValue) {
    WriteValues(graph.inputs);
    for (const ValueId id : graph.inputs) WriteDeclaration(graph.values[id]);
    Write(uint64_t{graph.nodes.size()});
    for (const GraphNode& node : graph.nodes) WriteNode(node);
    WriteValues(graph.outputs);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <typename... Values>
  void Write(const Values&... values) {
    (encoding::Write(values, bytes_), ...);
  }

  void WriteTensor(const Tensor& tensor) {
    Write(tensor.dtype(), tensor.shape());
    bytes_.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }

  // Values are numbered as they are first met, and a constant is spelled out there.
  void WriteValues(std::span<const ValueId> ids) {
    Write(uint64_t{ids.size()});
    for (const ValueId id : ids) {
      if (id == kNoValue || numbers_[id] != kNoValue) {
        Write(id == kNoValue ? kNoValue : numbers_[id]);
        continue;
      }
      numbers_[id] = next_number_++;
      const GraphValue& value = graph_.values[id];
      Write(numbers_[id], value.data.has_value());
      if (value.data) WriteTensor(*value.data);
    }
  }

  void WriteDeclaration(const GraphValue& input) {
    Write(input.is_constant_argument, input.dtype, input.shape.has_value());
    if (!input.shape) return;
    Write(uint64_t{input.shape->size()});
    for (const DeclaredDim& dim : *input.shape) Write(dim.size);
  }

  void WriteNode(const GraphNode& node) {
    Write(node.domain, node.op_type, node.opset, uint64_t{node.attributes.size()});
    for (const auto& [name, attribute] : node.attributes) {
      Write(name, static_cast<uint8_t>(attribute.index()));
      std::visit(Overloaded{[&](const Tensor& tensor) { WriteTensor(tensor); },
                            [&](const std::shared_ptr<const Graph>& body) {
                              Write(CompilationKey(*body));
                            },
                            [&](const auto& plain) { Write(plain); }},
                 attribute);
    }
    WriteValues(node.inputs);
    WriteValues(node.outputs);
  }

  const Graph& graph_;
  std::vector<ValueId> numbers_;
  ValueId next_number_ = 0;
  std::string bytes_;
};

}  // namespace

Digest CompilationKey(const Graph& body) { return Digest::OfBytes(CanonicalForm(body).bytes()); }

}  // namespace subjit
