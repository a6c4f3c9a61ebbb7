// Runs whole programs on one call's arguments, as a launch would. They all get the same addresses
// for their scratch memory and their outputs, so that only their kernels differ.

#ifndef SUBJIT_RUNTIME_TUNE_TEST_BENCH_H_
#define SUBJIT_RUNTIME_TUNE_TEST_BENCH_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/device/device_buffer.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/tuner.h"

namespace subjit {

struct Trial {
  std::shared_ptr<const CachedProgram> code;
  std::shared_ptr<const Executable> executable;
};

struct StepTime {
  std::vector<int> sources;
  double seconds = 0;
};

// Tests override what it measures. An `interrupt` may be null.
class TestBench : private ScratchAllocator {
 public:
  explicit TestBench(const TunableCall& call) : call_(call) {}

  absl::StatusOr<Trial> Load(const std::shared_ptr<const CachedProgram>& code);

  // Of one run, until the device is done. From the second on, a GPU replays it as a graph.
  virtual absl::StatusOr<double> Time(const Trial& trial, Interrupt* interrupt);

  // Per step, its least time in a few runs that wait for each. So a kernel finds the caches as the
  // ones before it leave them, but overlaps with none, and a GPU's has the latency of a launch.
  virtual absl::StatusOr<std::vector<StepTime>> TimeSteps(const Trial& trial, Interrupt* interrupt);

  // On the host. No earlier run shows through where this one fails to write.
  virtual absl::StatusOr<std::vector<Tensor>> Outputs(const Trial& trial);

 private:
  absl::StatusOr<std::byte*> AllocateScratch(int64_t bytes, DeviceId device) override;
  absl::Status PlaceTensors(const Executable& executable);
  absl::Status PlaceArguments();
  absl::Status Run(const Trial& trial, Interrupt* interrupt, Profile* profile = nullptr);
  absl::Status Poison(std::byte* memory, int64_t bytes) const;

  const TunableCall& call_;
  std::unique_ptr<ProgramCache> loaded_code_;  // It goes with the bench.
  std::vector<OwnedTensor> owned_;             // Copies of arguments.
  std::vector<OwnedTensor> results_;
  std::vector<TensorView> arguments_;
  std::vector<TensorView> outputs_;
  DeviceBuffer scratch_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TUNE_TEST_BENCH_H_
