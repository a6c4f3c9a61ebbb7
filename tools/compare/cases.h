// The inputs of `subjit compare`: a realistic size for each dynamic axis, and new shapes near
// those. What an axis counts is told from the names that exporters commonly give it.

#ifndef SUBJIT_TOOLS_COMPARE_CASES_H_
#define SUBJIT_TOOLS_COMPARE_CASES_H_

#include <span>
#include <string>
#include <vector>

#include "subjit/subjit.hpp"
#include "tools/input_files.h"
#include "tools/inputs.h"
#include "tools/request.h"

namespace subjit::tools {

struct FirstCase {
  Inputs inputs;
  std::vector<std::string> sources;  // Per input: "file", "random" or "ones".
};

// As MakeInputs, but a size that nothing gives is a realistic one, attention masks are ones, and
// token ids come from the whole vocabulary.
FirstCase MakeFirstCase(const InputRequest& request, const InputFiles& files, GraphView model);

// `inputs` at the `step`th of `steps` new shapes, counted from 1: each length is `step` shorter, or
// if none is long enough, the batch is `step` larger. Empty if no axis is dynamic.
std::vector<Tensor> MakeNewCase(GraphView model, std::span<const DLTensor> inputs, int step,
                                int steps);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_COMPARE_CASES_H_
