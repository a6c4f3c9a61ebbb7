// Finishes a Builder with some of its values in the place of others.
#ifndef SUBJIT_COMPILER_LOWER_REPLACE_H_
#define SUBJIT_COMPILER_LOWER_REPLACE_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "compiler/builder/builder.h"

namespace subjit {

// As Builder::Finish, but `builder` stays as it is. An instruction that `waits` comes just before
// its first reader, and the others keep their order. A replacement may come later than its readers.
absl::StatusOr<ir::Function> WithReplacements(
    ir::Builder& builder, absl::Span<const ops::Value> outputs,
    const absl::flat_hash_map<ir::Id, ops::Value>& replacements, const std::vector<bool>& waits,
    std::vector<ir::Id>& new_ids);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_LOWER_REPLACE_H_
