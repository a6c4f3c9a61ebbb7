// An array takes the first of three ways that is open to it. NumPy's go through its C API.
// Those with DLPack's table of C functions, as PyTorch's are, go through that, which spares
// microseconds of Python. The rest go through subjit._arrays, which also words the errors.

#include "inputs.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "numpy_arrays.h"
#include "text.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;

// The layout of DLPackExchangeAPI, which is newer than the oldest DLPack header that we accept. Its
// functions return 0, or else set a Python exception.
struct ExchangeTable {
  uint32_t major_version;
  uint32_t minor_version;
  const ExchangeTable* older;
  void* allocate;
  int (*to_versioned_tensor)(PyObject* array, void** tensor);
  void* from_versioned_tensor;
  void* to_view;
  int (*current_stream)(DLDeviceType type, int32_t index, void** stream);
};

const ExchangeTable* ExchangeTableOf(nb::handle type, nb::handle attribute) {
  constexpr char kCapsuleName[] = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, attribute, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* table =
      static_cast<ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (table != nullptr && table->major_version != 1) table = table->older;
  return table;
}

bool HasStreams(DLDevice device) {
  return device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged ||
         device.device_type == kDLROCM;
}

bool AppendNumPy(nb::handle array, Inputs& inputs) {
  const std::optional<DLTensor> tensor = ViewOfNumPy(array, inputs.arena);
  if (!tensor) return false;
  inputs.numpy_owners.push_back(nb::borrow(array));
  inputs.tensors.push_back(*tensor);
  return true;
}

bool AppendCapsule(nb::handle capsule, Inputs& inputs) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(capsule, array, /*convert=*/false)) return false;
  const nb::dlpack::dtype dtype = array.dtype();
  inputs.tensors.push_back(
      {.data = const_cast<void*>(array.data()),
       .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
       .ndim = static_cast<int>(array.ndim()),
       .dtype = {dtype.code, dtype.bits, dtype.lanes},
       .shape = const_cast<int64_t*>(array.shape_ptr()),
       .strides = const_cast<int64_t*>(array.stride_ptr())});
  inputs.dlpack_owners.push_back(std::move(array));
  return true;
}

}  // namespace

InputReader::InputReader(GraphView graph, std::span<const ValueId> inputs) {
  ImportNumPy();
  for (const ValueId id : inputs) names_.append(Decode(graph.value(id).name));
}

void InputReader::Read(nb::handle arrays, Inputs& inputs) const {
  const auto checked = [&] {
    return nb::borrow<nb::dict>(helpers_.attr("by_name")(arrays, names_));
  };
  const bool is_plausible = PyDict_CheckExact(arrays.ptr()) && nb::len(arrays) == names_.size();
  const nb::dict by_name = is_plausible ? nb::borrow<nb::dict>(arrays) : checked();

  inputs.numpy_owners.reserve(names_.size());
  inputs.tensors.reserve(names_.size());
  for (const nb::handle name : names_) {
    const nb::object array = nb::borrow(PyDict_GetItem(by_name.ptr(), name.ptr()));
    Append(name, array.is_valid() ? array : checked()[name], inputs);
  }
}

void InputReader::ReadInOrder(const nb::list& arrays, Inputs& inputs) const {
  for (size_t i = 0; i < names_.size(); ++i) Append(names_[i], arrays[i], inputs);
}

void InputReader::Append(nb::handle name, nb::handle array, Inputs& inputs) const {
  if (AppendNumPy(array, inputs) || AppendByExchange(array, inputs)) return;

  const nb::object exported = helpers_.attr("export")(name, array, inputs.stream.value_or(0));
  if (!AppendNumPy(exported[0], inputs) && !AppendCapsule(exported[0], inputs)) {
    nb::raise_type_error("input %s gave no valid DLPack capsule", nb::repr(name).c_str());
  }
  DLTensor& tensor = inputs.tensors.back();
  if (nb::cast<bool>(exported[1])) tensor.dtype = kBFloat16;
  if (HasStreams(tensor.device)) inputs.stream = inputs.stream.value_or(0);
}

// The table does not synchronize, so this way is open only if the call can run on the stream that
// the producer is using.
bool InputReader::AppendByExchange(nb::handle array, Inputs& inputs) const {
  const ExchangeTable* table = ExchangeTableOf(array.type(), exchange_attribute_);
  if (table == nullptr) return false;
  const nb::object is_negated = nb::getattr(array, negation_test_, nb::none());
  if (!is_negated.is_none() && nb::cast<bool>(is_negated())) return false;
  void* tensor = nullptr;
  if (table->to_versioned_tensor(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  if (!AppendCapsule(nb::capsule(tensor, "dltensor_versioned"), inputs)) return false;

  const DLDevice device = inputs.tensors.back().device;
  if (!HasStreams(device)) return true;
  void* producer = nullptr;
  if (table->current_stream(device.device_type, device.device_id, &producer) != 0) {
    nb::raise_python_error();
  }
  if (!inputs.stream) inputs.stream = reinterpret_cast<uintptr_t>(producer);
  if (inputs.stream == reinterpret_cast<uintptr_t>(producer)) return true;
  inputs.dlpack_owners.pop_back();
  inputs.tensors.pop_back();
  return false;
}

}  // namespace subjit::python
