#include "compiler/kernel/plan.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace subjit::kernel {
namespace {

std::string Describe(const PlanBuffer& buffer) {
  switch (buffer.role) {
    case PlanBuffer::Role::kArgument:
      return absl::StrCat("argument ", buffer.position);
    case PlanBuffer::Role::kOutput:
      return absl::StrCat("output ", buffer.position);
    case PlanBuffer::Role::kLiteral:
      return "literal";
    case PlanBuffer::Role::kTemporary:
      return "temporary";
    case PlanBuffer::Role::kStatus:
      return "status";
  }
  return "";
}

}  // namespace

std::string ToString(const Plan& plan) {
  std::string text;
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const PlanBuffer& buffer = plan.buffers[id];
    absl::StrAppend(&text, "#", id, ": ", buffer.is_constant ? "constant " : "", Describe(buffer),
                    ", ", subjit::ToString(buffer.bytes), " bytes\n");
  }
  for (const auto [output, argument, starts_as_argument] : plan.aliases) {
    absl::StrAppend(&text, "output ", output, starts_as_argument ? " starts as" : " may overwrite",
                    " argument ", argument, "\n");
  }
  for (const Dispatch& dispatch : plan.dispatches) {
    absl::StrAppend(&text, "dispatch #", absl::StrJoin(dispatch.buffers, " #"), ": ",
                    dispatch.callee ? subjit::ToString(dispatch.callee->routine) + "\n"
                                    : ToString(dispatch.kernel, dispatch.parts));
  }
  return text;
}

}  // namespace subjit::kernel
