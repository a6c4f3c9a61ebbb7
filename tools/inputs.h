// From --input and --shape to a model's input tensors.
//
// Both flags take NAME=VALUE, and NAME may hold any character, "=" too. A file's path may as well,
// so its NAME is the longest input name that the text starts with.

#ifndef SUBJIT_TOOLS_INPUTS_H_
#define SUBJIT_TOOLS_INPUTS_H_

#include <string>
#include <vector>

#include "subjit/subjit.hpp"
#include "tools/request.h"

namespace subjit::tools {

bool IsFileAssignment(const std::string& text);
bool IsShapeAssignment(const std::string& text);

// Throws if the request has a name that none of the models has.
void CheckNames(const InputRequest& request, const std::vector<GraphView>& models);

// One tensor per input, read from its file or else random. A named dimension takes its size from
// --shape or from another input, and a size that nothing gives is 1. Each such guess gets a note,
// and so does random data if `data_matters`. Names that the model lacks are passed over.
std::vector<Tensor> MakeInputs(const InputRequest& request, GraphView model, bool data_matters);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_INPUTS_H_
