// subjit_state_*

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "api/boundary.h"
#include "api/call.h"
#include "api/dlpack.h"
#include "api/session_handle.h"
#include "runtime/session/session_state.h"

struct subjit_state {
  std::unique_ptr<subjit::SessionState> state;
  std::shared_ptr<subjit::api::LastKernels> last_kernels;
};

namespace subjit::api {

extern "C" subjit_status* subjit_state_create(const subjit_session* session,
                                              const subjit_state_pair* pairs, size_t pair_count,
                                              subjit_state** state) {
  return Enter([&] {
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE_ARRAY(pairs, pair_count);
    SUBJIT_REQUIRE(state);
    std::vector<SessionState::Pair> imported;
    for (const auto [input, output] : std::span(pairs, pair_count)) {
      imported.push_back({input, output});
    }
    SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<SessionState> made,
                            SessionState::Create(session->session, std::move(imported)));
    *state = new subjit_state{std::move(made), session->last_kernels};
    return absl::OkStatus();
  });
}

extern "C" void subjit_state_destroy(subjit_state* state) { delete state; }

extern "C" subjit_status* subjit_state_set(subjit_state* state, size_t pair, const DLTensor* tensor,
                                           const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(state);
    SUBJIT_REQUIRE(tensor);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("pair", pair, state->state->size()));
    SUBJIT_ASSIGN_OR_RETURN(const TensorView view, ImportView(*tensor));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(nullptr, 0, "tensor", context));
    return state->state->Set(pair, view, call.context());
  });
}

extern "C" subjit_status* subjit_state_get(subjit_state* state, size_t pair,
                                           const subjit_context* context,
                                           DLManagedTensor** tensor) {
  return Enter([&] {
    SUBJIT_REQUIRE(state);
    SUBJIT_REQUIRE(tensor);
    SUBJIT_RETURN_IF_ERROR(CheckIndex("pair", pair, state->state->size()));
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(nullptr, 0, "tensor", context));
    SUBJIT_ASSIGN_OR_RETURN(OwnedTensor copy, state->state->Get(pair, call.context()));
    *tensor = ExportOwned(std::move(copy));
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_state_run(subjit_state* state, const DLTensor* inputs,
                                           size_t input_count, DLManagedTensor** outputs,
                                           size_t output_count, const subjit_context* context) {
  return Enter([&] {
    SUBJIT_REQUIRE(state);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(inputs, input_count, "input", context));
    SUBJIT_RETURN_IF_ERROR(
        call.CheckOutputs(outputs, output_count, state->state->other_output_count()));
    return RunAndExport(*state->state, call, *state->last_kernels, outputs, output_count);
  });
}

}  // namespace subjit::api
