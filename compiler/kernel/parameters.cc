#include "compiler/kernel/parameters.h"

namespace subjit::kernel {

void ParameterTable::Extract(Dim& dim) {
  if (!dim.varies()) return;
  values_.push_back(dim);
  dim = dim.AsParameter(static_cast<int>(values_.size()) - 1);
}

void ParameterTable::Share(Dim& dim) {
  if (!dim.varies()) return;
  for (Dim parameter : shared_) {
    if (Same(values_[parameter.slot()], dim) && parameter.multiple_of() == dim.multiple_of()) {
      dim = parameter;
      return;
    }
  }
  Extract(dim);
  if (share_) shared_.push_back(dim);
}

void ParameterTable::Extract(Kernel& kernel) {
  for (Dim& extent : kernel.extents) Share(extent);
  for (Node& node : kernel.nodes) {
    for (Dim& stride : node.index.strides) Share(stride);
    for (Index::Term& term : node.index.terms) Share(term.scale);
    Extract(node.index.offset);
    Extract(node.bits);
  }
}

}  // namespace subjit::kernel
