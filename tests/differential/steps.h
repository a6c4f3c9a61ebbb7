// The ways in which a random graph grows.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_STEPS_H_
#define SUBJIT_TESTS_DIFFERENTIAL_STEPS_H_

#include "tests/differential/draft.h"

namespace subjit::differential {

// Each adds one op, or one pattern of ops, on values that it chooses.
void AddElementwise(Draft& draft);
void AddView(Draft& draft);
void AddIndexing(Draft& draft);
void AddReduction(Draft& draft);
void AddReductionOfAnInput(Draft& draft);
void AddProduct(Draft& draft);
void AddWindow(Draft& draft);
// Patterns that the steps above seldom make: a product whose operands are dequantized or padded,
// and reductions of one matrix along both its axes.
void AddProductWithPrologues(Draft& draft);
void AddRowsAndColumns(Draft& draft);
void AddSortOrScan(Draft& draft);
// One or two depthwise convolutions or pools, with the channels first or last in memory.
void AddDepthwiseLayers(Draft& draft);

// Attention with any of its options, forward or backward.
void AddAttention(Draft& draft);

// A norm, products with a few rows, gates, rotary embedding and a cache's update.
void AddDecodeStep(Draft& draft);

// A depthwise or first convolution, a linear layer's or an embedding's gradients, or a variance.
void AddTrainingLayer(Draft& draft);

// An integer or dequantized product or convolution, or a product with quantized weights.
void AddQuantizedLayer(Draft& draft);

// A Scan whose body has two products.
void AddLoop(Draft& draft);

// A bool that is true whichever way a float was rounded, as long as it was rounded one way.
void AddInvariant(Draft& draft);

inline bool IsAnything(const Value& /*x*/) { return true; }
inline bool HasAxes(const Value& x) { return x.rank() > 0; }
inline bool HoldsFloats(const Value& x) { return IsFloat(x.dtype); }
inline bool HoldsNumbers(const Value& x) { return x.dtype != DType::kBool; }
inline bool HasFloatAxes(const Value& x) { return HasAxes(x) && HoldsFloats(x); }
inline bool HasNumberAxes(const Value& x) { return HasAxes(x) && HoldsNumbers(x); }

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_STEPS_H_
