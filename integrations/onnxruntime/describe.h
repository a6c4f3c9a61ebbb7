// Describes ONNX Runtime's graphs and tensors to subjit.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_DESCRIBE_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_DESCRIBE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "integrations/onnxruntime/api.h"
#include "subjit/subjit.hpp"

namespace subjit::ort {

// Borrows the elements of a tensor whose dtype subjit has.
class BorrowedTensor {
 public:
  explicit BorrowedTensor(const OrtValue* value);

  // Valid while this lives.
  DLTensor view() const { return View(data_, dtype_, shape_, device_); }

  const std::vector<int64_t>& shape() const { return shape_; }
  size_t size() const;
  Tensor Copy() const;

 private:
  const void* data_;
  DLDevice device_;
  DLDataType dtype_ = {};
  std::vector<int64_t> shape_;
};

// A constant initializer's elements, which live as long as its graph.
BorrowedTensor BorrowInitializer(const OrtValueInfo* value);

// A graph with the same nodes and the same names, which borrows nothing.
//
// Large initializers are constant inputs, so describing a model copies no weights. A node that
// subjit must not take is only wiring, in a domain of its own: one that another provider has, that
// holds a subgraph, or that touches a type that subjit lacks.
Graph Describe(const OrtGraph* graph);

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_DESCRIBE_H_
