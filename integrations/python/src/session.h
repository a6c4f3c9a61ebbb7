// subjit.Session, subjit.State and subjit.CancelToken.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_SESSION_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_SESSION_H_

#include <nanobind/nanobind.h>

namespace subjit::python {

void BindSession(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_SESSION_H_
