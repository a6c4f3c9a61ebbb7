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
};

// Runs both engines on a case again, with each value that the `wrong` outputs depend on as an
// output too, and gives the earliest node whose value differs. That keeps nodes from being fused,
// so a difference that fusion makes is not found. Throws if an engine refuses that model.
std::optional<NodeDifference> FindFirstDifference(Graph model, std::span<const size_t> wrong,
                                                  int case_number, std::optional<double> tolerance,
                                                  Engines& engines);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_FIRST_DIFFERENCE_H_
