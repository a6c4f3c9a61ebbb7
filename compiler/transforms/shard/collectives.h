// Changes how a value lies across the ranks. `dims` are always those of the whole value.
#ifndef SUBJIT_COMPILER_TRANSFORMS_SHARD_COLLECTIVES_H_
#define SUBJIT_COMPILER_TRANSFORMS_SHARD_COLLECTIVES_H_

#include "compiler/builder/value.h"
#include "compiler/transforms/shard/sharding.h"

namespace subjit::shard {

// A rank's part of a whole value. Its offset is a parameter of the kernels, so that ranks share
// them, unless it `is_constant`, and can then be prepared once.
ops::Value TakePart(ops::Value whole, const Sharding& split, Ranks ranks, bool is_constant);

// From a part to the whole.
ops::Value AllGather(ops::Value part, const Dims& dims, const Sharding& split, Ranks ranks);

// From a part to a part along another axis.
ops::Value AllToAll(ops::Value part, const Dims& dims, const Sharding& from, const Sharding& to,
                    Ranks ranks);

// From a term to the whole sum, and to a part of it.
ops::Value AllReduce(ops::Value term, Ranks ranks);
ops::Value ReduceScatter(ops::Value term, const Sharding& split, Ranks ranks);

// To and from SumType. Both keep every value, and the codes of a small type.
ops::Value AsTerm(ops::Value x);
ops::Value FromSum(ops::Value sum, DType dtype);

}  // namespace subjit::shard

#endif  // SUBJIT_COMPILER_TRANSFORMS_SHARD_COLLECTIVES_H_
