#include "numpy_arrays.h"

#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory_resource>
#include <optional>

namespace subjit::python {
namespace {

namespace nb = nanobind;

struct NumPyType {
  int number;
  DLDataType dtype;
};

// The most common come first. Two of NumPy's types may have one dtype.
constexpr std::array<NumPyType, 14> kTypes = {{
    {NPY_FLOAT, DTypeOf<npy_float>()},
    {NPY_LONG, DTypeOf<npy_long>()},
    {NPY_HALF, kFloat16},
    {NPY_BOOL, kBool},
    {NPY_DOUBLE, DTypeOf<npy_double>()},
    {NPY_INT, DTypeOf<npy_int>()},
    {NPY_UBYTE, DTypeOf<npy_ubyte>()},
    {NPY_BYTE, DTypeOf<npy_byte>()},
    {NPY_SHORT, DTypeOf<npy_short>()},
    {NPY_USHORT, DTypeOf<npy_ushort>()},
    {NPY_UINT, DTypeOf<npy_uint>()},
    {NPY_ULONG, DTypeOf<npy_ulong>()},
    {NPY_LONGLONG, DTypeOf<npy_longlong>()},
    {NPY_ULONGLONG, DTypeOf<npy_ulonglong>()},
}};

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

}  // namespace

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

std::optional<DLTensor> ViewOfNumPy(nb::handle object, std::pmr::memory_resource& arena) {
  if (!PyArray_CheckExact(object.ptr())) return std::nullopt;
  PyArrayObject* const array = AsArray(object);
  const auto* type = std::ranges::find(kTypes, PyArray_TYPE(array), &NumPyType::number);
  if (type == kTypes.end() || PyArray_ISBYTESWAPPED(array)) return std::nullopt;

  std::pmr::polymorphic_allocator<int64_t> allocator(&arena);
  DLTensor tensor = View(PyArray_DATA(array), type->dtype, {});
  tensor.ndim = PyArray_NDIM(array);
  tensor.shape = allocator.allocate(tensor.ndim);
  std::copy_n(PyArray_DIMS(array), tensor.ndim, tensor.shape);
  if (PyArray_IS_C_CONTIGUOUS(array)) return tensor;

  const int element_bytes = type->dtype.bits / 8;
  tensor.strides = allocator.allocate(tensor.ndim);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    if (PyArray_STRIDE(array, axis) % element_bytes != 0) return std::nullopt;
    tensor.strides[axis] = PyArray_STRIDE(array, axis) / element_bytes;
  }
  return tensor;
}

bool IsWriteableNumPy(nb::handle object) { return PyArray_ISWRITEABLE(AsArray(object)); }

nb::object ToNumPy(const DLTensor& tensor, nb::object owner) {
  ImportNumPy();
  const auto* type = std::ranges::find_if(
      kTypes, [&](const NumPyType& known) { return SameDType(known.dtype, tensor.dtype); });
  nb::object array =
      nb::steal(PyArray_SimpleNewFromData(tensor.ndim, tensor.shape, type->number, tensor.data));
  if (!array.is_valid() || PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) {
    nb::raise_python_error();
  }
  return array;
}

}  // namespace subjit::python
