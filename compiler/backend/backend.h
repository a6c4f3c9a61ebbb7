// What a back end provides: some of the passes in compile.cc's table, of which "schedule" is the
// one that it must have. Nothing else in the pipeline depends on the platform.

#ifndef SUBJIT_COMPILER_BACKEND_BACKEND_H_
#define SUBJIT_COMPILER_BACKEND_BACKEND_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "compiler/backend/compilation.h"
#include "compiler/ir/function.h"
#include "compiler/kernel/plan.h"
#include "compiler/ops/signature.h"
#include "compiler/program/assemble.h"
#include "compiler/target/target.h"

namespace subjit {

// One subgraph on its way through the passes.
struct Unit {
  const Target& target;
  const Signature& signature;
  CompileOptions options;
  const Graph* subgraph = nullptr;

  // Each IR is made from the one before it.
  ir::Function function;
  std::vector<ir::Type> outputs;
  kernel::Plan plan;
  std::vector<UnplacedStep> steps;
  Compilation result;

  // While it is not null, a pass says here what it chose and why.
  std::string* notes = nullptr;
  bool is_inspected = false;
};

using PassFunction = absl::Status (*)(Unit& unit);

class Backend {
 public:
  virtual ~Backend() = default;

  // Null if the back end has no use for this pass.
  //
  // "schedule" consumes plan.dispatches, and may add to plan.buffers. It fills in `steps`,
  // result.program.kernels and result.code.
  virtual PassFunction FindPass(std::string_view name) const = 0;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_BACKEND_H_
