// From subjit's tensors to Python's arrays. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "queued_run.h"
#include "subjit/subjit.hpp"

namespace subjit::python {

// subjit.Array
struct Array {
  // Makes the elements ready for work on `stream`, or for any if there is none.
  void Await(std::optional<uintptr_t> stream = std::nullopt) const;
  // Await, and then throws the fault of the run that wrote them, however often it is asked.
  void AwaitRight(std::optional<uintptr_t> stream = std::nullopt) const;

  Tensor tensor;
  nanobind::object base = {};           // What keeps the elements alive, if `tensor` does not.
  std::shared_ptr<QueuedRun> run = {};  // The last that wrote them, if that was queued.
  bool is_shared = false;               // Another library can reach them.
};

// Null if `object` is of another type.
Array* AsArray(nanobind::handle object);

// A NumPy array if NumPy can hold the tensor, and otherwise a subjit.Array. Either owns it, and
// `base`, the array that a tensor with no memory of its own lies in.
nanobind::object ToPython(Tensor tensor, nanobind::handle base = {});

// Defines subjit.Array.
void BindArray(nanobind::module_& module);

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_OUTPUTS_H_
