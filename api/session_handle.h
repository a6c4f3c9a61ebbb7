// What a subjit_session is, and what the entry points that run one have in common.

#ifndef SUBJIT_API_SESSION_HANDLE_H_
#define SUBJIT_API_SESSION_HANDLE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "api/call.h"
#include "api/dlpack.h"
#include "api/graph_handle.h"
#include "runtime/session/gradients.h"
#include "runtime/session/session.h"
#include "support/status.h"

namespace subjit::api {

// How many kernels the last run launched, of a session or of one of its states.
using LastKernels = std::atomic<int64_t>;

// Runs a Session or a SessionState. `outputs` may be null.
absl::Status RunAndExport(auto& runner, HostCall& call, LastKernels& last_kernels,
                          DLManagedTensor** outputs, size_t output_count) {
  int64_t kernels = 0;
  call.CountKernelsIn(kernels);
  OwnedTensors results(output_count);
  SUBJIT_RETURN_IF_ERROR(runner.Run(call.tensors(), results, call.context()));
  call.Finish();
  // Threads that share a session would otherwise pass this cache line around on every run.
  if (last_kernels.load(std::memory_order_relaxed) != kernels) last_kernels = kernels;
  if (outputs != nullptr) ExportOwned(results, outputs);
  return absl::OkStatus();
}

}  // namespace subjit::api

struct subjit_session {
  subjit_session(std::unique_ptr<subjit::Session> made, int nesting)
      : session(std::move(made)), graph(&session->graph(), nesting) {}

  // Its states share these two.
  std::shared_ptr<const subjit::Session> session;
  std::shared_ptr<subjit::api::LastKernels> last_kernels =
      std::make_shared<subjit::api::LastKernels>();
  subjit_graph graph;
  std::optional<subjit::Gradients> gradients;  // Those that a forward session was made from.
};

#endif  // SUBJIT_API_SESSION_HANDLE_H_
