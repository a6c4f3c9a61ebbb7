// The elementwise functions, under the names that they have in the IR. It follows ptx.h or
// amdgcn.h.

#ifndef SUBJIT_COMPILER_GPU_DEVICE_FUNCTIONS_H_
#define SUBJIT_COMPILER_GPU_DEVICE_FUNCTIONS_H_

#include "compiler/gpu/device/types.h"

namespace subjit {

// Signed overflow is undefined, and narrow types promote to int, so integers compute in a Word.
template <bool kWide>
struct WordOf {
  using Type = u32;
};
template <>
struct WordOf<true> {
  using Type = u64;
};
template <class T>
using Word = typename WordOf<sizeof(T) == 8>::Type;

template <class T>
struct Integer {
  static constexpr bool kSigned = (T)-1 < (T)1;
  static constexpr u32 kBits = 8 * sizeof(T);
  static constexpr T kHighest = (T)(~0ull >> (64 - kBits + kSigned));
  static constexpr T kLowest = (T)~kHighest;
};

template <class T>
INLINE Word<T> ToWord(T x) {
  if constexpr (sizeof(T) < 4)
    return Whole(x);
  else
    return x;
}
template <class T>
INLINE T Add(T a, T b) {
  return (T)(ToWord(a) + ToWord(b));
}
template <class T>
INLINE T Sub(T a, T b) {
  return (T)(ToWord(a) - ToWord(b));
}
template <class T>
INLINE T Mul(T a, T b) {
  return (T)(ToWord(a) * ToWord(b));
}
template <class T>
INLINE T MulAdd(T a, T b, T c) {
  return Add(Mul(a, b), c);
}
template <class T>
INLINE T Neg(T x) {
  return Sub((T)0, x);
}
template <class T>
INLINE T Abs(T x) {
  return x > 0 ? x : Integer<T>::kSigned ? Neg(x) : x;
}
template <class T>
INLINE bool IsMinusOne(T x) {
  return Integer<T>::kSigned && x == (T)-1;
}
template <class T>
INLINE T Div(T a, T b) {
  return b == 0 ? (T)0 : IsMinusOne(b) ? Neg(a) : (T)(a / b);
}
template <class T>
INLINE T Rem(T a, T b) {
  return b == 0 || IsMinusOne(b) ? (T)0 : (T)(a % b);
}
template <class T>
INLINE T Max(T a, T b) {
  return a > b ? a : b;
}
template <class T>
INLINE T Min(T a, T b) {
  return a < b ? a : b;
}
#if SUBJIT_CAPABILITY >= 90
// The assembler of CUDA 13.0 joins two of them into one VIMNMX3, and then loses the negation of an
// operand. So these compare and select. Positions, which are never negated, name the template.
#define SELECTING(T)                                         \
  INLINE T Max(T a, T b) { return (T)Whole(a) > b ? a : b; } \
  INLINE T Min(T a, T b) { return (T)Whole(a) < b ? a : b; }
SELECTING(s8);
SELECTING(u8);
SELECTING(s16);
SELECTING(u16);
SELECTING(s32);
SELECTING(u32);
#endif
template <class T>
INLINE T And(T a, T b) {
  return (T)(a & b);
}
template <class T>
INLINE T Or(T a, T b) {
  return (T)(a | b);
}
template <class T>
INLINE T Xor(T a, T b) {
  return (T)(a ^ b);
}
template <class T>
INLINE T Not(T x) {
  return (T)~x;
}
INLINE bool Not(bool x) { return !x; }
template <class T>
INLINE T Shl(T x, T count) {
  return (Word<T>)count < Integer<T>::kBits ? (T)((Word<T>)x << count) : (T)0;
}
template <class T>
INLINE T Shr(T x, T count) {
  if ((Word<T>)count < Integer<T>::kBits) return (T)(x >> count);
  return Integer<T>::kSigned ? (T)(x >> (Integer<T>::kBits - 1)) : (T)0;
}

template <class T>
INLINE T RandomBits(T key, T counter) {
  u32 first = (u32)counter;
  u32 second = (u32)((u64)(counter ^ key) >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 product = (u64)first * 0xd256d193u;
    first = (u32)(product >> 32) ^ ((u32)key + round * 0x9e3779b9u) ^ second;
    second = (u32)product;
  }
  return (T)((u64)second << 32 | first);
}

template <class T>
INLINE bool Equal(T a, T b) {
  return a == b;
}
template <class T>
INLINE bool Less(T a, T b) {
  return a < b;
}
template <class T>
INLINE bool LessEqual(T a, T b) {
  return a <= b;
}
template <class T>
INLINE T Select(bool condition, T a, T b) {
  return condition ? a : b;
}

// The vendors' own elementary functions are within 4 ULP.
#define UNARY(Name, name)                       \
  INLINE f32 Name(f32 x) { return name##f(x); } \
  INLINE f64 Name(f64 x) { return name(x); }
UNARY(Abs, fabs);
UNARY(Floor, floor);
UNARY(Ceil, ceil);
UNARY(Round, rint);
UNARY(Sqrt, sqrt);
UNARY(Exp, exp);
UNARY(Expm1, expm1);
UNARY(Log, log);
UNARY(Log1p, log1p);
UNARY(Erf, erf);
UNARY(Sin, sin);
UNARY(Cos, cos);
UNARY(Tan, tan);
UNARY(Asin, asin);
UNARY(Acos, acos);
UNARY(Atan, atan);
UNARY(Sinh, sinh);
UNARY(Cosh, cosh);
UNARY(Tanh, tanh);
UNARY(Asinh, asinh);
UNARY(Acosh, acosh);
UNARY(Atanh, atanh);

INLINE f64 DivideInRange(f64 a, f64 b) { return a / b; }

#define FLOAT(T, fma, fmod, pow)                          \
  INLINE T Neg(T x) { return -x; }                        \
  INLINE T Add(T a, T b) { return a + b; }                \
  INLINE T Sub(T a, T b) { return a - b; }                \
  INLINE T Mul(T a, T b) { return a * b; }                \
  INLINE T Div(T a, T b) { return a / b; }                \
  INLINE T MulAdd(T a, T b, T c) { return fma(a, b, c); } \
  INLINE T Rem(T a, T b) { return fmod(a, b); }           \
  INLINE T Pow(T a, T b) { return pow(a, b); }            \
  INLINE T Sigmoid(T x) {                                 \
    const T e = Exp(-Abs(x));                             \
    return DivideInRange(x < 0 ? e : 1, 1 + e);           \
  }
FLOAT(f32, fmaf, fmodf, powf);
FLOAT(f64, fma, fmod, pow);

// Operands that compare equal differ at most in the sign of a zero.
#define ORDERED_FLOAT(T, U)                                                              \
  INLINE T Max(T a, T b) {                                                               \
    return a == b ? Bitcast<T>(Bitcast<U>(a) & Bitcast<U>(b)) : a > b || a != a ? a : b; \
  }                                                                                      \
  INLINE T Min(T a, T b) {                                                               \
    return a == b ? Bitcast<T>(Bitcast<U>(a) | Bitcast<U>(b)) : a < b || a != a ? a : b; \
  }
ORDERED_FLOAT(f64, u64);
#if SUBJIT_CAPABILITY < 80
ORDERED_FLOAT(f32, u32);
#endif

}  // namespace subjit

#endif  // SUBJIT_COMPILER_GPU_DEVICE_FUNCTIONS_H_
