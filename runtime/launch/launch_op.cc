#include "runtime/launch/launch_op.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "cache/subgraph_registry.h"
#include "passes/compilation_key.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/device_buffer.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/destinations.h"
#include "runtime/launch/executables.h"
#include "runtime/launch/queued_calls.h"
#include "runtime/launch/submission.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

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

}  // namespace

class LaunchOp::Impl {
 public:
  Impl(const Digest& key, const Options& options, std::shared_ptr<const Graph> body,
       std::shared_ptr<ProgramCache> cache)
      : key_(key),
        executables_(key, options, std::move(body), std::move(cache)),
        body_(executables_.body()),
        queued_calls_(std::make_shared<QueuedCalls>(executables_.compiled_body())) {}

  ~Impl() { queued_calls_->Await(); }

  const Digest& key() const { return key_; }
  Executables& executables() { return executables_; }

  absl::Status Run(std::span<const TensorView> arguments, std::span<OwnedTensor> outputs,
                   const CallContext& context) {
    SUBJIT_RETURN_IF_ERROR(CheckCall(arguments, outputs.size()));
    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, arguments.size(), outputs.size()));
    absl::StatusOr<std::shared_ptr<const Executable>> ready =
        executables_.Ready(arguments, context);
    if (!ready.ok()) return RunWithoutGrowing(arguments, outputs, context, ready.status());
    const std::shared_ptr<const Executable> executable = *std::move(ready);
    PooledVector<TensorView, 4> views;
    SUBJIT_RETURN_IF_ERROR(PlaceGiven(*executable, arguments, context, views));
    if (!context.donated.empty()) executable->TakeDonated(arguments, context, views);

    const std::span<const OutputType> types = executable->outputs();
    // A failed submission waits before these go.
    PooledVector<std::shared_ptr<std::byte>, 4> memory;
    PooledVector<std::shared_ptr<std::byte>, 1> outgrown;
    Submission submission(executable->device(), executables_.QueueOf(context), context.scratch);
    SUBJIT_RETURN_IF_ERROR(submission.Begin(context, queued_calls_, executable));
    for (const auto& [argument, growth, storage] : context.growing) {
      if (const Shape& wanted = *executable->StorageOf(argument); storage->shape != wanted) {
        SUBJIT_ASSIGN_OR_RETURN(
            outgrown.emplace_back(),
            MoveStorage(*storage, arguments[argument].shape, wanted, submission));
        // A CPU has made its copy, and need not hold both.
        if (!storage->device.is_gpu()) outgrown.clear();
      }
      views[growth.output].data = storage->data.get();
      views[growth.output].device = storage->device;
    }
    for (int i = 0; i < types.size(); ++i) {
      if (views[i].data != nullptr || DestinationOf(context, i) != nullptr) {
        memory.emplace_back(std::shared_ptr<std::byte>(), views[i].data);
        continue;
      }
      SUBJIT_ASSIGN_OR_RETURN(memory.emplace_back(),
                              AllocateOutput(i, views[i], submission, context));
      views[i].data = memory.back().get();
    }
    if (context.allocator != nullptr || !context.destinations.empty())
      SUBJIT_RETURN_IF_ERROR(CheckApart(body_, views));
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
                            executables_.Ready(arguments, context));
    const std::span<const OutputType> types = executable->outputs();
    for (int i = 0; i < types.size(); ++i) {
      SUBJIT_RETURN_IF_ERROR(CheckOutput(i, outputs[i], types[i], context));
    }
    SUBJIT_RETURN_IF_ERROR(CheckApart(body_, outputs));
    Submission submission(executable->device(), executables_.QueueOf(context), context.scratch);
    SUBJIT_RETURN_IF_ERROR(submission.Begin(context, queued_calls_, executable));
    return Launch(*executable, arguments, outputs, submission, context);
  }

  absl::StatusOr<int64_t> ScratchBytes(std::span<const TensorView> arguments,
                                       const CallContext& context) {
    SUBJIT_RETURN_IF_ERROR(CheckPlaces(context, arguments.size(), body_.outputs.size()));
    SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                            executables_.Ready(arguments, context));
    PooledVector<TensorView, 4> views;
    SUBJIT_RETURN_IF_ERROR(PlaceGiven(*executable, arguments, context, views));
    const bool has_addresses = std::ranges::none_of(arguments, LacksData);
    if (has_addresses) executable->TakeDonated(arguments, context, views);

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

  // What a CallKey does not cover.
  absl::Status CheckCall(std::span<const TensorView> arguments, size_t output_count) const {
    if (output_count != body_.outputs.size()) {
      return InvalidArgument("got ", output_count, " outputs, but the subgraph has ",
                             body_.outputs.size());
    }
    const std::span<const int> inputs = executables_.argument_inputs();
    for (size_t i = 0; i < std::min(arguments.size(), inputs.size()); ++i) {
      if (LacksData(arguments[i])) return NoData(DescribeInput(body_, inputs[i]));
    }
    return absl::OkStatus();
  }

 private:
  // A cache may have been warmed with no program that grows these arguments in place. Then the
  // plain one copies them. Any other `failure` to ready the call is returned.
  absl::Status RunWithoutGrowing(std::span<const TensorView> arguments,
                                 std::span<OwnedTensor> outputs, const CallContext& context,
                                 const absl::Status& failure) {
    if (context.growing.empty() || executables_.may_compile() ||
        !absl::IsFailedPrecondition(failure))
      return failure;
    std::vector<TensorView> dense(arguments.begin(), arguments.end());
    for (const auto& [argument, growth, storage] : context.growing) {
      const OwnedTensor part = PartOf(*storage, dense[argument].shape);
      if (part.shape == storage->shape) continue;
      SUBJIT_ASSIGN_OR_RETURN(OwnedTensor copy,
                              AllocateTensor(part.dtype, part.shape, part.device));
      SUBJIT_RETURN_IF_ERROR(CopyTensor(ViewOf(part), ViewOf(copy), context.stream));
      dense[argument].data = copy.data.get();
      *storage = std::move(copy);
    }
    CallContext plain = context;
    plain.growing = {};
    SUBJIT_RETURN_IF_ERROR(Run(dense, outputs, plain));
    if (context.log && !has_warned_of_copies_.exchange(true)) {
      context.log(LogLevel::kWarning,
                  absl::StrCat("each step copies the state, which could grow in place: ",
                               failure.message()));
    }
    return absl::OkStatus();
  }

  absl::Status CheckOutput(int output, const TensorView& view, const OutputType& type,
                           const CallContext& context) const {
    return CheckDestination(body_, output, view, type.dtype, type.shape,
                            executables_.DeviceOf(context));
  }

  // A view of each output: its destination, or one with no data on the device that it is to be on.
  absl::Status PlaceGiven(const Executable& executable, std::span<const TensorView> arguments,
                          const CallContext& context, PooledVector<TensorView, 4>& views) const {
    const bool stays = executables_.DeviceOf(context).is_gpu() &&
                       WantsOutputsOnDevice(arguments, context.output_place);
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
    if (!memory.ok()) return Annotate(memory.status(), DescribeOutput(body_, output));
    if (*memory != nullptr || !LacksData(view)) return memory;
    return absl::ResourceExhaustedError(absl::StrCat(DescribeOutput(body_, output),
                                                     ": the host's allocator gave no memory for ",
                                                     FormatType(view.dtype, view.shape)));
  }

  absl::Status Launch(const Executable& executable, std::span<const TensorView> arguments,
                      std::span<const TensorView> outputs, Submission& submission,
                      const CallContext& context) const {
    if (context.kernels_launched != nullptr) *context.kernels_launched += executable.kernel_count();
    return executable.Run(arguments, outputs, submission);
  }

  const Digest key_;
  Executables executables_;
  const Graph& body_;
  const std::shared_ptr<QueuedCalls> queued_calls_;
  std::atomic<bool> has_warned_of_copies_ = false;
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
const Options& LaunchOp::options() const { return impl_->executables().options(); }
const Graph& LaunchOp::body() const { return impl_->executables().body(); }
const Graph& LaunchOp::compiled_body() const { return impl_->executables().compiled_body(); }
std::span<const int> LaunchOp::argument_inputs() const {
  return impl_->executables().argument_inputs();
}

absl::Status LaunchOp::BindConstant(int input, OwnedTensor tensor) {
  return impl_->executables().BindConstant(input, std::move(tensor));
}

absl::Status LaunchOp::Run(std::span<const TensorView> arguments, std::span<OwnedTensor> outputs,
                           const CallContext& context) const {
  if (context.tuner != nullptr) SUBJIT_RETURN_IF_ERROR(Tune(arguments, context));
  const absl::Status status = impl_->Run(arguments, outputs, context);
  if (context.peers == nullptr || !absl::IsAborted(status)) return status;
  // The ranks' caches gave programs that were planned for other sizes, and that share out the work
  // differently. Those for these very sizes do not.
  CallContext exact = context;
  exact.bakes_shapes = true;
  const absl::Status again = impl_->Run(arguments, outputs, exact);
  return absl::IsAborted(again) ? absl::FailedPreconditionError(again.message()) : again;
}

absl::Status LaunchOp::RunInto(std::span<const TensorView> arguments,
                               std::span<const TensorView> outputs,
                               const CallContext& context) const {
  return impl_->RunInto(arguments, outputs, context);
}

absl::Status LaunchOp::Tune(std::span<const TensorView> arguments,
                            const CallContext& context) const {
  SUBJIT_RETURN_IF_ERROR(impl_->CheckCall(arguments, body().outputs.size()));
  return impl_->executables().Tune(arguments, context);
}

absl::StatusOr<std::vector<OutputType>> LaunchOp::OutputTypes(std::span<const TensorView> arguments,
                                                              const CallContext& context) const {
  SUBJIT_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> executable,
                          impl_->executables().Ready(arguments, context));
  return std::vector(executable->outputs().begin(), executable->outputs().end());
}

absl::StatusOr<int64_t> LaunchOp::ScratchBytes(std::span<const TensorView> arguments,
                                               const CallContext& context) const {
  return impl_->ScratchBytes(arguments, context);
}

absl::StatusOr<bool> LaunchOp::Poll(std::span<const TensorView> arguments,
                                    const CallContext& context) const {
  return impl_->executables().Poll(arguments, context);
}

absl::StatusOr<LaunchOp::Warmed> LaunchOp::Warm(std::span<const TensorView> arguments,
                                                const Target& target, const CallContext& context,
                                                Fit least_fit,
                                                std::span<const FixedAxes> fixed) const {
  return impl_->executables().Warm(arguments, target, context, least_fit, fixed);
}

absl::StatusOr<Signature> LaunchOp::SignatureOf(std::span<const TensorView> arguments,
                                                const CallContext& context) const {
  const Target platform = {.platform = options().device.platform};
  return impl_->executables().SignatureFor(platform, arguments, context);
}

absl::StatusOr<std::unique_ptr<LaunchOp>> LaunchOp::WithBody(Graph body) const {
  const auto shared = std::make_shared<const Graph>(std::move(body));
  SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op,
                          Create(CompilationKey(*shared), options(), shared));
  for (int input = 0;
       const std::shared_ptr<const Weight>& weight : impl_->executables().weights()) {
    if (weight != nullptr) SUBJIT_RETURN_IF_ERROR(op->BindConstant(input, weight->tensor));
    ++input;
  }
  return op;
}

absl::StatusOr<Compilation> LaunchOp::Explain(std::span<const TensorView> arguments,
                                              const Target& target, const CallContext& context,
                                              Inspection* inspection) const {
  return impl_->executables().Explain(arguments, target, context, inspection);
}

}  // namespace subjit
