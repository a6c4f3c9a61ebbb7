// Error plumbing.
//
// A user's mistake is InvalidArgument, NotFound, OutOfRange, Unimplemented, ResourceExhausted,
// FailedPrecondition or Unavailable. Internal is a bug in subjit, and its message says so.

#ifndef SUBJIT_SUPPORT_STATUS_H_
#define SUBJIT_SUPPORT_STATUS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define SUBJIT_RETURN_IF_ERROR(expression)                                \
  do {                                                                    \
    if (absl::Status subjit_status = (expression); !subjit_status.ok()) { \
      return subjit_status;                                               \
    }                                                                     \
  } while (false)

// SUBJIT_ASSIGN_OR_RETURN(Tensor tensor, ReadTensorFile(path));
#define SUBJIT_ASSIGN_OR_RETURN(target, ...) \
  SUBJIT_ASSIGN_OR_RETURN_VIA(SUBJIT_JOIN(subjit_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SUBJIT_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                           \
  if (!result.ok()) return std::move(result).status();   \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define SUBJIT_JOIN(a, b) SUBJIT_JOIN_EXPANDED(a, b)
#define SUBJIT_JOIN_EXPANDED(a, b) a##b

namespace subjit {

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Unimplemented(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat("internal error: ", parts...));
}

// Puts "`where`: " before the message of an error.
inline absl::Status Annotate(const absl::Status& status, const std::string& where) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(where, ": ", status.message())};
}

}  // namespace subjit

#endif  // SUBJIT_SUPPORT_STATUS_H_
