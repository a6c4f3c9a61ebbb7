#include "cache/program_cache.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "cache/counters.h"
#include "cache/family_index.h"
#include "cache/miss_notes.h"
#include "cache/storage.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "support/encoding.h"
#include "support/fork.h"
#include "support/status.h"

namespace subjit {
namespace {

// Where kernels are in a program, by their keys.
using Positions = absl::flat_hash_map<Digest, int>;

// Counts the time, and keeps a fork from catching a compiler at work.
template <typename Function>
auto RunCompiler(const Function& function) {
  const ForkGuard guard;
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

void MakeAbsolute(std::string& path) {
  llvm::SmallString<128> absolute(path);
  if (!path.empty() && !llvm::sys::fs::make_absolute(absolute)) path = absolute.str();
}

// It changes when the file is replaced, rewritten or removed.
std::string VersionOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  return Encode(status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                status.st_ctim.tv_nsec);
}

Digest TuningKey(const Program& program) { return Digest::Of(std::string_view("tuning"), program); }

}  // namespace

// One request's way through the tiers.
class ProgramCache::Lookup {
 public:
  Lookup(ProgramCache& cache, const Request& request)
      : request_(request),
        memory_(cache.memory_),
        locks_(cache.locks_),
        uses_memory_(request.purpose != Purpose::kWarm || !cache.disk_),
        storage_(cache.bundle_ && request.purpose != Purpose::kWarm ? &*cache.bundle_ : nullptr,
                 cache.disk_ ? &*cache.disk_ : nullptr, request.log,
                 request.purpose == Purpose::kWarm) {
    const Recipe& recipe = request.recipe;
    const Digest common =
        Digest::Of(recipe.compiler, recipe.subgraph, recipe.arguments, recipe.switches);
    for (const Target& target : request.targets) keys_.push_back(Digest::Of(common, target));
    if (request.sizes.empty()) return;
    family_ =
        Digest::Of(std::string_view("family"), recipe.compiler, recipe.subgraph,
                   std::vector(request.family.begin(), request.family.end()), recipe.switches);
  }

  absl::StatusOr<std::shared_ptr<const CachedProgram>> Run() {
    const KeyLocks::Held held(locks_, {family_.value_or(keys_.front())});
    OpenIndexes(uses_memory_);
    if (std::shared_ptr<const CachedProgram> found = FindProgram()) return found;

    const MissNotes notes(request_.recipe, memory_, storage_);
    const std::string reason =
        load_failure_.ok()
            ? notes.Reason(request_.targets, request_.describe_input)
            : absl::StrCat("the cached code does not load: ", load_failure_.message());
    if (request_.purpose == Purpose::kRunWithoutCompiling) {
      return absl::FailedPreconditionError(
          absl::StrCat("compile_mode is never, and the cache has no program for this call (",
                       reason, "); warm the cache or the bundle for it"));
    }
    Log("cache miss: " + reason);
    absl::StatusOr<std::shared_ptr<const CachedProgram>> made = MakeProgram();
    if (!made.ok()) return load_failure_.ok() ? made.status() : Annotate(made.status(), reason);
    notes.Update();
    return made;
  }

  void Replace(const std::shared_ptr<const CachedProgram>& entry) {
    const KeyLocks::Held held(locks_, {family_.value_or(keys_.front())});
    OpenIndexes(/*in_memory=*/true);
    Keep(entry);
  }

 private:
  void OpenIndexes(bool in_memory) {
    for (size_t i = 0; family_ && i < keys_.size(); ++i) {
      indexes_.emplace_back(Digest::Of(*family_, request_.targets[i]),
                            in_memory ? &memory_ : nullptr, storage_);
    }
  }

  // An index may have the guards of a program that a tuned one has since replaced.
  bool Serves(const CachedProgram& entry) const {
    std::vector<int64_t> values;
    return entry.program.sizes.Check(request_.sizes, values) != Fit::kNone;
  }

  void Log(const std::string& message) const {
    if (request_.log) request_.log(LogLevel::kInfo, message);
  }

  bool Loads(const Module& module) {
    if (!request_.try_loading) return true;
    if (std::ranges::find(unloadable_, module.image) != unloadable_.end()) return false;
    const absl::Status status = request_.try_loading(module);
    if (!status.ok()) unloadable_.push_back(module.image);
    load_failure_.Update(status);
    return status.ok();
  }

  bool Loads(const CachedProgram& entry) {
    absl::flat_hash_set<const Module*> tried;
    return std::ranges::all_of(entry.modules, [&](const std::shared_ptr<const Module>& module) {
      return !tried.insert(module.get()).second || Loads(*module);
    });
  }

  std::shared_ptr<const CachedProgram> FindProgram() {
    std::shared_ptr<const CachedProgram> found;
    for (size_t i = 0; found == nullptr && i < keys_.size(); ++i) found = FindPlanned(i);
    for (size_t i = 0; found == nullptr && request_.least_fit == Fit::kRight && i < indexes_.size();
         ++i) {
      found = FindAmong(indexes_[i].Find(request_.sizes, Fit::kRight));
    }
    if (uses_memory_)
      Count(is_in_memory_ ? Counter::kProgramMemoryHits : Counter::kProgramMemoryMisses);
    if (storage_.exists() && !is_in_memory_)
      Count(found ? Counter::kProgramDiskHits : Counter::kProgramDiskMisses);
    return found;
  }

  // The program that planning for this target would give.
  std::shared_ptr<const CachedProgram> FindPlanned(size_t target) {
    if (!family_) return FindAmong({keys_[target]});
    FamilyIndex& index = indexes_[target];
    std::shared_ptr<const CachedProgram> found =
        FindAmong(index.Find(request_.sizes, Fit::kPlanned));
    if (found != nullptr) return found;
    index.ReadStored();
    found = FindAmong(index.Find(request_.sizes, Fit::kPlanned));
    if (found != nullptr) return found;
    found = FindAmong({keys_[target]});
    if (found == nullptr) return nullptr;
    index.Remember(keys_[target], found->program.sizes);
    if (request_.purpose == Purpose::kWarm) index.Store(keys_[target], found->program.sizes);
    return found;
  }

  std::shared_ptr<const CachedProgram> FindAmong(const std::vector<Digest>& keys) {
    for (const Digest& key : keys) {
      if (!tried_.insert(key).second) continue;
      std::shared_ptr<const CachedProgram> found =
          uses_memory_ ? memory_.Find<CachedProgram>(key) : nullptr;
      is_in_memory_ = found != nullptr && Loads(*found);
      if (!is_in_memory_) found = ReadProgram(key);
      if (found != nullptr && (!family_ || Serves(*found))) return found;
      is_in_memory_ = false;
    }
    return nullptr;
  }

  std::shared_ptr<const CachedProgram> ReadProgram(const Digest& key) {
    const std::optional<StoredProgram> stored =
        storage_.Read<StoredProgram>(EntryKind::kProgram, key);
    std::optional<Program> program = stored ? Decode<Program>(stored->program) : std::nullopt;
    if (!stored || !program || !IsWellFormed(program->sizes)) return nullptr;
    const auto entry = std::make_shared<CachedProgram>();
    entry->program = *std::move(program);
    if (!GatherKernels(*entry, /*code=*/nullptr).ok()) return nullptr;
    if (request_.purpose == Purpose::kWarm) {
      storage_.KeepSubgraph(request_.recipe.subgraph, request_.serialize_subgraph);
    }
    memory_.Insert(key, entry, DecodedBytes(std::ssize(stored->program)));
    return entry;
  }

  absl::StatusOr<std::shared_ptr<const CachedProgram>> MakeProgram() {
    SUBJIT_ASSIGN_OR_RETURN(Compilation compilation, RunCompiler(request_.plan));
    Count(Counter::kProgramsPlanned);
    const auto entry = std::make_shared<CachedProgram>();
    entry->program = std::move(compilation.program);
    SUBJIT_RETURN_IF_ERROR(GatherKernels(*entry, compilation.code.get()));
    Keep(entry);
    return entry;
  }

  void Keep(const std::shared_ptr<const CachedProgram>& entry) {
    const StoredProgram stored = {request_.recipe, Encode(entry->program)};
    storage_.Write(EntryKind::kProgram, keys_.front(), stored);
    if (family_) {
      indexes_.front().Remember(keys_.front(), entry->program.sizes);
      indexes_.front().Store(keys_.front(), entry->program.sizes);
    }
    storage_.KeepSubgraph(request_.recipe.subgraph, request_.serialize_subgraph);
    absl::flat_hash_set<const Module*> kept;
    for (const std::shared_ptr<const Module>& module : entry->modules) {
      if (kept.insert(module.get()).second) storage_.KeepModule(*module);
    }
    memory_.Insert(keys_.front(), entry, DecodedBytes(std::ssize(stored.program)));
  }

  // Fills entry.modules. It fails if a kernel is in no tier and there is no `code`.
  absl::Status GatherKernels(CachedProgram& entry, const KernelSet* code) {
    entry.modules.resize(entry.program.kernels.size());
    FindKernelsInMemory(entry);
    std::vector<Digest> missing_keys;
    for (const int i : Missing(entry)) missing_keys.push_back(entry.program.kernels[i]);
    const KeyLocks::Held held(locks_, std::move(missing_keys));
    FindKernelsInMemory(entry);  // Whoever held the locks may have made them.
    if (uses_memory_) Count(Counter::kKernelMemoryMisses, std::ssize(Missing(entry)));

    Positions positions;
    for (const int i : Missing(entry)) positions.emplace(entry.program.kernels[i], i);
    if (storage_.exists()) ReadKernels(entry, positions);
    const std::vector<int> missing = Missing(entry);
    if (missing.empty()) return absl::OkStatus();
    if (code == nullptr) return absl::NotFoundError("a kernel is not in the cache");

    Log(absl::StrCat("compiling ", missing.size(), missing.size() == 1 ? " kernel" : " kernels"));
    SUBJIT_ASSIGN_OR_RETURN(std::vector<Module> modules,
                            RunCompiler([&] { return code->Generate(missing); }));
    Count(Counter::kKernelsCompiled, std::ssize(missing));
    for (Module& module : modules) {
      storage_.WriteModule(module);
      Adopt(std::move(module), entry, positions);
    }
    return Missing(entry).empty() ? absl::OkStatus() : Internal("a kernel was not generated");
  }

  void FindKernelsInMemory(CachedProgram& entry) {
    if (!uses_memory_) return;
    for (const int i : Missing(entry)) {
      std::shared_ptr<const Module> module = memory_.Find<Module>(entry.program.kernels[i]);
      if (module == nullptr || !Loads(*module)) continue;
      entry.modules[i] = std::move(module);
      Count(Counter::kKernelMemoryHits);
    }
  }

  void ReadKernels(CachedProgram& entry, const Positions& positions) {
    for (const int i : Missing(entry)) {
      if (entry.modules[i] == nullptr) {
        std::optional<Module> module = storage_.ReadModule(
            entry.program.kernels[i], [&](const Module& found) { return Loads(found); });
        if (module) Adopt(*std::move(module), entry, positions);
      }
      Count(entry.modules[i] ? Counter::kKernelDiskHits : Counter::kKernelDiskMisses);
    }
  }

  void Adopt(Module found, CachedProgram& entry, const Positions& positions) {
    const auto module = std::make_shared<const Module>(std::move(found));
    for (const Digest& key : module->kernels) {
      memory_.Insert(key, module,
                     kEntryOverhead + std::ssize(module->image) / std::ssize(module->kernels));
      if (const auto at = positions.find(key); at != positions.end()) {
        entry.modules[at->second] = module;
      }
    }
  }

  const Request& request_;
  MemoryTier& memory_;
  KeyLocks& locks_;
  const bool uses_memory_;
  const Storage storage_;
  std::vector<Digest> keys_;          // Per target.
  std::optional<Digest> family_;      // Nothing if the recipe has no sizes.
  std::vector<FamilyIndex> indexes_;  // Per target, if it has.
  absl::flat_hash_set<Digest> tried_;
  bool is_in_memory_ = false;            // The program that was found.
  std::vector<std::string> unloadable_;  // Images.
  absl::Status load_failure_;
};

absl::StatusOr<std::unique_ptr<ProgramCache>> ProgramCache::Create(const Settings& settings) {
  std::unique_ptr<ProgramCache> cache(new ProgramCache(settings.memory_bytes));
  if (!settings.bundle.empty()) {
    SUBJIT_ASSIGN_OR_RETURN(cache->bundle_, Bundle::Load(settings.bundle, settings.trust_others));
  }
  if (!settings.folder.empty()) {
    cache->disk_.emplace(settings.folder, settings.disk_bytes, settings.trust_others);
  }
  return cache;
}

absl::StatusOr<std::shared_ptr<ProgramCache>> ProgramCache::Shared(Settings settings) {
  MakeAbsolute(settings.folder);
  MakeAbsolute(settings.bundle);
  const ForkGuard guard;
  static std::mutex mutex;
  static auto* const caches = new absl::flat_hash_map<std::string, std::weak_ptr<ProgramCache>>;
  const std::lock_guard lock(mutex);
  absl::erase_if(*caches, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<ProgramCache>& living = (*caches)[Encode(settings, VersionOf(settings.bundle))];
  std::shared_ptr<ProgramCache> cache = living.lock();
  if (cache == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(cache, Create(settings));
    living = cache;
  }
  return cache;
}

absl::StatusOr<std::shared_ptr<const CachedProgram>> ProgramCache::Get(const Request& request) {
  return Lookup(*this, request).Run();
}

void ProgramCache::Replace(const Request& request,
                           const std::shared_ptr<const CachedProgram>& program) {
  Lookup(*this, request).Replace(program);
}

std::optional<TuningRecord> ProgramCache::FindTuning(const Program& program,
                                                     const LogCallback& log) {
  const Digest key = TuningKey(program);
  if (const auto record = memory_.Find<TuningRecord>(key)) return *record;
  return Storage(nullptr, disk_ ? &*disk_ : nullptr, log, /*is_warming=*/false)
      .Read<TuningRecord>(EntryKind::kTuning, key);
}

void ProgramCache::KeepTuning(const Program& program, const TuningRecord& record,
                              const LogCallback& log) {
  const Digest key = TuningKey(program);
  memory_.Insert(key, std::make_shared<const TuningRecord>(record),
                 DecodedBytes(std::ssize(Encode(record))));
  Storage(nullptr, disk_ ? &*disk_ : nullptr, log, /*is_warming=*/false)
      .Write(EntryKind::kTuning, key, record);
}

}  // namespace subjit
