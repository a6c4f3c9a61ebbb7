#include "compiler/ir/index_fault.h"

#include "absl/strings/str_cat.h"

namespace subjit {

absl::Status IndexOutOfRange(int64_t index, int64_t extent, bool counts_from_end) {
  if (index == kImpossibleIndex)
    return absl::OutOfRangeError("index out of range: its lengths do not fit its tensors");
  return absl::OutOfRangeError(absl::StrCat("index out of range: ", index, " is not in [",
                                            counts_from_end ? -extent : 0, ", ", extent - 1, "]"));
}

bool ir::CountsFromEnd(const Function& function, Id indices) {
  const auto origin = [&](Id id) -> const Instruction& {
    while (function[id].Is<View>() || function[id].Is<Reshape>()) id = function[id].operands[0];
    return function[id];
  };
  // Select(Less(Bitcast(index + extent), extent), index + extent, index)
  const Instruction* instruction = &origin(indices);
  for (const Fn fn : {Fn::kSelect, Fn::kLess, Fn::kBitcast, Fn::kAdd}) {
    const auto* elementwise = instruction->As<Elementwise>();
    if (elementwise == nullptr || elementwise->fn != fn) return false;
    instruction = &origin(instruction->operands[0]);
  }
  return true;
}

}  // namespace subjit
