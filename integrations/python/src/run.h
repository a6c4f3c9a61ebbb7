// One run of a session or a state: from Python's arrays and keywords to a dict of results.
// Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_RUN_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_RUN_H_

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "call.h"
#include "inputs.h"
#include "queued_run.h"
#include "subjit/subjit.hpp"

namespace subjit::python {

// The position of each of some values, by name.
class Names {
 public:
  // `role` is "input" or "output", for errors.
  Names(const char* role, GraphView graph, std::span<const ValueId> values);

  size_t size() const { return names_.size(); }
  nanobind::handle operator[](size_t position) const { return names_[position]; }

  // Raises if there is no such name.
  int32_t Find(nanobind::handle name) const;

 private:
  const char* role_;
  std::vector<nanobind::str> names_;
  nanobind::dict positions_;
};

// What a session or a state takes and gives.
struct Interface {
  Interface(const Session& session, std::span<const ValueId> input_ids,
            std::span<const ValueId> output_ids)
      : device(session.device()),
        reader(session.graph(), input_ids),
        inputs("input", session.graph(), input_ids),
        outputs("output", session.graph(), output_ids) {}

  DLDevice device;
  InputReader reader;
  Names inputs;
  Names outputs;
};

// The keywords of `run`.
struct RunOptions {
  std::optional<uintptr_t> stream;
  nanobind::handle out;
  nanobind::handle donate;
  bool queued = false;
  const CancelToken* cancel = nullptr;
};

// The caller's arrays that a run may write: its `donate` and `out`.
class WrittenArrays {
 public:
  // Reads the inputs into `inputs`, and then the destinations. That must outlive it.
  WrittenArrays(const Interface& interface, nanobind::handle arrays, const RunOptions& options,
                Inputs& inputs);

  void AddTo(Context& context) const;

  // Whether one of them can be read on the GPU with no call of subjit's.
  bool HostCanSeeAny() const;

  // The caller's own array if the output lies in one that is like it.
  nanobind::object ToResult(size_t output, Tensor tensor) const;

 private:
  struct Written {
    nanobind::object array;
    size_t tensor = 0;  // Its place in `inputs_.tensors`.
  };

  void ReadDonating(const Interface& interface, nanobind::handle arrays, nanobind::handle donate);
  void ReadDestinations(const Interface& interface, nanobind::handle out);

  Inputs& inputs_;
  std::pmr::vector<int32_t> donated_{&inputs_.arena};
  std::pmr::vector<Written> donors_{&inputs_.arena};
  // Empty, or one for each output.
  std::pmr::vector<Written> targets_{&inputs_.arena};
  std::pmr::vector<const DLTensor*> destinations_{&inputs_.arena};
};

class PythonRun {
 public:
  // Reads the arrays. `interface` and `options` must outlive it.
  PythonRun(const Interface& interface, nanobind::handle arrays, const RunOptions& options)
      : interface_(interface), options_(options), inputs_(options.stream) {
    if (options.donate.is_none() && options.out.is_none()) {
      interface.reader.Read(arrays, inputs_);
    } else {
      written_.emplace(interface, arrays, options, inputs_);
    }
  }

  Stream stream() const { return {interface_.device, inputs_.stream.value_or(0)}; }

  // `runner` is a Session or a State.
  nanobind::dict On(auto& runner) {
    PythonContext call(inputs_, options_.cancel);
    if (written_) written_->AddTo(call.context());
    if (is_on_gpu()) PrepareStream(call.context());
    const std::span<const DLTensor> inputs(inputs_.tensors.data(), interface_.inputs.size());
    std::vector<Tensor> outputs = [&] {
      try {
        return call.Run([&] { return runner.Run(inputs, call.context()); });
      } catch (const Error& error) {
        if (is_queued()) QueuedRun::Notice(stream(), error);
        throw;
      }
    }();
    nanobind::dict results = Collect(outputs);
    call.IssueWarnings();
    return results;
  }

  // Null unless On has left work on the stream.
  const std::shared_ptr<QueuedRun>& queued_run() const { return queued_run_; }

 private:
  bool is_on_gpu() const { return interface_.device.device_type != kDLCPU; }
  bool is_queued() const { return options_.queued && is_on_gpu() && !inputs_.has_temporary; }
  void PrepareStream(Context& context) const;
  nanobind::dict Collect(std::span<Tensor> outputs);

  const Interface& interface_;
  const RunOptions& options_;
  Inputs inputs_;
  std::optional<WrittenArrays> written_;
  std::shared_ptr<QueuedRun> queued_run_;
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_RUN_H_
