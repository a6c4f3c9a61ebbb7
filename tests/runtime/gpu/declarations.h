// Compares subjit's declarations of a vendor's functions with those of the vendor's header.

#ifndef SUBJIT_TESTS_RUNTIME_GPU_DECLARATIONS_H_
#define SUBJIT_TESTS_RUNTIME_GPU_DECLARATIONS_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>

namespace subjit::gpu {

// Whether a value of one type can stand for the other in a call. Our `void*` is opaque: it matches
// any pointer, and CUDA's device addresses, which are integers.
template <typename Ours, typename Theirs>
constexpr bool SameValue() {
  using Pointee = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (std::is_class_v<Ours>) {
    return std::is_class_v<Theirs> && sizeof(Ours) >= sizeof(Theirs);
  } else if constexpr (std::is_function_v<Pointee>) {
    return std::is_same_v<Ours, Theirs>;
  } else if constexpr (std::is_void_v<Pointee>) {
    return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, unsigned long long>;
  } else if constexpr (std::is_pointer_v<Ours>) {
    return std::is_pointer_v<Theirs> && SameValue<Pointee, std::remove_pointer_t<Theirs>>();
  } else {
    return (std::is_integral_v<Theirs> || std::is_enum_v<Theirs>) && sizeof(Ours) == sizeof(Theirs);
  }
}

template <typename Ours, typename Theirs>
inline constexpr bool kSameCall = false;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
inline constexpr bool kSameCall<OurResult(Ours...), TheirResult(Theirs...)> =
    SameValue<OurResult, TheirResult>() && (SameValue<Ours, Theirs>() && ...);

static_assert(kSameCall<int(void**, size_t), unsigned(unsigned long long*, size_t)>);
static_assert(!kSameCall<int(void**, size_t), int(unsigned*, size_t)>);
static_assert(!kSameCall<int(void**, size_t), int(void**, unsigned)>);
static_assert(!kSameCall<int(void**, size_t), int(void**)>);

// A header renames a function to its current version with a macro. `spelled` has escaped that.
#define SUBJIT_TEXT(name) #name
#define SUBJIT_EXPECT_DECLARED(spelled, symbol, type) \
  EXPECT_STREQ(spelled, SUBJIT_TEXT(symbol));         \
  EXPECT_TRUE((kSameCall<type, decltype(symbol)>)) << (spelled);
#define SUBJIT_EXPECT_OWN(member, symbol, type) SUBJIT_EXPECT_DECLARED(#symbol, symbol, type)

}  // namespace subjit::gpu

#endif  // SUBJIT_TESTS_RUNTIME_GPU_DECLARATIONS_H_
