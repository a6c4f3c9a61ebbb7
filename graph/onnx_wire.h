// Parses ONNX's messages without copying their weights.
//
// Protobuf would copy each raw_data into a string. Here a large one is left in the file, and the
// tensor's raw_offset and raw_length say where.

#ifndef SUBJIT_GRAPH_ONNX_WIRE_H_
#define SUBJIT_GRAPH_ONNX_WIRE_H_

#include <string_view>

#include "absl/status/status.h"

namespace subjit {
namespace pb {
class ModelProto;
class TensorProto;
}  // namespace pb

absl::Status ParseMessage(std::string_view bytes, pb::ModelProto& model);
absl::Status ParseMessage(std::string_view bytes, pb::TensorProto& tensor);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_ONNX_WIRE_H_
