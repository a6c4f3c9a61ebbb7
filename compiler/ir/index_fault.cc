#include "compiler/ir/index_fault.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace subjit {

absl::Status IndexOutOfRange(int64_t index, int64_t extent, bool counts_from_end) {
  if (index == kImpossibleIndex)
    return absl::OutOfRangeError("index out of range: its lengths do not fit its tensors");
  return absl::OutOfRangeError(absl::StrCat("index out of range: ", index, " is not in [",
                                            counts_from_end ? -extent : 0, ", ", extent - 1, "]"));
}

absl::Status IndexOutOfRange(const IndexFault& fault) {
  const bool counts_from_end = fault.extent < 0;
  return IndexOutOfRange(fault.index + (counts_from_end && fault.index < 0 ? fault.extent : 0),
                         std::abs(fault.extent), counts_from_end);
}

bool ir::CountsFromEnd(const Function& function, Id indices, int64_t extent) {
  const auto origin = [&](Id id) -> const Instruction& {
    while (function[id].Is<View>() || function[id].Is<Reshape>()) id = function[id].operands[0];
    return function[id];
  };
  const auto applies = [](const Instruction& instruction, Fn fn) {
    return instruction.Is<Elementwise>() && instruction.As<Elementwise>()->fn == fn;
  };
  const auto applies_with = [&](Id id, Fn fn, int64_t number) {
    if (!applies(origin(id), fn)) return false;
    const auto* literal = origin(origin(id).operands[1]).As<Literal>();
    return literal != nullptr && literal->value.size() == 1 && literal->value.GetInt(0) == number;
  };
  const Instruction& select = origin(indices);
  return applies(select, Fn::kSelect) && applies_with(select.operands[0], Fn::kLess, 0) &&
         applies_with(select.operands[1], Fn::kAdd, extent);
}

}  // namespace subjit
