// subjit._core.Communicator
#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_COMMUNICATOR_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_COMMUNICATOR_H_

#include <nanobind/nanobind.h>

namespace subjit::python {

void BindCommunicator(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_COMMUNICATOR_H_
