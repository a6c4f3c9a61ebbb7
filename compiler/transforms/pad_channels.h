#ifndef SUBJIT_COMPILER_TRANSFORMS_PAD_CHANNELS_H_
#define SUBJIT_COMPILER_TRANSFORMS_PAD_CHANNELS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "compiler/ir/function.h"

namespace subjit::transforms {

// Matrix units are fed in vectors of channels, which an image of three does not have. This adds
// channels of zeros to the input and the weights of a 16-bit convolution, and of its weights'
// gradient, if it has at least `fewest_products`.
absl::StatusOr<ir::Function> PadChannels(ir::Function function, int64_t fewest_products);

}  // namespace subjit::transforms

#endif  // SUBJIT_COMPILER_TRANSFORMS_PAD_CHANNELS_H_
