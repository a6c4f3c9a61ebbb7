#include "compiler/dialect/custom_prelude.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/dialect/mappings.h"

namespace subjit::dialect {
namespace {

constexpr auto kBuiltInHeaders = std::to_array<std::string_view>({"algorithm",
                                                                  "assert.h",
                                                                  "cassert",
                                                                  "cfloat",
                                                                  "climits",
                                                                  "cmath",
                                                                  "cstddef",
                                                                  "cstdint",
                                                                  "cstdio",
                                                                  "cstdlib",
                                                                  "cuda.h",
                                                                  "cuda_runtime.h",
                                                                  "cuda_runtime_api.h",
                                                                  "device_functions.h",
                                                                  "device_launch_parameters.h",
                                                                  "float.h",
                                                                  "limits",
                                                                  "limits.h",
                                                                  "math.h",
                                                                  "stddef.h",
                                                                  "stdint.h",
                                                                  "stdio.h",
                                                                  "stdlib.h",
                                                                  "type_traits",
                                                                  "utility",
                                                                  "vector_functions.h",
                                                                  "vector_types.h"});

using Macro = std::pair<const char*, const char*>;

constexpr auto kMacros = std::to_array<Macro>({
    {"INFINITY", "__int_as_float(0x7f800000)"},
    {"NAN", "__int_as_float(0x7fc00000)"},
    {"FLT_MAX", "3.402823466e+38f"},
    {"FLT_MIN", "1.175494351e-38f"},
    {"FLT_EPSILON", "1.192092896e-07f"},
    {"DBL_MAX", "1.7976931348623157e+308"},
    {"DBL_MIN", "2.2250738585072014e-308"},
    {"DBL_EPSILON", "2.2204460492503131e-16"},
    {"INT_MAX", "2147483647"},
    {"INT_MIN", "(-2147483647 - 1)"},
    {"UINT_MAX", "4294967295u"},
    {"M_E", "2.71828182845904523536"},
    {"M_LN2", "0.69314718055994530942"},
    {"M_LOG2E", "1.44269504088896340736"},
    {"M_PI", "3.14159265358979323846"},
    {"M_2_SQRTPI", "1.12837916709551257390"},
    {"M_SQRT2", "1.41421356237309504880"},
    {"M_SQRT1_2", "0.70710678118654752440"},
});

constexpr auto kHipMacros = std::to_array<Macro>({
    {"__HIPCC__", "1"},
    {"__HIP_PLATFORM_AMD__", "1"},
    {"HIP_DYNAMIC_SHARED(type, name)", "extern __shared__ type name[];"},
    {"assert(condition)", "((condition) ? (void)0 : __builtin_trap())"},
    // Its argument would lead the compiler to hiprtc's own as well.
    {"__float22half2_rn", "subjit_float22half2_rn"},
    {"__float22bfloat162_rn", "subjit_float22bfloat162_rn"},
});

constexpr char kStandardLibrary[] = R"(
namespace std {
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long long uint64_t, uintptr_t;
typedef decltype(sizeof 0) size_t;
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& x, const T& low, const T& high) { return min(max(x, low), high); }
template <class T> __device__ void swap(T& a, T& b) { T c = a; a = b; b = c; }
template <class, class> struct is_same { static constexpr bool value = false; };
template <class T> struct is_same<T, T> { static constexpr bool value = true; };
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <bool, class A, class> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool kFirst, class A, class B> using conditional_t = typename conditional<kFirst, A, B>::type;
template <bool, class = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool kEnabled, class T = void> using enable_if_t = typename enable_if<kEnabled, T>::type;
template <class> struct numeric_limits;
#define SUBJIT_LIMITS(T, least, most, low, step, ...) template <> struct numeric_limits<T> { \
  static __device__ constexpr T min() { return least; } \
  static __device__ constexpr T max() { return most; } \
  static __device__ constexpr T lowest() { return low; } \
  static __device__ constexpr T epsilon() { return step; } __VA_ARGS__ };
#define SUBJIT_FLOAT(T, X) SUBJIT_LIMITS(T, X##_MIN, X##_MAX, -X##_MAX, X##_EPSILON, \
  static __device__ T infinity() { return INFINITY; } static __device__ T quiet_NaN() { return NAN; })
#define SUBJIT_INTEGER(bits) SUBJIT_LIMITS(uint##bits##_t, 0, ~0ull >> (64 - bits), 0, 0) \
  SUBJIT_LIMITS(int##bits##_t, -max() - 1, ~0ull >> (65 - bits), min(), 0)
SUBJIT_FLOAT(float, FLT) SUBJIT_FLOAT(double, DBL)
SUBJIT_INTEGER(8) SUBJIT_INTEGER(16) SUBJIT_INTEGER(32) SUBJIT_INTEGER(64)
}
using std::int8_t; using std::int16_t; using std::int32_t; using std::int64_t; using std::uintptr_t;
using std::uint8_t; using std::uint16_t; using std::uint32_t; using std::uint64_t;
)";

// Arithmetic is done in float32, and rounded. A plain number converts to an operand that is Like
// the first.
constexpr char kNarrowFloats[] = R"(
namespace narrow {
#define SUBJIT_INLINE __device__ __forceinline__
template <class To, class From> SUBJIT_INLINE To Bitcast(From x) { To y; __builtin_memcpy(&y, &x, sizeof y); return y; }
struct Half {
  static SUBJIT_INLINE uint16_t Pack(float x) { return Bitcast<uint16_t>((_Float16)x); }
  static SUBJIT_INLINE float Unpack(uint16_t x) { return (float)Bitcast<_Float16>(x); }
};
struct Brain {
  static SUBJIT_INLINE uint16_t Pack(float x) {
    const uint32_t bits = Bitcast<uint32_t>(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  static SUBJIT_INLINE float Unpack(uint16_t x) { return Bitcast<float>((uint32_t)x << 16); }
};
template <class F> struct One {
  uint16_t bits;
  One() = default;
  template <class T, class = decltype((float)*(T*)0)> SUBJIT_INLINE One(T x) : bits(F::Pack((float)x)) {}
  SUBJIT_INLINE operator float() const { return F::Unpack(bits); }
};
template <class F> struct alignas(4) Two {
  One<F> x, y;
  Two() = default;
  SUBJIT_INLINE Two(One<F> low, One<F> high) : x(low), y(high) {}
};
template <class F> using Like = std::enable_if_t<sizeof(F) != 0, One<F>>;

#define SUBJIT_ONE template <class F> SUBJIT_INLINE One<F>
#define SUBJIT_TWO template <class F> SUBJIT_INLINE Two<F>
#define SUBJIT_UNARY(one, two, value) \
  SUBJIT_ONE one(One<F> p) { const float a = p; return value; } \
  SUBJIT_TWO two(Two<F> p) { return {one(p.x), one(p.y)}; }
#define SUBJIT_BINARY(one, two, value, Second) \
  SUBJIT_ONE one(One<F> p, Second<F> q) { const float a = p, b = q; return value; } \
  SUBJIT_TWO two(Two<F> p, Two<F> q) { return {one(p.x, q.x), one(p.y, q.y)}; }
#define SUBJIT_ARITHMETIC(one, two, op) SUBJIT_BINARY(one, two, a op b, Like) \
  SUBJIT_BINARY(operator op, operator op, a op b, One) \
  SUBJIT_ONE& operator op##=(One<F>& p, Like<F> q) { return p = p op q; } \
  SUBJIT_TWO& operator op##=(Two<F>& p, Two<F> q) { return p = p op q; }
#define SUBJIT_COMPARISON(name, value) \
  template <class F> SUBJIT_INLINE bool __h##name(One<F> p, Like<F> q) { const float a = p, b = q; return value; } \
  template <class F> SUBJIT_INLINE bool __hb##name##2(Two<F> p, Two<F> q) { return __h##name(p.x, q.x) && __h##name(p.y, q.y); } \
  SUBJIT_TWO __h##name##2(Two<F> p, Two<F> q) { return {__h##name(p.x, q.x), __h##name(p.y, q.y)}; }
#define SUBJIT_MATH(name) SUBJIT_UNARY(h##name, h2##name, ::name##f(a))
#define SUBJIT_SHUFFLE(name) \
  SUBJIT_ONE name(One<F> p, int lane, int width) { return Bitcast<One<F>>((uint16_t)::name((int)p.bits, lane, width)); } \
  SUBJIT_TWO name(Two<F> p, int lane, int width) { return Bitcast<Two<F>>(::name(Bitcast<int>(p), lane, width)); }

SUBJIT_ARITHMETIC(__hadd, __hadd2, +) SUBJIT_ARITHMETIC(__hsub, __hsub2, -)
SUBJIT_ARITHMETIC(__hmul, __hmul2, *) SUBJIT_ARITHMETIC(__hdiv, __h2div, /)
SUBJIT_BINARY(__hmax, __hmax2, ::fmaxf(a, b), Like) SUBJIT_BINARY(__hmin, __hmin2, ::fminf(a, b), Like)
SUBJIT_UNARY(__hneg, __hneg2, -a) SUBJIT_UNARY(operator-, operator-, -a)
SUBJIT_UNARY(__habs, __habs2, ::fabsf(a)) SUBJIT_UNARY(hrcp, h2rcp, 1 / a)
SUBJIT_COMPARISON(eq, a == b) SUBJIT_COMPARISON(ne, a < b || a > b) SUBJIT_COMPARISON(lt, a < b)
SUBJIT_COMPARISON(le, a <= b) SUBJIT_COMPARISON(gt, a > b) SUBJIT_COMPARISON(ge, a >= b)
SUBJIT_MATH(ceil) SUBJIT_MATH(cos) SUBJIT_MATH(exp) SUBJIT_MATH(exp2) SUBJIT_MATH(floor)
SUBJIT_MATH(log) SUBJIT_MATH(log2) SUBJIT_MATH(rint) SUBJIT_MATH(rsqrt) SUBJIT_MATH(sin)
SUBJIT_MATH(sqrt) SUBJIT_MATH(tanh) SUBJIT_MATH(trunc)
SUBJIT_SHUFFLE(__shfl) SUBJIT_SHUFFLE(__shfl_up) SUBJIT_SHUFFLE(__shfl_down) SUBJIT_SHUFFLE(__shfl_xor)
SUBJIT_ONE __hfma(One<F> a, Like<F> b, Like<F> c) { return ::fmaf(a, b, c); }
SUBJIT_TWO __hfma2(Two<F> a, Two<F> b, Two<F> c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
template <class F> SUBJIT_INLINE bool __hisnan(One<F> p) { return (float)p != (float)p; }
template <class F> SUBJIT_INLINE int __hisinf(One<F> p) { return (p == INFINITY) - (p == -INFINITY); }
template <class F> SUBJIT_INLINE float __low2float(Two<F> p) { return p.x; }
template <class F> SUBJIT_INLINE float __high2float(Two<F> p) { return p.y; }
SUBJIT_TWO __lowhigh2highlow(Two<F> p) { return {p.y, p.x}; }
SUBJIT_ONE __ldg(const One<F>* place) { return *place; }
SUBJIT_TWO __ldg(const Two<F>* place) { return *place; }

template <class F, class Change> SUBJIT_INLINE Two<F> Update(Two<F>* place, Change change) {
  for (unsigned seen = *(unsigned*)place, expected = ~seen; ; ) {
    if (seen == expected) return Bitcast<Two<F>>(seen);
    expected = seen;
    seen = ::atomicCAS((unsigned*)place, expected, Bitcast<unsigned>(change(Bitcast<Two<F>>(expected))));
  }
}
SUBJIT_TWO atomicAdd(Two<F>* place, Two<F> term) { return Update(place, [&](Two<F> p) { return p + term; }); }
SUBJIT_ONE atomicAdd(One<F>* place, Like<F> term) {
  const bool high = (uintptr_t)place & 2;
  const Two<F> old = Update((Two<F>*)(place - high), [&](Two<F> p) { (high ? p.y : p.x) += term; return p; });
  return high ? old.y : old.x;
}
}
)";

// NAME is half or bfloat16, and TYPE its type.
constexpr char kConversions[] = R"(
SUBJIT_INLINE TYPE __float2NAME(float x) { return x; }
SUBJIT_INLINE TYPE __float2NAME_rn(float x) { return x; }
SUBJIT_INLINE TYPE __int2NAME_rn(int x) { return x; }
SUBJIT_INLINE TYPE __ushort_as_NAME(unsigned short x) { return narrow::Bitcast<TYPE>(x); }
SUBJIT_INLINE TYPE __short_as_NAME(short x) { return narrow::Bitcast<TYPE>(x); }
SUBJIT_INLINE TYPE __low2NAME(TYPE2 p) { return p.x; }
SUBJIT_INLINE TYPE __high2NAME(TYPE2 p) { return p.y; }
SUBJIT_INLINE int __NAME2int_rn(TYPE x) { return (int)::rintf(x); }
SUBJIT_INLINE int __NAME2int_rz(TYPE x) { return (int)(float)x; }
SUBJIT_INLINE float __NAME2float(TYPE x) { return x; }
SUBJIT_INLINE unsigned short __NAME_as_ushort(TYPE x) { return x.bits; }
SUBJIT_INLINE short __NAME_as_short(TYPE x) { return x.bits; }
SUBJIT_INLINE float2 __NAME22float2(TYPE2 p) { return make_float2(p.x, p.y); }
SUBJIT_INLINE TYPE2 __float22NAME2_rn(float2 p) { return {(float)p.x, (float)p.y}; }
SUBJIT_INLINE TYPE2 __floats2NAME2_rn(float x, float y) { return {x, y}; }
SUBJIT_INLINE TYPE2 __float2NAME2_rn(float x) { return {x, x}; }
SUBJIT_INLINE TYPE2 __NAME2NAME2(TYPE x) { return {x, x}; }
SUBJIT_INLINE TYPE2 __halves2NAME2(TYPE x, TYPE y) { return {x, y}; }
SUBJIT_INLINE TYPE2 make_NAME2(TYPE x, TYPE y) { return {x, y}; }
SUBJIT_INLINE TYPE2 __low2NAME2(TYPE2 p) { return {p.x, p.x}; }
SUBJIT_INLINE TYPE2 __high2NAME2(TYPE2 p) { return {p.y, p.y}; }
SUBJIT_INLINE TYPE2 __lows2NAME2(TYPE2 p, TYPE2 q) { return {p.x, q.x}; }
SUBJIT_INLINE TYPE2 __highs2NAME2(TYPE2 p, TYPE2 q) { return {p.y, q.y}; }
)";

constexpr char kNarrowTypes[] = R"(
typedef narrow::One<narrow::Half> __half, half;
typedef narrow::Two<narrow::Half> __half2, half2;
typedef narrow::One<narrow::Brain> __hip_bfloat16;
typedef narrow::Two<narrow::Brain> __hip_bfloat162;
)";

std::string Define(std::span<const Macro> macros) {
  std::string text;
  for (const auto& [head, value] : macros) {
    const absl::string_view name = *absl::StrSplit(head, '(').begin();
    absl::StrAppend(&text, "#ifndef ", name, "\n#define ", head, " ", value, "\n#endif\n");
  }
  return text;
}

}  // namespace

std::string CustomPrelude(Platform platform) {
  std::string text = Define(kMacros) + kStandardLibrary;
  if (platform == Platform::kCuda) {
    text += "namespace std {";
    for (const absl::string_view name : absl::StrSplit(kMathFunctions, ' ')) {
      absl::StrAppend(&text, " using ::", name, ";");
    }
    return text + " }\n";
  }
  const auto conversions = [](const char* name, const char* type) {
    return absl::StrReplaceAll(kConversions, {{"NAME", name}, {"TYPE", type}});
  };
  return absl::StrCat(text, Define(kHipMacros), kNarrowFloats, kNarrowTypes,
                      conversions("half", "__half"), conversions("bfloat16", "__hip_bfloat16"));
}

bool IsBuiltIn(Platform platform, std::string_view header) {
  if (std::ranges::count(kBuiltInHeaders, header) > 0) return true;
  return platform == Platform::kHip && (header == "hip/hip_runtime.h" ||
                                        header == "hip/hip_fp16.h" || header == "hip/hip_bf16.h");
}

}  // namespace subjit::dialect
