// subjit_tensor_*, and the memory that tensors come from.

#include "graph/tensor.h"

#include <utility>

#include "api/boundary.h"
#include "api/dlpack.h"
#include "graph/npz.h"
#include "graph/tensor_file.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/strides.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit::api {

extern "C" subjit_status* subjit_tensor_allocate(const DLTensor* like, DLManagedTensor** tensor) {
  return Enter([&] {
    SUBJIT_REQUIRE(like);
    SUBJIT_REQUIRE(tensor);
    SUBJIT_ASSIGN_OR_RETURN(const TensorView view, ImportView(*like));
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor owned, AllocateTensor(view.dtype, view.shape, view.device));
    *tensor = ExportOwned(std::move(owned));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_tensor_copy(const DLTensor* from, const DLTensor* to,
                                             void* stream) {
  return Enter([&] {
    SUBJIT_REQUIRE(from);
    SUBJIT_REQUIRE(to);
    SUBJIT_ASSIGN_OR_RETURN(const TensorView source, ImportView(*from));
    SUBJIT_ASSIGN_OR_RETURN(const TensorView destination, ImportView(*to));
    SUBJIT_RETURN_IF_ERROR(CheckLayout(destination));
    if (OverlapsItself(destination)) {
      return InvalidArgument("elements of `to` share memory, so some would be lost");
    }
    return CopyTensor(source, destination, stream);
  });
}

extern "C" subjit_status* subjit_tensor_load(const char* path, DLManagedTensor** tensor) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_REQUIRE(tensor);
    SUBJIT_ASSIGN_OR_RETURN(const Tensor loaded, ReadTensorFile(path));
    *tensor = ExportOwned(ToOwned(loaded));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_tensor_load_archive(const char* path, subjit_tensor_visitor visit,
                                                     void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(path);
    SUBJIT_REQUIRE(visit);
    SUBJIT_ASSIGN_OR_RETURN(const NamedTensors arrays, ReadNpzFile(path));
    for (const auto& [name, array] : arrays) {
      SUBJIT_RETURN_IF_ERROR(
          Visit(visit, user, {.name = name.c_str(), .tensor = ExportOwned(ToOwned(array))}));
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_tensor_save(const DLTensor* tensor, const char* path) {
  return Enter([&] {
    SUBJIT_REQUIRE(tensor);
    SUBJIT_REQUIRE(path);
    SUBJIT_ASSIGN_OR_RETURN(const Tensor dense, ImportCopy(*tensor));
    return WriteTensorFile(dense, path);
  });
}

extern "C" subjit_status* subjit_wait(DLDevice device, void* stream) {
  return Enter([&] {
    SUBJIT_ASSIGN_OR_RETURN(const DeviceId id, ImportDevice(device));
    return WaitForStream(id, stream);
  });
}

extern "C" subjit_status* subjit_trim_memory() {
  return Enter([] {
    TrimPools();
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
