#include "cache/program_cache.h"

#include <chrono>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "cache/counters.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "support/encoding.h"
#include "support/status.h"

namespace subjit {
namespace {

// The kinds of file. A kernel's file holds the key of its module, so that a module of several
// kernels is stored once.
constexpr char kProgramFile[] = "program";
constexpr char kKernelFile[] = "kernel";
constexpr char kModuleFile[] = "module";

// What an entry costs in memory besides its contents.
constexpr int64_t kEntryOverhead = 512;

// Decoded, with its vectors on the heap, a program takes about twice the room.
int64_t ProgramBytes(const std::string& encoded) { return kEntryOverhead + 2 * encoded.size(); }

template <typename T>
std::optional<T> ReadAs(DiskTier& disk, const Digest& key, const char* kind,
                        const LogCallback& log) {
  const std::optional<std::string> bytes = disk.Read(key, kind, log);
  return bytes ? Decode<T>(*bytes) : std::nullopt;
}

template <typename Function>
auto CountingCompileTime(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  auto result = function();
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  Count(Counter::kCompileMs, elapsed.count());
  return result;
}

// The positions of the kernels that have no module yet.
std::vector<int> Missing(const CachedProgram& entry) {
  std::vector<int> missing;
  for (int i = 0; i < entry.modules.size(); ++i) {
    if (entry.modules[i] == nullptr) missing.push_back(i);
  }
  return missing;
}

}  // namespace

ProgramCache::ProgramCache(const Settings& settings) : memory_(settings.memory_bytes) {
  if (!settings.folder.empty()) disk_.emplace(settings.folder, settings.trust_others);
}

ProgramCache& ProgramCache::Shared(Settings settings) {
  llvm::SmallString<128> folder(settings.folder);
  if (!folder.empty() && !llvm::sys::fs::make_absolute(folder)) settings.folder = folder.str();

  static std::mutex mutex;
  static auto* const caches = new absl::flat_hash_map<std::string, std::unique_ptr<ProgramCache>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<ProgramCache>& cache = (*caches)[Encode(settings)];
  if (cache == nullptr) cache = std::make_unique<ProgramCache>(settings);
  return *cache;
}

absl::StatusOr<std::shared_ptr<const CachedProgram>> ProgramCache::Get(const Request& request) {
  const KeyLocks::Held held(locks_, {request.keys.front()});
  if (std::shared_ptr<const CachedProgram> found = FindProgram(request)) return found;
  return MakeProgram(request);
}

std::shared_ptr<const CachedProgram> ProgramCache::FindProgram(const Request& request) {
  std::shared_ptr<const CachedProgram> found;
  for (const Digest& key : request.keys) {
    if (UsesMemory(request) && (found = memory_.Find<CachedProgram>(key))) {
      Count(Counter::kProgramMemoryHits);
      return found;
    }
    if (disk_ && (found = ReadProgram(key, request))) break;
  }
  if (UsesMemory(request)) Count(Counter::kProgramMemoryMisses);
  if (disk_) Count(found ? Counter::kProgramDiskHits : Counter::kProgramDiskMisses);
  return found;
}

std::shared_ptr<const CachedProgram> ProgramCache::ReadProgram(const Digest& key,
                                                               const Request& request) {
  const std::optional<std::string> encoded = disk_->Read(key, kProgramFile, request.log);
  std::optional<Program> program = encoded ? Decode<Program>(*encoded) : std::nullopt;
  if (!program) return nullptr;
  const auto entry = std::make_shared<CachedProgram>();
  entry->program = *std::move(program);
  if (!GatherKernels(*entry, /*code=*/nullptr, request).ok()) return nullptr;
  memory_.Insert(key, entry, ProgramBytes(*encoded));
  return entry;
}

absl::StatusOr<std::shared_ptr<const CachedProgram>> ProgramCache::MakeProgram(
    const Request& request) {
  SUBJIT_ASSIGN_OR_RETURN(Compilation compilation, CountingCompileTime(request.plan));
  Count(Counter::kProgramsPlanned);
  const auto entry = std::make_shared<CachedProgram>();
  entry->program = std::move(compilation.program);
  SUBJIT_RETURN_IF_ERROR(GatherKernels(*entry, compilation.code.get(), request));

  const std::string encoded = Encode(entry->program);
  if (disk_) disk_->Write(request.keys.front(), kProgramFile, encoded, request.log);
  memory_.Insert(request.keys.front(), entry, ProgramBytes(encoded));
  return entry;
}

absl::Status ProgramCache::GatherKernels(CachedProgram& entry, const KernelSet* code,
                                         const Request& request) {
  const std::vector<Digest>& keys = entry.program.kernels;
  entry.modules.resize(keys.size());
  const auto look_in_memory = [&] {
    if (!UsesMemory(request)) return;
    for (const int i : Missing(entry)) {
      if ((entry.modules[i] = memory_.Find<Module>(keys[i]))) Count(Counter::kKernelMemoryHits);
    }
  };

  look_in_memory();
  std::vector<Digest> missing_keys;
  for (const int i : Missing(entry)) missing_keys.push_back(keys[i]);
  const KeyLocks::Held held(locks_, std::move(missing_keys));
  look_in_memory();  // Whoever held the locks may have made them.

  std::vector<int> missing = Missing(entry);
  if (UsesMemory(request)) Count(Counter::kKernelMemoryMisses, missing.size());

  absl::flat_hash_map<Digest, int> positions;
  for (const int i : missing) positions.emplace(keys[i], i);
  const auto adopt = [&](Module found) {
    const auto module = std::make_shared<const Module>(std::move(found));
    KeepModule(module);
    for (const Digest& key : module->kernels) {
      if (const auto at = positions.find(key); at != positions.end()) {
        entry.modules[at->second] = module;
      }
    }
  };

  if (disk_) {
    for (const int i : missing) {
      if (entry.modules[i] == nullptr) {
        if (std::optional<Module> module = ReadKernel(keys[i], request.log))
          adopt(*std::move(module));
      }
      Count(entry.modules[i] ? Counter::kKernelDiskHits : Counter::kKernelDiskMisses);
    }
    missing = Missing(entry);
  }
  if (missing.empty()) return absl::OkStatus();
  if (code == nullptr) return absl::NotFoundError("a kernel is not in the cache");

  if (request.log) {
    request.log(LogLevel::kInfo, absl::StrCat("compiling ", missing.size(),
                                              missing.size() == 1 ? " kernel" : " kernels"));
  }
  SUBJIT_ASSIGN_OR_RETURN(std::vector<Module> modules,
                          CountingCompileTime([&] { return code->Generate(missing); }));
  Count(Counter::kKernelsCompiled, missing.size());
  for (Module& module : modules) {
    if (disk_) WriteModule(module, request.log);
    adopt(std::move(module));
  }
  return Missing(entry).empty() ? absl::OkStatus() : Internal("a kernel was not generated");
}

std::optional<Module> ProgramCache::ReadKernel(const Digest& key, const LogCallback& log) {
  const std::optional<Digest> module_key = ReadAs<Digest>(*disk_, key, kKernelFile, log);
  return module_key ? ReadAs<Module>(*disk_, *module_key, kModuleFile, log) : std::nullopt;
}

void ProgramCache::WriteModule(const Module& module, const LogCallback& log) {
  const Digest module_key = Digest::Of(module.kernels);
  disk_->Write(module_key, kModuleFile, Encode(module), log);
  for (const Digest& key : module.kernels) disk_->Write(key, kKernelFile, Encode(module_key), log);
}

void ProgramCache::KeepModule(const std::shared_ptr<const Module>& module) {
  for (const Digest& key : module->kernels) {
    memory_.Insert(key, module, kEntryOverhead + module->image.size() / module->kernels.size());
  }
}

}  // namespace subjit
