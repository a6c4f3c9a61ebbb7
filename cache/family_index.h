// Finds the programs that serve a call although they were planned for other sizes.
//
// A family is the programs whose recipes differ only in sizes. Each that serves more than its own
// has an entry with its key and its guards. Those lie in numbered slots, a file each, so that
// processes add to a family without rewriting what is there.

#ifndef SUBJIT_CACHE_FAMILY_INDEX_H_
#define SUBJIT_CACHE_FAMILY_INDEX_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cache/memory_tier.h"
#include "cache/storage.h"
#include "compiler/ir/size_rules.h"
#include "support/digest.h"

namespace subjit {

// Lives for one request, which holds the family's lock.
class FamilyIndex {
 public:
  // `memory` is null if only what is stored counts.
  FamilyIndex(const Digest& family, MemoryTier* memory, const Storage& storage);

  // Learns of the members that the bundle and the folder have.
  void ReadStored();

  // The keys of the known programs with just this fit, those planned for the nearest sizes first.
  std::vector<Digest> Find(std::span<const int64_t> sizes, Fit fit) const;

  // These do nothing for a program that serves only the sizes that it was planned for.
  void Remember(const Digest& program, const SizeRules& sizes);
  void Store(const Digest& program, const SizeRules& sizes) const;

 private:
  struct Member {
    Digest program;
    SizeRules sizes;
    SUBJIT_FIELDS(program, sizes)
  };
  using Members = std::vector<std::shared_ptr<const Member>>;

  // Per slot, up to a few past the last that is taken. Null for one that is free.
  Members ReadSlots(const Storage& tier) const;
  void Add(std::shared_ptr<const Member> member);
  void Publish() const;

  Digest family_;
  MemoryTier* memory_;
  const Storage& storage_;
  Members members_;
};

}  // namespace subjit

#endif  // SUBJIT_CACHE_FAMILY_INDEX_H_
