#include "runtime/program_source.h"

#include <string>

#include "graph/onnx_export.h"
#include "runtime/signer.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr char kBakeShapes[] = "bake_shapes";

}  // namespace

absl::StatusOr<std::shared_ptr<const CachedProgram>> ProgramSource::Get(
    const Signature& signature, const CompileOptions& options, std::span<const Target> targets,
    ProgramCache::Purpose purpose, const LogCallback& log) const {
  Recipe recipe = {.subgraph = key,
                   .arguments = ToArguments(signature),
                   .arch = targets.front().arch,
                   .compiler = CompilerFingerprint()};
  // A new option fails to compile here, until it has a place in the key.
  const auto& [bake_shapes] = options;
  if (bake_shapes) recipe.switches.emplace_back(kBakeShapes);
  return cache.Get({.recipe = recipe,
                    .targets = targets,
                    .purpose = purpose,
                    .plan = [&] { return Compile(body, signature, targets.front(), options); },
                    .serialize_subgraph = [&] { return SerializeOnnx(body); },
                    .describe_input = [&](int input) { return DescribeInput(body, input); },
                    .log = log});
}

absl::Status ProgramSource::Rebuild(const Recipe& recipe, const Target& target,
                                    const LogCallback& log) const {
  SUBJIT_ASSIGN_OR_RETURN(const Signature signature, ToSignature(recipe.arguments));
  if (signature.size() != body.inputs.size()) {
    return InvalidArgument("a stored signature does not fit its subgraph");
  }
  CompileOptions options;
  for (const std::string& name : recipe.switches) {
    if (name != kBakeShapes) return Unimplemented("it was compiled with an unknown option");
    options.bake_shapes = true;
  }
  return Get(signature, options, {&target, 1}, ProgramCache::Purpose::kWarm, log).status();
}

}  // namespace subjit
