// From --input and --shape to a model's input tensors.

#ifndef SUBJIT_TOOLS_INPUTS_H_
#define SUBJIT_TOOLS_INPUTS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "subjit/subjit.hpp"
#include "tools/input_files.h"
#include "tools/request.h"

namespace subjit::tools {

bool IsShapeAssignment(const std::string& text);

// Reads the request's files, and overrides each optional input that has a file or a shape.
InputFiles PrepareInputs(const InputRequest& request, std::span<Graph> models);

// Throws if the request or its files have a name that none of the models has.
void CheckNames(const InputRequest& request, const InputFiles& files,
                std::span<const Graph> models);

struct Inputs {
  std::vector<DLTensor> views;  // One per input: of a file's tensor, or of one of these.
  std::vector<Tensor> made;
};

using SizeOfAxis = std::function<int64_t(const Value& input, size_t axis)>;

// Picks the size of a dynamic axis. It may ask for those of others.
using SizeGuess =
    std::function<int64_t(const Value& input, size_t axis, const SizeOfAxis& size_of)>;

// An input with no file is random. A named dimension takes its size from --shape or from another
// input, and a size that nothing gives is `guess`'s, or else 1. Each such guess gets a note, and so
// does random data if `data_matters`. Names that the model lacks are passed over.
Inputs MakeInputs(const InputRequest& request, const InputFiles& files, GraphView model,
                  bool data_matters, const SizeGuess& guess = {});

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_INPUTS_H_
