// Shared by the fuzz targets. A target ends the process when an input shows a fault.

#ifndef SUBJIT_TESTS_FUZZ_FUZZING_H_
#define SUBJIT_TESTS_FUZZ_FUZZING_H_

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace subjit {

inline void Require(bool holds, std::string_view claim) {
  if (holds) return;
  std::cerr << "expected: " << claim << "\n";
  std::abort();
}

inline void Require(const absl::Status& status) {
  Require(status.ok(), "success, not " + status.ToString());
}

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// Whether the input was accepted. It may be refused, but never as a bug of subjit's.
inline bool Accepted(const absl::Status& status) {
  Require(!absl::IsInternal(status), "a refusal, not " + status.ToString());
  return status.ok();
}

}  // namespace subjit

#endif  // SUBJIT_TESTS_FUZZ_FUZZING_H_
