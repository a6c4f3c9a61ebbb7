#include "outputs.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "numpy_arrays.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

using DLPackDevice = std::pair<int, int>;

nb::object HandToNumPy(Tensor tensor, DLDataType dtype) {
  DLTensor view = tensor;
  view.dtype = dtype;
  return ToNumPy(view, nb::capsule(tensor.release(), [](void* released) noexcept {
                   const Tensor dropped(static_cast<DLManagedTensor*>(released));
                 }));
}

Tensor CopyTo(const Tensor& tensor, DLDevice device) {
  for (const DLDevice end : {tensor.device(), device}) QueuedRun::Settle({end});
  const nb::gil_scoped_release released;
  Tensor copy = Tensor::Allocate(tensor.dtype(), tensor.shape(), device);
  Copy(tensor, copy);
  return copy;
}

DLPackDevice DeviceOf(const Tensor& tensor) {
  return {tensor.device().device_type, tensor.device().device_id};
}

std::string DeviceName(const Tensor& tensor) {
  const auto [type, index] = DeviceOf(tensor);
  if (type == kDLCPU) return "cpu";
  return (type == kDLROCM ? "hip:" : "cuda:") + std::to_string(index);
}

nb::tuple ShapeOf(const Tensor& tensor) {
  nb::list extents;
  for (const int64_t extent : tensor.shape()) extents.append(extent);
  return nb::tuple(extents);
}

// A fault must be known before the elements are read, so it is this call that waits for them, and
// not the consumer's stream.
nb::object ToDLPack(nb::pointer_and_handle<Array> self, nb::handle /*stream*/,
                    nb::handle max_version, std::optional<DLPackDevice> device,
                    std::optional<bool> copy) {
  self.p->AwaitRight();
  const Tensor& tensor = self.p->tensor;
  const auto [type, index] = device.value_or(DeviceOf(tensor));
  const bool moves = DLPackDevice(type, index) != DeviceOf(tensor);
  if (moves && copy == false) throw nb::buffer_error("an array on another device is a copy");
  const DLDevice place = {static_cast<DLDeviceType>(type), index};
  const nb::object array =
      moves || copy == true ? nb::cast(Array{CopyTo(tensor, place)}) : nb::borrow(self.h);
  auto& exported = nb::cast<Array&>(array);
  exported.is_shared = true;
  const DLTensor& view = exported.tensor;
  nb::ndarray<nb::array_api> exporter(view.data, view.ndim, reinterpret_cast<size_t*>(view.shape),
                                      array, view.strides,
                                      {view.dtype.code, view.dtype.bits, view.dtype.lanes},
                                      view.device.device_type, view.device.device_id);
  return exporter.cast().attr("__dlpack__")("max_version"_a = max_version);
}

bool NumPyHas(DLDataType dtype) { return dtype.code <= kDLFloat || SameDType(dtype, kBool); }

// NumPy converts the result to the dtype that it asked for.
nb::object CopyToNumPy(const Array& array, nb::handle /*dtype*/, std::optional<bool> copy) {
  if (copy == false) throw nb::value_error("a NumPy array of a subjit.Array is a copy");
  array.AwaitRight();
  const Tensor& tensor = array.tensor;
  if (NumPyHas(tensor.dtype())) return ToPython(CopyTo(tensor, kHost));
  const nb::object dtype =
      nb::module_::import_("ml_dtypes").attr(DTypeName(tensor.dtype()).c_str());
  return HandToNumPy(CopyTo(tensor, kHost), {kDLUInt, tensor.dtype().bits, 1}).attr("view")(dtype);
}

}  // namespace

void Array::Await(std::optional<uintptr_t> stream) const {
  if (run != nullptr && run->is_pending() && run->stream().handle != stream) {
    QueuedRun::WaitFor(run->stream());
  }
}

void Array::AwaitRight(std::optional<uintptr_t> stream) const {
  Await(stream);
  if (run != nullptr) run->ThrowFault();
}

Array* AsArray(nb::handle object) {
  return nb::isinstance<Array>(object) ? nb::inst_ptr<Array>(object) : nullptr;
}

nb::object ToPython(Tensor tensor, nb::handle base) {
  const DLDataType dtype = tensor.dtype();
  if (SameDType(dtype, kObject)) {
    if (tensor.shape().empty()) return nb::none();
    nb::list elements;
    for (auto& element : std::span(static_cast<DLManagedTensor**>(tensor.data()), tensor.size()))
      elements.append(ToPython(Tensor(std::exchange(element, nullptr))));
    return elements;
  }
  if (tensor.device().device_type == kDLCPU && NumPyHas(dtype)) {
    return base.is_valid() ? ToNumPy(tensor, nb::borrow(base))
                           : HandToNumPy(std::move(tensor), dtype);
  }
  const bool is_shared = base.is_valid() && (AsArray(base) == nullptr || AsArray(base)->is_shared);
  return nb::cast(Array{std::move(tensor), nb::borrow(base), nullptr, is_shared});
}

void BindArray(nb::module_& module) {
  nb::class_<Array>(module, "Array",
                    "An output that NumPy cannot hold: on a GPU, or of a dtype that it lacks.")
      .def_prop_ro("shape", [](const Array& array) { return ShapeOf(array.tensor); })
      .def_prop_ro("dtype", [](const Array& array) { return DTypeName(array.tensor.dtype()); })
      .def_prop_ro("device", [](const Array& array) { return DeviceName(array.tensor); })
      .def("__dlpack_device__", [](const Array& array) { return DeviceOf(array.tensor); })
      .def("__dlpack__", ToDLPack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__array__", CopyToNumPy, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__",
           [](const Array& array) {
             const Tensor& tensor = array.tensor;
             return nb::str("subjit.Array(shape={}, dtype={!r}, device={!r})")
                 .format(ShapeOf(tensor), DTypeName(tensor.dtype()), DeviceName(tensor));
           })
      .attr("__module__") = "subjit";
}

}  // namespace subjit::python
