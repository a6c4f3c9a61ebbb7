#include "profile.h"

#include <nanobind/stl/string.h>

#include <cstdint>

#include "subjit/subjit.hpp"

namespace subjit::python {

namespace nb = nanobind;

void BindProfile(nb::module_& module) {
  nb::class_<KernelProfile>(module, "Profile")
      .def(nb::init<bool>())
      .def("format", &KernelProfile::Format)
      .def("rows", [](const KernelProfile& self, bool by_op_type, int32_t runs) {
        nb::list rows;
        self.ForEachRow(by_op_type, runs, [&](const subjit_profile_row* row) {
          rows.append(nb::make_tuple(row->ops, row->nodes, row->calls, row->seconds,
                                     row->fused_seconds, row->flops, row->bytes));
        });
        return rows;
      });
}

}  // namespace subjit::python
