#include "cache/storage.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "cache/warmed_entries.h"

namespace subjit {
namespace {

using KernelEntry = std::variant<Module, Digest>;

bool IsShared(const Module& module) { return module.kernels.size() > 1; }
Digest KeyOf(const Module& module) { return Digest::Of(module.kernels); }

std::optional<Module> ModuleIn(const Storage& storage, const Digest& kernel) {
  std::optional<KernelEntry> entry = storage.Read<KernelEntry>(EntryKind::kKernel, kernel);
  if (!entry) return std::nullopt;
  if (const Digest* const key = std::get_if<Digest>(&*entry)) {
    return storage.Read<Module>(EntryKind::kModule, *key);
  }
  return std::get<Module>(*std::move(entry));
}

}  // namespace

std::optional<Module> Storage::ReadModule(const Digest& kernel,
                                          absl::FunctionRef<bool(const Module&)> is_usable) const {
  for (const Storage& tier : {bundle_only(), folder_only()}) {
    std::optional<Module> module = ModuleIn(tier, kernel);
    if (module && is_usable(*module)) return module;
  }
  return std::nullopt;
}

void Storage::WriteModule(const Module& module) const {
  if (IsShared(module) && !Write(EntryKind::kModule, KeyOf(module), module)) return;
  const KernelEntry entry = IsShared(module) ? KernelEntry(KeyOf(module)) : KernelEntry(module);
  for (const Digest& kernel : module.kernels) Write(EntryKind::kKernel, kernel, entry);
}

void Storage::KeepModule(const Module& module) const {
  if (disk_ == nullptr) return;
  const auto touch = [&](const Digest& kernel) { return Touch(EntryKind::kKernel, kernel); };
  if (!std::ranges::all_of(module.kernels, touch) ||
      (IsShared(module) && !Touch(EntryKind::kModule, KeyOf(module)))) {
    WriteModule(module);
  }
}

void Storage::KeepSubgraph(const Digest& key,
                           absl::FunctionRef<absl::StatusOr<std::string>()> serialize) const {
  if (disk_ == nullptr || Touch(EntryKind::kSubgraph, key)) return;
  // Its programs run without it. Whoever would rebuild them is told that it is missing.
  if (const absl::StatusOr<std::string> model = serialize(); model.ok()) {
    WriteBytes(EntryKind::kSubgraph, key, *model);
  }
}

std::optional<std::string> Storage::ReadBytes(EntryKind kind, const Digest& key) const {
  std::optional<std::string> bytes = bundle_ ? bundle_->Read(kind, key) : std::nullopt;
  if (bytes || disk_ == nullptr) return bytes;
  bytes = disk_->Read(kind, key, log_);
  if (bytes) Record(kind, key, absl::OkStatus());
  return bytes;
}

bool Storage::WriteBytes(EntryKind kind, const Digest& key, std::string_view bytes) const {
  const absl::Status status = disk_->Write(kind, key, bytes, log_);
  Record(kind, key, status);
  return status.ok();
}

bool Storage::Touch(EntryKind kind, const Digest& key) const {
  const bool exists = disk_->Touch(kind, key);
  if (exists) Record(kind, key, absl::OkStatus());
  return exists;
}

// No run needs a note.
void Storage::Record(EntryKind kind, const Digest& key, const absl::Status& outcome) const {
  if (is_warming_ && kind != EntryKind::kNote) RecordWarmed(*disk_, kind, key, outcome);
}

}  // namespace subjit
