#include "cache/miss_notes.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace subjit {

MissNotes::MissNotes(const Recipe& wanted, MemoryTier& memory, const Storage& storage)
    : wanted_(wanted),
      memory_(memory),
      storage_(storage),
      key_(Digest::Of(std::string_view("note"), wanted.subgraph)),
      recipes_(memory.Find<Recipes>(key_)) {
  if (recipes_ != nullptr) return;
  recipes_ = std::make_shared<const Recipes>(
      storage.Read<Recipes>(EntryKind::kNote, key_).value_or(Recipes()));
}

std::string MissNotes::Reason(std::span<const Target> targets,
                              absl::FunctionRef<std::string(int)> describe_input) const {
  if (recipes_->empty()) return "the subgraph is new";
  for (const Target& target : targets) {
    const auto cached = std::ranges::find(*recipes_, target.arch, &Recipe::arch);
    if (cached != recipes_->end()) return DescribeChange(*cached, wanted_, describe_input);
  }
  return absl::StrCat("target was ", recipes_->back().arch, ", now ", wanted_.arch);
}

void MissNotes::Update() const {
  // A new shape is common, and for another process the first is as good to compare with.
  const bool worth_writing = std::ranges::none_of(*recipes_, [&](const Recipe& cached) {
    return cached.arch == wanted_.arch && cached.compiler == wanted_.compiler &&
           cached.switches == wanted_.switches;
  });
  auto recipes = std::make_shared<Recipes>();
  for (const Recipe& cached : *recipes_) {
    if (cached.arch != wanted_.arch) recipes->push_back(cached);
  }
  recipes->push_back(wanted_);
  if (worth_writing) storage_.Write(EntryKind::kNote, key_, *recipes);
  memory_.Insert(key_, recipes, DecodedBytes(std::ssize(Encode(*recipes))));
}

}  // namespace subjit
