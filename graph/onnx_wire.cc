#include "graph/onnx_wire.h"

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "graph/limits.h"
#include "subjit_onnx.pb.h"
#include "support/status.h"

namespace subjit {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

// Smaller fields are left as they are.
constexpr size_t kLargeField = 4096;
// A body is three messages below its graph, and a graph's leaves are a few more.
constexpr int kMaxMessageDepth = 3 * kMaxNesting + 16;

enum class Kind : uint8_t { kModel, kGraph, kNode, kAttribute, kTensor, kRawData };

// The paths from a model down to raw data.
constexpr struct {
  Kind parent;
  int field;
  Kind child;
} kPaths[] = {
    {Kind::kModel, pb::ModelProto::kGraphFieldNumber, Kind::kGraph},
    {Kind::kGraph, pb::GraphProto::kInitializerFieldNumber, Kind::kTensor},
    {Kind::kGraph, pb::GraphProto::kNodeFieldNumber, Kind::kNode},
    {Kind::kNode, pb::NodeProto::kAttributeFieldNumber, Kind::kAttribute},
    {Kind::kAttribute, pb::AttributeProto::kTFieldNumber, Kind::kTensor},
    {Kind::kAttribute, pb::AttributeProto::kGFieldNumber, Kind::kGraph},
    {Kind::kTensor, pb::TensorProto::kRawDataFieldNumber, Kind::kRawData},
};

std::optional<Kind> ChildKind(Kind parent, uint32_t tag) {
  for (const auto& path : kPaths) {
    if (path.parent == parent &&
        tag == Wire::MakeTag(path.field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      return path.child;
    }
  }
  return std::nullopt;
}

void AppendVarint(uint64_t value, std::string& out) {
  uint8_t buffer[10];
  out.append(buffer, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, buffer));
}

// Appends `message`, a part of `file`, to `out` with the places of large raw data for the data.
bool Elide(std::string_view file, std::string_view message, Kind kind, int depth,
           std::string& out) {
  if (depth > kMaxMessageDepth) return false;
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                                            static_cast<int>(message.size()));
  for (size_t begin = 0; begin < message.size(); begin = in.CurrentPosition()) {
    const uint32_t tag = in.ReadTag();
    const std::optional<Kind> child = ChildKind(kind, tag);
    int length = 0;
    if (child ? !in.ReadVarintSizeAsInt(&length) || !in.Skip(length) : !Wire::SkipField(&in, tag)) {
      return false;
    }
    const std::string_view payload = message.substr(in.CurrentPosition() - length, length);
    if (!child || payload.size() < kLargeField) {
      out.append(message.substr(begin, in.CurrentPosition() - begin));
    } else if (*child == Kind::kRawData) {
      pb::TensorProto place;
      place.set_raw_offset(payload.data() - file.data());
      place.set_raw_length(payload.size());
      place.AppendToString(&out);
    } else {
      std::string elided;
      if (!Elide(file, payload, *child, depth + 1, elided)) return false;
      AppendVarint(tag, out);
      AppendVarint(elided.size(), out);
      out.append(elided);
    }
  }
  return true;
}

bool ParseDeep(std::string_view bytes, google::protobuf::MessageLite& message) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  in.SetRecursionLimit(kMaxMessageDepth);
  return message.ParseFromCodedStream(&in) && in.ConsumedEntireMessage();
}

absl::Status Parse(std::string_view bytes, Kind kind, const char* what,
                   google::protobuf::MessageLite& message) {
  if (bytes.empty()) return InvalidArgument("not an ONNX ", what, ": it is empty");
  if (bytes.starts_with("version https://git-lfs")) {
    return InvalidArgument("not an ONNX ", what, " but a Git LFS pointer to one; run git lfs pull");
  }
  if (bytes.size() > std::numeric_limits<int>::max()) {
    return InvalidArgument("not an ONNX ", what, ": it is larger than protobuf's limit of 2 GiB");
  }
  std::string elided;
  if (!Elide(bytes, bytes, kind, 0, elided) || !ParseDeep(elided, message)) {
    return InvalidArgument("cannot be parsed as an ONNX ", what,
                           ": it is truncated, damaged, in another format, or nested more than ",
                           kMaxNesting, " deep");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseMessage(std::string_view bytes, pb::ModelProto& model) {
  return Parse(bytes, Kind::kModel, "model", model);
}

absl::Status ParseMessage(std::string_view bytes, pb::TensorProto& tensor) {
  return Parse(bytes, Kind::kTensor, "tensor", tensor);
}

}  // namespace subjit
