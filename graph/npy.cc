#include "graph/npy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graph/file_kinds.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr size_t kVersionEnd = kNpyMagic.size() + 2;

struct Header {
  DType dtype = DType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// "f4": a descr without its byte order.
std::string TypeCode(DType dtype) {
  if (dtype == DType::kBFloat16) return "V2";
  if (IsCoded(dtype)) return "V1";
  constexpr const char* kKinds[] = {"b", "i", "u", "f"};
  return absl::StrCat(kKinds[static_cast<int>(Info(dtype).kind)], SizeOf(dtype));
}

// What follows `key` and its colon in the text of a Python dict, or nothing.
absl::string_view ValueOf(absl::string_view dict, const char* key) {
  const size_t colon = dict.find(':', dict.find(key));
  return colon == dict.npos ? "" : absl::StripLeadingAsciiWhitespace(dict.substr(colon + 1));
}

absl::Status Malformed(const char* key) {
  return InvalidArgument("its NumPy header is damaged: it has no valid '", key, "'");
}

absl::Status ParseDescr(absl::string_view text, Header& header) {
  if (text.empty()) return Malformed("descr");
  if (text[0] == '[') return Unimplemented("it holds records; save one field as a plain array");
  const absl::string_view descr = text.substr(1, text.find(text[0], 1) - 1);
  if (descr.empty()) return Malformed("descr");
  header.big_endian = descr[0] == '>';
  for (const DTypeInfo& info : kDTypes) {
    header.dtype = info.dtype;
    if (descr.substr(1) == TypeCode(info.dtype)) return absl::OkStatus();
  }
  return Unimplemented("its NumPy dtype '", descr.substr(0, 32), "' is not supported; convert it ",
                       "to a bool, integer or float type, as with array.astype(numpy.float32)");
}

absl::StatusOr<Header> ParseHeader(absl::string_view dict) {
  Header header;
  SUBJIT_RETURN_IF_ERROR(ParseDescr(ValueOf(dict, "descr"), header));

  absl::string_view order = ValueOf(dict, "fortran_order");
  header.fortran_order = absl::ConsumePrefix(&order, "True");
  if (!header.fortran_order && !absl::ConsumePrefix(&order, "False")) {
    return Malformed("fortran_order");
  }

  absl::string_view tuple = ValueOf(dict, "shape");
  if (!absl::ConsumePrefix(&tuple, "(") || tuple.find(')') == tuple.npos) return Malformed("shape");
  // Python 2 wrote an L after each number.
  for (const absl::string_view extent : absl::StrSplit(tuple.substr(0, tuple.find(')')),
                                                       absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(extent, &header.shape.emplace_back())) return Malformed("shape");
  }
  return header;
}

void CopyFromColumnMajor(const char* from, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Shape strides = DenseStrides(shape);
  const int width = SizeOf(tensor.dtype());
  Shape index(shape.size(), 0);
  int64_t position = 0;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    std::memcpy(tensor.mutable_data() + position * width, from + i * width, width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

void SwapBytes(Tensor& tensor) {
  const int width = SizeOf(tensor.dtype());
  for (int64_t at = 0, end = tensor.byte_size(); at < end; at += width) {
    std::reverse(tensor.mutable_data() + at, tensor.mutable_data() + at + width);
  }
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    return InvalidArgument(
        "it is an archive such as numpy.savez writes; name it .npz, or use numpy.save");
  }
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < kVersionEnd + sizeof(uint32_t)) {
    return InvalidArgument("it is not a NumPy file, or is truncated");
  }
  const int version = static_cast<uint8_t>(bytes[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    return Unimplemented("its NumPy format is ", version, ".0; subjit reads 1.0 to 3.0");
  }
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kVersionEnd], length_bytes);
  bytes.remove_prefix(kVersionEnd + length_bytes);
  if (length > bytes.size()) return InvalidArgument("it is truncated within its NumPy header");
  SUBJIT_ASSIGN_OR_RETURN(const Header header, ParseHeader({bytes.data(), length}));
  bytes.remove_prefix(length);

  SUBJIT_ASSIGN_OR_RETURN(const int64_t size, CheckedByteSize(header.dtype, header.shape));
  if (size > std::ssize(bytes)) {
    return InvalidArgument("it is truncated: ", FormatType(header.dtype, header.shape), " needs ",
                           size, " bytes, but it has ", bytes.size());
  }
  SUBJIT_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(header.dtype, header.shape));
  if (header.fortran_order) {
    CopyFromColumnMajor(bytes.data(), tensor);
  } else {
    std::memcpy(tensor.mutable_data(), bytes.data(), size);
  }
  if (header.big_endian) SwapBytes(tensor);
  return tensor;
}

std::string NpyHeader(const Tensor& tensor) {
  std::string dict =
      absl::StrCat("{'descr': '", SizeOf(tensor.dtype()) == 1 ? "|" : "<", TypeCode(tensor.dtype()),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                   tensor.rank() == 1 ? "," : "", "), }");
  // The data starts at a multiple of 64 bytes.
  const size_t length_bytes = dict.size() < UINT16_MAX - 64 ? 2 : 4;
  dict.append(63 - (kVersionEnd + length_bytes + dict.size()) % 64, ' ').push_back('\n');
  const auto length = static_cast<uint32_t>(dict.size());
  std::string header(kNpyMagic);
  header.append({length_bytes == 2 ? '\1' : '\2', '\0'});
  return header.append(reinterpret_cast<const char*>(&length), length_bytes).append(dict);
}

}  // namespace subjit
