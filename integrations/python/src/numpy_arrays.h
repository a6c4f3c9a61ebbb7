// NumPy's arrays through its C API, which takes a fraction of the time that DLPack does.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_NUMPY_ARRAYS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_NUMPY_ARRAYS_H_

#include <nanobind/nanobind.h>

#include <memory_resource>
#include <optional>

#include "subjit/subjit.hpp"

namespace subjit::python {

// The rest requires this, and the GIL.
void ImportNumPy();

// Nothing unless `object` is a NumPy array that a DLTensor can describe. The shape and strides are
// copied into `arena`, since another thread may reshape the array.
std::optional<DLTensor> ViewOfNumPy(nanobind::handle object, std::pmr::memory_resource& arena);

// Requires an array that ViewOfNumPy takes.
bool IsWriteableNumPy(nanobind::handle object);

// An array over the elements of a dense host tensor, which `owner` keeps alive. NumPy must have
// its dtype.
nanobind::object ToNumPy(const DLTensor& tensor, nanobind::object owner);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_NUMPY_ARRAYS_H_
