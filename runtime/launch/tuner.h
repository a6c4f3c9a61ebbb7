// What a launch hands to whoever tunes it. runtime/tune has the implementation.

#ifndef SUBJIT_RUNTIME_LAUNCH_TUNER_H_
#define SUBJIT_RUNTIME_LAUNCH_TUNER_H_

#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cache/program_cache.h"
#include "runtime/device/device.h"
#include "runtime/launch/weight.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

// One call of a launch. Its arguments must not be written.
struct TunableCall {
  const Graph& body;  // As it is compiled, and so are the next three.
  const Signature& signature;
  const CompileOptions& options;
  const Weights& weights;
  std::span<const TensorView> arguments;
  std::span<const int64_t> sizes;  // As SizeRules takes them.

  const Target& target;
  Device& device;
  Queue queue;
  const LogCallback& log;

  ProgramCache& cache;
  std::shared_ptr<const CachedProgram> current;  // What the cache gives for the call.
  // Makes the cache give another.
  absl::FunctionRef<absl::Status(const std::shared_ptr<const CachedProgram>&)> replace;
};

class Tuner {
 public:
  virtual ~Tuner() = default;

  virtual absl::Status Tune(const TunableCall& call) = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_TUNER_H_
