// The kinds of entry that a cache folder or a bundle holds.

#ifndef SUBJIT_CACHE_ENTRY_H_
#define SUBJIT_CACHE_ENTRY_H_

#include <array>
#include <cstdint>
#include <string>

#include "support/digest.h"
#include "support/encoding.h"

namespace subjit {

// Bundles store these numbers.
enum class EntryKind : uint8_t {
  kProgram,   // A StoredProgram.
  kSubgraph,  // An ONNX model, by its compilation key.
  kKernel,    // The kernel's module, or the key of one that it shares with other kernels.
  kModule,    // A module of several kernels.
  kNote,      // Recipes of one subgraph's programs, with which a miss is compared.
  kSizes,     // Which sizes a program serves (family_index.h).
  kTuning,    // A TuningRecord, by the digest of the program that came of it.
};

// They are also the extensions of files.
inline constexpr auto kEntryKindNames = std::to_array<const char*>(
    {"program", "subgraph", "kernel", "module", "note", "sizes", "tuning"});

inline const char* Name(EntryKind kind) { return kEntryKindNames[static_cast<int>(kind)]; }

struct Entry {
  EntryKind kind = EntryKind::kProgram;
  Digest key;
  std::string payload;
  SUBJIT_FIELDS(kind, key, payload)
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_ENTRY_H_
