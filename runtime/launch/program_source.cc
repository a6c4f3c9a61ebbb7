#include "runtime/launch/program_source.h"

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "compiler/lower/arguments.h"
#include "graph/onnx_export.h"
#include "runtime/launch/loaded_program.h"
#include "runtime/launch/signatures.h"
#include "support/fork.h"
#include "support/status.h"

namespace subjit {
namespace {

// A recipe's switches. Bundles store them, so their meanings never change.
constexpr char kBakeShapes[] = "bake_shapes";
constexpr char kNoLibraries[] = "no_vendor_libs";
constexpr char kNoConvolution[] = "no_vendor_convolution";
constexpr char kNoMatrixUnits[] = "no_matrix_units";
constexpr char kCandidate[] = "candidate_";               // Its number follows.
constexpr std::string_view kCustomPlan = "custom_plan=";  // An encoded NodePlan follows.

constexpr char kGrowsState[] = "growing_state";  // For the reason of a miss.
constexpr std::string_view kGrowth = "growth=";  // An encoded InputGrowth follows.

struct InputGrowth {
  int32_t input = 0;
  Growth growth;
  SUBJIT_FIELDS(input, growth)
};

struct NodePlan {
  int32_t node = 0;
  CustomPlan plan;
  SUBJIT_FIELDS(node, plan)
};

std::vector<std::string> ToSwitches(const CompileOptions& options, const Signature& signature) {
  // A new option fails to compile here, until it has a place in the key. The last two are a
  // tuner's, whose program takes the key of the untuned one.
  const auto& [bake_shapes, libraries, matrix_units, custom_plans, candidate, answers,
               lists_sites] = options;
  std::vector<std::string> switches;
  if (bake_shapes) switches.emplace_back(kBakeShapes);
  if (libraries == Libraries::kNone) switches.emplace_back(kNoLibraries);
  if (libraries == Libraries::kProducts) switches.emplace_back(kNoConvolution);
  if (!matrix_units) switches.emplace_back(kNoMatrixUnits);
  if (candidate > 0) switches.push_back(absl::StrCat(kCandidate, candidate));
  for (const auto& [node, plan] : custom_plans) {
    switches.push_back(std::string(kCustomPlan) + Encode(NodePlan{node, plan}));
  }
  const size_t count = switches.size();
  for (int32_t input = 0; input < std::ssize(signature); ++input) {
    if (const std::optional<Growth>& growth = signature[input].growth)
      switches.push_back(std::string(kGrowth) + Encode(InputGrowth{input, *growth}));
  }
  if (switches.size() > count) switches.emplace_back(kGrowsState);
  return switches;
}

// It also sets the signature's growths.
absl::StatusOr<CompileOptions> FromSwitches(std::span<const std::string> switches,
                                            Signature& signature) {
  CompileOptions options = {.libraries = Libraries::kAll};
  for (const std::string_view name : switches) {
    if (name == kGrowsState) continue;
    std::optional<InputGrowth> grown;
    if (name.starts_with(kGrowth)) grown = Decode<InputGrowth>(name.substr(kGrowth.size()));
    std::optional<NodePlan> custom;
    if (name.starts_with(kCustomPlan)) custom = Decode<NodePlan>(name.substr(kCustomPlan.size()));
    if (custom) {
      options.custom_plans[custom->node] = std::move(custom->plan);
    } else if (grown && grown->input >= 0 && grown->input < std::ssize(signature)) {
      signature[grown->input].growth = grown->growth;
    } else if (name == kBakeShapes) {
      options.bake_shapes = true;
    } else if (name == kNoMatrixUnits) {
      options.matrix_units = false;
    } else if (name == kNoLibraries || name == kNoConvolution) {
      options.libraries = name == kNoLibraries ? Libraries::kNone : Libraries::kProducts;
    } else if (absl::string_view number(name.data(), name.size());
               !absl::ConsumePrefix(&number, kCandidate) ||
               !absl::SimpleAtoi(number, &options.candidate) || options.candidate < 0) {
      return Unimplemented("it was compiled with an unknown option");
    }
  }
  return options;
}

absl::StatusOr<std::string> Serialize(const Graph& graph) {
  const ForkGuard guard;  // Protobuf has locks of its own.
  return SerializeOnnx(graph);
}

}  // namespace

absl::StatusOr<SizedProgram> ProgramSource::Get(const Signature& signature, CompileOptions options,
                                                std::span<const Target> targets,
                                                ProgramCache::Purpose purpose,
                                                const LogCallback& log, Device* gpu) const {
  // A host's plan function cannot be hashed, so its answers are part of the key.
  SUBJIT_ASSIGN_OR_RETURN(const Signature stored,
                          body_.Translate(signature, options.bake_shapes, options.custom_plans));
  const Fit least_fit =
      purpose == ProgramCache::Purpose::kRunWithoutCompiling ? Fit::kRight : Fit::kPlanned;
  Query query = {stored, std::move(options), targets, purpose, least_fit, log, gpu};
  absl::StatusOr<SizedProgram> program = Ask(query);
  if (program.ok() || least_fit != Fit::kRight || body_.known_constants().empty()) return program;

  // What is rebuilt from a recipe without these values takes them as data.
  Signature general = stored;
  for (const int input : body_.known_constants()) general[input].value.reset();
  Query second = {general, std::move(query.options), targets, purpose, least_fit, log, gpu};
  absl::StatusOr<SizedProgram> other = Ask(second);
  return other.ok() ? other : program;
}

absl::StatusOr<SizedProgram> ProgramSource::Warm(const Signature& signature, CompileOptions options,
                                                 const Target& target, const LogCallback& log,
                                                 Fit least_fit,
                                                 std::span<const FixedAxes> fixed) const {
  SUBJIT_ASSIGN_OR_RETURN(const Signature stored,
                          body_.Translate(signature, options.bake_shapes, options.custom_plans));
  Query query = {stored, std::move(options), {&target, 1}, ProgramCache::Purpose::kWarm, least_fit,
                 log};
  SUBJIT_ASSIGN_OR_RETURN(SizedProgram program, WarmWithFallbacks(query));
  const Digest name = Digest::Of(target, ToSwitches(query.options, stored),
                                 program.cached->program.kernels, program.cached->program.sizes);
  std::unique_lock lock(mutex_);
  const bool is_new = covered_.insert(name).second || query.planning;
  lock.unlock();
  // A host's plan function is not asked about sizes that it was never given.
  if (is_new && query.options.custom_plans.empty())
    SUBJIT_RETURN_IF_ERROR(WarmOtherSizes(query, program, fixed));
  return program;
}

absl::Status ProgramSource::Replace(const Signature& signature, CompileOptions options,
                                    const Target& target,
                                    std::shared_ptr<const CachedProgram> program,
                                    const LogCallback& log) const {
  Query query = {signature,     std::move(options),
                 {&target, 1},  ProgramCache::Purpose::kWarm,
                 Fit::kPlanned, log};
  query.replacement = std::move(program);
  return Ask(query).status();
}

std::vector<int64_t> ProgramSource::SplitOffSizes(Signature& signature,
                                                  const CompileOptions& options) const {
  const Graph& graph = body_.graph();
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < signature.size() && !options.bake_shapes; ++i)
    TakeSizes(graph.values[graph.inputs[i]], signature[i], sizes);
  return sizes;
}

absl::StatusOr<SizedProgram> ProgramSource::Ask(Query& query) const {
  CompileOptions& options = query.options;
  const Target& target = query.targets.front();
  // Other platforms have no libraries, and their keys do not depend on the option.
  if (target.platform != Platform::kCuda) options.libraries = Libraries::kAll;
  const Recipe recipe = {.subgraph = body_.key(),
                         .arguments = ToArguments(query.signature),
                         .switches = ToSwitches(options, query.signature),
                         .arch = target.arch,
                         .compiler = CompilerFingerprint()};
  const Graph& graph = body_.graph();
  Signature family = query.signature;
  const std::vector<int64_t> sizes = SplitOffSizes(family, options);

  std::function<absl::Status(const Module&)> try_loading;
  if (query.gpu != nullptr) {
    try_loading = [&](const Module& module) { return TryLoading(module, *query.gpu, cache_); };
  }
  const auto plan = [&] {
    absl::StatusOr<Compilation> compilation = Compile(graph, query.signature, target, options);
    query.planning = compilation.status();
    return compilation;
  };
  const auto serialize = [&] { return Serialize(graph); };
  const auto describe_input = [&](int input) { return DescribeInput(graph, input); };
  const std::vector<Recipe::Argument> unsized = ToArguments(family);
  const ProgramCache::Request request = {.recipe = recipe,
                                         .targets = query.targets,
                                         .purpose = query.purpose,
                                         .plan = plan,
                                         .serialize_subgraph = serialize,
                                         .describe_input = describe_input,
                                         .log = query.log,
                                         .try_loading = std::move(try_loading),
                                         .sizes = sizes,
                                         .family = unsized,
                                         .least_fit = query.least_fit};
  SizedProgram program = {query.replacement};
  if (program.cached != nullptr) {
    cache_.Replace(request, program.cached);
  } else {
    SUBJIT_ASSIGN_OR_RETURN(program.cached, cache_.Get(request));
  }
  if (program.cached->program.sizes.Check(sizes, program.values) == Fit::kNone) {
    return Internal("a cached program does not serve the sizes that it was found for");
  }
  return program;
}

absl::StatusOr<SizedProgram> ProgramSource::WarmWithFallbacks(Query& query) const {
  SUBJIT_ASSIGN_OR_RETURN(SizedProgram program, Ask(query));
  if (const std::optional<Libraries> fewer = FewerLibraries(program.cached->program)) {
    Query without = query;
    without.options.libraries = *fewer;
    SUBJIT_RETURN_IF_ERROR(WarmWithFallbacks(without).status());
  }
  if (!program.cached->program.probes.empty()) {
    Query without = query;
    without.options.matrix_units = false;
    SUBJIT_RETURN_IF_ERROR(Ask(without).status());
  }
  return program;
}

absl::Status ProgramSource::WarmOtherSizes(const Query& query, const SizedProgram& first,
                                           std::span<const FixedAxes> fixed) const {
  const Graph& graph = body_.graph();
  const auto as_program = [](const SizedProgram& sized) {
    return std::shared_ptr<const Program>(sized.cached, &sized.cached->program);
  };
  const auto warm =
      [&](std::span<const int64_t> sizes) -> absl::StatusOr<std::shared_ptr<const Program>> {
    Signature signature = query.signature;
    for (size_t i = 0; i < signature.size(); ++i)
      PutSizes(graph.values[graph.inputs[i]], signature[i], sizes);
    Query other = {signature, query.options, query.targets, query.purpose, Fit::kRight, query.log};
    const absl::StatusOr<SizedProgram> program = WarmWithFallbacks(other);
    if (program.ok()) return as_program(*program);
    if (other.planning && !other.planning->ok() && !absl::IsInternal(*other.planning))
      return nullptr;
    return program.status();
  };
  std::vector<int64_t> start;
  for (size_t i = 0; i < query.signature.size() && !query.options.bake_shapes; ++i) {
    ArgumentSignature argument = query.signature[i];
    for (size_t axis = 0; i < fixed.size() && axis < argument.shape.size(); ++axis) {
      if (fixed[i][axis]) argument.shape[axis] = -1;
    }
    TakeSizes(graph.values[graph.inputs[i]], argument, start);
  }
  SUBJIT_ASSIGN_OR_RETURN(const bool is_complete, CoverAllSizes(as_program(first), start, warm));
  if (!is_complete && query.log && !has_warned_.exchange(true)) {
    query.log(LogLevel::kWarning,
              "a launch needs too many programs to serve all of its sizes, so warm each shape that "
              "compile_mode=never must find");
  }
  return absl::OkStatus();
}

absl::Status ProgramSource::Rebuild(const Recipe& recipe, const Target& target,
                                    const LogCallback& log) const {
  SUBJIT_ASSIGN_OR_RETURN(Signature signature, ToSignature(recipe.arguments));
  SUBJIT_ASSIGN_OR_RETURN(CompileOptions options, FromSwitches(recipe.switches, signature));
  return Warm(signature, std::move(options), target, log).status();
}

}  // namespace subjit
