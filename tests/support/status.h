// Assertions on Status and StatusOr.
//
//   ASSERT_OK_AND_ASSIGN(Tensor tensor, ReadTensorFile(path));
//   EXPECT_THAT(LoadOnnx("missing.onnx"), FailsWith("No such file"));

#ifndef SUBJIT_TESTS_SUPPORT_STATUS_H_
#define SUBJIT_TESTS_SUPPORT_STATUS_H_

#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status.h"

#define ASSERT_OK(...) ASSERT_EQ(::subjit::StatusOf(__VA_ARGS__), absl::OkStatus())
#define EXPECT_OK(...) EXPECT_EQ(::subjit::StatusOf(__VA_ARGS__), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(SUBJIT_JOIN(subjit_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_OK(result);                                  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace subjit {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error other than an internal one, whose message contains `text`.
MATCHER_P(FailsWith, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose status is " << status;
  return !status.ok() && !absl::IsInternal(status) &&
         status.message().find(text) != absl::string_view::npos;
}

// An error with this code, whose message contains `text`.
MATCHER_P2(StatusIs, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose status is " << status;
  return status.code() == code && status.message().find(text) != absl::string_view::npos;
}

}  // namespace subjit

#endif  // SUBJIT_TESTS_SUPPORT_STATUS_H_
