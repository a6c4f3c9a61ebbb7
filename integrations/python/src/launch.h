// subjit._core.Launch, which runs on PyTorch's tensors. Everything here needs the GIL.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_LAUNCH_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_LAUNCH_H_

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inputs.h"
#include "subjit/subjit.hpp"

namespace subjit::python {

std::vector<std::string> NamesOf(GraphView graph, std::span<const ValueId> values);

struct PartitionedGraph {
  Graph graph;
  Options options;
};

class PythonLaunch {
 public:
  PythonLaunch(std::shared_ptr<const PartitionedGraph> source, NodeId node);

  const std::vector<std::string>& arguments() const { return arguments_; }

  // The inputs that were added as constant ones.
  std::vector<std::string> constants() const;

  // Another launch, which reads these as its constants. The caller keeps them alive and unchanged.
  PythonLaunch Bound(const nanobind::list& tensors, std::optional<uintptr_t> stream) const;

  // `outputs` holds PyTorch's tensors with no gaps, which are written as if they were row-major,
  // and may be arguments too. Each None there is replaced by allocate(shape, dtype), which gives
  // the working memory too. If there is a stream, they are on its GPU, and the call is queued.
  //
  // An argument or an output may be a Slot in `buffers`, which are vectors of bytes.
  //
  // On a CPU, a large argument that only the list holds becomes None once it has been read.
  // `threads`, and `trace` and `profile`, which may be None, are as in subjit_context.
  void Run(nanobind::list& arguments, nanobind::list& outputs, const nanobind::list& buffers,
           const nanobind::callable& allocate, std::optional<uintptr_t> stream, int32_t threads,
           nanobind::handle trace, const KernelProfile* profile) const;

  // What Run would do for these arguments.
  nanobind::str Explain(nanobind::list& arguments, const nanobind::list& buffers,
                        std::optional<uintptr_t> stream, bool svg, bool ir, bool code,
                        bool assembly, bool times, const std::string& dump_after) const;

  // Tunes for such a call, and returns a report. `progress` is as for RunTuning.
  nanobind::dict Tune(nanobind::list& arguments, const nanobind::list& buffers,
                      std::optional<uintptr_t> stream, int32_t threads, double seconds,
                      nanobind::handle progress) const;

 private:
  // `wholes` receives the buffers.
  void Read(nanobind::list& arguments, const nanobind::list& buffers, Inputs& inputs,
            Inputs& wholes) const;
  std::span<std::byte> MemoryOf(nanobind::handle tensor) const;

  std::shared_ptr<const PartitionedGraph> source_;
  NodeId node_;
  Launch launch_;
  std::vector<std::string> arguments_;
  InputReader reader_;
  nanobind::str buffer_name_{"saved buffer"};
  nanobind::str data_ptr_{"data_ptr"};
  nanobind::str nbytes_{"nbytes"};
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_LAUNCH_H_
