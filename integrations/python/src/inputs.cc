// An array takes the first way that is open to it. NumPy's go through its C API, and subjit's own
// as they are. Those with DLPack's table of C functions, as PyTorch's are, go through that, which
// spares microseconds of Python. The rest go through subjit._arrays, which also words the errors.

#include "inputs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <utility>

#include "call.h"
#include "numpy_arrays.h"
#include "outputs.h"
#include "slot.h"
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
  int (*to_view)(PyObject* array, DLTensor* tensor);  // It may be null.
  int (*current_stream)(DLDeviceType type, int32_t index, void** stream);
};

// The start of DLManagedTensorVersioned, likewise.
struct VersionedHeader {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopied = 2;

  uint32_t major_version;
  uint32_t minor_version;
  void* manager;
  void* deleter;
  uint64_t flags;
};

constexpr char kVersionedName[] = "dltensor_versioned";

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

bool AppendNumPy(nb::handle array, Inputs& inputs, Use use) {
  const std::optional<DLTensor> tensor = ViewOfNumPy(array, inputs.arena);
  if (!tensor || (use != Use::kInput && !IsWriteableNumPy(array))) return false;
  inputs.owners.push_back(nb::borrow(array));
  inputs.tensors.push_back(*tensor);
  return true;
}

bool AppendOwn(nb::handle object, Inputs& inputs, Use use) {
  const Array* array = AsArray(object);
  if (array == nullptr) return false;
  if (HasStreams(array->tensor.device()) && !inputs.stream) {
    const bool is_pending = array->run != nullptr && array->run->is_pending();
    inputs.stream = is_pending ? array->run->stream().handle : 0;
  }
  if (use == Use::kDestination) {
    array->Await(inputs.stream);
  } else {
    array->AwaitRight(inputs.stream);
  }
  inputs.owners.push_back(nb::borrow(object));
  inputs.tensors.push_back(array->tensor);
  return true;
}

// A capsule from before DLPack 1.0 cannot tell.
bool MayWrite(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kVersionedName) == 0) return false;
  const auto* header =
      static_cast<VersionedHeader*>(PyCapsule_GetPointer(capsule.ptr(), kVersionedName));
  return (header->flags & (VersionedHeader::kReadOnly | VersionedHeader::kIsCopied)) == 0;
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

// The sizes and strides are copied, since a view's last only until Python runs again.
bool AppendView(const ExchangeTable& table, nb::handle array, Inputs& inputs) {
  DLTensor tensor = {};
  if (table.to_view(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  std::pmr::polymorphic_allocator<int64_t> allocator(&inputs.arena);
  for (int64_t** numbers : {&tensor.shape, &tensor.strides}) {
    if (*numbers == nullptr) continue;
    int64_t* const copy = allocator.allocate(tensor.ndim);
    std::copy_n(*numbers, tensor.ndim, copy);
    *numbers = copy;
  }
  inputs.tensors.push_back(tensor);
  return true;
}

}  // namespace

InputReader::InputReader(GraphView graph, std::span<const ValueId> inputs) {
  ImportNumPy();
  for (const ValueId id : inputs) {
    const Value value = graph.value(id);
    names_.append(Decode(value.name));
    if (SameDType(value.dtype, kObject)) containers_.add(Decode(value.name));
  }
}

void InputReader::Read(nb::handle arrays, Inputs& inputs) const {
  const nb::dict by_name = ByName(arrays);
  inputs.owners.reserve(names_.size());
  inputs.tensors.reserve(names_.size());
  for (const nb::handle name : names_) {
    const nb::handle array = PyDict_GetItem(by_name.ptr(), name.ptr());
    if (array.is_valid() && AppendNumPy(array, inputs, Use::kInput)) continue;
    Append(name, Find(by_name, name), inputs);
  }
}

nb::dict InputReader::ByName(nb::handle arrays) const {
  const bool is_plausible = PyDict_CheckExact(arrays.ptr()) && nb::len(arrays) == names_.size();
  if (is_plausible) return nb::borrow<nb::dict>(arrays);
  return nb::borrow<nb::dict>(helpers_.attr("by_name")(arrays, names_));
}

nb::object InputReader::Find(const nb::dict& by_name, nb::handle name) const {
  nb::object array = nb::borrow(PyDict_GetItem(by_name.ptr(), name.ptr()));
  if (!array.is_valid()) array = helpers_.attr("by_name")(by_name, names_)[name];
  return array;
}

void InputReader::ReadInOrder(const nb::list& arrays, Inputs& inputs,
                              std::span<const DLTensor> buffers) const {
  inputs.tensors.reserve(names_.size());
  const nb::handle slot_type = nb::type<Slot>();
  nb::handle type;
  const ExchangeTable* table = nullptr;
  for (size_t i = 0; i < names_.size(); ++i) {
    const nb::object array = arrays[i];
    if (array.type().is(slot_type)) {
      inputs.tensors.push_back(nb::inst_ptr<Slot>(array)->In(buffers));
      continue;
    }
    if (!array.type().is(type)) {
      type = array.type();
      table = ExchangeTableOf(type, exchange_attribute_);
    }
    const bool has_view = table != nullptr && table->to_view != nullptr && !IsNegated(array);
    if (!has_view || !AppendView(*table, array, inputs)) Append(names_[i], array, inputs);
  }
}

bool InputReader::IsNegated(nb::handle array) const {
  const nb::object test = nb::getattr(array, negation_test_, nb::none());
  return !test.is_none() && nb::cast<bool>(test());
}

void InputReader::Append(nb::handle name, nb::handle array, Inputs& inputs, Use use) const {
  const bool is_list = PyList_Check(array.ptr()) || PyTuple_Check(array.ptr());
  if (!(is_list || array.is_none()) || !containers_.contains(name))
    return AppendArray(name, array, inputs, use);
  if (use != Use::kInput)
    helpers_.attr("refuse_writing")(nb::repr(name), "it is a sequence or an optional");
  DLTensor container = {.device = kHost, .dtype = kObject};
  if (is_list) {
    std::pmr::polymorphic_allocator<> allocator(&inputs.arena);
    const nb::tuple elements(array);  // Another thread cannot change it.
    auto** pointers = allocator.allocate_object<DLTensor*>(elements.size());
    for (size_t i = 0; i < elements.size(); ++i) {
      AppendArray(nb::str("{}, element {}").format(name, i), elements[i], inputs, use);
      pointers[i] = allocator.new_object<DLTensor>(inputs.tensors.back());
      inputs.tensors.pop_back();
    }
    container.data = static_cast<void*>(pointers);
    container.ndim = 1;
    container.shape = allocator.new_object<int64_t>(elements.size());
  }
  inputs.tensors.push_back(container);
}

void InputReader::AppendArray(nb::handle name, nb::handle array, Inputs& inputs, Use use) const {
  if (AppendNumPy(array, inputs, use) || AppendOwn(array, inputs, use) ||
      AppendByExchange(array, inputs, use)) {
    return;
  }
  const nb::str what =
      nb::str("{} {!r}").format(use == Use::kDestination ? "output" : "input", name);
  const nb::object exported =
      helpers_.attr("export")(what, array, inputs.stream.value_or(0), use != Use::kInput);
  if (!AppendNumPy(exported[0], inputs, use)) {
    const bool may_write = MayWrite(exported[0]);
    if (!AppendCapsule(exported[0], inputs)) {
      nb::raise_type_error("%s gave no valid DLPack capsule", what.c_str());
    }
    if (use != Use::kInput && !may_write) {
      helpers_.attr("refuse_writing")(what,
                                      "its library does not export it as writable, by DLPack 1.0");
    }
  }
  DLTensor& tensor = inputs.tensors.back();
  if (!exported[1].is_none()) tensor.dtype = DTypeNamed(nb::cast<std::string>(exported[1]));
  if (HasStreams(tensor.device)) inputs.stream = inputs.stream.value_or(0);
}

// The table does not synchronize, so this way is open only if the call can run on the stream that
// the producer is using.
bool InputReader::AppendByExchange(nb::handle array, Inputs& inputs, Use use) const {
  const ExchangeTable* table = ExchangeTableOf(array.type(), exchange_attribute_);
  if (table == nullptr) return false;
  if (IsNegated(array)) {
    inputs.has_temporary = true;
    return false;
  }
  if (use != Use::kInput && nb::bool_(nb::getattr(array, gradient_flag_, nb::none()))) return false;
  void* tensor = nullptr;
  if (table->to_versioned_tensor(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  const nb::capsule capsule(tensor, kVersionedName);
  bool is_usable = use == Use::kInput || MayWrite(capsule);
  if (!AppendCapsule(capsule, inputs)) return false;

  const DLDevice device = inputs.tensors.back().device;
  if (is_usable && HasStreams(device)) {
    void* producer = nullptr;
    if (table->current_stream(device.device_type, device.device_id, &producer) != 0) {
      nb::raise_python_error();
    }
    if (!inputs.stream) inputs.stream = reinterpret_cast<uintptr_t>(producer);
    is_usable = inputs.stream == reinterpret_cast<uintptr_t>(producer);
  }
  if (is_usable) return true;
  inputs.dlpack_owners.pop_back();
  inputs.tensors.pop_back();
  return false;
}

}  // namespace subjit::python
