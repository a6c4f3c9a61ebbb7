#include "cache/family_index.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace subjit {
namespace {

constexpr size_t kMostMembers = 512;

// Eviction leaves gaps, which the next members fill. After one this long, no slot is looked at.
constexpr size_t kLongestGap = 8;

bool ServesOthers(const SizeRules& sizes) {
  return std::ranges::any_of(sizes.inputs, &SizeRules::Input::is_free);
}

double Distance(const SizeRules& rules, std::span<const int64_t> sizes) {
  const auto order = [](int64_t size) { return std::log1p(std::abs(static_cast<double>(size))); };
  double sum = 0;
  for (size_t i = 0; i < sizes.size(); ++i)
    sum += std::abs(order(sizes[i]) - order(rules.inputs[i].example));
  return sum;
}

}  // namespace

FamilyIndex::FamilyIndex(const Digest& family, MemoryTier* memory, const Storage& storage)
    : family_(family), memory_(memory), storage_(storage) {
  if (const auto known = memory != nullptr ? memory->Find<Members>(family) : nullptr)
    members_ = *known;
}

void FamilyIndex::ReadStored() {
  for (const Storage& tier : {storage_.bundle_only(), storage_.folder_only()}) {
    for (std::shared_ptr<const Member>& member : ReadSlots(tier)) {
      if (member != nullptr) Add(std::move(member));
    }
  }
  Publish();
}

std::vector<Digest> FamilyIndex::Find(std::span<const int64_t> sizes, Fit fit) const {
  Members found;
  std::vector<int64_t> values;
  for (const auto& member : members_) {
    if (member->sizes.Check(sizes, values) == fit) found.push_back(member);
  }
  std::ranges::sort(found, {}, [&](const auto& member) {
    return std::pair(Distance(member->sizes, sizes), member->program.bytes);
  });
  std::vector<Digest> keys;
  for (const auto& member : found) keys.push_back(member->program);
  return keys;
}

void FamilyIndex::Remember(const Digest& program, const SizeRules& sizes) {
  if (!ServesOthers(sizes)) return;
  Add(std::make_shared<const Member>(Member{program, sizes}));
  Publish();
}

// A member with the same guards is replaced, since its program has been evicted or tuned. So is
// one with the same key, whose guards tuning has changed.
void FamilyIndex::Store(const Digest& program, const SizeRules& sizes) const {
  if (!ServesOthers(sizes)) return;
  const Members slots = ReadSlots(storage_.folder_only());
  const std::string guards = Encode(sizes.formulas, sizes.guards);
  auto slot = std::ranges::find_if(slots, [&](const auto& member) {
    return member != nullptr && Encode(member->sizes.formulas, member->sizes.guards) == guards;
  });
  if (slot != slots.end() && (*slot)->program == program) return;
  if (slot == slots.end()) {
    slot = std::ranges::find_if(
        slots, [&](const auto& member) { return member != nullptr && member->program == program; });
  }
  if (slot == slots.end()) slot = std::ranges::find(slots, nullptr);
  const size_t number = slot == slots.end() ? program.bytes[0] : slot - slots.begin();
  storage_.Write(EntryKind::kSizes, Digest::Of(family_, number), Member{program, sizes});
}

FamilyIndex::Members FamilyIndex::ReadSlots(const Storage& tier) const {
  Members slots;
  for (size_t gap = 0; tier.exists() && gap < kLongestGap && slots.size() < kMostMembers;) {
    std::optional<Member> member =
        tier.Read<Member>(EntryKind::kSizes, Digest::Of(family_, slots.size()));
    const bool is_taken = member && IsWellFormed(member->sizes);
    slots.push_back(is_taken ? std::make_shared<const Member>(*std::move(member)) : nullptr);
    gap = is_taken ? 0 : gap + 1;
  }
  return slots;
}

void FamilyIndex::Add(std::shared_ptr<const Member> member) {
  std::erase_if(members_, [&](const auto& known) { return known->program == member->program; });
  if (members_.size() == 2 * kMostMembers) members_.erase(members_.begin());
  members_.push_back(std::move(member));
}

void FamilyIndex::Publish() const {
  if (memory_ == nullptr || members_.empty()) return;
  int64_t bytes = 0;
  for (const auto& member : members_) {
    const SizeRules& rules = member->sizes;
    bytes += kEntryOverhead + std::ssize(rules.formulas) * int64_t{sizeof(SizeRules::Formula)} +
             std::ssize(rules.guards) * int64_t{sizeof(SizeRules::Guard)} +
             std::ssize(rules.inputs) * int64_t{sizeof(SizeRules::Input)};
  }
  memory_->Insert(family_, std::make_shared<const Members>(members_), bytes);
}

}  // namespace subjit
