// A sequence of tensors, as one value. An optional that has a value is that value.

#ifndef SUBJIT_RUNTIME_TENSOR_SEQUENCE_H_
#define SUBJIT_RUNTIME_TENSOR_SEQUENCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "runtime/tensor/tensor_view.h"
#include "support/status.h"

namespace subjit {

// A changed sequence shares the tensors of the old one.
using Elements = std::vector<std::shared_ptr<const OwnedTensor>>;

inline absl::Status CheckSequenceLength(int64_t length) {
  constexpr int64_t kLongest = int64_t{1} << 20;
  if (length <= kLongest) return absl::OkStatus();
  return InvalidArgument("a sequence may have ", kLongest, " tensors, but not ", length);
}

inline OwnedTensor SequenceOf(Elements elements) {
  const auto owner = std::make_shared<Elements>(std::move(elements));
  return {.shape = {0},
          .data = {owner, reinterpret_cast<std::byte*>(owner.get())},
          .holds = Holds::kSequence};
}

inline const Elements& ElementsOf(const TensorView& sequence) {
  return *reinterpret_cast<const Elements*>(sequence.data);
}

inline const Elements& ElementsOf(const OwnedTensor& sequence) {
  return ElementsOf(ViewOf(sequence));
}

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_TENSOR_SEQUENCE_H_
