// Runs a loaded program on a host's tensors.
//
// Kernels want their arguments on the device and their outputs dense, aligned and apart from all
// else. Tensors that are so are used in place, and the rest go through temporaries.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/registry/devices.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/step_runner.h"
#include "runtime/launch/submission.h"
#include "runtime/launch/written_ranges.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {
namespace {

class CompiledExecutable final : public Executable {
 public:
  CompiledExecutable(const Graph& body, LoadedProgram loaded, std::span<const TensorView> arguments,
                     Weights weights, Constants constants)
      : body_(body),
        loaded_(std::move(loaded)),
        program_(*loaded_.program),
        device_id_(IdOf(*loaded_.device)),
        weights_(std::move(weights)),
        constants_(std::move(constants)),
        runner_(body, loaded_, weights_, constants_),
        first_output_base_(StepRunner::kFirstArgumentBase + arguments.size()) {
    for (const TensorView& view : arguments) {
      arguments_.push_back(
          {.in_place = IsReadInPlace(view, device_id_), .footprint = FootprintOf(view)});
    }
    for (size_t input = 0; input < weights_.size(); ++input) {
      if (constants_.inputs[input] == nullptr) continue;
      const TensorView view = ViewOf(weights_[input]->tensor);
      if (IsReadInPlace(view, device_id_))
        weight_ranges_.emplace_back(view.data, FootprintOf(view));
    }
    for (const OutputType& type : program_.outputs) {
      output_bytes_.push_back(ElementCount(type.shape) * SizeOf(type.dtype));
    }
  }

  Device& device() const override { return *loaded_.device; }
  std::span<const OutputType> outputs() const override { return program_.outputs; }
  int kernel_count() const override { return static_cast<int>(program_.steps.size()); }
  DerivedBuffers derived_buffers() const override { return constants_.buffers; }

  absl::Status Run(std::span<const TensorView> arguments, std::span<const TensorView> outputs,
                   const Queue& queue) const override {
    Submission submission(device(), queue);
    PooledArray<std::byte*> table(first_output_base_ + outputs.size());
    const Bases bases(table);
    bases[StepRunner::kZeroBase] = nullptr;
    if (runner_.Uses(StepRunner::kArenaBase)) {
      SUBJIT_ASSIGN_OR_RETURN(bases[StepRunner::kArenaBase],
                              submission.Allocate(program_.arena_bytes));
    }
    if (runner_.Uses(StepRunner::kStatusBase)) {
      SUBJIT_ASSIGN_OR_RETURN(bases[StepRunner::kStatusBase], submission.StatusWord());
    }
    SUBJIT_RETURN_IF_ERROR(PlaceArguments(arguments, submission, bases));
    SUBJIT_RETURN_IF_ERROR(PlaceOutputs(arguments, outputs, submission, bases));
    SUBJIT_RETURN_IF_ERROR(runner_.Run(bases, queue));

    for (size_t i = 0; i < outputs.size(); ++i) {
      std::byte* const written = bases[first_output_base_ + i];
      if (written == outputs[i].data && outputs[i].device == device_id_) continue;
      SUBJIT_RETURN_IF_ERROR(submission.Copy(DenseAt(written, outputs[i]), outputs[i]));
    }
    return submission.Finish(body_);
  }

 private:
  using Bases = StepRunner::Bases;

  struct Argument {
    bool in_place = false;
    Footprint footprint;
  };

  TensorView DenseAt(std::byte* data, const TensorView& like) const {
    return {like.dtype, like.shape, {}, data, device_id_};
  }

  absl::Status PlaceArguments(std::span<const TensorView> views, Submission& submission,
                              Bases bases) const {
    for (size_t i = 0; i < views.size(); ++i) {
      const Argument& argument = arguments_[i];
      std::byte*& base = bases[StepRunner::kFirstArgumentBase + i];
      if (!runner_.Uses(StepRunner::kFirstArgumentBase + i)) continue;
      if (argument.in_place) {
        base = views[i].data + argument.footprint.offset;
      } else {
        SUBJIT_ASSIGN_OR_RETURN(base, submission.Allocate(ByteSize(views[i])));
        SUBJIT_RETURN_IF_ERROR(submission.Copy(views[i], DenseAt(base, views[i])));
      }
    }
    return absl::OkStatus();
  }

  absl::Status PlaceOutputs(std::span<const TensorView> arguments,
                            std::span<const TensorView> views, Submission& submission,
                            Bases bases) const {
    const std::span<std::byte*> places = bases.subspan(first_output_base_);
    WrittenRanges written;
    for (size_t i = 0; i < views.size(); ++i) {
      const TensorView& view = views[i];
      places[i] = nullptr;
      if (view.device != device_id_) continue;
      const bool is_dense = view.strides.empty() || IsDense(view);
      written.Add({view.data, is_dense ? Footprint{0, output_bytes_[i]} : FootprintOf(view)}, i);
      const int alignment = device_id_.is_gpu() ? kVectorAlignment : SizeOf(view.dtype);
      if (is_dense && IsAligned(view.data, alignment)) places[i] = view.data;
    }
    const auto stage = [&](size_t output) { places[output] = nullptr; };
    written.Seal(stage);
    for (const ByteRange range : weight_ranges_) written.Meet(range, stage);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Argument& argument = arguments_[i];
      if (!runner_.Uses(StepRunner::kFirstArgumentBase + i) || !argument.in_place) continue;
      written.Meet({arguments[i].data, argument.footprint}, stage);
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (places[i] != nullptr) continue;
      SUBJIT_ASSIGN_OR_RETURN(places[i], submission.Allocate(ByteSize(views[i])));
    }
    return absl::OkStatus();
  }

  const Graph& body_;
  const LoadedProgram loaded_;
  const Program& program_;
  const DeviceId device_id_;
  const Weights weights_;
  const Constants constants_;
  const StepRunner runner_;
  const size_t first_output_base_;

  std::vector<Argument> arguments_;
  std::vector<ByteRange> weight_ranges_;
  std::vector<int64_t> output_bytes_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Executable>> MakeCompiledExecutable(
    const Graph& body, LoadedProgram loaded, std::span<const TensorView> arguments, Weights weights,
    const Queue& queue) {
  SUBJIT_ASSIGN_OR_RETURN(Constants constants, PrepareConstants(loaded, weights, body, queue));
  return std::make_shared<const CompiledExecutable>(body, std::move(loaded), arguments,
                                                    std::move(weights), std::move(constants));
}

}  // namespace subjit
