// Code that subjit calls but does not generate: a host's custom op, a vendor's library, or a
// collective between ranks.
//
// A routine takes one buffer per operand and then one per result. On a GPU each is aligned to
// kVectorAlignment.

#ifndef SUBJIT_COMPILER_IR_ROUTINE_H_
#define SUBJIT_COMPILER_IR_ROUTINE_H_

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graph/dtype.h"
#include "graph/tensor.h"
#include "support/encoding.h"

namespace subjit {

// What a host's plan function answers for one node and its inputs' types.
//
// Bundles store these structs, so their fields never change.
struct CustomPlan {
  struct Type {
    int32_t onnx_dtype = 0;
    Shape shape;
    DType dtype() const { return DTypeFromOnnx(onnx_dtype).value_or(DType::kUInt8); }
    SUBJIT_FIELDS(onnx_dtype, shape)
  };
  using Scalar = std::variant<int64_t, double>;

  std::vector<Type> outputs;
  std::string kernel;  // "scale" or "scale<float, 4>".
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t shared_bytes = 0;
  std::vector<Scalar> scalars;
  bool zero_outputs = false;

  SUBJIT_FIELDS(outputs, kernel, grid, block, shared_bytes, scalars, zero_outputs)
};

// A custom op's kernel on a GPU, and its host function on a CPU. Its tensors are dense.
struct CustomCall {
  std::vector<CustomPlan::Type> inputs;
  CustomPlan plan;
  SUBJIT_FIELDS(inputs, plan)
};

// Which of a vendor's libraries a program may call, where they are faster than generated kernels.
enum class Libraries : uint8_t { kNone, kProducts, kAll };

// A call of a library. The back end that makes it and the device that runs it agree on the name and
// on the encoding of `config`. Its last result is its working memory.
struct LibraryCall {
  std::string name;  // Of its row in the device's registry.
  std::string config;
  std::string summary;  // One line, for people.
  double flops = 0;
  Libraries fallback = Libraries::kNone;  // What to compile with where the library is missing.
  SUBJIT_FIELDS(name, config, summary, flops, fallback)
};

// It sends one buffer and receives another, each with the ranks' pieces in their order. Every rank
// runs the same collectives in the same order, so none is ever dropped.
struct Collective {
  enum class Kind : uint8_t {
    kAllReduce,      // Every rank gets the sum of all buffers.
    kAllGather,      // Every rank gets all buffers.
    kReduceScatter,  // Each rank gets its piece of the sum.
    kAllToAll,       // Each rank gets its piece of every buffer.
  };
  Kind kind = Kind::kAllReduce;
  DType dtype = DType::kFloat32;  // Sums are of float32, float64, int32 or int64.
  std::vector<int64_t> counts;    // The elements that go to each rank, and then come from each.
  bool overlaps = false;          // Later steps run beside it, up to its CollectiveWait.
  SUBJIT_FIELDS(kind, dtype, counts, overlaps)
};

// It has the buffers of the Collective that it waits for.
struct CollectiveWait {
  Collective::Kind kind = Collective::Kind::kAllReduce;
  SUBJIT_FIELDS(kind)
};

const char* Name(Collective::Kind kind);

// What a rank sends, or for an all-gather what it receives.
int64_t BytesOf(const Collective& collective);

using Routine = std::variant<CustomCall, LibraryCall, Collective, CollectiveWait>;

// One line, for people.
std::string ToString(const Routine& routine);

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_ROUTINE_H_
