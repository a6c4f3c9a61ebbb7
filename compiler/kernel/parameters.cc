#include "compiler/kernel/parameters.h"

namespace subjit::kernel {

Dim ParameterTable::Add(Dim dim) {
  values_.push_back(dim.value());
  return dim.AsParameter(static_cast<int>(values_.size()) - 1);
}

void ParameterTable::Extract(Dim& dim) {
  if (!dim.varies()) return;
  for (Dim parameter : shared_) {
    if (values_[parameter.slot()] == dim && parameter.multiple_of() == dim.multiple_of()) {
      dim = parameter;
      return;
    }
  }
  dim = shared_.emplace_back(Add(dim));
}

// Offsets and constants equal a size only by chance, and a chance must not change the kernel.
void ParameterTable::Extract(Node& node) {
  Extract(node.index.strides);
  Extract(node.index.terms);
  if (node.index.offset.varies()) node.index.offset = Add(node.index.offset);
  if (node.bits.varies()) node.bits = Add(node.bits);
}

}  // namespace subjit::kernel
