// What a subjit_launch is.
#ifndef SUBJIT_API_LAUNCH_HANDLE_H_
#define SUBJIT_API_LAUNCH_HANDLE_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/lower/lower.h"
#include "runtime/launch/launch_op.h"

struct subjit_launch {
  // What a forward launch was made from.
  struct Origin {
    subjit::Graph body;
    std::vector<int> wrt;
    std::vector<subjit::Residual> residuals;
  };

  std::unique_ptr<subjit::LaunchOp> op;
  std::optional<Origin> origin;

  size_t output_count() const { return op->body().outputs.size(); }
};

#endif  // SUBJIT_API_LAUNCH_HANDLE_H_
