// subjit_session_explain* and subjit_launch_explain

#include "runtime/session/explain.h"

#include <cstddef>
#include <cstdint>
#include <string>

#include "api/boundary.h"
#include "api/call.h"
#include "api/launch_handle.h"
#include "api/session_handle.h"
#include "graph/printable.h"

namespace subjit::api {
namespace {

ExplainOptions ImportDetails(uint32_t details, const char* pass) {
  return {.ir = (details & SUBJIT_EXPLAIN_IR) != 0,
          .source = (details & SUBJIT_EXPLAIN_CODE) != 0,
          .assembly = (details & SUBJIT_EXPLAIN_ASM) != 0,
          .times = (details & SUBJIT_EXPLAIN_TIMES) != 0,
          .svg = (details & SUBJIT_EXPLAIN_SVG) != 0,
          .ops_by_name = (details & SUBJIT_EXPLAIN_OPS_BY_NAME) != 0,
          .dump_after = pass};
}

}  // namespace

extern "C" subjit_status* subjit_session_explain(const subjit_session* session,
                                                 const DLTensor* inputs, size_t input_count,
                                                 uint32_t details, subjit_text_visitor visit,
                                                 void* user) {
  return subjit_session_explain_pass(session, inputs, input_count, details, "", visit, user);
}

extern "C" subjit_status* subjit_session_explain_pass(const subjit_session* session,
                                                      const DLTensor* inputs, size_t input_count,
                                                      uint32_t details, const char* pass,
                                                      subjit_text_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(pass);
    SUBJIT_REQUIRE(session);
    SUBJIT_REQUIRE(visit);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(session->graph.graph(), inputs, input_count, nullptr));
    SUBJIT_ASSIGN_OR_RETURN(
        const std::string text,
        session->session->Explain(call.tensors(), ImportDetails(details, pass)));
    return ImportStatus(visit(user, Printable(text).c_str()));
  });
}

extern "C" subjit_status* subjit_launch_explain(const subjit_launch* launch,
                                                const DLTensor* arguments, size_t argument_count,
                                                uint32_t details, const char* pass,
                                                subjit_text_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(pass);
    SUBJIT_REQUIRE(launch);
    SUBJIT_REQUIRE(visit);
    HostCall call;
    SUBJIT_RETURN_IF_ERROR(call.Import(arguments, argument_count, "argument", nullptr));
    SUBJIT_ASSIGN_OR_RETURN(const std::string text, ExplainLaunch(*launch->op, call.tensors(),
                                                                  ImportDetails(details, pass)));
    return ImportStatus(visit(user, Printable(text).c_str()));
  });
}

}  // namespace subjit::api
