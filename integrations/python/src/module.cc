// subjit._core: what must be native. The package wraps it, and _core.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <exception>

#include "call.h"
#include "communicator.h"
#include "custom_ops.h"
#include "embedding.h"
#include "outputs.h"
#include "profile.h"
#include "session.h"
#include "subjit/subjit.hpp"
#include "text.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;

nb::list Devices() {
  nb::list devices;
  for (const DeviceInfo& device : WithoutGil(ListDevices)) {
    devices.append(
        nb::make_tuple(device.id, Decode(device.name), device.arch, Decode(device.error)));
  }
  return devices;
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("subjit._errors").attr("Error");
    const nb::object raised = type(Decode(error.what()), static_cast<int>(error.code()));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void Bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Sessions that are alive at exit are no fault.
  nb::register_exception_translator(Translate);
  BindArray(module);
  BindCommunicator(module);
  BindCustomOps(module);
  BindEmbedding(module);
  BindProfile(module);
  BindSession(module);

  module.attr("version") = subjit_version();
  module.def("devices", Devices);
  module.def("counters", Counters, "What this process has compiled, found and kept, by name.");
  module.def("trim_memory", TrimMemory, nb::call_guard<nb::gil_scoped_release>(),
             "Returns idle pooled memory, on the host and on every GPU, to the system.");
}

}  // namespace
}  // namespace subjit::python

NB_MODULE(_core, module) { subjit::python::Bind(module); }
