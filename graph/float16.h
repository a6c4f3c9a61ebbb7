// The 16-bit floats, held as their bits. Widening is exact, and narrowing rounds once, to nearest
// even: going through float32 would round twice.

#ifndef SUBJIT_GRAPH_FLOAT16_H_
#define SUBJIT_GRAPH_FLOAT16_H_

#include <cstdint>

namespace subjit {

double Float16ToDouble(uint16_t bits);
double BFloat16ToDouble(uint16_t bits);

// Overflow gives an infinity, and any NaN gives a quiet NaN of the same sign.
uint16_t DoubleToFloat16(double value);
uint16_t DoubleToBFloat16(double value);

}  // namespace subjit

#endif  // SUBJIT_GRAPH_FLOAT16_H_
