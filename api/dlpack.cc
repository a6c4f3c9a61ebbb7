#include "api/dlpack.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/session/node_runner.h"
#include "runtime/tensor/sequence.h"
#include "support/status.h"

namespace subjit::api {
namespace {

constexpr uint8_t kDLBoolCode = 6;  // DLPack names it from version 0.8 on.

// In the order of kCodedDTypes (subjit.h).
constexpr std::array<uint8_t, kCodedDTypes.size()> kCodes = {10,  11,  12,  13,  14,
                                                             128, 129, 130, 131, 132};

constexpr DLDataType ToDLPack(DType dtype) {
  if (IsCoded(dtype)) return {kCodes[static_cast<size_t>(dtype) - kDTypes.size()], 8, 1};
  const auto bits = static_cast<uint8_t>(8 * SizeOf(dtype));
  if (dtype == DType::kBool) return {kDLBoolCode, bits, 1};
  if (dtype == DType::kBFloat16) return {kDLBfloat, bits, 1};
  if (IsFloat(dtype)) return {kDLFloat, bits, 1};
  return {IsSigned(dtype) ? uint8_t{kDLInt} : uint8_t{kDLUInt}, bits, 1};
}

// By DLPack's code, and then by the size in bytes.
constexpr auto kFromDLPack = [] {
  std::array<std::array<std::optional<DType>, sizeof(double) + 1>, kCodes.back() + 1> table{};
  for (const DTypeInfo& info : kEveryDType) {
    table[ToDLPack(info.dtype).code][info.bytes] = std::optional(info.dtype);
  }
  return table;
}();

std::optional<DType> FindDType(DLDataType dtype) {
  const bool listed = dtype.lanes == 1 && dtype.code < kFromDLPack.size() && dtype.bits % 8 == 0 &&
                      dtype.bits <= 64;
  return listed ? kFromDLPack[dtype.code][dtype.bits / 8] : std::nullopt;
}

std::optional<DeviceId> FindDevice(DLDevice device) {
  if (device.device_type == kDLCPU) [[likely]]
    return DeviceId{};
  switch (static_cast<int>(device.device_type)) {
    case kDLCUDAHost:
    case kDLROCMHost:
      return DeviceId{};
    case kDLCUDA:
    case kDLCUDAManaged:
      return DeviceId{Platform::kCuda, device.device_id};
    case kDLROCM:
      return DeviceId{Platform::kHip, device.device_id};
    default:
      return std::nullopt;
  }
}

// Every tensor of every call comes through here, so it leaves the wording of an error to WhyNot.
std::optional<TensorView> TryImport(const DLTensor& tensor) {
  const std::optional<DType> dtype = FindDType(tensor.dtype);
  const std::optional<DeviceId> device = FindDevice(tensor.device);
  if (!dtype || !device) return std::nullopt;
  if (tensor.ndim != 0 && (tensor.ndim < 0 || tensor.shape == nullptr)) return std::nullopt;
  const auto rank = static_cast<size_t>(tensor.ndim);
  auto* const base = static_cast<std::byte*>(tensor.data);
  return TensorView{.dtype = *dtype,
                    .shape = {tensor.shape, rank},
                    .strides = {tensor.strides, tensor.strides != nullptr ? rank : 0},
                    .data = base != nullptr ? base + tensor.byte_offset : nullptr,
                    .device = *device};
}

absl::Status WhyNot(const DLTensor& tensor) {
  SUBJIT_RETURN_IF_ERROR(ImportDType(tensor.dtype).status());
  SUBJIT_RETURN_IF_ERROR(ImportDevice(tensor.device).status());
  if (tensor.ndim < 0) return InvalidArgument("the rank is ", tensor.ndim);
  return InvalidArgument("the shape is null");
}

// One allocation holds the struct that the host sees and everything that it points to.
struct Exported {
  explicit Exported(OwnedTensor&& owned) : tensor(std::move(owned)) {
    // DLPack 1.2 made strides mandatory.
    if (tensor.strides.empty()) tensor.strides = DenseStrides(tensor.shape);
    managed = {ExportView(ViewOf(tensor)), this,
               [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
    if (tensor.holds != Holds::kElements) ExportContainer();
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() {
    for (DLManagedTensor* element : elements) {
      if (element != nullptr) element->deleter(element);
    }
  }

  void ExportContainer() {
    if (tensor.holds == Holds::kSequence) {
      for (const auto& element : ElementsOf(tensor)) elements.push_back(ExportOwned(*element));
    }
    tensor.data = nullptr;
    tensor.shape[0] = std::ssize(elements);
    managed.dl_tensor.data = static_cast<void*>(elements.data());
    managed.dl_tensor.dtype = kObjectDType;
    managed.dl_tensor.ndim = tensor.holds == Holds::kSequence ? 1 : 0;
  }

  OwnedTensor tensor;
  DLManagedTensor managed;
  std::vector<DLManagedTensor*> elements;
};

absl::StatusOr<OwnedTensor> ImportContainer(const DLTensor& tensor) {
  if (tensor.ndim == 0) return OwnedTensor{.shape = {0}, .holds = Holds::kNothing};
  if (tensor.ndim != 1 || tensor.shape == nullptr || tensor.shape[0] < 0 ||
      tensor.device.device_type != kDLCPU || tensor.byte_offset != 0 ||
      (tensor.strides != nullptr && tensor.strides[0] != 1) ||
      (tensor.data == nullptr && tensor.shape[0] > 0)) {
    return InvalidArgument("a sequence must be a dense vector of pointers on the host");
  }
  SUBJIT_RETURN_IF_ERROR(CheckSequenceLength(tensor.shape[0]));
  Elements elements;
  for (const DLTensor* element : std::span(static_cast<DLTensor**>(tensor.data), tensor.shape[0])) {
    if (element == nullptr) return InvalidArgument("element ", elements.size(), " is null");
    SUBJIT_ASSIGN_OR_RETURN(const TensorView view, ImportView(*element));
    elements.push_back(std::make_shared<const OwnedTensor>(Borrow(view)));
  }
  return SequenceOf(std::move(elements));
}

}  // namespace

absl::StatusOr<DType> ImportDType(DLDataType dtype) {
  if (const std::optional<DType> known = FindDType(dtype)) return *known;
  return Unimplemented("the DLPack dtype with code ", int{dtype.code}, ", ", int{dtype.bits},
                       " bits and ", dtype.lanes, " lanes is not supported; use bool, an integer ",
                       "of 8 to 64 bits, float8, float16, bfloat16, float32 or float64");
}

absl::StatusOr<DeviceId> ImportDevice(DLDevice device) {
  if (const std::optional<DeviceId> known = FindDevice(device)) return *known;
  return Unimplemented("the DLPack device type ", static_cast<int>(device.device_type),
                       " is not supported; use the CPU, CUDA or ROCm");
}

DLDataType ExportDType(DType dtype) { return ToDLPack(dtype); }

DLDevice ExportDevice(DeviceId device) {
  if (!device.is_gpu()) return {kDLCPU, 0};
  return {device.platform == Platform::kCuda ? kDLCUDA : kDLROCM, device.index};
}

absl::StatusOr<TensorView> ImportView(const DLTensor& tensor) {
  if (const std::optional<TensorView> view = TryImport(tensor)) return *view;
  return WhyNot(tensor);
}

DLTensor ExportView(const TensorView& view) {
  return {.data = view.data,
          .device = ExportDevice(view.device),
          .ndim = static_cast<int>(view.shape.size()),
          .dtype = ToDLPack(view.dtype),
          .shape = const_cast<int64_t*>(view.shape.data()),
          .strides = view.strides.empty() ? nullptr : const_cast<int64_t*>(view.strides.data())};
}

absl::Status ImportViews(const DLTensor* tensors, size_t count, const char* noun,
                         TensorViews& views) {
  if (tensors == nullptr && count > 0) return InvalidArgument("`", noun, "s` is null");
  for (size_t i = 0; i < count; ++i) {
    const std::optional<TensorView> view = TryImport(tensors[i]);
    if (!view) return Annotate(WhyNot(tensors[i]), absl::StrCat(noun, " ", i));
    views.push_back(*view);
  }
  return absl::OkStatus();
}

absl::Status ImportInputs(const Graph& graph, const DLTensor* tensors, size_t count,
                          TensorViews& views, std::forward_list<OwnedTensor>& containers) {
  if (tensors == nullptr && count > 0) return InvalidArgument("`inputs` is null");
  for (size_t i = 0; i < count; ++i) {
    if (const std::optional<TensorView> view = TryImport(tensors[i])) {
      views.push_back(*view);
      continue;
    }
    const bool is_container = tensors[i].dtype.code == kObjectDType.code &&
                              i < graph.inputs.size() &&
                              graph.values[graph.inputs[i]].is_container();
    absl::StatusOr<OwnedTensor> container =
        is_container ? ImportContainer(tensors[i]) : WhyNot(tensors[i]);
    if (!container.ok()) return Annotate(container.status(), absl::StrCat("input ", i));
    views.push_back(ViewOf(containers.emplace_front(*std::move(container))));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ImportCopy(const DLTensor& tensor) {
  SUBJIT_ASSIGN_OR_RETURN(const TensorView view, ImportView(tensor));
  return CopyToHost(view);
}

absl::StatusOr<OwnedTensor> ImportOwned(DLManagedTensor* tensor) {
  const std::shared_ptr<DLManagedTensor> owner(tensor,
                                               [deleter = tensor->deleter](DLManagedTensor* self) {
                                                 if (deleter != nullptr) deleter(self);
                                               });
  SUBJIT_ASSIGN_OR_RETURN(const TensorView view, ImportView(tensor->dl_tensor));
  return OwnedTensor{.dtype = view.dtype,
                     .shape = Shape(view.shape.begin(), view.shape.end()),
                     .strides = Shape(view.strides.begin(), view.strides.end()),
                     .data = std::shared_ptr<std::byte>(owner, view.data),
                     .device = view.device};
}

DLManagedTensor* ExportOwned(OwnedTensor tensor) {
  return &(new Exported(std::move(tensor)))->managed;
}

void ExportOwned(std::span<OwnedTensor> tensors, DLManagedTensor** results) {
  if (tensors.size() == 1) {
    *results = ExportOwned(std::move(tensors.front()));
    return;
  }
  absl::InlinedVector<std::unique_ptr<Exported>, 8> exported;
  for (OwnedTensor& tensor : tensors)
    exported.push_back(std::make_unique<Exported>(std::move(tensor)));
  for (std::unique_ptr<Exported>& tensor : exported) *results++ = &tensor.release()->managed;
}

}  // namespace subjit::api
