#ifndef SUBJIT_CACHE_PROGRAM_KEYS_H_
#define SUBJIT_CACHE_PROGRAM_KEYS_H_

#include <span>
#include <vector>

#include "compiler/compile.h"
#include "support/digest.h"

namespace subjit {

// A program's key for each of `targets`. It covers all that Compile depends on.
inline std::vector<Digest> ProgramKeys(const Digest& compilation_key, const Signature& signature,
                                       std::span<const Target> targets,
                                       const CompileOptions& options) {
  const Digest common = Digest::Of(CompilerFingerprint(), compilation_key, signature, options);
  std::vector<Digest> keys;
  for (const Target& target : targets) keys.push_back(Digest::Of(common, target));
  return keys;
}

}  // namespace subjit

#endif  // SUBJIT_CACHE_PROGRAM_KEYS_H_
