#include "api/boundary.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

#include "graph/printable.h"

struct subjit_status {
  subjit_code code;
  std::string message;
};

namespace subjit::api {
namespace {

// Reporting that memory has run out must take none. This one is never destroyed by its receiver.
subjit_status out_of_memory = {SUBJIT_RESOURCE_EXHAUSTED, "out of memory"};

// A larger size is that of a struct that was never set up.
constexpr size_t kMaxStructSize = 4096;

subjit_code ErrorCode(int number) {
  for (const subjit_code code :
       {SUBJIT_CANCELLED, SUBJIT_INVALID_ARGUMENT, SUBJIT_NOT_FOUND, SUBJIT_PERMISSION_DENIED,
        SUBJIT_RESOURCE_EXHAUSTED, SUBJIT_FAILED_PRECONDITION, SUBJIT_OUT_OF_RANGE,
        SUBJIT_UNIMPLEMENTED, SUBJIT_INTERNAL, SUBJIT_UNAVAILABLE}) {
    if (code == number) return code;
  }
  return SUBJIT_UNKNOWN;
}

subjit_status* NewError(int code, const char* prefix, const char* message) noexcept {
  try {
    return new subjit_status{ErrorCode(code), prefix + TextOrEmpty(message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

size_t StructSize(const void* given) { return *static_cast<const size_t*>(given); }

}  // namespace

subjit_status* ExportError(const absl::Status& error) {
  return new subjit_status{ErrorCode(error.raw_code()), Printable(std::string(error.message()))};
}

subjit_status* ExportCurrentException() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::length_error&) {
    return &out_of_memory;
  } catch (const std::exception& exception) {
    return NewError(SUBJIT_INTERNAL, "internal error: ", exception.what());
  } catch (...) {
    return NewError(SUBJIT_UNKNOWN, "", "a callback threw an exception");
  }
}

absl::Status ImportStatus(subjit_status* status) {
  if (status == nullptr) return absl::OkStatus();
  const std::unique_ptr<subjit_status, void (*)(subjit_status*)> owner(status,
                                                                       subjit_status_destroy);
  return {static_cast<absl::StatusCode>(status->code), status->message};
}

absl::StatusOr<std::vector<std::string>> ImportNames(const char* const* names, size_t count) {
  SUBJIT_REQUIRE_ARRAY(names, count);
  std::vector<std::string> texts;
  for (size_t i = 0; i < count; ++i) {
    SUBJIT_REQUIRE(names[i]);
    texts.emplace_back(names[i]);
  }
  return texts;
}

absl::Status CheckStructSize(const void* given, const char* name) {
  if (given == nullptr) return InvalidArgument("`", name, "` is null");
  const size_t size = StructSize(given);
  if (size > 0 && size <= kMaxStructSize && size % sizeof(size_t) == 0) return absl::OkStatus();
  return InvalidArgument("the struct_size of `", name, "` is ", size,
                         "; set it to the size of the struct");
}

absl::Status CheckUnknownFieldsAreZero(const void* given, size_t known_size, const char* name) {
  const auto* bytes = static_cast<const char*>(given);
  const size_t size = StructSize(given);
  if (std::all_of(bytes + std::min(known_size, size), bytes + size,
                  [](char c) { return c == 0; })) {
    return absl::OkStatus();
  }
  return Unimplemented("`", name, "` sets fields that subjit ", SUBJIT_VERSION,
                       " does not have; use a library as new as the header");
}

}  // namespace subjit::api

const char* subjit_version() { return SUBJIT_VERSION; }

subjit_status* subjit_status_create(subjit_code code, const char* message) {
  return code == SUBJIT_OK ? nullptr : subjit::api::NewError(code, "", message);
}

void subjit_status_destroy(subjit_status* status) {
  if (status != &subjit::api::out_of_memory) delete status;
}

subjit_code subjit_status_code(const subjit_status* status) {
  return status != nullptr ? status->code : SUBJIT_OK;
}

const char* subjit_status_message(const subjit_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}
