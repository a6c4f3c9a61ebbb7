// What a compile takes, besides its subgraph, signature and target, and what it gives.

#ifndef SUBJIT_COMPILER_BACKEND_COMPILATION_H_
#define SUBJIT_COMPILER_BACKEND_COMPILATION_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backend/sites.h"
#include "compiler/embedded/embedded.h"
#include "compiler/ops/native/custom_ops.h"
#include "compiler/program/program.h"

namespace subjit {

// All of these change a program.
struct CompileOptions {
  bool bake_shapes = false;  // Specialize kernels to dynamic dimensions too.
  Libraries libraries = Libraries::kNone;
  bool matrix_units = true;  // False for a card on which they failed their probe.
  CustomPlans custom_plans;  // The host is asked for those that are missing.
  // Each kernel takes this one of its candidate schedules, counting round. 0 is the best guess.
  int candidate = 0;
  Answers answers;  // What a tuner wants in place of the best guesses.
  // Fills in Compilation::sites. The program then has the guards of all their variants.
  bool lists_sites = false;
};

// The kernels of one program, by their position in Program::kernels.
class KernelSet {
 public:
  virtual ~KernelSet() = default;

  // Compiles these kernels, in parallel, into one or more modules.
  virtual absl::StatusOr<std::vector<Module>> Generate(std::span<const int> kernels) const = 0;

  // For people: a one-line summary, the kernel IR, and the LLVM IR or GPU source.
  virtual std::string Summary(int kernel) const = 0;
  virtual std::string Ir(int kernel) const = 0;
  virtual absl::StatusOr<std::string> Source(int kernel) const = 0;
  // The machine code, after what its compiler reports of the resources that it takes.
  virtual absl::StatusOr<std::string> Assembly(int kernel) const = 0;
};

struct Compilation {
  Program program;
  std::unique_ptr<const KernelSet> code;
  std::string shardings;  // As ShardingReport::values, if the compile was inspected.
  std::vector<Site> sites;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_COMPILATION_H_
