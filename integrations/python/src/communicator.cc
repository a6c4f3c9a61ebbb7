#include "communicator.h"

#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "call.h"
#include "outputs.h"
#include "subjit/subjit.hpp"

namespace subjit::python {
namespace {

namespace nb = nanobind;

struct Engine {
  nb::object object;
  int32_t ranks = 0;
};

// It owns its shape, and not its elements.
nb::object Borrow(const DLTensor& vector) {
  struct Borrowed : DLManagedTensor {
    int64_t length;
  };
  auto* const borrowed = new Borrowed{
      {vector, nullptr, [](DLManagedTensor* self) { delete static_cast<Borrowed*>(self); }},
      vector.shape[0]};
  borrowed->dl_tensor.shape = &borrowed->length;
  return ToPython(Tensor(borrowed));
}

subjit_status* Start(void* user, const subjit_collective* collective, void** request) {
  const Engine& engine = *static_cast<Engine*>(user);
  const auto listed = [&](const int64_t* counts) {
    return std::vector(counts, counts + engine.ranks);
  };
  return detail::Catch([&] {
    *request = InPython([&] {
      return engine.object
          .attr("start")(static_cast<int>(collective->kind), Borrow(collective->send),
                         Borrow(collective->receive), listed(collective->send_counts),
                         listed(collective->receive_counts),
                         reinterpret_cast<uintptr_t>(collective->stream))
          .release()
          .ptr();
    });
  });
}

subjit_status* Wait(void* user, void* request, void* stream) {
  return detail::Catch([&] {
    InPython([&] {
      static_cast<Engine*>(user)->object.attr("wait")(nb::steal(static_cast<PyObject*>(request)),
                                                      reinterpret_cast<uintptr_t>(stream));
    });
  });
}

void Destroy(void* user) {
  if (!nb::is_alive()) return;
  const nb::gil_scoped_acquire acquired;
  delete static_cast<Engine*>(user);
}

Communicator FromEngine(nb::object object, int32_t rank, int32_t ranks, int device_type,
                        int device_id) {
  auto engine = std::make_unique<Engine>(Engine{std::move(object), ranks});
  Communicator communicator(subjit_engine{sizeof(subjit_engine),
                                          rank,
                                          ranks,
                                          {static_cast<DLDeviceType>(device_type), device_id},
                                          Start,
                                          Wait,
                                          Destroy,
                                          engine.get()});
  std::ignore = engine.release();
  return communicator;
}

Communicator FromMpi(uintptr_t address, const nb::dict& settings) {
  const Options options = ToOptions(settings);
  return WithoutGil(
      [&] { return Communicator::Mpi(reinterpret_cast<const void*>(address), options); });
}

Communicator FromNccl(const Communicator& host, const nb::dict& settings) {
  const Options options = ToOptions(settings);
  return WithoutGil([&] { return Communicator::Nccl(host, options); });
}

}  // namespace

void BindCommunicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator", "Moves data between the ranks of a model.")
      .attr("__module__") = "subjit";
  module.def("communicator_of_engine", FromEngine);
  module.def("communicator_of_mpi", FromMpi);
  module.def("communicator_of_nccl", FromNccl);
}

}  // namespace subjit::python
