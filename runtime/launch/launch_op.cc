#include "runtime/launch/launch_op.h"

#include <algorithm>
#include <utility>

#include "cache/counters.h"
#include "cache/subgraph_registry.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/device/device_buffer.h"
#include "runtime/device/pool_lease.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/streams.h"
#include "runtime/launch/background_job.h"
#include "runtime/launch/bindings.h"
#include "runtime/launch/cached_body.h"
#include "runtime/launch/destinations.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/loaded_program.h"
#include "runtime/launch/program_source.h"
#include "runtime/launch/queued_calls.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/submission.h"
#include "runtime/tensor/strides.h"
#include "support/fork.h"
#include "support/status.h"

namespace subjit {
namespace {

absl::Status NoData(const std::string& what) {
  return InvalidArgument(what, " has elements, but its data pointer is null");
}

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

bool WantsOutputsOnDevice(std::span<const TensorView> arguments, OutputPlace place) {
  if (place != OutputPlace::kLikeArguments) return place == OutputPlace::kDevice;
  return std::ranges::any_of(arguments,
                             [](const TensorView& view) { return view.device.is_gpu(); });
}

const TensorView* DestinationOf(const CallContext& context, int output) {
  return context.destinations.empty() ? nullptr : context.destinations[output];
}

absl::StatusOr<std::shared_ptr<std::byte>> AllocateFromPool(const TensorView& view,
                                                            Submission& submission) {
  if (view.device.is_gpu()) return submission.AllocateOutput(ByteSize(view));
  SUBJIT_ASSIGN_OR_RETURN(Device* const host, OpenDevice({}));
  return AllocateBuffer(*host, ByteSize(view));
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

class LaunchOp::Impl {
 public:
  Impl(const Digest& key, const Options& options, std::shared_ptr<const Graph> body,
       std::shared_ptr<ProgramCache> cache)
      : body_(std::move(body)),
        key_(key),
        options_(options),
        compile_options_{.bake_shapes = options.bake_shapes,
                         .libraries = LibrariesOf(options),
                         .candidate = options.candidate},
        signatures_(*body_),
        cache_(std::move(cache)),
        cached_body_(body_, key),
        programs_(*cache_, cached_body_),
        queued_calls_(std::make_shared<QueuedCalls>(cached_body_.graph())),
        threads_(ThreadPool::Shared(options.threads)),
        bindings_(static_cast<int>(body_->inputs.size())) {
    for (const Tensor& weight : cached_body_.weights()) {
      own_weights_.push_back(MakeWeight(ToOwned(weight), /*changed=*/false));
    }
  }

  ~Impl() { queued_calls_->Await(); }

  const Digest& key() const { return key_; }
  const Graph& body() const { return *body_; }
  const Graph& compiled_body() const { return cached_body_.graph(); }
  const SignatureMaker& signatures() const { return signatures_; }

  absl::Status BindConstant(int input, OwnedTensor tensor) {
    if (input < 0 || input >= body_->inputs.size()) {
      return InvalidArgument("cannot bind input ", input, ": the subgraph has ",
                             body_->inputs.size(), " inputs");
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

  absl::StatusOr<std::shared_ptr<const Executable>> Ready(std::span<const TensorView> arguments,
                                                          const CallContext& context) {
    CallKey key;
    SUBJIT_RETURN_IF_ERROR(signatures_.MakeKey(arguments, DeviceOf(context), context.stream, key));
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
          signatures_.SignatureOf(arguments, weights, DeviceOf(context), preparing.stream));
      SUBJIT_ASSIGN_OR_RETURN(executable,
                              MakeExecutable(std::move(signature), arguments, weights, preparing));
      bindings_.Add(key, weights, executable);
    }
    return executable;
  }

  absl::StatusOr<bool> Poll(std::span<const TensorView> arguments, const CallContext& context) {
    if (options_.compile_mode != CompileMode::kBackground) {
      SUBJIT_RETURN_IF_ERROR(Ready(arguments, context).status());
      return true;
    }
    CallKey key;
    SUBJIT_RETURN_IF_ERROR(signatures_.MakeKey(arguments, DeviceOf(context), context.stream, key));
    SUBJIT_RETURN_IF_ERROR(background_.Collect(key, context.log));
    if (bindings_.Find(key) != nullptr) return true;
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> resized,
                            Resize(key, arguments, context));
    if (resized != nullptr) return true;
    if (!background_.busy()) SUBJIT_RETURN_IF_ERROR(StartInBackground(key, arguments, context));
    return false;
  }

  absl::Status Run(std::span<const TensorView> arguments, std::span<OwnedTensor> outputs,
                   const CallContext& context) {
    SUBJIT_RETURN_IF_ERROR(CheckCall(arguments, outputs.size()));
    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, arguments.size(), outputs.size()));
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                            Ready(arguments, context));
    PooledVector<TensorView, 4> views;
    SUBJIT_RETURN_IF_ERROR(PlaceGiven(*executable, arguments, context, views));
    if (!context.donated.empty()) executable->TakeDonated(arguments, context.donated, views);

    const std::span<const OutputType> types = executable->outputs();
    PooledVector<std::shared_ptr<std::byte>, 4>
        memory;  // A failed submission waits before it goes.
    Submission submission(executable->device(), QueueOf(context), context.scratch);
    SUBJIT_RETURN_IF_ERROR(submission.Begin(context.completion, queued_calls_, executable));
    for (int i = 0; i < types.size(); ++i) {
      if (views[i].data != nullptr || DestinationOf(context, i) != nullptr) {
        memory.emplace_back(std::shared_ptr<std::byte>(), views[i].data);
        continue;
      }
      SUBJIT_ASSIGN_OR_RETURN(memory.emplace_back(),
                              AllocateOutput(i, views[i], submission, context));
      views[i].data = memory.back().get();
    }
    SUBJIT_RETURN_IF_ERROR(Launch(*executable, arguments, views, submission, context));

    // What `outputs` hold may be the arguments' only owners, so they change last.
    for (size_t i = 0; i < types.size(); ++i) {
      const TensorView& view = views[i];
      outputs[i] = {view.dtype, types[i].shape, Shape(view.strides.begin(), view.strides.end()),
                    std::move(memory[i]), view.device};
    }
    return absl::OkStatus();
  }

  absl::Status RunInto(std::span<const TensorView> arguments, std::span<const TensorView> outputs,
                       const CallContext& context) {
    SUBJIT_RETURN_IF_ERROR(CheckCall(arguments, outputs.size()));
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                            Ready(arguments, context));
    const std::span<const OutputType> types = executable->outputs();
    for (int i = 0; i < types.size(); ++i) {
      SUBJIT_RETURN_IF_ERROR(CheckOutput(i, outputs[i], types[i], context));
    }
    Submission submission(executable->device(), QueueOf(context), context.scratch);
    SUBJIT_RETURN_IF_ERROR(submission.Begin(context.completion, queued_calls_, executable));
    return Launch(*executable, arguments, outputs, submission, context);
  }

  absl::StatusOr<int64_t> ScratchBytes(std::span<const TensorView> arguments,
                                       const CallContext& context) {
    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, arguments.size(), body_->outputs.size()));
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                            Ready(arguments, context));
    PooledVector<TensorView, 4> views;
    SUBJIT_RETURN_IF_ERROR(PlaceGiven(*executable, arguments, context, views));
    const bool has_addresses = std::ranges::none_of(arguments, LacksData);
    if (has_addresses) executable->TakeDonated(arguments, context.donated, views);

    // An output is taken to need a temporary if that depends on an address which is not known yet.
    int64_t bytes = 0;
    const DeviceId device = IdOf(executable->device());
    for (int i = 0; i < views.size(); ++i) {
      const bool is_known = DestinationOf(context, i) != nullptr
                                ? has_addresses && views[i].data != nullptr
                                : views[i].data != nullptr || context.allocator == nullptr;
      if (is_known) continue;
      bytes += Submission::ScratchFor(ByteSize(views[i]));
      views[i] = {views[i].dtype, views[i].shape, {}, nullptr, device};
    }
    return Submission::RequestFor(bytes + executable->ScratchBytes(arguments, views));
  }

  absl::StatusOr<Warmed> Warm(std::span<const TensorView> arguments, const Target& target,
                              const CallContext& context, Fit least_fit) {
    SUBJIT_ASSIGN_OR_RETURN(const Signature signature, SignatureFor(target, arguments, context));
    SUBJIT_ASSIGN_OR_RETURN(
        const SizedProgram sized,
        programs_.Warm(signature, compile_options_, target, context.log, least_fit));
    const Program& program = sized.cached->program;
    return Warmed{program.OutputsAt(sized.values), static_cast<int>(program.steps.size())};
  }

  absl::StatusOr<Compilation> Explain(std::span<const TensorView> arguments, const Target& target,
                                      const CallContext& context, Inspection* inspection) {
    SUBJIT_ASSIGN_OR_RETURN(Signature signature, SignatureFor(target, arguments, context));
    CompileOptions options = compile_options_;
    SUBJIT_ASSIGN_OR_RETURN(
        signature,
        cached_body_.Translate(std::move(signature), options.bake_shapes, options.custom_plans));
    const ForkGuard guard;
    return Compile(compiled_body(), signature, target, options, inspection);
  }

 private:
  DeviceId DeviceOf(const CallContext& context) const {
    if (!options_.device.is_gpu()) return {};
    return {options_.device.platform, context.device_index.value_or(options_.device.index)};
  }

  Queue QueueOf(const CallContext& context) const {
    return {context.stream, context.threads != nullptr ? context.threads : &threads_,
            context.profile, context.interrupt};
  }

  // What readies a program must not be captured, so it then moves to subjit's own stream. A weight
  // may be the output of a call that is in flight.
  absl::StatusOr<CallContext> ForPreparation(CallContext context) const {
    if (!options_.device.is_gpu() || context.stream == nullptr) return context;
    SUBJIT_ASSIGN_OR_RETURN(Device* const device, OpenDevice(DeviceOf(context)));
    Streams& streams = *device->streams();
    if (!streams.IsCapturing(context.stream)) return context;
    streams.Await(nullptr);
    SUBJIT_ASSIGN_OR_RETURN(context.stream, streams.OwnStream());
    return context;
  }

  absl::StatusOr<Signature> SignatureFor(const Target& target,
                                         std::span<const TensorView> arguments,
                                         const CallContext& context) const {
    const DeviceId device = {target.platform, target.is_gpu() ? DeviceOf(context).index : 0};
    return signatures_.SignatureOf(arguments, bindings_.weights(), device, context.stream);
  }

  // An executable from a program that was readied for other sizes, or null.
  absl::StatusOr<std::shared_ptr<const Executable>> Resize(const CallKey& key,
                                                           std::span<const TensorView> arguments,
                                                           const CallContext& context) {
    if (options_.reference || options_.bake_shapes || cached_body_.computes_shapes())
      return nullptr;
    SUBJIT_ASSIGN_OR_RETURN(const SizedCall call,
                            signatures_.SizedCallOf(arguments, DeviceOf(context), context.stream));
    std::vector<int64_t> values;
    const std::shared_ptr<const ReadyProgram> ready = bindings_.FindProgram(call, values);
    if (ready == nullptr) return nullptr;
    std::shared_ptr<const Executable> executable =
        MakeCompiledExecutable(ready, arguments, std::move(values));
    bindings_.AddResized(key, *ready, executable);
    return executable;
  }

  absl::StatusOr<std::shared_ptr<const Executable>> MakeExecutable(
      Signature signature, std::span<const TensorView> arguments, const Weights& weights,
      const CallContext& context) {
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
    for (CompileOptions options = compile_options_;;) {
      SUBJIT_ASSIGN_OR_RETURN(SizedProgram sized, programs_.Get(signature, options, targets,
                                                                purpose, context.log, gpu));
      const Program& program = sized.cached->program;
      std::shared_ptr<const ReadyProgram> ready = bindings_.FindProgram(program, *device);
      const auto finish = [&] {
        if (std::ranges::any_of(program.sizes.inputs, &SizeRules::Input::is_free)) {
          bindings_.AddProgram(signatures_.SizedCallOf(signature, IdOf(*device)), weights, ready);
        }
        return MakeCompiledExecutable(ready, arguments, std::move(sized.values));
      };
      if (ready != nullptr && ready->weights == all_weights) return finish();
      absl::StatusOr<LoadedProgram> loaded =
          LoadProgram(compiled_body(), sized.cached, *device, queue, *cache_);
      if (loaded.ok()) {
        SUBJIT_ASSIGN_OR_RETURN(ready, ReadyProgram::Make(compiled_body(), *std::move(loaded),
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
  absl::Status StartInBackground(const CallKey& key, std::span<const TensorView> arguments,
                                 const CallContext& context) {
    const DeviceId id = DeviceOf(context);
    Weights weights = bindings_.weights();
    SUBJIT_ASSIGN_OR_RETURN(const CallContext preparing, ForPreparation(context));
    SUBJIT_ASSIGN_OR_RETURN(Signature signature,
                            signatures_.SignatureOf(arguments, weights, id, preparing.stream));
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
      SUBJIT_ASSIGN_OR_RETURN(
          std::shared_ptr<const Executable> executable,
          MakeExecutable(signature, views, weights,
                         {.device_index = id.index, .stream = stream, .log = log}));
      bindings_.Add(key, weights, std::move(executable));
      return absl::OkStatus();
    });
    return absl::OkStatus();
  }

  // What a CallKey does not cover.
  absl::Status CheckCall(std::span<const TensorView> arguments, size_t output_count) const {
    if (output_count != body_->outputs.size()) {
      return InvalidArgument("got ", output_count, " outputs, but the subgraph has ",
                             body_->outputs.size());
    }
    const std::span<const int> inputs = signatures_.argument_inputs();
    for (size_t i = 0; i < std::min(arguments.size(), inputs.size()); ++i) {
      if (LacksData(arguments[i])) return NoData(DescribeInput(*body_, inputs[i]));
    }
    return absl::OkStatus();
  }

  absl::Status CheckOutput(int output, const TensorView& view, const OutputType& type,
                           const CallContext& context) const {
    return CheckDestination(*body_, output, view, type.dtype, type.shape, DeviceOf(context));
  }

  // A view of each output: its destination, or one with no data on the device that it is to be on.
  absl::Status PlaceGiven(const Executable& executable, std::span<const TensorView> arguments,
                          const CallContext& context, PooledVector<TensorView, 4>& views) const {
    const bool stays =
        options_.device.is_gpu() && WantsOutputsOnDevice(arguments, context.output_place);
    const DeviceId home = stays ? IdOf(executable.device()) : DeviceId();
    const std::span<const OutputType> types = executable.outputs();
    for (int i = 0; i < types.size(); ++i) {
      if (const TensorView* const destination = DestinationOf(context, i)) {
        SUBJIT_RETURN_IF_ERROR(CheckOutput(i, views.emplace_back(*destination), types[i], context));
      } else {
        views.emplace_back(types[i].dtype, types[i].shape).device = home;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<std::byte>> AllocateOutput(int output, const TensorView& view,
                                                            Submission& submission,
                                                            const CallContext& context) const {
    absl::StatusOr<std::shared_ptr<std::byte>> memory =
        context.allocator != nullptr
            ? context.allocator->Allocate(output, view.dtype, view.shape, view.device)
            : AllocateFromPool(view, submission);
    if (!memory.ok()) return Annotate(memory.status(), DescribeOutput(*body_, output));
    if (*memory != nullptr || !LacksData(view)) return memory;
    return absl::ResourceExhaustedError(absl::StrCat(DescribeOutput(*body_, output),
                                                     ": the host's allocator gave no memory for ",
                                                     FormatType(view.dtype, view.shape)));
  }

  absl::Status Launch(const Executable& executable, std::span<const TensorView> arguments,
                      std::span<const TensorView> outputs, Submission& submission,
                      const CallContext& context) const {
    if (context.kernels_launched != nullptr) *context.kernels_launched += executable.kernel_count();
    return executable.Run(arguments, outputs, submission);
  }

  PoolLease pools_;  // First, since the rest frees memory to the pools.
  const std::shared_ptr<const Graph> body_;
  const Digest key_;
  const Options options_;
  const CompileOptions compile_options_;
  const SignatureMaker signatures_;
  const std::shared_ptr<ProgramCache> cache_;
  const CachedBody cached_body_;
  Weights own_weights_;  // Those of `cached_body_`.
  const ProgramSource programs_;
  const std::shared_ptr<QueuedCalls> queued_calls_;
  ThreadPool& threads_;
  Bindings bindings_;
  BackgroundJob background_;  // Last, since its work uses the rest.
};

absl::StatusOr<std::unique_ptr<LaunchOp>> LaunchOp::Create(const Digest& key,
                                                           const Options& options,
                                                           std::shared_ptr<const Graph> body) {
  if (body == nullptr) {
    SUBJIT_ASSIGN_OR_RETURN(body, FindSubgraph(key));
  }
  SUBJIT_ASSIGN_OR_RETURN(std::shared_ptr<ProgramCache> cache, CacheOf(options));
  return std::unique_ptr<LaunchOp>(
      new LaunchOp(std::make_unique<Impl>(key, options, std::move(body), std::move(cache))));
}

LaunchOp::LaunchOp(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
LaunchOp::~LaunchOp() = default;

const Digest& LaunchOp::key() const { return impl_->key(); }
const Graph& LaunchOp::body() const { return impl_->body(); }
const Graph& LaunchOp::compiled_body() const { return impl_->compiled_body(); }
std::span<const int> LaunchOp::argument_inputs() const {
  return impl_->signatures().argument_inputs();
}

absl::Status LaunchOp::BindConstant(int input, OwnedTensor tensor) {
  return impl_->BindConstant(input, std::move(tensor));
}

absl::Status LaunchOp::Run(std::span<const TensorView> arguments, std::span<OwnedTensor> outputs,
                           const CallContext& context) const {
  return impl_->Run(arguments, outputs, context);
}

absl::Status LaunchOp::RunInto(std::span<const TensorView> arguments,
                               std::span<const TensorView> outputs,
                               const CallContext& context) const {
  return impl_->RunInto(arguments, outputs, context);
}

absl::StatusOr<std::vector<OutputType>> LaunchOp::OutputTypes(std::span<const TensorView> arguments,
                                                              const CallContext& context) const {
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                          impl_->Ready(arguments, context));
  return std::vector(executable->outputs().begin(), executable->outputs().end());
}

absl::StatusOr<int64_t> LaunchOp::ScratchBytes(std::span<const TensorView> arguments,
                                               const CallContext& context) const {
  return impl_->ScratchBytes(arguments, context);
}

absl::StatusOr<bool> LaunchOp::Poll(std::span<const TensorView> arguments,
                                    const CallContext& context) const {
  return impl_->Poll(arguments, context);
}

absl::StatusOr<LaunchOp::Warmed> LaunchOp::Warm(std::span<const TensorView> arguments,
                                                const Target& target, const CallContext& context,
                                                Fit least_fit) const {
  return impl_->Warm(arguments, target, context, least_fit);
}

absl::StatusOr<Compilation> LaunchOp::Explain(std::span<const TensorView> arguments,
                                              const Target& target, const CallContext& context,
                                              Inspection* inspection) const {
  return impl_->Explain(arguments, target, context, inspection);
}

}  // namespace subjit
