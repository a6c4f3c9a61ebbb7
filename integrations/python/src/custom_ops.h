// Registers an op whose functions are Python's. subjit._custom wraps it.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_CUSTOM_OPS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_CUSTOM_OPS_H_

#include <nanobind/nanobind.h>

namespace subjit::python {

void BindCustomOps(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_CUSTOM_OPS_H_
