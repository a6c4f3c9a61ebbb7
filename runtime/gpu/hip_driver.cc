#include "runtime/gpu/hip_driver.h"

#include <memory>
#include <string>

#include "support/shared_library.h"
#include "support/status.h"

namespace subjit::gpu {
namespace {

struct HipFunctions {
#define SUBJIT_DECLARE(member, symbol, type) std::add_pointer_t<type> member = nullptr;
  SUBJIT_HIP_FUNCTIONS(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE
};

class HipDriver final : public Driver {
 public:
  HipDriver(const DriverFunctions& api, const HipFunctions& hip) : Driver(api), hip_(hip) {}

  absl::Status FindDevices(const std::string& library) {
    return Start(library,
                 "see that rocminfo lists one, that this user may open /dev/kfd, and that "
                 "HIP_VISIBLE_DEVICES does not hide it");
  }

  absl::StatusOr<DeviceFacts> Describe(int device) const override {
    HipDeviceProperties properties{};
    SUBJIT_RETURN_IF_ERROR(Check(hip_.properties(&properties, device), "query the GPU"));
    return DeviceFacts{.name = properties.name,
                       .arch = properties.arch,
                       .wave_size = properties.wave_size,
                       .memory_bytes = static_cast<int64_t>(properties.memory_bytes)};
  }

  // An AMD kernel need not ask.
  absl::Status AllowAllSharedMemory(int /*device*/, void* /*kernel*/) const override {
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Context> ContextOf(int device) const override { return device; }

  Result GetContext(Context& context) const override {
    int device = 0;
    const Result result = hip_.get_device(&device);
    context = device;
    return result;
  }

  Result SetContext(Context context) const override {
    return hip_.set_device(static_cast<int>(context));
  }

  // HIP keeps a thread's last error, where the host would find it and take it for its own.
  ErrorText TakeError(Result result) const override {
    hip_.take_last_error();
    return {.name = hip_.error_name(result), .description = hip_.error_string(result)};
  }

  HipFunctions hip_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> LoadHipDriver() {
  const absl::StatusOr<SharedLibrary> library = SharedLibrary::Open(
      {.variable = "SUBJIT_HIP_LIBRARY",
       .names = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"},
       .root_variable = "ROCM_PATH",
       .default_root = "/opt/rocm"});
  SUBJIT_RETURN_IF_ERROR(Annotate(library.status(), "no HIP runtime"));

  DriverFunctions api;
  HipFunctions hip;
#define SUBJIT_FIND(member, cuda, symbol, type) \
  SUBJIT_RETURN_IF_ERROR(library->Find(#symbol, api.member));
  SUBJIT_GPU_FUNCTIONS(SUBJIT_FIND)
#undef SUBJIT_FIND
#define SUBJIT_FIND(member, symbol, type) \
  SUBJIT_RETURN_IF_ERROR(library->Find(#symbol, hip.member));
  SUBJIT_HIP_FUNCTIONS(SUBJIT_FIND)
#undef SUBJIT_FIND

  auto driver = std::make_unique<HipDriver>(api, hip);
  SUBJIT_RETURN_IF_ERROR(driver->FindDevices(library->path()));
  return driver;
}

}  // namespace subjit::gpu
