#include "runtime/gpu/driver.h"

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace subjit::gpu {

KernelArguments ArgumentsOf(const Step& step, std::span<void* const> buffers) {
  KernelArguments arguments;
  for (void* const& buffer : buffers) arguments.push_back(const_cast<void**>(&buffer));
  for (const int64_t& parameter : step.parameters) {
    arguments.push_back(const_cast<int64_t*>(&parameter));
  }
  return arguments;
}

void Driver::Release(int device, Result (*release)(void*), void* resource) const {
  On(device, [&] { return Check(release(resource), "release"); }).IgnoreError();
}

absl::Status Driver::Start(const std::string& library, std::string_view advice) {
  Result result = api_.init(0);
  if (result == kSuccess) result = api_.count_devices(&device_count_);
  if (result == kSuccess && device_count_ > 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      library, " finds no usable GPU: ", Explain(result == kSuccess ? kNoDevice : result), "; ",
      std::string(advice)));
}

std::string Driver::Explain(Result result) const {
  const ErrorText text = TakeError(result);
  std::string explanation = text.name != nullptr ? text.name : absl::StrCat("error ", result);
  if (text.description != nullptr && text.description != explanation) {
    absl::StrAppend(&explanation, " (", text.description, ")");
  }
  return explanation;
}

absl::Status Driver::Failure(Result result, std::string_view action) const {
  return {result == kOutOfMemory ? absl::StatusCode::kResourceExhausted
                                 : absl::StatusCode::kFailedPrecondition,
          absl::StrCat("cannot ", std::string(action), ": ", Explain(result))};
}

}  // namespace subjit::gpu
