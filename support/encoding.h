// A binary encoding of plain data, for keys and cache entries.
//
//   struct Step {
//     int kernel;
//     std::vector<int64_t> parameters;
//     SUBJIT_FIELDS(kernel, parameters)
//   };
//   std::string bytes = Encode(step);
//   std::optional<Step> copy = Decode<Step>(bytes);
//
// It covers numbers, enums, strings, arrays, vectors, optionals, variants and structs that list
// their fields. Distinct values of a type have distinct encodings. It has no schema and no version:
// whatever is stored with it must be keyed by the compiler's fingerprint.

#ifndef SUBJIT_SUPPORT_ENCODING_H_
#define SUBJIT_SUPPORT_ENCODING_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#define SUBJIT_FIELDS(...)                        \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace subjit {
namespace encoding {

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
concept Record = requires(T value) { value.fields(); };
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Variant = requires { std::variant_size<T>::value; };
template <typename T>
concept Resizable = requires(T value) { value.resize(0); };

template <typename T>
void Write(const T& value, std::string& out) {
  if constexpr (Number<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Record<T>) {
    std::apply([&](const auto&... field) { (Write(field, out), ...); }, value.fields());
  } else if constexpr (Optional<T>) {
    Write(value.has_value(), out);
    if (value) Write(*value, out);
  } else if constexpr (Variant<T>) {
    Write(static_cast<uint8_t>(value.index()), out);
    std::visit([&](const auto& alternative) { Write(alternative, out); }, value);
  } else if constexpr (!std::is_empty_v<T>) {
    if constexpr (Resizable<T>) Write(uint64_t{value.size()}, out);
    if constexpr (Number<typename T::value_type>) {
      out.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
    } else {
      for (const auto& element : value) Write(element, out);
    }
  }
}

inline bool ReadBytes(void* target, size_t size, std::string_view& in) {
  if (size > in.size()) return false;
  if (size > 0) std::memcpy(target, in.data(), size);
  in.remove_prefix(size);
  return true;
}

template <typename T>
bool Read(T& value, std::string_view& in) {
  if constexpr (std::is_same_v<T, bool>) {
    uint8_t byte = 0;
    const bool ok = Read(byte, in) && byte <= 1;
    value = byte == 1;
    return ok;
  } else if constexpr (Number<T>) {
    return ReadBytes(&value, sizeof value, in);
  } else if constexpr (Record<T>) {
    return std::apply([&](auto&... field) { return (Read(field, in) && ...); }, value.fields());
  } else if constexpr (Optional<T>) {
    bool present = false;
    return Read(present, in) && (!present || Read(value.emplace(), in));
  } else if constexpr (Variant<T>) {
    uint8_t index = 0;
    return Read(index, in) && [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return ((index == kIndex && Read(value.template emplace<kIndex>(), in)) || ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (std::is_empty_v<T>) {
    return true;
  } else {
    if constexpr (Resizable<T>) {
      uint64_t size = 0;
      if (!Read(size, in) || size > in.size()) return false;
      value.resize(size);
    }
    if constexpr (Number<typename T::value_type>) {
      return ReadBytes(value.data(), value.size() * sizeof value[0], in);
    } else {
      for (auto& element : value) {
        if (!Read(element, in)) return false;
      }
      return true;
    }
  }
}

}  // namespace encoding

template <typename... Values>
std::string Encode(const Values&... values) {
  std::string bytes;
  (encoding::Write(values, bytes), ...);
  return bytes;
}

// Returns nothing unless `bytes` is exactly one encoded T.
template <typename T>
std::optional<T> Decode(std::string_view bytes) {
  T value{};
  if (!encoding::Read(value, bytes) || !bytes.empty()) return std::nullopt;
  return value;
}

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_ENCODING_H_
