// subjit_session_*

#include "runtime/session/session.h"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "api/boundary.h"
#include "api/call.h"
#include "api/dlpack.h"
#include "api/graph_handle.h"
#include "api/options.h"
#include "api/session_handle.h"
#include "graph/printable.h"

namespace subjit::api {

extern "C" subjit_status* subjit_session_create(const subjit_graph* graph,
                                                const subjit_options* options,
                                                subjit_session** session) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_ASSIGN_OR_RETURN(Graph sorted, ImportGraph(graph));
    SUBJIT_ASSIGN_OR_RETURN(const Options settings, ImportOptions(options));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<Session> made,
                            Session::Create(std::move(sorted), settings));
    *session = new subjit_session(std::move(made), graph->nesting + 1);
    (*session)->graph.info.files = graph->info.files;
    return absl::OkStatus();
  });
}

extern "C" void subjit_session_destroy(subjit_session* session) { delete session; }

extern "C" subjit_status* subjit_session_get_graph(const subjit_session* session,
                                                   const subjit_graph** graph) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(graph);
    *graph = &session->graph;
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_get_device(const subjit_session* session,
                                                    DLDevice* device) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(device);
    *device = ExportDevice(session->session->DeviceOf());
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_run(const subjit_session* session, const DLTensor* inputs,
                                             size_t input_count, DLManagedTensor** outputs,
                                             size_t output_count, const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, context));
    SUBJIT_RETURN_IF_ERROR(
        call.CheckOutputs(outputs, output_count, session->graph.graph().outputs.size()));
    return RunAndExport(*session->session, call, *session->last_kernels, outputs, output_count);
  });
}

extern "C" subjit_status* subjit_session_run_into(const subjit_session* session,
                                                  const DLTensor* inputs, size_t input_count,
                                                  const DLTensor* outputs, size_t output_count,
                                                  const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, context));
    SUBJIT_RETURN_IF_ERROR(call.WriteInto(outputs, output_count));
    return RunAndExport(*session->session, call, *session->last_kernels, nullptr, output_count);
  });
}

extern "C" subjit_status* subjit_session_warm(const subjit_session* session, const DLTensor* inputs,
                                              size_t input_count, const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, context));
    SUBJIT_ASSIGN_OR_RETURN(const WarmReport report,
                            session->session->Warm(call.tensors(), call.context()));
    *session->last_kernels = report.kernels;
    if (const LogCallback& log = call.context().log) {
      for (const std::string& skipped : report.skipped) log(LogLevel::kWarning, skipped);
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_profile(const subjit_session* session,
                                                 const DLTensor* inputs, size_t input_count,
                                                 const subjit_context* context,
                                                 subjit_kernel_time_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(visit);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, context));
    Profile profile;
    CallContext profiled = call.context();
    profiled.profile = &profile;
    OwnedTensors results(session->graph.graph().outputs.size());
    const auto began = std::chrono::steady_clock::now();
    SUBJIT_RETURN_IF_ERROR(session->session->Run(call.tensors(), results, profiled));
    call.AddToHostsProfile(profile);
    for (const KernelTime& time : profile) {
      using Seconds = std::chrono::duration<double>;
      const std::string ops = Printable(time.OpTypes());
      const std::string nodes = Printable(time.NodeNames());
      SUBJIT_RETURN_IF_ERROR(Visit(visit, user,
                                   {.ops = ops.c_str(),
                                    .nodes = nodes.c_str(),
                                    .start = Seconds(time.start - began).count(),
                                    .seconds = Seconds(time.end - time.start).count(),
                                    .flops = time.work.flops,
                                    .bytes = time.work.bytes}));
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_list_stats(const subjit_session* session,
                                                    subjit_counter_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(visit);
    const auto report = [&](const char* name, int64_t value) {
      return Visit(visit, user, {.name = name, .value = static_cast<double>(value)});
    };
    const NodeCounts counts = session->session->counts();
    SUBJIT_RETURN_IF_ERROR(report("launch_ops", counts.launch_ops));
    SUBJIT_RETURN_IF_ERROR(report("host_ops", counts.host_ops));
    return report("kernels", *session->last_kernels);
  });
}

}  // namespace subjit::api
