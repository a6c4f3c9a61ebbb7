// What a tuner and the compiler tell each other. A site is a place where the compiler guesses: the
// schedule of a dispatch, the parts of a long sum, or whether to call a library. Equal dispatches
// are one site. Its decisions are those of compiler/kernel/choices.h.

#ifndef SUBJIT_COMPILER_BACKEND_SITES_H_
#define SUBJIT_COMPILER_BACKEND_SITES_H_

#include <string>
#include <vector>

#include "support/digest.h"
#include "support/encoding.h"

namespace subjit {

// Any positions give a legal program, so an answer can cost time and nothing else.
struct Answer {
  Digest site;
  std::vector<int> positions;  // Per decision.
  SUBJIT_FIELDS(site, positions)
};

using Answers = std::vector<Answer>;

struct Variant {
  std::vector<int> positions;
  Digest outcome;  // Other positions may have the same one.
  std::string description;
};

struct Site {
  Digest key;
  // Whether its answer changes which dispatches there are, and not just one's schedule.
  bool changes_plan = false;
  std::vector<std::vector<int>> sources;  // Per occurrence, as in Dispatch.
  Variant chosen;
  // Those that differ from it in one decision. Every decision's second guess comes before any
  // third.
  std::vector<Variant> neighbours;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_BACKEND_SITES_H_
