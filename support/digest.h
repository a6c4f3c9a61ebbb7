// Content digests: the keys of subgraphs, programs and kernels.

#ifndef SUBJIT_SUPPORT_DIGEST_H_
#define SUBJIT_SUPPORT_DIGEST_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "support/encoding.h"

namespace subjit {

// A BLAKE3 digest. It is the same in every process and on every machine.
struct Digest {
  std::array<uint8_t, 32> bytes{};

  static Digest OfBytes(std::string_view data);

  // The digest of the values' encoding.
  template <typename... Values>
  static Digest Of(const Values&... values) {
    return OfBytes(Encode(values...));
  }

  std::string ToHex() const;
  static std::optional<Digest> FromHex(std::string_view hex);

  bool operator==(const Digest&) const = default;

  template <typename State>
  friend State AbslHashValue(State state, const Digest& digest) {
    return State::combine_contiguous(std::move(state), digest.bytes.data(), sizeof(uint64_t));
  }

  SUBJIT_FIELDS(bytes)
};

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_DIGEST_H_
