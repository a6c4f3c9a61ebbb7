#include "session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "call.h"
#include "inputs.h"
#include "outputs.h"
#include "queued_run.h"
#include "run.h"
#include "subjit/subjit.hpp"
#include "text.h"
#include "tuning.h"
#include "variants.h"

namespace subjit::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

// (name, dtype, shape)
nb::tuple Describe(const Value& value) {
  const nb::object dtype = value.dtype.bits != 0 ? nb::cast(DTypeName(value.dtype)) : nb::none();
  if (!value.shape) return nb::make_tuple(Decode(value.name), dtype, nb::none());
  nb::list shape;
  for (const Dim& dim : *value.shape) {
    if (dim.size != SUBJIT_DYNAMIC) {
      shape.append(dim.size);
    } else {
      shape.append(dim.symbol.empty() ? nb::object(nb::none()) : Decode(dim.symbol));
    }
  }
  return nb::make_tuple(Decode(value.name), dtype, nb::tuple(shape));
}

Graph Load(const nb::bytes& source, bool is_path, const Options& options) {
  const char* const bytes = source.c_str();
  const size_t size = source.size();
  return WithoutGil(
      [&] { return is_path ? Graph::Load(bytes, options) : Graph::Parse({bytes, size}); });
}

class PythonSession {
 public:
  PythonSession(const nb::bytes& model, bool is_path, const std::shared_ptr<const Options>& options)
      : variants_(Load(model, is_path, *options), options) {}
  PythonSession(const PythonSession& other, const std::vector<std::string>& weights)
      : variants_(other.variants_.model().WithWeightsAsInputs(weights), other.variants_.options()) {
  }
  explicit PythonSession(Session session) : variants_(std::move(session)) {}

  std::unique_ptr<PythonSession> Forward(nb::handle arrays, const std::vector<std::string>& wrt) {
    const Variant& variant = variants_.For(arrays);
    Inputs inputs;
    Read(variant.interface, arrays, inputs);
    return std::make_unique<PythonSession>(
        WithoutGil([&] { return variant.session.Forward(wrt, inputs.tensors); }));
  }

  std::unique_ptr<PythonSession> Backward(const std::vector<int32_t>& outputs) const {
    return std::make_unique<PythonSession>(
        WithoutGil([&] { return variants_.plain().session.Backward(outputs); }));
  }

  // On the array's own device.
  nb::object CopyInput(nb::handle name, nb::handle array) const {
    const Interface& interface = variants_.plain().interface;
    Inputs inputs(/*stream=*/0);
    interface.reader.Append(name, array, inputs);
    const DLTensor& from = inputs.tensors.front();
    if (SameDType(from.dtype, kObject)) return nb::borrow(array);
    QueuedRun::Settle({interface.device});
    return ToPython(WithoutGil([&] { return CopyOf(from); }));
  }

  std::pair<int32_t, int32_t> rank() const {
    const Rank rank = variants_.options()->rank();
    return {rank.index, rank.count};
  }

  nb::dict Run(nb::handle arrays, const RunOptions& options) {
    const Variant& variant = Choose(arrays);
    PythonRun run(variant.interface, arrays, options);
    nb::dict results = run.On(variant.session);
    Record(variant, run);
    return results;
  }

  void Wait(std::optional<uintptr_t> stream) const {
    QueuedRun::WaitFor({variants_.plain().interface.device, stream.value_or(last_queued_stream_)});
  }

  void Warm(nb::handle arrays) {
    const Variant& variant = Choose(arrays);
    Inputs inputs;
    Read(variant.interface, arrays, inputs);
    PythonContext call(inputs);
    WithoutGil([&] { variant.session.Warm(inputs.tensors, call.context()); });
    call.IssueWarnings();
  }

  nb::dict Tune(nb::handle arrays, double seconds, nb::handle progress) {
    const Variant& variant = Choose(arrays);
    Inputs inputs;
    Read(variant.interface, arrays, inputs);
    PythonContext call(inputs);
    return RunTuning(call, progress, [&](const Context& context) {
      return variant.session.Tune(inputs.tensors, seconds, context);
    });
  }

  nb::str Explain(nb::handle arrays, bool ir, bool code, bool assembly, bool times,
                  const std::string& dump_after, bool svg) {
    const Variant& variant = variants_.For(arrays);
    Inputs inputs(/*stream=*/0);
    Read(variant.interface, arrays, inputs);
    const uint32_t details = ExplainDetails(ir, code, assembly, times, svg);
    return Decode(
        WithoutGil([&] { return variant.session.Explain(inputs.tensors, details, dump_after); }));
  }

  // The first run compiles and prepares, and is not timed.
  void Profile(nb::handle arrays, int32_t runs, const KernelProfile& profile) {
    const Variant& variant = Choose(arrays);
    Inputs inputs;
    Read(variant.interface, arrays, inputs);
    PythonContext call(inputs);
    call.Run([&] {
      variant.session.Run(inputs.tensors, call.context());
      call.context().profile = profile.get();
      for (int32_t run = 0; run < runs; ++run) variant.session.Run(inputs.tensors, call.context());
    });
    call.IssueWarnings();
  }

  nb::list DescribeValues(bool outputs) const {
    const GraphView graph = variants_.plain().session.graph();
    nb::list values;
    for (const ValueId id : outputs ? graph.outputs() : graph.inputs()) {
      values.append(Describe(graph.value(id)));
    }
    return values;
  }

  nb::list DescribeOptionalInputs() const {
    nb::list values;
    for (const Value& value : variants_.optional_inputs()) values.append(Describe(value));
    return values;
  }

  // Of the last run.
  const Session& session() const { return last_->session; }

  const Variant& Choose(nb::handle arrays) { return *(last_ = &variants_.For(arrays)); }

  void Record(const Variant& variant, const PythonRun& run) {
    last_ = &variant;
    if (run.queued_run() != nullptr) last_queued_stream_ = run.stream().handle;
  }

 private:
  // For a call that is not queued. It may read the inputs that determine shapes, if no others.
  static void Read(const Interface& interface, nb::handle arrays, Inputs& inputs) {
    interface.reader.Read(arrays, inputs);
    QueuedRun::Settle({interface.device, inputs.stream.value_or(0)});
  }

  Variants variants_;
  const Variant* last_ = &variants_.plain();
  uintptr_t last_queued_stream_ = 0;
};

using Pairs = std::vector<subjit_state_pair>;

Pairs FindPairs(const Interface& whole, const nb::dict& names) {
  Pairs pairs;
  for (const auto [input, output] : names) {
    pairs.push_back({whole.inputs.Find(input), whole.outputs.Find(output)});
  }
  return pairs;
}

using Side = int32_t subjit_state_pair::*;

std::vector<ValueId> Paired(std::span<const ValueId> values, const Pairs& pairs, Side side) {
  std::vector<ValueId> paired;
  for (const subjit_state_pair& pair : pairs) paired.push_back(values[pair.*side]);
  return paired;
}

std::vector<ValueId> Unpaired(std::span<const ValueId> values, const Pairs& pairs, Side side) {
  std::vector<ValueId> unpaired;
  for (int32_t i = 0; i < std::ssize(values); ++i) {
    if (std::ranges::count(pairs, i, side) == 0) unpaired.push_back(values[i]);
  }
  return unpaired;
}

class PythonState {
 public:
  // `session` must outlive it.
  PythonState(PythonSession& session, const nb::dict& names)
      : PythonState(session, session.Choose(names), names) {}

  nb::dict Run(nb::handle arrays, const RunOptions& options) {
    PythonRun run(interface_, arrays, options);
    if (last_run_ != nullptr && last_run_->stream() != run.stream()) Await();
    nb::dict results = run.On(state_);
    last_run_ = run.queued_run();
    session_.Record(variant_, run);
    return results;
  }

  void Set(nb::handle name, nb::handle array) {
    const int32_t pair = names_.Find(name);
    Inputs inputs;
    interface_.reader.Append(name, array, inputs);
    Await();
    QueuedRun::Settle({interface_.device, inputs.stream.value_or(0)});
    PythonContext call(inputs);
    call.Run([&] { state_.Set(pair, inputs.tensors.front(), call.context()); });
  }

  nb::object Get(nb::handle name, bool on_device) {
    const int32_t pair = names_.Find(name);
    Await();
    QueuedRun::Settle({interface_.device});
    Context context;
    context.output_place = on_device ? SUBJIT_OUTPUTS_ON_DEVICE : SUBJIT_OUTPUTS_ON_HOST;
    return ToPython(WithoutGil([&] { return state_.Get(pair, context); }));
  }

 private:
  PythonState(PythonSession& session, const Variant& variant, const nb::dict& names)
      : session_(session),
        variant_(variant),
        pairs_(FindPairs(variant.interface, names)),
        state_(variant.session, pairs_),
        names_("state input", graph(), Paired(graph().inputs(), pairs_, &subjit_state_pair::input)),
        interface_(variant.session, Unpaired(graph().inputs(), pairs_, &subjit_state_pair::input),
                   Unpaired(graph().outputs(), pairs_, &subjit_state_pair::output)) {}

  GraphView graph() const { return variant_.session.graph(); }

  void Await() const {
    if (last_run_ != nullptr && last_run_->is_pending()) QueuedRun::WaitFor(last_run_->stream());
  }

  PythonSession& session_;
  const Variant& variant_;
  const Pairs pairs_;
  State state_;
  const Names names_;
  const Interface interface_;
  std::shared_ptr<QueuedRun> last_run_;
};

template <typename Runner>
void DefineRun(nb::class_<Runner>& type, const char* doc) {
  type.def(
      "run",
      [](Runner& self, nb::handle arrays, std::optional<uintptr_t> stream, nb::handle out,
         nb::handle donate, bool queued, const CancelToken* cancel) {
        return self.Run(arrays, {stream, out, donate, queued, cancel});
      },
      "inputs"_a, nb::kw_only(), "stream"_a = nb::none(), "out"_a = nb::none(),
      "donate"_a = nb::none(), "queued"_a = false, "cancel"_a = nb::none(), doc);
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<CancelToken>(module, "CancelToken", "Lets any thread stop the runs that are given it.")
      .def(nb::init<>())
      .def("cancel", [](CancelToken& token) { token.is_cancelled = true; })
      .def_prop_ro("cancelled", [](const CancelToken& token) { return token.is_cancelled.load(); })
      .attr("__module__") = "subjit";

  nb::class_<PythonSession> session(module, "Session");
  DefineRun(session,
            "Runs the model on arrays by input name, and returns its outputs by name, in order.");
  session
      .def(
          "__init__",
          [](PythonSession* self, const nb::bytes& model, bool is_path, const nb::dict& settings,
             const Communicator* communicator) {
            const auto options = std::make_shared<Options>(ToOptions(settings));
            if (communicator != nullptr) options->Set(*communicator);
            new (self) PythonSession(model, is_path, options);
          },
          "model"_a, "is_path"_a, "settings"_a, "communicator"_a.none())
      .def(nb::init<const PythonSession&, const std::vector<std::string>&>())
      .def("_forward", &PythonSession::Forward)
      .def("_backward", &PythonSession::Backward)
      .def("_copy_input", &PythonSession::CopyInput, "name"_a, "array"_a.none())
      .def("_rank", &PythonSession::rank)
      .def("wait", &PythonSession::Wait, nb::kw_only(), "stream"_a = nb::none(),
           "Waits for a stream, by default that of the last queued run, and raises a queued fault.")

      .def("warm", &PythonSession::Warm, "inputs"_a,
           "Fills the cache for inputs of these dtypes and shapes, and runs nothing.")
      .def("tune", &PythonSession::Tune, "inputs"_a, nb::kw_only(), "seconds"_a = 20.0,
           "progress"_a = nb::none(),
           "Times other schedules on these inputs, and leaves the fastest in the cache.")
      .def("explain", &PythonSession::Explain, "inputs"_a, nb::kw_only(), "ir"_a = false,
           "code"_a = false, "asm"_a = false, "times"_a = false, "dump_after"_a = "",
           "svg"_a = false,
           "Tells which launches and kernels would run for such inputs, or draws them.")
      .def("_profile", &PythonSession::Profile)
      .def(
          "stats", [](const PythonSession& self) { return self.session().Stats(); },
          "The numbers of launch_ops and host_ops, and of kernels in the last run.")
      .def("_describe", &PythonSession::DescribeValues, "outputs"_a)
      .def("_describe_optional_inputs", &PythonSession::DescribeOptionalInputs);

  nb::class_<PythonState> state(module, "State");
  DefineRun(state,
            "Runs the model on the state and the other inputs, and returns the other outputs.");
  state.def(nb::init<PythonSession&, const nb::dict&>(), nb::keep_alive<1, 2>())
      .def("set", &PythonState::Set, "name"_a, "array"_a, "Copies an array into the state.")
      .def("get", &PythonState::Get, "name"_a, nb::kw_only(), "on_device"_a = false,
           "Returns a copy of one of the state's tensors.");
}

}  // namespace subjit::python
