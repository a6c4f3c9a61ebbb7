// ONNX models as Graphs.
//
// The graph that comes back is valid and sorted. Initializers and Constant nodes are values with
// data, and are not among the inputs. Model-local functions are inlined. A node's graph attributes
// refer to nothing outside themselves (see graph/captures.h). Ops that subjit has never
// heard of are kept, since partitioning is what judges them.

#ifndef SUBJIT_GRAPH_ONNX_IMPORT_H_
#define SUBJIT_GRAPH_ONNX_IMPORT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/graph.h"

namespace subjit {

// Maps the file, which must not be rewritten while the graph's tensors live. External data is
// mapped too, and must lie in the model's folder.
absl::StatusOr<Graph> LoadOnnx(const std::string& path);

// Copies what it keeps of `bytes`. External data is looked for in `folder`, and is refused if that
// is empty.
absl::StatusOr<Graph> ParseOnnx(std::string_view bytes, const std::string& folder = "");

}  // namespace subjit

#endif  // SUBJIT_GRAPH_ONNX_IMPORT_H_
