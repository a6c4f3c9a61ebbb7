// Runs a loaded program on a host's tensors.
//
// Kernels want their arguments on the device and their outputs dense, aligned and apart from all
// else. Tensors that are so are used in place, and the rest go through temporaries. The
// exceptions are an output that lies exactly on an argument that the program lets it alias, and one
// that extends a growing argument.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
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
  CompiledExecutable(std::shared_ptr<const ReadyProgram> ready,
                     std::span<const TensorView> arguments, Growing growing,
                     std::vector<int64_t> sizes)
      : ready_(std::move(ready)),
        program_(ready_->program()),
        runner_(ready_->runner),
        device_id_(IdOf(*ready_->loaded.device)),
        first_output_base_(StepRunner::kFirstArgumentBase + arguments.size()),
        sizes_(std::move(sizes)),
        outputs_(program_.OutputsAt(sizes_)),
        arena_bytes_(program_.ArenaBytesAt(sizes_)) {
    arguments_.reserve(arguments.size());
    for (const TensorView& view : arguments) {
      const bool in_place = IsReadInPlace(view, device_id_);
      const bool is_used = runner_.Uses(StepRunner::kFirstArgumentBase + arguments_.size());
      arguments_.push_back(
          {.in_place = in_place, .is_read = in_place && is_used, .footprint = FootprintOf(view)});
    }
    AddGrowing(growing);
    for (const kernel::Alias& alias : program_.aliases) AddAlias(alias, arguments);
    output_bytes_.reserve(outputs_.size());
    for (const OutputType& type : outputs_) {
      output_bytes_.push_back(ElementCount(type.shape) * SizeOf(type.dtype));
    }
  }

  Device& device() const override { return *ready_->loaded.device; }
  std::span<const OutputType> outputs() const override { return outputs_; }
  const Shape* StorageOf(int argument) const override {
    return arguments_[argument].grows_into ? &arguments_[argument].storage : nullptr;
  }
  int64_t kernel_count() const override { return program_.LaunchesAt(sizes_); }
  DerivedBuffers derived_buffers() const override { return ready_->constants.buffers; }

  void TakeDonated(std::span<const TensorView> arguments, const CallContext& context,
                   std::span<TensorView> outputs) const override {
    const std::span<const int> donated = context.donated;
    PooledVector<bool, 64> is_free(arguments.size());
    WrittenRanges offered;
    for (const int i : donated) {
      if (arguments_[i].aliases.empty() || std::exchange(is_free[i], true)) continue;
      offered.Add({arguments[i].data, arguments_[i].footprint}, i);
    }
    const auto keep = [&](size_t argument) { is_free[argument] = false; };
    offered.Seal(keep);
    for (const ByteRange range : ready_->weight_ranges) offered.Meet(range, keep);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].device != device_id_) continue;
      offered.Meet({arguments[i].data, arguments_[i].footprint}, [&](size_t argument) {
        if (argument != i) keep(argument);
      });
    }
    for (const TensorView& view : outputs) {
      if (view.data == nullptr || view.device != device_id_) continue;
      offered.Meet({view.data, FootprintOf(view)}, keep);
    }
    PooledVector<int, 64> heirs(arguments.size(), -1);
    for (size_t i = 0; i < context.heirs.size(); ++i) heirs[donated[i]] = context.heirs[i];
    const auto take = [&](size_t argument, size_t position) {
      TensorView& output = outputs[position];
      if (heirs[argument] >= 0 && heirs[argument] != position) return;
      if (!is_free[argument] || output.data != nullptr || output.device != device_id_) return;
      if (!IsAlignedAsOutput(arguments[argument].data, output.dtype)) return;
      output.data = arguments[argument].data;
      keep(argument);
    };
    // These come first, since each saves a copy as well.
    for (const Start& start : starts_) {
      if (!start.weight) take(start.argument, start.output);
    }
    for (const int i : donated) {
      for (const size_t output : arguments_[i].aliases) take(i, output);
    }
  }

  absl::Status Run(std::span<const TensorView> arguments, std::span<const TensorView> outputs,
                   Submission& submission) const override {
    PooledArray<std::byte*> table(first_output_base_ + outputs.size());
    const Bases bases(table);
    bases[StepRunner::kZeroBase] = nullptr;
    SUBJIT_RETURN_IF_ERROR(PlaceOutputs(arguments, outputs, submission, bases));
    if (runner_.Uses(StepRunner::kArenaBase)) {
      SUBJIT_ASSIGN_OR_RETURN(bases[StepRunner::kArenaBase], submission.Allocate(arena_bytes_));
    }
    SUBJIT_RETURN_IF_ERROR(PlaceArguments(arguments, submission, bases));
    for (const Start& start : starts_) {
      const TensorView from = start.weight ? *start.weight : arguments[start.argument];
      std::byte* const place = bases[first_output_base_ + start.output];
      if (place == from.data && from.device == device_id_) continue;
      SUBJIT_RETURN_IF_ERROR(submission.Copy(from, DenseAt(place, from)));
    }
    if (runner_.Uses(StepRunner::kStatusBase)) {
      SUBJIT_ASSIGN_OR_RETURN(bases[StepRunner::kStatusBase], submission.StatusWord());
    }
    SUBJIT_RETURN_IF_ERROR(runner_.Run(bases, submission.queue(), sizes_));

    for (size_t i = 0; i < outputs.size(); ++i) {
      std::byte* const written = bases[first_output_base_ + i];
      if (written == outputs[i].data && outputs[i].device == device_id_) continue;
      SUBJIT_RETURN_IF_ERROR(submission.Copy(DenseAt(written, outputs[i]), outputs[i]));
    }
    return submission.Finish(ready_->body);
  }

  int64_t ScratchBytes(std::span<const TensorView> arguments,
                       std::span<const TensorView> outputs) const override {
    PooledArray<std::byte*> places(outputs.size());
    FindOutputsInPlace(arguments, outputs, places);
    int64_t bytes = ScratchBesidesOutputs(arguments);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool is_new = outputs[i].data == nullptr && outputs[i].device == device_id_;
      if (places[i] == nullptr && !is_new) bytes += Submission::ScratchFor(output_bytes_[i]);
    }
    return bytes;
  }

 private:
  using Bases = StepRunner::Bases;

  struct Argument {
    bool in_place = false;
    bool is_read = false;  // Where it lies, once the writing of outputs has begun.
    Footprint footprint;
    std::vector<size_t> aliases;    // The outputs that may lie exactly on it.
    std::optional<int> grows_into;  // An output.
    Shape storage;
  };

  // An output that the steps only update, with the argument or the weight that it starts as.
  struct Start {
    size_t output = 0;
    size_t argument = 0;
    std::optional<TensorView> weight;  // On the device.
  };

  // The program gives the storage's shape for such an output, and its own in a further one.
  void AddGrowing(Growing growing) {
    for (const GrowingArgument& each : growing)
      arguments_[each.argument].grows_into = each.growth.output;
    const size_t count = outputs_.size() - growing.size();
    size_t further = count;
    for (Argument& argument : arguments_) {
      if (!argument.grows_into) continue;
      argument.is_read = false;
      argument.storage =
          std::exchange(outputs_[*argument.grows_into].shape, std::move(outputs_[further++].shape));
      outputs_[*argument.grows_into].shape.pop_back();
    }
    outputs_.resize(count);
  }

  void AddAlias(const kernel::Alias& alias, std::span<const TensorView> views) {
    const size_t output = alias.output;
    if (const Weight* weight = ready_->weights[alias.argument].get()) {
      if (!alias.starts_as_argument) return;
      TensorView view = ViewOf(weight->tensor);
      if (!IsReadInPlace(view, device_id_))
        view = DenseAt(ready_->constants.inputs[alias.argument], view);
      starts_.push_back({.output = output, .weight = view});
      return;
    }
    const size_t i = ready_->argument_of_input[alias.argument];
    Argument& argument = arguments_[i];
    if (argument.grows_into) return;
    if (alias.starts_as_argument) {
      starts_.push_back({.output = output, .argument = i});
      argument.is_read = views[i].device == device_id_;
    }
    // Starting as one argument, an output would wipe out any other that it lay on.
    const bool starts_as_other = std::ranges::any_of(program_.aliases, [&](const auto& other) {
      return other.output == alias.output && other.argument != alias.argument &&
             other.starts_as_argument;
    });
    if (argument.in_place && IsDense(views[i]) && argument.footprint.bytes > 0 &&
        !starts_as_other) {
      argument.aliases.push_back(output);
    }
  }

  bool IsAlignedAsOutput(const std::byte* data, DType dtype) const {
    return IsAligned(data, device_id_.is_gpu() ? kVectorAlignment : SizeOf(dtype));
  }

  TensorView DenseAt(std::byte* data, const TensorView& like) const {
    return {like.dtype, like.shape, {}, data, device_id_};
  }

  absl::Status PlaceArguments(std::span<const TensorView> views, Submission& submission,
                              Bases bases) const {
    for (size_t i = 0; i < views.size(); ++i) {
      const Argument& argument = arguments_[i];
      std::byte*& base = bases[StepRunner::kFirstArgumentBase + i];
      if (!runner_.Uses(StepRunner::kFirstArgumentBase + i)) continue;
      if (argument.grows_into) {
        base = bases[first_output_base_ + *argument.grows_into];
      } else if (argument.in_place) {
        base = views[i].data + argument.footprint.offset;
      } else {
        SUBJIT_ASSIGN_OR_RETURN(base, submission.Allocate(ByteSize(views[i])));
        SUBJIT_RETURN_IF_ERROR(submission.Copy(views[i], DenseAt(base, views[i])));
      }
    }
    return absl::OkStatus();
  }

  int64_t ScratchBesidesOutputs(std::span<const TensorView> arguments) const {
    int64_t bytes = 0;
    const auto add = [&](size_t base, int64_t size) {
      if (runner_.Uses(base)) bytes += Submission::ScratchFor(size);
    };
    add(StepRunner::kStatusBase, sizeof(IndexFault));
    add(StepRunner::kArenaBase, arena_bytes_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!arguments_[i].in_place) add(StepRunner::kFirstArgumentBase + i, ByteSize(arguments[i]));
    }
    return bytes;
  }

  // It makes a call's first allocation, so it first says how much all of them come to.
  absl::Status PlaceOutputs(std::span<const TensorView> arguments,
                            std::span<const TensorView> views, Submission& submission,
                            Bases bases) const {
    const std::span<std::byte*> places = bases.subspan(first_output_base_);
    FindOutputsInPlace(arguments, views, places);
    if (submission.has_host_scratch()) {
      int64_t total = ScratchBesidesOutputs(arguments);
      for (size_t i = 0; i < views.size(); ++i) {
        if (places[i] == nullptr) total += Submission::ScratchFor(output_bytes_[i]);
      }
      submission.ExpectScratch(Submission::RequestFor(total));
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (places[i] != nullptr) continue;
      SUBJIT_RETURN_IF_ERROR(submission.ExpectCopyTo(views[i]));
      SUBJIT_ASSIGN_OR_RETURN(places[i], submission.Allocate(ByteSize(views[i])));
    }
    return absl::OkStatus();
  }

  // The place of an output that needs a temporary is null.
  void FindOutputsInPlace(std::span<const TensorView> arguments, std::span<const TensorView> views,
                          std::span<std::byte*> places) const {
    WrittenRanges written;
    for (size_t i = 0; i < views.size(); ++i) {
      const TensorView& view = views[i];
      places[i] = nullptr;
      if (view.device != device_id_ || view.data == nullptr) continue;
      const bool is_dense = view.strides.empty() || IsDense(view);
      written.Add({view.data, is_dense ? Footprint{0, output_bytes_[i]} : FootprintOf(view)}, i);
      if (is_dense && IsAlignedAsOutput(view.data, view.dtype)) places[i] = view.data;
    }
    const auto stage = [&](size_t output) { places[output] = nullptr; };
    written.Seal(stage);
    for (const ByteRange range : ready_->weight_ranges) written.Meet(range, stage);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Argument& argument = arguments_[i];
      if (!argument.is_read) continue;
      written.Meet({arguments[i].data, argument.footprint}, [&](size_t output) {
        const bool is_alias =
            places[output] == arguments[i].data && std::ranges::count(argument.aliases, output) > 0;
        if (!is_alias) stage(output);
      });
    }
  }

  const std::shared_ptr<const ReadyProgram> ready_;
  const Program& program_;
  const StepRunner& runner_;
  const DeviceId device_id_;
  const size_t first_output_base_;
  const std::vector<int64_t> sizes_;
  std::vector<OutputType> outputs_;
  const int64_t arena_bytes_;

  std::vector<Argument> arguments_;
  std::vector<Start> starts_;
  std::vector<int64_t> output_bytes_;
};

}  // namespace

std::shared_ptr<const Executable> MakeCompiledExecutable(std::shared_ptr<const ReadyProgram> ready,
                                                         std::span<const TensorView> arguments,
                                                         Growing growing,
                                                         std::vector<int64_t> sizes) {
  return std::make_shared<const CompiledExecutable>(std::move(ready), arguments, growing,
                                                    std::move(sizes));
}

}  // namespace subjit
