// subjit_launch_*

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "api/boundary.h"
#include "api/call.h"
#include "api/dlpack.h"
#include "api/graph_handle.h"
#include "api/launch_handle.h"
#include "api/options.h"
#include "passes/launch_node.h"
#include "runtime/launch/from_node.h"
#include "runtime/launch/launch_op.h"
#include "runtime/session/session.h"
#include "support/digest.h"

namespace subjit::api {

extern "C" subjit_status* subjit_launch_create(const char* compilation_key,
                                               const subjit_options* options,
                                               subjit_launch** launch) {
  return Enter([&] {
    SUBJIT_REQUIRE(compilation_key);
    SUBJIT_REQUIRE(launch);
    const std::optional<Digest> key = Digest::FromHex(compilation_key);
    if (!key) {
      return InvalidArgument("\"", absl::CHexEscape(compilation_key),
                             "\" is not a compilation key, which has 64 hexadecimal digits");
    }
    SUBJIT_ASSIGN_OR_RETURN(const Options settings, ImportOptions(options));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op, LaunchOp::Create(*key, settings));
    *launch = new subjit_launch{std::move(op)};
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_create_for_node(const subjit_graph* graph, int32_t node,
                                                        const subjit_options* options,
                                                        subjit_launch** launch) {
  return Enter([&] {
    SUBJIT_REQUIRE(graph);
    SUBJIT_REQUIRE(launch);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("node", node, graph->graph().nodes.size()));
    SUBJIT_ASSIGN_OR_RETURN(const Options settings, ImportOptions(options));
    GraphNode checked = graph->graph().nodes[node];  // The host may have made it up.
    if (IsLaunch(checked)) SUBJIT_RETURN_IF_ERROR(AdoptLaunchNode(graph->graph(), checked));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op,
                            MakeLaunchOp(graph->graph(), checked, settings));
    *launch = new subjit_launch{std::move(op)};
    return absl::OkStatus();
  });
}

extern "C" void subjit_launch_destroy(subjit_launch* launch) { delete launch; }

extern "C" subjit_status* subjit_launch_get_info(const subjit_launch* launch,
                                                 subjit_launch_info* info) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    return WriteStruct({.argument_inputs = launch->op->argument_inputs().data(),
                        .argument_count = launch->op->argument_inputs().size(),
                        .output_count = launch->output_count()},
                       info, "info");
  });
}

extern "C" subjit_status* subjit_launch_bind(subjit_launch* launch, size_t input,
                                             DLManagedTensor* tensor) {
  return Enter([&] {
    SUBJIT_REQUIRE(tensor);
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor owned, ImportOwned(tensor));
    SUBJIT_REQUIRE(launch);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("input", input, launch->op->body().inputs.size()));
    return launch->op->BindConstant(static_cast<int>(input), std::move(owned));
  });
}

extern "C" subjit_status* subjit_launch_run(const subjit_launch* launch, const DLTensor* arguments,
                                            size_t argument_count, DLManagedTensor** outputs,
                                            size_t output_count, const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    SUBJIT_RETURN_IF_ERROR(call.CheckOutputs(outputs, output_count, launch->output_count()));
    call.AllowRelease();
    OwnedTensors results(output_count);
    SUBJIT_RETURN_IF_ERROR(launch->op->Run(call.tensors(), results, call.context()));
    call.Finish();
    if (outputs != nullptr) ExportOwned(results, outputs);
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_run_into(const subjit_launch* launch,
                                                 const DLTensor* arguments, size_t argument_count,
                                                 const DLTensor* outputs, size_t output_count,
                                                 const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    TensorViews results;
    SUBJIT_RETURN_IF_ERROR(ImportViews(outputs, output_count, "output", results));
    SUBJIT_RETURN_IF_ERROR(launch->op->RunInto(call.tensors(), results, call.context()));
    call.Finish();
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_poll(const subjit_launch* launch, const DLTensor* arguments,
                                             size_t argument_count, const subjit_context* context,
                                             int* ready) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    SUBJIT_REQUIRE(ready);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    SUBJIT_ASSIGN_OR_RETURN(*ready, launch->op->Poll(call.tensors(), call.context()));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_scratch_bytes(const subjit_launch* launch,
                                                      const DLTensor* arguments,
                                                      size_t argument_count,
                                                      const subjit_context* context,
                                                      size_t* bytes) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    SUBJIT_REQUIRE(bytes);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    SUBJIT_ASSIGN_OR_RETURN(*bytes, launch->op->ScratchBytes(call.tensors(), call.context()));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_infer(const subjit_launch* launch,
                                              const DLTensor* arguments, size_t argument_count,
                                              DLManagedTensor** outputs, size_t output_count,
                                              const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    SUBJIT_REQUIRE_ARRAY(outputs, output_count);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", context));
    SUBJIT_RETURN_IF_ERROR(call.CheckOutputs(outputs, output_count, launch->output_count()));
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<OutputType> types,
                            launch->op->OutputTypes(call.tensors(), call.context()));
    OwnedTensors results;
    for (const OutputType& type : types) results.push_back({type.dtype, type.shape});
    ExportOwned(results, outputs);
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
