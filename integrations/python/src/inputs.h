// From Python's arrays to the DLTensors of one call. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "subjit/subjit.hpp"

namespace subjit::python {

struct Inputs {
  std::vector<nanobind::ndarray<nanobind::ro>> owners;
  std::vector<DLTensor> tensors;

  // Work queued here comes after all that produces the tensors. Nothing while none is on a GPU.
  std::optional<uintptr_t> stream;
};

class InputReader {
 public:
  explicit InputReader(GraphView model);

  // Takes one array per input of the model from `arrays`, a mapping by name. The call will run on
  // `stream` if it is given, and otherwise on one that suits the arrays.
  Inputs Read(nanobind::handle arrays, std::optional<uintptr_t> stream) const;

 private:
  void Append(nanobind::handle name, nanobind::handle array, Inputs& inputs) const;
  bool AppendByExchange(nanobind::handle array, Inputs& inputs) const;

  nanobind::list names_;
  nanobind::module_ helpers_ = nanobind::module_::import_("subjit._arrays");
  nanobind::object numpy_array_ = nanobind::module_::import_("numpy").attr("ndarray");
  nanobind::str exchange_attribute_{"__dlpack_c_exchange_api__"};
  nanobind::str negation_test_{"is_neg"};  // See `export` in subjit._arrays.
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_INPUTS_H_
