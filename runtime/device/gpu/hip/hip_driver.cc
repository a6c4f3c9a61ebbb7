#include "runtime/device/gpu/hip/hip_driver.h"

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "runtime/device/gpu/hip/hip_graph.h"
#include "support/shared_library.h"
#include "support/status.h"

namespace subjit::gpu {
namespace {

struct HipFunctions {
  absl::Status FindIn(const SharedLibrary& library) {
    SUBJIT_HIP_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  SUBJIT_HIP_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
};

struct HipCaptureFunctions {
  absl::Status FindIn(const SharedLibrary& library) {
    SUBJIT_HIP_CAPTURE_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  SUBJIT_HIP_CAPTURE_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
};

// They are off by default: in ROCm 7.2 a replay can give stale or corrupt results (ROCm/hip#3902,
// ROCm/clr#279), and no card has yet passed `subjit selftest` with them.
absl::StatusOr<bool> WantsGraphs() {
  const char* text = std::getenv("SUBJIT_HIP_GRAPHS");
  bool wanted = false;
  if (text == nullptr || *text == '\0' || absl::SimpleAtob(text, &wanted)) return wanted;
  return InvalidArgument("SUBJIT_HIP_GRAPHS is \"", text, "\"; expected 0 or 1");
}

class HipDriver final : public Driver {
 public:
  HipDriver(const DriverFunctions& api, const HipFunctions& hip) : Driver(api), hip_(hip) {}

  absl::Status FindDevices(const SharedLibrary& library) {
    SUBJIT_RETURN_IF_ERROR(
        Start(library.path(),
              "see that rocminfo lists one, that this user may open /dev/kfd, and that "
              "HIP_VISIBLE_DEVICES does not hide it"));
    int version = 0;
    SUBJIT_RETURN_IF_ERROR(Check(hip_.version(&version), "find HIP's version"));
    constexpr int kRocm63 = 60'300'000;
    if (version < kRocm63 || !captures_.emplace().FindIn(library).ok()) captures_.reset();

    SUBJIT_ASSIGN_OR_RETURN(const bool wants_graphs, WantsGraphs());
    if (!wants_graphs) return absl::OkStatus();
    // A graph of ROCm 5.2 cannot hold a module's kernel.
    constexpr int kRocm6 = 60'000'000;
    return version >= kRocm6 ? graphs_.emplace().FindIn(library) : absl::OkStatus();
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

  bool IsPinned(const void* memory) const override {
    unsigned flags = 0;
    return Check(hip_.pinned_flags(&flags, const_cast<void*>(memory)), "query memory").ok();
  }

  Result CopyRows(const RowCopy& rows, void* stream) const override {
    return hip_.copy_rows(rows.to, rows.to_pitch, rows.from, rows.from_pitch, rows.bytes,
                          rows.count, kHipDeviceToDevice, stream);
  }

  // ROCm looks at an event's stream, which must exist (ROCm/clr#157) and must not be capturing. It
  // finishes a stream's work before destroying it, and recognizes the handle as stale.
  EventAccess AccessEventsOf(void* stream) const override {
    if (reinterpret_cast<uintptr_t>(stream) <= kPerThreadStream) return EventAccess::kAllowed;
    int status = kNotCapturing;
    const Result result = api().capture_status(stream, &status);
    Ignore(result);
    if (result != kSuccess) return EventAccess::kAllDone;
    return status == kNotCapturing ? EventAccess::kAllowed : EventAccess::kNotNow;
  }

  void ReleaseWithCapture(void* stream, void (*release)(void*), void* state) const override {
    if (!captures_) return;
    int status = kNotCapturing;
    uint64_t id = 0;
    void* graph = nullptr;
    const Result result = captures_->capture_info(stream, &status, &id, &graph, nullptr, nullptr);
    if (result != kSuccess) return Ignore(result);
    status == kCapturing ? GiveToGraph(*captures_, graph, release, state) : release(state);
  }

  std::unique_ptr<Replay> MakeReplay(int device, bool /*dependent_launch*/,
                                     std::span<const Step> steps,
                                     std::span<void* const> kernels) const override {
    return graphs_ ? MakeHipReplay(*this, *graphs_, device, steps, kernels) : nullptr;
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
  std::optional<HipCaptureFunctions> captures_;
  std::optional<HipGraphFunctions> graphs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> LoadHipDriver() {
  const absl::StatusOr<SharedLibrary> library =
      SharedLibrary::Open(InRocm("SUBJIT_HIP_LIBRARY", {"libamdhip64.so.7", "libamdhip64.so.6",
                                                        "libamdhip64.so.5", "libamdhip64.so"}));
  SUBJIT_RETURN_IF_ERROR(Annotate(library.status(), "no HIP runtime"));

  DriverFunctions api;
  HipFunctions hip;
#define SUBJIT_FIND(member, cuda, symbol, type) \
  SUBJIT_RETURN_IF_ERROR(library->Find(#symbol, api.member));
  SUBJIT_GPU_FUNCTIONS(SUBJIT_FIND)
#undef SUBJIT_FIND
  SUBJIT_RETURN_IF_ERROR(hip.FindIn(*library));

  auto driver = std::make_unique<HipDriver>(api, hip);
  SUBJIT_RETURN_IF_ERROR(driver->FindDevices(*library));
  return driver;
}

}  // namespace subjit::gpu
