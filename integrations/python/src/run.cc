#include "run.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "outputs.h"
#include "text.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;

nb::object Helper(const char* name) { return nb::module_::import_("subjit._arrays").attr(name); }

bool IsEmpty(const DLTensor& tensor) {
  return std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0;
}

void MarkWritten(nb::handle result, const std::shared_ptr<QueuedRun>& run) {
  if (Array* own = AsArray(result)) {
    own->run = run;
  } else if (nb::isinstance<nb::list>(result)) {
    for (const nb::handle element : result) MarkWritten(element, run);
  }
}

}  // namespace

Names::Names(const char* role, GraphView graph, std::span<const ValueId> values) : role_(role) {
  for (const ValueId id : values) {
    const nb::str name = Decode(graph.value(id).name);
    positions_[name] = names_.size();
    names_.push_back(name);
  }
}

int32_t Names::Find(nb::handle name) const {
  if (!positions_.contains(name)) Helper("refuse_name")(role_, name, nb::list(positions_));
  return nb::cast<int32_t>(positions_[name]);
}

WrittenArrays::WrittenArrays(const Interface& interface, nb::handle arrays,
                             const RunOptions& options, Inputs& inputs)
    : inputs_(inputs) {
  if (options.donate.is_none()) {
    interface.reader.Read(arrays, inputs);
  } else {
    ReadDonating(interface, arrays, options.donate);
  }
  if (!options.out.is_none()) ReadDestinations(interface, options.out);
}

void WrittenArrays::ReadDonating(const Interface& interface, nb::handle arrays, nb::handle donate) {
  if (nb::isinstance<nb::str>(donate)) {
    throw nb::type_error("donate is a list of the names of inputs, not one name");
  }
  for (const nb::handle name : donate) donated_.push_back(interface.inputs.Find(name));
  const InputReader& reader = interface.reader;
  const nb::dict by_name = reader.ByName(arrays);
  for (size_t i = 0; i < interface.inputs.size(); ++i) {
    const nb::handle name = interface.inputs[i];
    nb::object array = reader.Find(by_name, name);
    const bool is_donated = std::ranges::count(donated_, static_cast<int32_t>(i)) > 0;
    reader.Append(name, array, inputs_, is_donated ? Use::kDonation : Use::kInput);
    if (is_donated) donors_.push_back({std::move(array), i});
  }
}

void WrittenArrays::ReadDestinations(const Interface& interface, nb::handle out) {
  if (!nb::hasattr(out, "keys")) {
    throw nb::type_error("out is a mapping from the names of outputs to arrays");
  }
  targets_.resize(interface.outputs.size());
  for (const nb::handle name : out) {
    Written& target = targets_[interface.outputs.Find(name)];
    target = {out[name], inputs_.tensors.size()};
    interface.reader.Append(name, target.array, inputs_, Use::kDestination);
  }
  for (const Written& target : targets_) {
    destinations_.push_back(target.array.is_valid() ? &inputs_.tensors[target.tensor] : nullptr);
  }
}

void WrittenArrays::AddTo(Context& context) const {
  context.Donate(donated_);
  context.SetDestinations(destinations_);
}

bool WrittenArrays::HostCanSeeAny() const {
  const auto can_see = [&](const Written& written) {
    if (!written.array.is_valid()) return false;
    if (inputs_.tensors[written.tensor].device.device_type == kDLCPU) return false;
    const Array* own = AsArray(written.array);
    return own == nullptr || own->is_shared;
  };
  return std::ranges::any_of(donors_, can_see) || std::ranges::any_of(targets_, can_see);
}

nb::object WrittenArrays::ToResult(size_t output, Tensor tensor) const {
  if (!targets_.empty() && targets_[output].array.is_valid()) return targets_[output].array;
  for (const Written& donor : donors_) {
    const DLTensor& given = inputs_.tensors[donor.tensor];
    if (given.data != tensor.data() || IsEmpty(given)) continue;
    const bool is_alike = SameDType(given.dtype, tensor.dtype()) &&
                          std::ranges::equal(std::span(given.shape, given.ndim), tensor.shape());
    return is_alike ? donor.array : ToPython(std::move(tensor), donor.array);
  }
  return ToPython(std::move(tensor));
}

void PythonRun::PrepareStream(Context& context) const {
  if (options_.queued) context.output_place = SUBJIT_OUTPUTS_ON_DEVICE;
  if (is_queued()) {
    const bool host_waits = written_ && written_->HostCanSeeAny();
    context.completion = host_waits ? SUBJIT_QUEUE_HOST_WAITS : SUBJIT_QUEUE_SUBJIT_WAITS;
  } else {
    QueuedRun::Settle(stream());
  }
}

nb::dict PythonRun::Collect(std::span<Tensor> outputs) {
  if (is_queued()) queued_run_ = std::make_shared<QueuedRun>(stream());
  nb::dict results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const nb::object result =
        written_ ? written_->ToResult(i, std::move(outputs[i])) : ToPython(std::move(outputs[i]));
    if (is_on_gpu()) MarkWritten(result, queued_run_);
    results[interface_.outputs[i]] = result;
  }
  return results;
}

}  // namespace subjit::python
