// A subgraph made ready for one kind of call: one CallKey, and one binding of its constants.
//
// Executables are immutable, and may be run from many threads at once. The body that one is made
// with must outlive its runs. Queued work may keep the executable itself for longer.

#ifndef SUBJIT_RUNTIME_LAUNCH_EXECUTABLE_H_
#define SUBJIT_RUNTIME_LAUNCH_EXECUTABLE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/ops/signature.h"
#include "compiler/program/program.h"
#include "graph/graph.h"
#include "runtime/device/device.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/constants.h"
#include "runtime/launch/ready_program.h"
#include "runtime/launch/weight.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Submission;

class Executable {
 public:
  virtual ~Executable() = default;

  virtual Device& device() const = 0;
  virtual std::span<const OutputType> outputs() const = 0;

  // The shape of the storage that a run needs for this growing argument. Null for any other.
  virtual const Shape* StorageOf(int /*argument*/) const { return nullptr; }

  // How many kernels a run launches.
  virtual int64_t kernel_count() const = 0;

  // What it holds of the store of derived buffers.
  virtual DerivedBuffers derived_buffers() const = 0;

  // Points outputs that have no data yet at the donated arguments that they can be computed in.
  // It leaves alone an argument that overlaps anything else in the call.
  virtual void TakeDonated(std::span<const TensorView> /*arguments*/,
                           const CallContext& /*context*/,
                           std::span<TensorView> /*outputs*/) const {}

  // Requires arguments with the CallKey that it was made for, and well-formed outputs of the right
  // types, on the host or the device. They may have any layout, and overlap anything. The
  // submission is on device(). The output of a growing argument must point at its storage.
  virtual absl::Status Run(std::span<const TensorView> arguments,
                           std::span<const TensorView> outputs, Submission& submission) const = 0;

  // The sum of Submission::ScratchFor over what Run may allocate. An output on the device with no
  // data stands for new, aligned memory.
  virtual int64_t ScratchBytes(std::span<const TensorView> /*arguments*/,
                               std::span<const TensorView> /*outputs*/) const {
    return 0;
  }
};

// Runs generated code. `arguments` are those of a call of the kind that it is for, and `sizes` the
// values of the program's formulas in it.
std::shared_ptr<const Executable> MakeCompiledExecutable(std::shared_ptr<const ReadyProgram> ready,
                                                         std::span<const TensorView> arguments,
                                                         Growing growing,
                                                         std::vector<int64_t> sizes);

// Runs the reference evaluator, on the host.
absl::StatusOr<std::shared_ptr<const Executable>> MakeReferenceExecutable(const Graph& body,
                                                                          Signature signature,
                                                                          const Weights& weights);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_EXECUTABLE_H_
