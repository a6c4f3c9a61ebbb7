#include "support/digest.h"

#include <algorithm>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

namespace subjit {

Digest Digest::OfBytes(std::string_view data) {
  return {llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(data))};
}

std::string Digest::ToHex() const { return llvm::toHex(bytes, /*LowerCase=*/true); }

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  Digest digest;
  std::string raw;
  if (hex.size() != 2 * digest.bytes.size() || !llvm::tryGetFromHex(hex, raw)) return std::nullopt;
  std::ranges::copy(raw, digest.bytes.begin());
  return digest;
}

}  // namespace subjit
