// subjit._core.Profile, which subjit.Profile wraps.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_PROFILE_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_PROFILE_H_

#include <nanobind/nanobind.h>

namespace subjit::python {

void BindProfile(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_PROFILE_H_
