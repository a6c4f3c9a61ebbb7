#include "runtime/launch/cache_folder.h"

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "cache/bundle.h"
#include "cache/recipe.h"
#include "cache/warmed_entries.h"
#include "graph/onnx_import.h"
#include "passes/compilation_key.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/program_source.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::StatusOr<std::unique_ptr<DiskTier>> OpenFolder(const Options& options) {
  const std::string folder = CacheFolderOf(options);
  if (folder.empty()) {
    return absl::FailedPreconditionError(
        "there is no cache folder; set cache_dir, and leave disk_cache on");
  }
  return std::make_unique<DiskTier>(folder, options.disk_cache_bytes, options.trust_cache_dir);
}

// "subgraph 3fa2c1d0 for sm_90: int64[1,128], float32[384] and 99 more"
std::string Describe(const Recipe& recipe) {
  constexpr size_t kMostArguments = 4;
  constexpr size_t kKeyDigits = 8;
  const size_t shown = std::min(recipe.arguments.size(), kMostArguments);
  std::vector<std::string> types;
  for (const ArgumentSignature& argument :
       ToSignature(std::span(recipe.arguments).first(shown)).value_or(Signature())) {
    types.push_back(FormatType(argument.dtype, argument.shape));
  }
  const size_t rest = recipe.arguments.size() - shown;
  return absl::StrCat(
      "subgraph ", recipe.subgraph.ToHex().substr(0, kKeyDigits), " for ", recipe.arch,
      recipe.compiler == CompilerFingerprint() ? "" : ", by another compiler", ": ",
      absl::StrJoin(types, ", "), rest > 0 ? absl::StrCat(" and ", rest, " more") : "");
}

// None of its code is run, so it may be anyone's.
absl::StatusOr<Bundle> ReadSource(const std::string& source, const LogCallback& log) {
  std::error_code unused;
  if (!std::filesystem::is_directory(source, unused)) {
    return Bundle::Load(source, /*trust_others=*/true);
  }
  DiskTier folder(source, /*byte_limit=*/0, /*trust_others=*/true);
  return Bundle::Collect(folder, log);
}

// By the hex of their subgraph's key.
std::map<std::string, std::vector<Recipe>> RecipesIn(const Bundle& bundle) {
  std::map<std::string, std::vector<Recipe>> recipes;
  for (const Entry& entry : bundle.entries()) {
    if (entry.kind != EntryKind::kProgram) continue;
    if (std::optional<StoredProgram> stored = Decode<StoredProgram>(entry.payload)) {
      recipes[stored->recipe.subgraph.ToHex()].push_back(std::move(stored->recipe));
    }
  }
  return recipes;
}

absl::StatusOr<CachedBody> ReadSubgraph(const Bundle& bundle, const Digest& key) {
  const std::optional<std::string> model = bundle.Read(EntryKind::kSubgraph, key);
  if (!model) return absl::NotFoundError("the subgraph is missing");
  SUBJIT_ASSIGN_OR_RETURN(Graph graph, ParseOnnx(*model));
  const Digest new_key = CompilationKey(graph);  // This release may key it otherwise.
  return CachedBody(std::make_shared<const Graph>(std::move(graph)), new_key);
}

}  // namespace

absl::Status ListCache(const Options& options,
                       absl::FunctionRef<absl::Status(const EntryReport&)> visit) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<DiskTier> folder, OpenFolder(options));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<EntryFile> files, folder->List());
  for (const EntryFile& file : files) {
    if (file.unfinished) continue;
    const std::optional<std::string> payload = Inspect(file);
    if (std::error_code unused; !payload && !std::filesystem::exists(file.path, unused)) continue;
    const std::optional<StoredProgram> stored = payload && file.kind == EntryKind::kProgram
                                                    ? Decode<StoredProgram>(*payload)
                                                    : std::nullopt;
    SUBJIT_RETURN_IF_ERROR(visit({file, !payload, stored ? Describe(stored->recipe) : ""}));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> PruneCache(const Options& options) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<DiskTier> folder, OpenFolder(options));
  return folder->Prune();
}

absl::Status PackCache(const Options& options, const std::string& path, const LogCallback& log) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<DiskTier> folder, OpenFolder(options));
  SUBJIT_ASSIGN_OR_RETURN(const Bundle bundle, Bundle::Collect(*folder, log));
  if (bundle.entries().empty()) {
    return absl::FailedPreconditionError("the cache folder holds nothing to put in a bundle");
  }
  return bundle.Save(path);
}

absl::Status WarmCacheFrom(const Options& options, const std::string& source,
                           const LogCallback& log) {
  SUBJIT_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<ProgramCache> cache, CacheOf(options));
  SUBJIT_ASSIGN_OR_RETURN(const Bundle bundle, ReadSource(source, log));
  absl::Status first_failure;
  int failures = 0;
  int total = 0;
  for (const auto& [unused, recipes] : RecipesIn(bundle)) {
    const absl::StatusOr<CachedBody> body = ReadSubgraph(bundle, recipes.front().subgraph);
    std::optional<ProgramSource> programs;
    if (body.ok()) programs.emplace(*cache, *body);
    for (const Recipe& recipe : recipes) {
      const absl::Status status = programs ? programs->Rebuild(recipe, target, log) : body.status();
      first_failure.Update(Annotate(status, Describe(recipe)));
      failures += status.ok() ? 0 : 1;
      ++total;
    }
  }
  if (total == 0) return absl::NotFoundError(source + " holds no programs");
  return Annotate(first_failure, absl::StrCat(failures, " of ", total, " programs failed"));
}

absl::Status CheckWarmedCache(const Options& options) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<DiskTier> folder, OpenFolder(options));
  return CheckWarmed(*folder);
}

}  // namespace subjit
