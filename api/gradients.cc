// The functions that make forward and backward launches and sessions.

#include "runtime/session/gradients.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "api/boundary.h"
#include "api/call.h"
#include "api/launch_handle.h"
#include "api/session_handle.h"
#include "passes/gradient_bodies.h"
#include "runtime/launch/signatures.h"

namespace subjit::api {
namespace {

absl::StatusOr<std::vector<int>> ImportPositions(const char* noun, const int32_t* positions,
                                                 size_t count, size_t limit) {
  SUBJIT_REQUIRE_ARRAY(positions, count);
  if (count == 0) return InvalidArgument("name at least one ", noun);
  const std::vector<int> all(positions, positions + count);
  for (const int position : all) {
    SUBJIT_RETURN_IF_ERROR(CheckIndex(noun, position, limit));
    if (std::ranges::count(all, position) > 1)
      return InvalidArgument(noun, " ", position, " is named twice");
  }
  return all;
}

absl::Status NotForward() {
  return InvalidArgument("`forward` was not made by a create_forward function");
}

}  // namespace

extern "C" subjit_status* subjit_launch_create_forward(const subjit_launch* launch,
                                                       const int32_t* wrt, size_t wrt_count,
                                                       const DLTensor* arguments,
                                                       size_t argument_count,
                                                       subjit_launch** forward) {
  return Enter([&] {
    SUBJIT_REQUIRE(launch);
    SUBJIT_REQUIRE(forward);
    subjit_launch::Origin origin = {launch->op->body()};
    SUBJIT_ASSIGN_OR_RETURN(origin.wrt,
                            ImportPositions("input", wrt, wrt_count, origin.body.inputs.size()));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", nullptr));
    SUBJIT_ASSIGN_OR_RETURN(const Signature signature, launch->op->SignatureOf(call.tensors()));
    for (const int input : origin.wrt) {
      if (IsFloat(signature[input].dtype)) continue;
      return InvalidArgument(DescribeInput(origin.body, input), " is ",
                             Name(signature[input].dtype), ", and has no gradient");
    }
    SUBJIT_ASSIGN_OR_RETURN(origin.residuals, PlanResiduals(origin.body, origin.wrt, signature));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op,
                            launch->op->WithBody(ForwardBody(origin.body, origin.residuals)));
    *forward = new subjit_launch{std::move(op), std::move(origin)};
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_launch_create_backward(const subjit_launch* forward,
                                                        const int32_t* outputs, size_t output_count,
                                                        subjit_launch** backward) {
  return Enter([&] {
    SUBJIT_REQUIRE(forward);
    SUBJIT_REQUIRE(backward);
    if (!forward->origin) return NotForward();
    const auto& [body, wrt, residuals] = *forward->origin;
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<int> pulled,
                            ImportPositions("output", outputs, output_count, body.outputs.size()));
    SUBJIT_ASSIGN_OR_RETURN(Graph reversed, BackwardBody(body, wrt, pulled, residuals));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op,
                            forward->op->WithBody(std::move(reversed)));
    *backward = new subjit_launch{std::move(op)};
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_create_forward(const subjit_session* session,
                                                        const char* const* wrt, size_t wrt_count,
                                                        const DLTensor* inputs, size_t input_count,
                                                        subjit_session** forward) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(forward);
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<std::string> names, ImportNames(wrt, wrt_count));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, nullptr));
    SUBJIT_ASSIGN_OR_RETURN(Gradients gradients,
                            Gradients::Plan(*session->session, names, call.tensors()));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<Session> made, gradients.Forward());
    *forward = new subjit_session(std::move(made), session->graph.nesting);
    (*forward)->gradients = std::move(gradients);
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_session_create_backward(const subjit_session* forward,
                                                         const int32_t* outputs,
                                                         size_t output_count,
                                                         subjit_session** backward) {
  return Enter([&] {
    SUBJIT_REQUIRE(forward);
    SUBJIT_REQUIRE(backward);
    if (!forward->gradients) return NotForward();
    const Gradients& gradients = *forward->gradients;
    SUBJIT_ASSIGN_OR_RETURN(
        const std::vector<int> pulled,
        ImportPositions("output", outputs, output_count, gradients.output_count()));
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<Session> made, gradients.Backward(pulled));
    *backward = new subjit_session(std::move(made), forward->graph.nesting);
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
