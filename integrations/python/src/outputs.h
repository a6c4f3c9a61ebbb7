// From subjit's tensors to Python's arrays. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_

#include <nanobind/nanobind.h>

#include "subjit/subjit.hpp"

namespace subjit::python {

// A NumPy array if NumPy can hold the tensor, and otherwise a subjit.Array. Either owns it.
nanobind::object ToPython(Tensor tensor);

// Defines subjit.Array.
void BindArray(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_
