#include "graph/onnx_tensor.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "subjit_onnx.pb.h"
#include "support/status.h"

namespace subjit {
namespace {

// A smaller tensor gets memory of its own. A bias would otherwise keep a whole file's alive.
constexpr uint64_t kSmallestShared = 64 << 10;

absl::Status CheckPart(DType dtype, const Shape& shape, const FileBytes& file, uint64_t offset,
                       uint64_t length) {
  const uint64_t needed = ElementCount(shape) * SizeOf(dtype);
  if (length != needed) {
    return InvalidArgument(FormatType(dtype, shape), " needs ", needed, " bytes, but has ", length);
  }
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    return InvalidArgument(length, " bytes at offset ", offset, " pass the end of the file, at ",
                           file.bytes.size(), "; it may be truncated");
  }
  return absl::OkStatus();
}

// The tensor whose elements are `length` bytes of `file`.
absl::StatusOr<Tensor> FromBytes(DType dtype, Shape shape, const FileBytes& file, uint64_t offset,
                                 uint64_t length) {
  SUBJIT_RETURN_IF_ERROR(CheckPart(dtype, shape, file, offset, length));
  if (file.owner != nullptr && length >= kSmallestShared) {
    return Tensor(dtype, std::move(shape), {file.owner, file.owner.get() + offset});
  }
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, std::move(shape)));
  std::ranges::copy(file.bytes.substr(offset, length),
                    reinterpret_cast<char*>(tensor.mutable_data()));
  return tensor;
}

// A field may be wider than the dtype. Its low bytes are the element, also for 16-bit floats.
template <typename T>
absl::StatusOr<Tensor> FromField(DType dtype, Shape shape,
                                 const google::protobuf::RepeatedField<T>& field) {
  if (field.size() != ElementCount(shape)) {
    return InvalidArgument(FormatType(dtype, shape), " needs ", ElementCount(shape),
                           " elements, but has ", field.size());
  }
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, std::move(shape)));
  std::byte* to = tensor.mutable_data();
  for (const T& element : field) {
    std::memcpy(to, &element, SizeOf(dtype));
    to += SizeOf(dtype);
  }
  return tensor;
}

int64_t PackedBytes(DType dtype, int64_t count) { return (count * Info(dtype).bits + 7) / 8; }

// The flat position of a sparse tensor's element, or nothing if it is out of range.
std::optional<int64_t> SparsePosition(const Tensor& indices, int64_t element,
                                      const Shape& extents) {
  int64_t position = 0;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    const int64_t index = indices.GetInt(element * std::ssize(extents) + axis);
    if (index < 0 || index >= extents[axis]) return std::nullopt;
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

absl::StatusOr<DType> ReadDType(int64_t onnx_code) {
  if (const std::optional<DType> dtype = DTypeFromOnnx(onnx_code)) return *dtype;
  constexpr std::pair<int, const char*> kOthers[] = {
      {0, "undefined"}, {8, "string"}, {14, "complex64"}, {15, "complex128"}};
  std::string name = absl::StrCat("number ", onnx_code);
  for (const auto& [code, other] : kOthers) {
    if (code == onnx_code) name = other;
  }
  return Unimplemented("the element type ", name, " is not supported; subjit has bool, integers ",
                       "of 2 to 64 bits, and floats of 4 to 64 bits");
}

absl::StatusOr<Tensor> TensorReader::Read(const pb::TensorProto& proto) {
  SUBJIT_ASSIGN_OR_RETURN(Tensor stored, ReadAsStored(proto));
  const DType dtype = *DTypeFromOnnx(proto.data_type());
  if (dtype == stored.dtype()) return stored;
  SUBJIT_RETURN_IF_ERROR(external_.Fetch());
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(dtype, {proto.dims().begin(), proto.dims().end()}));
  const int bits = Info(dtype).bits;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.SetInt(i, stored.GetInt(i * bits / 8) >> (i * bits % 8) & ((1 << bits) - 1));
  return tensor;
}

absl::StatusOr<Tensor> TensorReader::ReadAsStored(const pb::TensorProto& proto) {
  SUBJIT_ASSIGN_OR_RETURN(DType dtype, ReadDType(proto.data_type()));
  Shape shape(proto.dims().begin(), proto.dims().end());
  SUBJIT_RETURN_IF_ERROR(CheckedByteSize(dtype, shape).status());
  if (proto.has_segment()) return Unimplemented("tensors stored in segments are not supported");
  if (IsPacked(dtype)) {
    shape = {PackedBytes(dtype, ElementCount(shape))};
    dtype = DType::kUInt8;
  }

  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    return ReadExternal(proto, dtype, std::move(shape));
  }
  if (proto.has_raw_length()) {
    return FromBytes(dtype, std::move(shape), file_, proto.raw_offset(), proto.raw_length());
  }
  if (proto.has_raw_data()) {
    return FromBytes(dtype, std::move(shape), {proto.raw_data()}, 0, proto.raw_data().size());
  }
  switch (dtype) {
    case DType::kFloat32:
      return FromField(dtype, std::move(shape), proto.float_data());
    case DType::kFloat64:
      return FromField(dtype, std::move(shape), proto.double_data());
    case DType::kInt64:
      return FromField(dtype, std::move(shape), proto.int64_data());
    case DType::kUInt32:
    case DType::kUInt64:
      return FromField(dtype, std::move(shape), proto.uint64_data());
    default:
      return FromField(dtype, std::move(shape), proto.int32_data());
  }
}

absl::StatusOr<Tensor> TensorReader::ReadExternal(const pb::TensorProto& proto, DType dtype,
                                                  Shape shape) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = ElementCount(shape) * SizeOf(dtype);
  for (const pb::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &length))) {
      return InvalidArgument("its external data's ", entry.key(), ", \"", entry.value(),
                             "\", is not a number of bytes");
    }
  }
  SUBJIT_ASSIGN_OR_RETURN(FileReader* const file, external_.Open(location));
  SUBJIT_RETURN_IF_ERROR(Annotate(CheckPart(dtype, shape, file->contents(), offset, length),
                                  "external data \"" + location + "\""));
  if (length >= kSmallestShared) {
    file->Request(offset, length);
    return FromBytes(dtype, std::move(shape), file->contents(), offset, length);
  }
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, std::move(shape)));
  SUBJIT_RETURN_IF_ERROR(file->Read(offset, {tensor.mutable_data(), length}));
  return tensor;
}

absl::StatusOr<Tensor> TensorReader::Read(const pb::SparseTensorProto& proto) {
  SUBJIT_ASSIGN_OR_RETURN(const Tensor values, Read(proto.values()));
  SUBJIT_ASSIGN_OR_RETURN(const Tensor indices, Read(proto.indices()));
  SUBJIT_RETURN_IF_ERROR(external_.Fetch());
  SUBJIT_ASSIGN_OR_RETURN(
      Tensor dense, Tensor::Allocate(values.dtype(), {proto.dims().begin(), proto.dims().end()}));
  // An index is either flat, or a row of coordinates.
  const Shape extents = indices.rank() == 1 ? Shape{dense.size()} : dense.shape();
  if (indices.size() != values.size() * std::ssize(extents)) {
    return InvalidArgument("its ", values.size(), " sparse values have the indices ",
                           FormatType(indices.dtype(), indices.shape()));
  }
  const int width = SizeOf(dense.dtype());
  std::memset(dense.mutable_data(), 0, dense.byte_size());
  for (int64_t i = 0; i < values.size(); ++i) {
    const std::optional<int64_t> position = SparsePosition(indices, i, extents);
    if (!position) return InvalidArgument("the index of its sparse value ", i, " is out of range");
    std::memcpy(dense.mutable_data() + *position * width, values.data() + i * width, width);
  }
  return dense;
}

absl::Status TensorReader::Finish() {
  ReleaseMappedPages(file_.owner, std::ssize(file_.bytes));
  return external_.Fetch();
}

std::string Packed(const Tensor& tensor) {
  if (!IsPacked(tensor.dtype())) return std::string(BytesOf(tensor));
  const int bits = Info(tensor.dtype()).bits;
  std::string bytes(PackedBytes(tensor.dtype(), tensor.size()), '\0');
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    char& byte = bytes[i * bits / 8];
    byte = static_cast<char>(byte | (tensor.GetInt(i) & ((1 << bits) - 1)) << (i * bits % 8));
  }
  return bytes;
}

void WriteTensorType(const Tensor& tensor, pb::TensorProto& proto) {
  proto.set_data_type(Info(tensor.dtype()).onnx_code);
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
}

}  // namespace subjit
