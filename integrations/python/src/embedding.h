// Graphs and launches, for the package's own hosts: subjit.torch. They are not public.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_EMBEDDING_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_EMBEDDING_H_

#include <nanobind/nanobind.h>

namespace subjit::python {

void BindEmbedding(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_EMBEDDING_H_
