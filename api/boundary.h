// Crossing the C boundary: statuses, null arguments, and structs that carry their size.

#ifndef SUBJIT_API_BOUNDARY_H_
#define SUBJIT_API_BOUNDARY_H_

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "subjit/subjit.h"
#include "support/status.h"

#define SUBJIT_REQUIRE(pointer) \
  if ((pointer) == nullptr) return InvalidArgument("`" #pointer "` is null")

#define SUBJIT_REQUIRE_ARRAY(pointer, count) \
  if ((pointer) == nullptr && (count) > 0) return InvalidArgument("`" #pointer "` is null")

namespace subjit::api {

// Requires an error.
subjit_status* ExportError(const absl::Status& error);

// Requires that an exception is being handled.
subjit_status* ExportCurrentException() noexcept;

// Takes over what a callback returned.
absl::Status ImportStatus(subjit_status* status);

// Runs the body of an entry point, which returns an absl::Status. The standard library's
// exceptions, such as bad_alloc, stop here.
template <typename Body>
subjit_status* Enter(Body body) noexcept {
  try {
    const absl::Status status = body();
    return status.ok() ? nullptr : ExportError(status);
  } catch (...) {
    return ExportCurrentException();
  }
}

// `name` is the parameter's, for messages.
absl::Status CheckStructSize(const void* given, const char* name);
absl::Status CheckUnknownFieldsAreZero(const void* given, size_t known_size, const char* name);

// The caller's struct, which may be from an older or a newer header. Fields that it lacks are zero.
template <typename T>
absl::StatusOr<T> ReadStruct(const T* given, const char* name) {
  SUBJIT_RETURN_IF_ERROR(CheckStructSize(given, name));
  SUBJIT_RETURN_IF_ERROR(CheckUnknownFieldsAreZero(given, sizeof(T), name));
  T known{};
  std::memcpy(&known, given, std::min(given->struct_size, sizeof(T)));
  return known;
}

// Fills as much of the caller's struct as it has, and zeroes the fields that this library lacks.
template <typename T>
absl::Status WriteStruct(T known, T* given, const char* name) {
  SUBJIT_RETURN_IF_ERROR(CheckStructSize(given, name));
  known.struct_size = given->struct_size;
  std::memset(given, 0, known.struct_size);
  std::memcpy(given, &known, std::min(known.struct_size, sizeof(T)));
  return absl::OkStatus();
}

// Hands one item to a visitor.
template <typename T>
absl::Status Visit(subjit_status* (*visit)(void*, const T*), void* user, T item) {
  item.struct_size = sizeof item;
  return ImportStatus(visit(user, &item));
}

// Checks that there is a `noun` at `index` among `count` of them.
template <typename Index>
absl::Status CheckIndex(const char* noun, Index index, size_t count) {
  if (std::cmp_greater_equal(index, 0) && std::cmp_less(index, count)) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("there is no ", noun, " ", index, "; the number of ", noun, "s is ", count));
}

absl::StatusOr<std::vector<std::string>> ImportNames(const char* const* names, size_t count);

inline std::string TextOrEmpty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace subjit::api

#endif  // SUBJIT_API_BOUNDARY_H_
