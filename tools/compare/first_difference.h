// Finds where two engines' results part.

#ifndef SUBJIT_TOOLS_COMPARE_FIRST_DIFFERENCE_H_
#define SUBJIT_TOOLS_COMPARE_FIRST_DIFFERENCE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "subjit/subjit.hpp"
#include "tools/compare/engine.h"

namespace subjit::tools {

struct NodeDifference {
  std::string name;
  std::string op;
  std::string output;
  std::string detail;
  bool is_fused;  // The node is right by itself, and the difference needs it to be fused.
};

// Runs both engines on a case again, with each value that the `wrong` outputs depend on as an
// output too, and gives the earliest node whose value differs. If none does, it gives a node whose
// fusion makes the difference, or nothing if the outputs now match. Throws if an engine refuses.
std::optional<NodeDifference> FindFirstDifference(GraphView model, std::span<const size_t> wrong,
                                                  int case_number, std::optional<double> tolerance,
                                                  Engines& engines);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_FIRST_DIFFERENCE_H_
