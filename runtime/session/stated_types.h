// The types that a model states for its values. A run ignores them, but past an unsupported node
// they are all that an explanation has to go by.

#ifndef SUBJIT_RUNTIME_SESSION_STATED_TYPES_H_
#define SUBJIT_RUNTIME_SESSION_STATED_TYPES_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "graph/graph.h"
#include "runtime/session/node_runner.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class StatedTypes {
 public:
  // The inputs give the sizes of named dimensions.
  StatedTypes(const Graph& graph, std::span<const TensorView> inputs);

  // Nothing unless its dtype and all its sizes are known.
  InferredValue Of(const GraphValue& value) const;

 private:
  std::map<std::string, int64_t> sizes_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_STATED_TYPES_H_
