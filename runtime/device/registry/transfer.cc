#include "runtime/device/registry/transfer.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime/device/device_buffer.h"
#include "runtime/device/registry/devices.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::Status CheckView(const TensorView& view) {
  SUBJIT_RETURN_IF_ERROR(CheckLayout(view));
  if (LacksData(view)) return InvalidArgument(FormatType(view.dtype, view.shape), " has no data");
  return absl::OkStatus();
}

void CopyOnHost(const TensorView& from, const TensorView& to) {
  ForEachBlocks(from, to, [&](const Blocks& blocks) {
    const auto copy = [source = from.data + blocks.from, target = to.data + blocks.to,
                       blocks](auto bytes) {
      for (int64_t i = 0; i < blocks.count; ++i) {
        std::memcpy(target + i * blocks.to_step, source + i * blocks.from_step, bytes);
      }
    };
    // With its size known, the copy of one element is a load and a store.
    switch (blocks.bytes) {
      case 1:
        return copy(std::integral_constant<size_t, 1>());
      case 2:
        return copy(std::integral_constant<size_t, 2>());
      case 4:
        return copy(std::integral_constant<size_t, 4>());
      case 8:
        return copy(std::integral_constant<size_t, 8>());
      default:
        return copy(blocks.bytes);
    }
  });
}

// Between one GPU and itself or the host, with one transfer for a RowCopy, or else one per block.
absl::Status Transfer(const TensorView& from, const TensorView& to, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(Device* const gpu,
                          OpenDevice(to.device.is_gpu() ? to.device : from.device));
  if (gpu->streams()->IsCapturing(stream)) {
    return CannotCapture("a tensor has to be copied or read");
  }
  const Device::Direction direction = DirectionOf(from.device, to.device);
  const Queue queue{.stream = stream};
  absl::Status status;
  if (const std::optional<RowCopy> rows = AsRowCopy(from, to)) {
    status = gpu->streams()->CopyRows(stream, *rows);
  } else {
    ForEachBlocks(from, to, [&](const Blocks& blocks) {
      for (int64_t i = 0; i < blocks.count && status.ok(); ++i) {
        status = gpu->Copy(direction, to.data + blocks.to + i * blocks.to_step,
                           from.data + blocks.from + i * blocks.from_step, blocks.bytes, queue);
      }
    });
  }
  status.Update(gpu->Wait(queue));
  return status;
}

// Host memory for a view with the dtype and shape of `like`, and these strides.
absl::StatusOr<std::pair<DeviceBuffer, TensorView>> AllocateOnHost(
    const TensorView& like, std::span<const int64_t> strides) {
  TensorView view = {like.dtype, like.shape, strides};
  const Footprint footprint = FootprintOf(view);
  SUBJIT_ASSIGN_OR_RETURN(Device* const host, OpenDevice({}));
  SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer buffer, AllocateBuffer(*host, footprint.bytes));
  view.data = buffer.get() - footprint.offset;
  return std::pair(std::move(buffer), view);
}

// Rearranging on the host makes the transfers as few as can be. The gaps of `to` are left alone,
// since they may be another tensor's.
absl::Status CopyFromHost(const TensorView& from, const TensorView& to, void* stream) {
  if (!to.device.is_gpu()) {
    CopyOnHost(from, to);
    return absl::OkStatus();
  }
  const Shape strides = CompactStrides(to);
  SUBJIT_ASSIGN_OR_RETURN(const auto packed, AllocateOnHost(to, strides));
  CopyOnHost(from, packed.second);
  return Transfer(packed.second, to, stream);
}

// One transfer brings the whole footprint, gaps and all.
absl::Status CopyFromGpu(const TensorView& from, const TensorView& to, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(const auto mirror, AllocateOnHost(from, from.strides));
  const Footprint footprint = FootprintOf(from);
  const std::span<const int64_t> length(&footprint.bytes, 1);
  SUBJIT_RETURN_IF_ERROR(
      Transfer({DType::kUInt8, length, {}, from.data + footprint.offset, from.device},
               {DType::kUInt8, length, {}, mirror.first.get(), {}}, stream));
  return CopyFromHost(mirror.second, to, stream);
}

}  // namespace

std::optional<RowCopy> AsRowCopy(const TensorView& from, const TensorView& to) {
  if (!from.device.is_gpu() || from.device != to.device) return std::nullopt;
  std::optional<Blocks> only;
  int64_t count = 0;
  ForEachBlocks(from, to, [&](const Blocks& blocks) {
    only = ++count == 1 ? std::optional(blocks) : std::nullopt;
  });
  if (!only || std::min(only->from_step, only->to_step) < only->bytes) return std::nullopt;
  return RowCopy{to.data + only->to,
                 static_cast<size_t>(only->to_step),
                 from.data + only->from,
                 static_cast<size_t>(only->from_step),
                 static_cast<size_t>(only->bytes),
                 static_cast<size_t>(only->count)};
}

absl::Status CopyTensor(const TensorView& from, const TensorView& to, void* stream) {
  SUBJIT_RETURN_IF_ERROR(CheckView(from));
  SUBJIT_RETURN_IF_ERROR(CheckView(to));
  if (from.dtype != to.dtype || !std::ranges::equal(from.shape, to.shape)) {
    return InvalidArgument("cannot copy ", FormatType(from.dtype, from.shape), " into ",
                           FormatType(to.dtype, to.shape));
  }
  if (ElementCount(to.shape) == 0) return absl::OkStatus();
  const bool one_gpu = from.device.is_gpu() != to.device.is_gpu() ||
                       (to.device.is_gpu() && from.device == to.device);
  if ((one_gpu && IsDense(from) && IsDense(to)) || AsRowCopy(from, to))
    return Transfer(from, to, stream);
  return from.device.is_gpu() ? CopyFromGpu(from, to, stream) : CopyFromHost(from, to, stream);
}

absl::StatusOr<Tensor> CopyToHost(const TensorView& view, void* stream) {
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(view.dtype, {view.shape.begin(), view.shape.end()}));
  SUBJIT_RETURN_IF_ERROR(CopyTensor(view, ViewOf(tensor), stream));
  return tensor;
}

absl::StatusOr<Tensor> ToHost(const OwnedTensor& tensor, void* stream) {
  const TensorView view = ViewOf(tensor);
  SUBJIT_RETURN_IF_ERROR(CheckView(view));
  if (view.device.is_gpu() || !IsDense(view) || !IsAligned(view.data, SizeOf(view.dtype))) {
    return CopyToHost(view, stream);
  }
  return Tensor(tensor.dtype, tensor.shape, tensor.data);
}

absl::StatusOr<OwnedTensor> AllocateTensor(DType dtype, std::span<const int64_t> shape,
                                           DeviceId device) {
  SUBJIT_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(dtype, shape));
  SUBJIT_ASSIGN_OR_RETURN(Device* const owner, OpenDevice(device));
  SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer buffer, AllocateBuffer(*owner, bytes));
  return OwnedTensor{dtype, {shape.begin(), shape.end()}, {}, std::move(buffer), device};
}

}  // namespace subjit
