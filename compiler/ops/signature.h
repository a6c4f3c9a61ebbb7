// What a program is specialized to, besides its subgraph and target.

#ifndef SUBJIT_COMPILER_OPS_SIGNATURE_H_
#define SUBJIT_COMPILER_OPS_SIGNATURE_H_

#include <optional>
#include <string>
#include <vector>

#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit {

// The alignment that lets a GPU kernel use its widest accesses.
inline constexpr int kVectorAlignment = 16;

// An output that is an argument followed by new rows, as a decoder's present is its past.
struct Growth {
  int32_t output = 0;
  int32_t axis = 0;  // A negative one counts from the end.

  bool operator==(const Growth&) const = default;
  SUBJIT_FIELDS(output, axis)
};

struct ArgumentSignature {
  DType dtype = DType::kFloat32;
  Shape shape;

  // In elements, of any sign; empty if the argument is dense and row-major. A program takes the
  // lowest address that the argument touches.
  Shape strides;

  // Whether that address is a multiple of kVectorAlignment. CPU code never relies on it.
  bool aligned = true;

  // The dense bytes of an argument that determines shapes.
  std::optional<std::string> value;

  // If it is set, the argument and that output share one buffer (compiler/lower/grow.h).
  std::optional<Growth> growth;

  bool operator==(const ArgumentSignature&) const = default;
  SUBJIT_FIELDS(dtype, shape, strides, aligned, value, growth)
};

// One entry per input of the subgraph.
using Signature = std::vector<ArgumentSignature>;

}  // namespace subjit

#endif  // SUBJIT_COMPILER_OPS_SIGNATURE_H_
