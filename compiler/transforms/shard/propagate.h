// Chooses how each instruction of a function is shared out, from how its Parameters are.
//
// Going forward, an instruction follows the split operand that costs the fewest bytes of
// communication. Going back, one that every rank would compute whole takes the split that its
// readers want. The choices do not depend on the rank.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SHARD_PROPAGATE_H_
#define SUBJIT_COMPILER_TRANSFORMS_SHARD_PROPAGATE_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "compiler/ir/function.h"
#include "compiler/transforms/shard/sharding.h"
#include "support/digest.h"

namespace subjit::shard {

using Shardings = absl::InlinedVector<Sharding, 3>;

struct Plan;

struct Choice {
  Shardings operands;  // As it reads them.
  Sharding result;
  Shardings wanted;  // The distinct ways in which it is read.

  // A loop that the ranks run by themselves has these.
  std::shared_ptr<const Plan> body;
  Shardings results;
};

struct Plan {
  std::vector<Choice> choices;  // Per instruction.
  Shardings outputs;
};

// An output with nothing in `outputs` stays as it is made, unless that is as a partial sum.
Plan Propagate(const ir::Function& function, absl::FunctionRef<Sharding(int parameter)> parameters,
               std::span<const std::optional<Sharding>> outputs, int ranks);

// Ranks whose plans have the same digest run the same collectives on the same values.
Digest DigestOf(const ir::Function& function, const Plan& plan, int ranks);

}  // namespace subjit::shard

#endif  // SUBJIT_COMPILER_TRANSFORMS_SHARD_PROPAGATE_H_
