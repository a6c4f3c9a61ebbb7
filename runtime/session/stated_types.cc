#include "runtime/session/stated_types.h"

#include <cstddef>
#include <optional>

namespace subjit {

StatedTypes::StatedTypes(const Graph& graph, std::span<const TensorView> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& declared = graph.values[graph.inputs[i]].shape;
    if (!declared || declared->size() != inputs[i].shape.size()) continue;
    for (size_t axis = 0; axis < declared->size(); ++axis) {
      const std::string& symbol = (*declared)[axis].symbol;
      if (!symbol.empty()) sizes_.try_emplace(symbol, inputs[i].shape[axis]);
    }
  }
}

InferredValue StatedTypes::Of(const GraphValue& value) const {
  if (!value.dtype || !value.shape) return std::nullopt;
  Shape shape;
  for (const auto& [size, symbol] : *value.shape) {
    if (!size && !sizes_.contains(symbol)) return std::nullopt;
    shape.push_back(size ? *size : sizes_.at(symbol));
  }
  if (!CheckedByteSize(*value.dtype, shape).ok()) return std::nullopt;
  return OwnedTensor{*value.dtype, shape};
}

}  // namespace subjit
