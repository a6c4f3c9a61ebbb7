#include "runtime/launch/executables.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cache/counters.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/streams.h"
#include "runtime/launch/loaded_program.h"
#include "runtime/launch/probes.h"
#include "runtime/launch/tuner.h"
#include "runtime/tensor/strides.h"
#include "support/fork.h"
#include "support/status.h"

namespace subjit {
namespace {

// The targets whose programs a launch on `device` takes, best first. Narrower vectors are slower,
// while the code for related GPUs is alike.
absl::StatusOr<std::vector<Target>> TargetsFor(const Device& device, const Options& options) {
  const Target& own = device.target();
  const std::string& arch = options.arch;
  if (arch.empty()) {
    const bool takes_others = own.is_gpu() || options.compile_mode == CompileMode::kNever;
    return takes_others ? CompatibleTargets(own) : std::vector{own};
  }
  SUBJIT_ASSIGN_OR_RETURN(Target chosen, ParseTarget(own.platform, arch));
  if (RunsOn(chosen, own)) return std::vector{std::move(chosen)};
  return absl::FailedPreconditionError(
      absl::StrCat("code for ", arch, " does not run on ", ToString(IdOf(device)), ", which is ",
                   own.arch, "; leave the arch option unset, or use it only to warm a cache"));
}

Libraries LibrariesOf(const Options& options) {
  if (!options.vendor_libs) return Libraries::kNone;
  return options.vendor_convolution ? Libraries::kAll : Libraries::kProducts;
}

// All that an executable is made from: it has the view's address, but must not read there.
OwnedTensor LayoutOf(const TensorView& view) {
  return {view.dtype,
          {view.shape.begin(), view.shape.end()},
          {view.strides.begin(), view.strides.end()},
          {std::shared_ptr<std::byte>(), view.data},
          view.device};
}

}  // namespace

absl::Status NoData(const std::string& what) {
  return InvalidArgument(what, " has elements, but its data pointer is null");
}

Executables::Executables(const Digest& key, const Options& options,
                         std::shared_ptr<const Graph> body, std::shared_ptr<ProgramCache> cache)
    : body_(std::move(body)),
      options_(options),
      compile_options_{.bake_shapes = options.bake_shapes,
                       .libraries = LibrariesOf(options),
                       .candidate = options.candidate},
      signatures_(*body_),
      cache_(std::move(cache)),
      cached_body_(body_, key),
      programs_(*cache_, cached_body_),
      threads_(ThreadPool::Shared(options.threads)),
      bindings_(static_cast<int>(body_->inputs.size())) {
  for (const Tensor& weight : cached_body_.weights()) {
    own_weights_.push_back(MakeWeight(ToOwned(weight), /*changed=*/false));
  }
}

absl::Status Executables::BindConstant(int input, OwnedTensor tensor) {
  if (input < 0 || input >= body_->inputs.size()) {
    return InvalidArgument("cannot bind input ", input, ": the subgraph has ", body_->inputs.size(),
                           " inputs");
  }
  if (!body_->values[body_->inputs[input]].is_constant_argument) {
    return InvalidArgument("cannot bind ", DescribeInput(*body_, input),
                           ": it is not a constant argument, so each call passes it");
  }
  SUBJIT_RETURN_IF_ERROR(signatures_.Check(input, ViewOf(tensor)));
  if (LacksData(ViewOf(tensor))) return NoData(DescribeInput(*body_, input));
  bindings_.Bind(input, std::move(tensor));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Executable>> Executables::Ready(
    std::span<const TensorView> arguments, const CallContext& context) {
  CallKey key;
  SUBJIT_RETURN_IF_ERROR(signatures_.MakeKey(arguments, DeviceOf(context), context, key));
  std::shared_ptr<const Executable> executable = bindings_.Find(key);
  if (executable == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(executable, Resize(key, arguments, context));
  }
  Count(executable ? Counter::kLaunchHits : Counter::kLaunchMisses);
  if (executable == nullptr) {
    const Weights weights = bindings_.weights();
    SUBJIT_ASSIGN_OR_RETURN(const CallContext preparing, ForPreparation(context));
    SUBJIT_ASSIGN_OR_RETURN(
        Signature signature,
        signatures_.SignatureOf(arguments, weights, DeviceOf(context), preparing));
    CompileOptions options = compile_options_;
    SUBJIT_ASSIGN_OR_RETURN(
        executable, MakeExecutable(std::move(signature), arguments, weights, preparing, options));
    bindings_.Add(key, weights, executable);
  }
  return executable;
}

absl::StatusOr<bool> Executables::Poll(std::span<const TensorView> arguments,
                                       const CallContext& context) {
  if (options_.compile_mode != CompileMode::kBackground) {
    SUBJIT_RETURN_IF_ERROR(Ready(arguments, context).status());
    return true;
  }
  CallKey key;
  SUBJIT_RETURN_IF_ERROR(signatures_.MakeKey(arguments, DeviceOf(context), context, key));
  SUBJIT_RETURN_IF_ERROR(background_.Collect(key, context.log));
  if (bindings_.Find(key) != nullptr) return true;
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> resized,
                          Resize(key, arguments, context));
  if (resized != nullptr) return true;
  if (!background_.busy()) SUBJIT_RETURN_IF_ERROR(StartInBackground(key, arguments, context));
  return false;
}

absl::StatusOr<LaunchOp::Warmed> Executables::Warm(std::span<const TensorView> arguments,
                                                   const Target& target, const CallContext& context,
                                                   Fit least_fit,
                                                   std::span<const FixedAxes> fixed) {
  SUBJIT_ASSIGN_OR_RETURN(const Signature signature, SignatureFor(target, arguments, context));
  std::vector<FixedAxes> by_input(signature.size());
  for (size_t i = 0; i < fixed.size(); ++i) by_input[signatures_.argument_inputs()[i]] = fixed[i];
  SUBJIT_ASSIGN_OR_RETURN(
      const SizedProgram sized,
      programs_.Warm(signature, compile_options_, target, context.log, least_fit, by_input));
  const Program& program = sized.cached->program;
  return LaunchOp::Warmed{program.OutputsAt(sized.values), FixedAxesOfOutputs(program),
                          static_cast<int>(program.steps.size())};
}

absl::Status Executables::Tune(std::span<const TensorView> arguments, const CallContext& context) {
  if (options_.reference) return absl::OkStatus();
  const Weights weights = bindings_.weights();
  SUBJIT_ASSIGN_OR_RETURN(const Signature signature,
                          signatures_.SignatureOf(arguments, weights, DeviceOf(context), context));
  SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(DeviceOf(context)));
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<Target> targets, TargetsFor(*device, options_));
  CompileOptions options = compile_options_;
  // It also holds the prepared weights, which the candidates share.
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                          MakeExecutable(signature, arguments, weights, context, options));
  SUBJIT_ASSIGN_OR_RETURN(const SizedProgram current,
                          programs_.Get(signature, options, targets, ProgramCache::Purpose::kRun,
                                        context.log, device->target().is_gpu() ? device : nullptr));
  SUBJIT_ASSIGN_OR_RETURN(
      const Signature stored,
      cached_body_.Translate(signature, options.bake_shapes, options.custom_plans));
  Weights all_weights = weights;
  all_weights.insert(all_weights.end(), own_weights_.begin(), own_weights_.end());
  const auto replace = [&](const std::shared_ptr<const CachedProgram>& program) {
    return programs_.Replace(stored, options, targets.front(), program, context.log);
  };
  // Even if nothing is replaced now, since another op may have tuned this program.
  const absl::Cleanup forget = [&] { bindings_.Forget(); };
  return context.tuner->Tune({cached_body_.graph(), stored, options, all_weights, arguments,
                              programs_.SizesOf(stored, options), targets.front(), *device,
                              QueueOf(context), context.log, *cache_, current.cached, replace});
}

absl::StatusOr<Compilation> Executables::Explain(std::span<const TensorView> arguments,
                                                 const Target& target, const CallContext& context,
                                                 Inspection* inspection) {
  SUBJIT_ASSIGN_OR_RETURN(Signature signature, SignatureFor(target, arguments, context));
  CompileOptions options = compile_options_;
  SUBJIT_ASSIGN_OR_RETURN(
      signature,
      cached_body_.Translate(std::move(signature), options.bake_shapes, options.custom_plans));
  const ForkGuard guard;
  return Compile(cached_body_.graph(), signature, target, options, inspection);
}

// What readies a program must not be captured, so it then moves to subjit's own stream. A weight
// may be the output of a call that is in flight.
absl::StatusOr<CallContext> Executables::ForPreparation(CallContext context) const {
  if (!options_.device.is_gpu() || context.stream == nullptr) return context;
  SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(DeviceOf(context)));
  Streams& streams = *device->streams();
  if (!streams.IsCapturing(context.stream)) return context;
  streams.Await(nullptr);
  SUBJIT_ASSIGN_OR_RETURN(context.stream, streams.OwnStream());
  return context;
}

absl::StatusOr<Signature> Executables::SignatureFor(const Target& target,
                                                    std::span<const TensorView> arguments,
                                                    const CallContext& context) const {
  const DeviceId device = {target.platform, target.is_gpu() ? DeviceOf(context).index : 0};
  return signatures_.SignatureOf(arguments, bindings_.weights(), device, context);
}

// An executable from a program that was readied for other sizes, or null.
absl::StatusOr<std::shared_ptr<const Executable>> Executables::Resize(
    const CallKey& key, std::span<const TensorView> arguments, const CallContext& context) {
  if (options_.reference || options_.bake_shapes || context.bakes_shapes ||
      cached_body_.computes_shapes())
    return nullptr;
  SUBJIT_ASSIGN_OR_RETURN(const SizedCall call,
                          signatures_.SizedCallOf(arguments, DeviceOf(context), context));
  std::vector<int64_t> values;
  const std::shared_ptr<const ReadyProgram> ready = bindings_.FindProgram(call, values);
  if (ready == nullptr) return nullptr;
  std::shared_ptr<const Executable> executable =
      MakeCompiledExecutable(ready, arguments, context.growing, std::move(values));
  bindings_.AddResized(key, *ready, executable);
  return executable;
}

absl::StatusOr<std::shared_ptr<const Executable>> Executables::MakeExecutable(
    Signature signature, std::span<const TensorView> arguments, const Weights& weights,
    const CallContext& context, CompileOptions& options) {
  if (const absl::StatusOr<Device*> host = OpenDevice({}); host.ok()) pools_.Cover(**host);
  if (options_.reference) return MakeReferenceExecutable(*body_, std::move(signature), weights);

  SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(DeviceOf(context)));
  pools_.Cover(*device);
  if (Streams* const streams = device->streams()) streams->Reap();  // Old weights can go first.
  SUBJIT_ASSIGN_OR_RETURN(const std::vector<Target> targets, TargetsFor(*device, options_));
  Device* const gpu = device->target().is_gpu() ? device : nullptr;
  Weights all_weights = weights;
  all_weights.insert(all_weights.end(), own_weights_.begin(), own_weights_.end());
  const ProgramCache::Purpose purpose = options_.compile_mode == CompileMode::kNever
                                            ? ProgramCache::Purpose::kRunWithoutCompiling
                                            : ProgramCache::Purpose::kRun;
  const Queue queue = QueueOf(context);
  options.bake_shapes |= context.bakes_shapes;
  for (;;) {
    SUBJIT_ASSIGN_OR_RETURN(SizedProgram sized,
                            programs_.Get(signature, options, targets, purpose, context.log, gpu));
    const Program& program = sized.cached->program;
    std::shared_ptr<const ReadyProgram> ready = bindings_.FindProgram(program, *device);
    const auto finish = [&] {
      if (std::ranges::any_of(program.sizes.inputs, &SizeRules::Input::is_free)) {
        bindings_.AddProgram(signatures_.SizedCallOf(signature, IdOf(*device)), weights, ready);
      }
      return MakeCompiledExecutable(ready, arguments, context.growing, std::move(sized.values));
    };
    if (ready != nullptr && ready->weights == all_weights) return finish();
    absl::StatusOr<LoadedProgram> loaded =
        LoadProgram(cached_body_.graph(), sized.cached, *device, queue, *cache_);
    if (loaded.ok()) {
      SUBJIT_ASSIGN_OR_RETURN(options.matrix_units, PassesProbes(*loaded, queue, context.log));
      if (!options.matrix_units) continue;
      SUBJIT_ASSIGN_OR_RETURN(ready, ReadyProgram::Make(cached_body_.graph(), *std::move(loaded),
                                                        std::move(all_weights), queue));
      return finish();
    }
    const std::optional<Libraries> fewer = FewerLibraries(program);
    if (!fewer) return loaded.status();
    options.libraries = *fewer;
    if (context.log) {
      context.log(LogLevel::kInfo, absl::StrCat("using generated kernels in place of a library: ",
                                                loaded.status().message()));
    }
  }
}

// The work outlives the call, so it has neither the host's threads nor its stream.
absl::Status Executables::StartInBackground(const CallKey& key,
                                            std::span<const TensorView> arguments,
                                            const CallContext& context) {
  const DeviceId id = DeviceOf(context);
  Weights weights = bindings_.weights();
  SUBJIT_ASSIGN_OR_RETURN(const CallContext preparing, ForPreparation(context));
  SUBJIT_ASSIGN_OR_RETURN(Signature signature,
                          signatures_.SignatureOf(arguments, weights, id, preparing));
  SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(id));
  SUBJIT_RETURN_IF_ERROR(device->Drain(QueueOf(preparing)));  // The host may be writing weights.
  void* stream = nullptr;
  if (Streams* const streams = device->streams()) {
    SUBJIT_ASSIGN_OR_RETURN(stream, streams->OwnStream());
  }
  std::vector<OwnedTensor> layouts;
  for (const TensorView& view : arguments) layouts.push_back(LayoutOf(view));

  background_.Start(key, [this, id, stream, key = std::vector(key.begin(), key.end()),
                          signature = std::move(signature), layouts = std::move(layouts),
                          weights = std::move(weights)](const LogCallback& log) {
    std::vector<TensorView> views;
    for (const OwnedTensor& layout : layouts) views.push_back(ViewOf(layout));
    CompileOptions options = compile_options_;
    SUBJIT_ASSIGN_OR_RETURN(
        std::shared_ptr<const Executable> executable,
        MakeExecutable(signature, views, weights,
                       {.device_index = id.index, .stream = stream, .log = log}, options));
    bindings_.Add(key, weights, std::move(executable));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

}  // namespace subjit
