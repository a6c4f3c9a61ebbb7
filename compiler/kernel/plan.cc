#include "compiler/kernel/plan.h"

#include <algorithm>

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
    case PlanBuffer::Role::kSlice:
      return absl::StrCat(Name(buffer.slice.slicing), " of #", buffer.slice.whole, " in loop ",
                          buffer.slice.loop);
  }
  return "";
}

std::string Describe(const Dispatch& dispatch) {
  if (dispatch.callee == nullptr) return ToString(dispatch.kernel, dispatch.parts);
  return (dispatch.callee->loop ? "loop" : subjit::ToString(dispatch.callee->routine)) + "\n";
}

}  // namespace

const char* Name(Slicing slicing) {
  if (slicing == Slicing::kRow) return "row";
  return slicing == Slicing::kState ? "state" : "next state";
}

bool RunsOnce(const Dispatch& dispatch, const Plan& plan) {
  return std::ranges::all_of(dispatch.buffers,
                             [&](BufferId id) { return plan.buffers[id].is_constant; });
}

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
  for (size_t i = 0; i < plan.loops.size(); ++i) {
    absl::StrAppend(&text, "loop ", i, ": ", subjit::ToString(plan.loops[i].count), " times\n");
  }
  for (const Dispatch& dispatch : plan.dispatches) {
    absl::StrAppend(&text, "dispatch #", absl::StrJoin(dispatch.buffers, " #"), ": ",
                    Describe(dispatch));
  }
  return text;
}

}  // namespace subjit::kernel
