#include "cache/storage.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace subjit {
namespace {

using KernelEntry = std::variant<Module, Digest>;

bool IsShared(const Module& module) { return module.kernels.size() > 1; }
Digest KeyOf(const Module& module) { return Digest::Of(module.kernels); }

}  // namespace

std::optional<Module> Storage::ReadModule(const Digest& kernel) const {
  std::optional<KernelEntry> entry = Read<KernelEntry>(EntryKind::kKernel, kernel);
  if (!entry) return std::nullopt;
  if (const Digest* const key = std::get_if<Digest>(&*entry)) {
    return Read<Module>(EntryKind::kModule, *key);
  }
  return std::get<Module>(*std::move(entry));
}

void Storage::WriteModule(const Module& module) const {
  if (IsShared(module) && !Write(EntryKind::kModule, KeyOf(module), module)) return;
  const KernelEntry entry = IsShared(module) ? KernelEntry(KeyOf(module)) : KernelEntry(module);
  for (const Digest& kernel : module.kernels) Write(EntryKind::kKernel, kernel, entry);
}

void Storage::KeepModule(const Module& module) const {
  if (disk_ == nullptr) return;
  const auto touch = [&](const Digest& kernel) { return disk_->Touch(EntryKind::kKernel, kernel); };
  if (!std::ranges::all_of(module.kernels, touch) ||
      (IsShared(module) && !disk_->Touch(EntryKind::kModule, KeyOf(module)))) {
    WriteModule(module);
  }
}

void Storage::KeepSubgraph(const Digest& key,
                           absl::FunctionRef<absl::StatusOr<std::string>()> serialize) const {
  if (disk_ == nullptr || disk_->Touch(EntryKind::kSubgraph, key)) return;
  // Its programs run without it. Whoever would rebuild them is told that it is missing.
  if (const absl::StatusOr<std::string> model = serialize(); model.ok()) {
    disk_->Write(EntryKind::kSubgraph, key, *model, log_);
  }
}

}  // namespace subjit
