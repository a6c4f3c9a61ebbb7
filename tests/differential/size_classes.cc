#include "tests/differential/size_classes.h"

#include <algorithm>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/compile.h"
#include "compiler/lower/arguments.h"
#include "compiler/lower/lower.h"
#include "passes/launch_node.h"
#include "support/status.h"

namespace subjit::differential {
namespace {

constexpr int kAttempts = 3;

// All but the layout of the arena, which follows the sizes that were planned for.
std::string Essence(const Program& program, SizeValues values) {
  std::string bytes = Encode(program.OutputsAt(values), program.kernels, program.derived,
                             program.aliases, program.literals);
  for (const Step& step : program.steps) {
    Step scratch;
    const Step& sized = AtSizes(step, values, scratch);
    bytes += Encode(sized.action, sized.work);
  }
  for (const StepLoop& loop : program.loops) {
    bytes += Encode(loop.begin, loop.end, loop.count.At(values));
    for (const StepLoop::Slice& slice : loop.slices) bytes += Encode(slice.stride.At(values));
  }
  return bytes;
}

// Nothing if an argument comes from another node.
std::optional<Signature> SignatureOf(const Graph& graph, const GraphNode& launch,
                                     absl::FunctionRef<const Tensor&(const std::string&)> input) {
  const Graph& body = *LaunchBody(launch);
  const std::vector<bool> needed = ValuesNeededAtCompileTime(body);
  Signature signature;
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const GraphValue& value = graph.values[launch.inputs[i]];
    if (!value.data && std::ranges::count(graph.inputs, launch.inputs[i]) == 0) return std::nullopt;
    const Tensor& tensor = value.data ? *value.data : input(value.name);
    ArgumentSignature& argument =
        signature.emplace_back(ArgumentSignature{tensor.dtype(), tensor.shape()});
    if (needed[body.inputs[i]])
      argument.value.emplace(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  return signature;
}

std::vector<int64_t> NearbySizes(const SizeRules& rules, std::mt19937& random) {
  std::vector<int64_t> sizes;
  for (const SizeRules::Input& input : rules.inputs) {
    const int64_t reach = input.is_free ? std::max<int64_t>(input.example / 4, 1) : 0;
    sizes.push_back(input.example - reach + static_cast<int64_t>(random() % (2 * reach + 1)));
  }
  std::vector<int64_t> values;
  if (!rules.Evaluate(sizes, values)) return sizes;
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = values[rules.inputs[i].required];
  return sizes;
}

absl::StatusOr<int> CheckFor(const Target& target, const Graph& body, Signature signature,
                             std::mt19937& random) {
  const CompileOptions options = {.libraries = Libraries::kAll};
  SUBJIT_ASSIGN_OR_RETURN(const Compilation first, Compile(body, signature, target, options));
  const SizeRules& rules = first.program.sizes;
  int compared = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const std::vector<int64_t> sizes = NearbySizes(rules, random);
    std::vector<int64_t> values;
    if (rules.Check(sizes, values) != Fit::kPlanned ||
        std::ranges::equal(sizes, rules.inputs, {}, {}, &SizeRules::Input::example))
      continue;
    std::span<const int64_t> rest = sizes;
    for (size_t i = 0; i < signature.size(); ++i)
      PutSizes(body.values[body.inputs[i]], signature[i], rest);
    const std::string where =
        absl::StrCat("for ", target.arch, " at the sizes ", absl::StrJoin(sizes, ","));
    const absl::StatusOr<Compilation> fresh = Compile(body, signature, target, options);
    SUBJIT_RETURN_IF_ERROR(Annotate(fresh.status(), where));
    if (Essence(first.program, values) != Essence(fresh->program, {})) {
      return absl::UnknownError(absl::StrCat(where, ", planning gives\n", ToString(fresh->program),
                                             "and not\n", ToString(first.program)));
    }
    ++compared;
  }
  return compared;
}

}  // namespace

absl::StatusOr<int> CheckSizeClasses(const Graph& partitioned,
                                     absl::FunctionRef<const Tensor&(const std::string&)> input,
                                     uint32_t seed) {
  const auto launch = std::ranges::find_if(partitioned.nodes, IsLaunch);
  if (launch == partitioned.nodes.end()) return 0;
  const std::optional<Signature> signature = SignatureOf(partitioned, *launch, input);
  if (!signature) return 0;
  std::mt19937 random(seed);
  const bool on_gpu = seed % 2 == 1;
  SUBJIT_ASSIGN_OR_RETURN(
      const Target target,
      ParseTarget(on_gpu ? Platform::kCuda : Platform::kCpu, on_gpu ? "sm_90" : ""));
  return CheckFor(target, *LaunchBody(*launch), *signature, random);
}

}  // namespace subjit::differential
