#include "graph/tensor_file.h"

#include <array>
#include <limits>
#include <string_view>

#include "graph/file.h"
#include "graph/file_kinds.h"
#include "graph/npy.h"
#include "graph/onnx_tensor.h"
#include "graph/onnx_wire.h"
#include "graph/write_file.h"
#include "subjit_onnx.pb.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::Status CheckExtension(const std::string& path) {
  if (path.ends_with(".npy") || path.ends_with(".pb")) return absl::OkStatus();
  return InvalidArgument("\"", path, "\" is not named as a tensor file: expected .npy (from ",
                         "numpy.save) or .pb (from onnx.save_tensor)");
}

absl::StatusOr<Tensor> ParseTensorProto(std::string_view bytes) {
  pb::TensorProto proto;
  SUBJIT_RETURN_IF_ERROR(ParseMessage(bytes, proto));
  return TensorReader({bytes}, ExternalData()).Read(proto);
}

}  // namespace

absl::StatusOr<Tensor> ReadTensorFile(const std::string& path) {
  SUBJIT_RETURN_IF_ERROR(CheckExtension(path));
  SUBJIT_ASSIGN_OR_RETURN(const FileBytes file, ReadWholeFile(path));
  absl::StatusOr<Tensor> tensor =
      path.ends_with(".npy") ? ParseNpy(file.bytes) : ParseTensorProto(file.bytes);
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  return tensor;
}

absl::Status WriteTensorFile(const Tensor& tensor, const std::string& path) {
  SUBJIT_RETURN_IF_ERROR(CheckExtension(path));
  if (path.ends_with(".npy")) {
    return WriteFile(path, std::array<std::string_view, 2>{NpyHeader(tensor), BytesOf(tensor)},
                     kNpyKind);
  }
  pb::TensorProto proto;
  WriteTensorType(tensor, proto);
  constexpr int64_t kFieldHeader = 8;
  if (proto.ByteSizeLong() + kFieldHeader + tensor.byte_size() > std::numeric_limits<int>::max()) {
    return InvalidArgument("cannot write \"", path,
                           "\": ", FormatType(tensor.dtype(), tensor.shape()),
                           " passes protobuf's limit of 2 GiB; write it as .npy");
  }
  proto.set_raw_data(Packed(tensor));
  return WriteFile(path, std::array<std::string_view, 1>{proto.SerializeAsString()},
                   kTensorProtoKind);
}

}  // namespace subjit
