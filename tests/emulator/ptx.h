// What compiler/gpu/device/ptx.h gives on sm_89, as the PTX manual defines it. It is part of
// NVRTC's prelude.

#ifndef SUBJIT_TESTS_EMULATOR_PTX_H_
#define SUBJIT_TESTS_EMULATOR_PTX_H_

// With its guard defined, the header that a source starts with is skipped.
#define SUBJIT_COMPILER_GPU_DEVICE_PTX_H_

namespace subjit::emulator {

constexpr int kMostMatrixThreads = 256;

// A copy poisons its destination at once, and lands only when it is waited for.
struct Copies {
  static constexpr unsigned kCapacity = 256;
  struct Copy {
    char* to;
    const void* from;
    int bytes;
    int given;
    unsigned group;
  } ring[kCapacity];
  unsigned begin;
  unsigned end;
  unsigned group;
};

// What a lane offers to the rest of its wave.
struct Offer {
  const unsigned short* row;
  float a[4][4];
  float b[2][4];
};

template <class T>
T& OfThread(unsigned thread) {
  static T all[kMostMatrixThreads];
  return all[thread];
}

inline Offer* WaveOffers() { return &OfThread<Offer>(threadIdx.x / 32 * 32); }

// Each gives element i of a word.
template <bool kBf16>
float Half(unsigned word, int i) {
  const unsigned short bits = word >> (16 * i);
  return kBf16 ? __builtin_bit_cast(float, unsigned{bits} << 16)
               : static_cast<float>(__builtin_bit_cast(_Float16, bits));
}
template <bool kSigned>
float Byte(unsigned word, int i) {
  const int byte = word >> (8 * i) & 255;
  return kSigned && byte > 127 ? byte - 256 : byte;
}
template <bool kE5M2>
float Float8(unsigned word, int i) {
  const int code = word >> (8 * i) & 255;
  if (kE5M2) return Half<false>(code << 8, 0);
  const int exponent = code >> 3 & 15, fraction = code & 7;
  const float size = exponent == 0 ? fraction / 512.0f : (8 + fraction) * (1 << exponent) / 1024.0f;
  return code % 128 == 127 ? __builtin_nanf("") : code > 127 ? -size : size;
}

// An mma whose words hold kCount elements. A float holds the product of two bytes exactly.
template <int kCount, class T>
void Multiply(T* sums, const unsigned (&a)[4], unsigned b0, unsigned b1,
              float (*of_a)(unsigned, int), float (*of_b)(unsigned, int)) {
  Offer* const offers = WaveOffers();
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4 * kCount; ++i)
    offers[lane].a[i / kCount][i % kCount] = of_a(a[i / kCount], i % kCount);
  for (int i = 0; i < 2 * kCount; ++i)
    offers[lane].b[i / kCount][i % kCount] = of_b(i < kCount ? b0 : b1, i % kCount);
  __shfl_xor(0, 0);
  for (int i = 0; i < 4; ++i) {
    const Offer* const row = offers + lane / 4 * 4;
    const Offer* const column = offers + (lane % 4 * 2 + i % 2) * 4;
    for (int k = 0; k < 8 * kCount; ++k) {
      const int owner = k / kCount % 4, half = k / kCount / 4;
      const T product =
          row[owner].a[half * 2 + i / 2][k % kCount] * column[owner].b[half][k % kCount];
      if constexpr (__is_same(T, int))
        sums[i] = (unsigned)sums[i] + product;
      else
        sums[i] += product;
    }
  }
  __shfl_xor(0, 0);
}

}  // namespace subjit::emulator

namespace subjit {

inline int ShuffleXor(int x, int mask) { return __shfl_xor(x, mask); }
inline int Whole(int x) { return x; }
template <class T>
const T* OpaqueAddress(const T* place) {
  return place;
}
inline float DivideInRange(float a, float b) { return a / b; }
inline void GridDependencyWait() {}
inline void FailStream(const char* message, const char* where) {
  subjit_emulator_registers.fail_assertion(message, where);
}

inline float FromF16Bits(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
inline unsigned short ToF16Bits(float x) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}
inline unsigned short ToBf16Bits(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <bool kBf16>
unsigned PackPair(float low, float high) {
  const auto pack = kBf16 ? ToBf16Bits : ToF16Bits;
  return pack(low) | unsigned{pack(high)} << 16;
}
inline float FastExp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

// Either NaN gives NaN, and -0 is less than +0.
inline float Max(float a, float b) {
  if (a != a || b != b) return __builtin_nanf("");
  return a > b || (a == b && signbit(b)) ? a : b;
}
inline float Min(float a, float b) { return -Max(-a, -b); }

inline char* BlockMemory() { return subjit_emulator_registers.dynamic_shared; }

template <int kBytes>
void StartCopy(char* to, const void* from, unsigned given) {
  if (((unsigned long)to | (unsigned long)from) % kBytes != 0) {
    subjit_emulator_registers.fault("a misaligned copy", 0);
  }
  auto& copies = emulator::OfThread<emulator::Copies>(threadIdx.x);
  for (int i = 0; i < kBytes; ++i) to[i] = -1;
  copies.ring[copies.end++ % copies.kCapacity] = {to, from, kBytes, (int)given, copies.group};
}

inline void CloseCopies() { ++emulator::OfThread<emulator::Copies>(threadIdx.x).group; }

template <int kLeft>
void AwaitCopies() {
  auto& copies = emulator::OfThread<emulator::Copies>(threadIdx.x);
  for (; copies.begin != copies.end; ++copies.begin) {
    const auto& copy = copies.ring[copies.begin % copies.kCapacity];
    if (copy.group + kLeft >= copies.group) break;
    for (int i = 0; i < copy.bytes; ++i)
      copy.to[i] = i < copy.given ? ((const char*)copy.from)[i] : 0;
  }
}

template <bool kTransposed>
void LoadMatrices(unsigned (&x)[4], const char* row) {
  emulator::Offer* const offers = emulator::WaveOffers();
  const unsigned lane = threadIdx.x % 32, major = lane / 4, minor = lane % 4 * 2;
  offers[lane].row = (const unsigned short*)row;
  __shfl_xor(0, 0);
  for (int i = 0; i < 4; ++i) {
    const emulator::Offer* const rows = offers + 8 * i;
    x[i] = kTransposed ? rows[minor].row[major] | unsigned{rows[minor + 1].row[major]} << 16
                       : rows[major].row[minor] | unsigned{rows[major].row[minor + 1]} << 16;
  }
  __shfl_xor(0, 0);
}

template <bool kBf16>
void MultiplyMatrices(float* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::Multiply<2>(sums, a, b0, b1, emulator::Half<kBf16>, emulator::Half<kBf16>);
}
template <bool kA, bool kB>
void MultiplyBytes(int* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::Multiply<4>(sums, a, b0, b1, emulator::Byte<kA>, emulator::Byte<kB>);
}
template <bool kA, bool kB>
void MultiplyFloat8s(float* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  emulator::Multiply<4>(sums, a, b0, b1, emulator::Float8<kA>, emulator::Float8<kB>);
}

inline unsigned short WidenE4M3(unsigned char x) {
  return ToF16Bits(emulator::Float8<false>(x, 0));
}

inline unsigned PermuteBytes(unsigned low, unsigned high, unsigned which) {
  unsigned y = 0;
  for (int i = 0; i < 4; ++i) {
    const unsigned source = which >> (4 * i) & 7;
    y |= ((source < 4 ? low : high) >> (source % 4 * 8) & 255) << (8 * i);
  }
  return y;
}
template <int kHalf>
unsigned Twice(unsigned pair) {
  return (pair >> (16 * kHalf) & 0xffff) * 0x10001;
}
inline unsigned MaskAndFlip(unsigned x, unsigned mask, unsigned flip) { return (x & mask) ^ flip; }
// It rounds twice, which the instruction does not.
template <bool kBf16>
unsigned MulAddPairs(unsigned a, unsigned b, unsigned c) {
  const auto half = emulator::Half<kBf16>;
  return PackPair<kBf16>(half(a, 0) * half(b, 0) + half(c, 0),
                         half(a, 1) * half(b, 1) + half(c, 1));
}

}  // namespace subjit

#endif  // SUBJIT_TESTS_EMULATOR_PTX_H_
