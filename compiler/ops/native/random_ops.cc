#include "compiler/ops/native/random_ops.h"

#include "compiler/ops/op_context.h"

namespace subjit::ops {
namespace {

// Of a key and a counter, which broadcast.
Value BuildRandomBits(OpContext& op) { return Apply(Fn::kRandomBits, {op.Input(0), op.Input(1)}); }

constexpr OpInfo kOps[] = {
    {"subjit.RandomBits", {1, 1}, {2, 2}, kLongIntegers, BuildRandomBits},
};

}  // namespace

std::span<const OpInfo> RandomOps() { return kOps; }

}  // namespace subjit::ops
