#include "runtime/device/gpu/driver.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace subjit::gpu {
namespace {

struct WantedShape {
  std::array<int64_t, 3> grid;
  std::array<int64_t, 3> block;
  int64_t shared_bytes;
};

WantedShape WantedBy(const Step& step) {
  const auto& [kernel, parameters, flat, custom] = *step.launch();
  if (!custom) return {{flat.units, 1, 1}, {flat.group, 1, 1}, flat.scratch_bytes};
  return {custom->grid, custom->block, custom->shared_bytes};
}

}  // namespace

absl::StatusOr<LaunchShape> ShapeOf(const Step& step) {
  const WantedShape wanted = WantedBy(step);
  bool fits = true;
  const auto narrow = [&](int64_t count) {
    fits &= std::in_range<unsigned>(count);
    return static_cast<unsigned>(count);
  };
  LaunchShape shape = {.shared_bytes = narrow(wanted.shared_bytes)};
  std::ranges::transform(wanted.grid, shape.grid.begin(), narrow);
  std::ranges::transform(wanted.block, shape.block.begin(), narrow);
  if (fits) return shape;
  return absl::OutOfRangeError("no GPU can launch " + DescribeLaunch(step));
}

std::string DescribeLaunch(const Step& step) {
  const WantedShape wanted = WantedBy(step);
  const auto count = [](const std::array<int64_t, 3>& extents) {
    return Product(ToDims(extents)).value();
  };
  return absl::StrCat(count(wanted.grid), " blocks of ", count(wanted.block), " threads with ",
                      wanted.shared_bytes, " bytes of shared memory");
}

KernelArguments ArgumentsOf(const Step& step, std::span<void* const> buffers) {
  KernelArguments arguments;
  for (void* const& buffer : buffers) arguments.push_back(const_cast<void**>(&buffer));
  for (const int64_t& parameter : step.launch()->parameters) {
    arguments.push_back(const_cast<int64_t*>(&parameter));
  }
  return arguments;
}

void Driver::Release(int device, Result (*release)(void*), void* resource) const {
  On(device, [&] { return Check(release(resource), "release"); }).IgnoreError();
}

// Handles are even, so the odd numbers are left for threads.
StreamId Driver::IdOf(void* stream) const {
  const auto handle = reinterpret_cast<uintptr_t>(stream);
  if (handle != kPerThreadStream) return handle == kLegacyStream ? 0 : handle;
  static std::atomic<StreamId> threads = 0;
  thread_local const StreamId own = 2 * threads++ + 1;
  return own;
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
