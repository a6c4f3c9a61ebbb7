// Splitting random graphs between the ranks of a job. Every rank draws the same numbers.
#ifndef SUBJIT_TESTS_DIFFERENTIAL_RANKS_H_
#define SUBJIT_TESTS_DIFFERENTIAL_RANKS_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/session/session.h"
#include "tests/differential/draft.h"

namespace subjit::differential {

// Rules for some of the graph's inputs and weights, and for some of `outputs`. None if it has no
// axes.
decltype(Options::shard) AnyShardRules(Draft& draft, const Graph& graph,
                                       const std::map<std::string, int>& outputs);

// What the session's rank has of a whole tensor, if that is `value` of its graph.
Tensor PartOf(const Tensor& whole, const Session& session, ValueId value);

// The reverse: `whole`, with `part` in its place.
absl::StatusOr<Tensor> WithPart(const Tensor& whole, const Tensor& part, const Session& session,
                                ValueId value);

void CountCollectives(const Session& session, std::span<const TensorView> inputs,
                      std::map<std::string, int64_t>& counts);

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_RANKS_H_
