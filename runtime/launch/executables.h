// The half of a launch op that finds the executable for a call: among those that it has, from a
// program that was readied for other sizes, or through the cache. LaunchOp describes the methods.

#ifndef SUBJIT_RUNTIME_LAUNCH_EXECUTABLES_H_
#define SUBJIT_RUNTIME_LAUNCH_EXECUTABLES_H_

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/device/pool_lease.h"
#include "runtime/launch/background_job.h"
#include "runtime/launch/bindings.h"
#include "runtime/launch/cached_body.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/launch_op.h"
#include "runtime/launch/program_source.h"
#include "runtime/launch/signatures.h"

namespace subjit {

absl::Status NoData(const std::string& what);

class Executables {
 public:
  Executables(const Digest& key, const Options& options, std::shared_ptr<const Graph> body,
              std::shared_ptr<ProgramCache> cache);

  const Graph& body() const { return *body_; }
  const Graph& compiled_body() const { return cached_body_.graph(); }
  std::span<const int> argument_inputs() const { return signatures_.argument_inputs(); }

  bool may_compile() const { return options_.compile_mode != CompileMode::kNever; }

  DeviceId DeviceOf(const CallContext& context) const {
    if (!options_.device.is_gpu()) return {};
    return {options_.device.platform, context.device_index.value_or(options_.device.index)};
  }

  Queue QueueOf(const CallContext& context) const {
    return {context.stream,        context.threads != nullptr ? context.threads : &threads_,
            context.profile,       context.interrupt,
            /*is_captured=*/false, context.peers};
  }

  absl::Status BindConstant(int input, OwnedTensor tensor);
  absl::StatusOr<std::shared_ptr<const Executable>> Ready(std::span<const TensorView> arguments,
                                                          const CallContext& context);
  absl::StatusOr<bool> Poll(std::span<const TensorView> arguments, const CallContext& context);
  absl::StatusOr<LaunchOp::Warmed> Warm(std::span<const TensorView> arguments, const Target& target,
                                        const CallContext& context, Fit least_fit,
                                        std::span<const FixedAxes> fixed);
  absl::Status Tune(std::span<const TensorView> arguments, const CallContext& context);
  absl::StatusOr<Compilation> Explain(std::span<const TensorView> arguments, const Target& target,
                                      const CallContext& context, Inspection* inspection);
  absl::StatusOr<Signature> SignatureFor(const Target& target,
                                         std::span<const TensorView> arguments,
                                         const CallContext& context) const;

  const Options& options() const { return options_; }
  Weights weights() const { return bindings_.weights(); }

 private:
  absl::StatusOr<CallContext> ForPreparation(CallContext context) const;
  absl::StatusOr<std::shared_ptr<const Executable>> Resize(const CallKey& key,
                                                           std::span<const TensorView> arguments,
                                                           const CallContext& context);
  // `options` lose the libraries and the matrix units that the device turns out to lack.
  absl::StatusOr<std::shared_ptr<const Executable>> MakeExecutable(
      Signature signature, std::span<const TensorView> arguments, const Weights& weights,
      const CallContext& context, CompileOptions& options);
  absl::Status StartInBackground(const CallKey& key, std::span<const TensorView> arguments,
                                 const CallContext& context);

  PoolLease pools_;  // First, since the rest frees memory to the pools.
  const std::shared_ptr<const Graph> body_;
  const Options options_;
  const CompileOptions compile_options_;
  const SignatureMaker signatures_;
  const std::shared_ptr<ProgramCache> cache_;
  const CachedBody cached_body_;
  Weights own_weights_;  // Those of `cached_body_`.
  const ProgramSource programs_;
  ThreadPool& threads_;
  Bindings bindings_;
  BackgroundJob background_;  // Last, since its work uses the rest.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_EXECUTABLES_H_
