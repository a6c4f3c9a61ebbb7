#include "runtime/device/gpu/cuda/cuda_driver.h"

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/device/gpu/cuda/cuda_graph.h"
#include "runtime/device/gpu/libraries/routines.h"
#include "support/shared_library.h"
#include "support/status.h"

namespace subjit::gpu {
namespace {

struct CudaFunctions {
  absl::Status FindIn(const SharedLibrary& library) {
    SUBJIT_CUDA_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  SUBJIT_CUDA_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
};

struct CudaStreamFunctions {
  absl::Status FindIn(const SharedLibrary& library) {
    SUBJIT_CUDA_STREAM_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  SUBJIT_CUDA_STREAM_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(const DriverFunctions& api, const CudaFunctions& cuda,
             std::optional<CudaStreamFunctions> streams, std::optional<CudaGraphFunctions> graphs)
      : Driver(api), cuda_(cuda), streams_(streams), graphs_(graphs) {}

  absl::Status FindDevices(const std::string& library) {
    SUBJIT_RETURN_IF_ERROR(Start(library, "see what nvidia-smi and CUDA_VISIBLE_DEVICES say"));
    devices_ = std::vector<Gpu>(device_count());
    for (int index = 0; index < device_count(); ++index) {
      SUBJIT_RETURN_IF_ERROR(Check(cuda_.get_device(&devices_[index].handle, index), "find a GPU"));
    }
    return absl::OkStatus();
  }

  std::span<const LibraryRoutine> routines() const override { return CudaRoutines(); }

  absl::StatusOr<DeviceFacts> Describe(int device) const override {
    const int handle = devices_[device].handle;
    char name[256] = {};
    size_t bytes = 0;
    SUBJIT_RETURN_IF_ERROR(Check(cuda_.device_name(name, sizeof(name) - 1, handle), kQuery));
    SUBJIT_RETURN_IF_ERROR(Check(cuda_.device_memory(&bytes, handle), kQuery));
    SUBJIT_ASSIGN_OR_RETURN(const int major, Attribute(device, kCudaCapabilityMajor));
    SUBJIT_ASSIGN_OR_RETURN(const int minor, Attribute(device, kCudaCapabilityMinor));
    SUBJIT_ASSIGN_OR_RETURN(const int wave_size, Attribute(device, kCudaWarpSize));
    return DeviceFacts{.name = name,
                       .arch = absl::StrCat("sm_", major, minor),
                       .wave_size = wave_size,
                       .memory_bytes = static_cast<int64_t>(bytes)};
  }

  // Unless it asks, a kernel gets 48 KiB.
  absl::Status AllowAllSharedMemory(int device, void* kernel) const override {
    SUBJIT_ASSIGN_OR_RETURN(const int limit, Attribute(device, kCudaSharedBytesOnRequest));
    int taken = 0;
    SUBJIT_RETURN_IF_ERROR(
        Check(cuda_.kernel_attribute(&taken, kCudaStaticSharedBytes, kernel), "query a kernel"));
    return Check(cuda_.set_kernel_attribute(kernel, kCudaDynamicSharedLimit, limit - taken),
                 "raise a kernel's shared memory limit");
  }

  // Unlike other queries, this one does not fail on memory that the driver has never seen, which
  // compute-sanitizer would report.
  bool IsPinned(const void* memory) const override {
    int attribute = kCudaMemoryType;
    unsigned type = 0;
    void* value = &type;
    return cuda_.pointer_attributes(1, &attribute, &value, memory) == kSuccess && type != 0;
  }

  Result CopyRows(const RowCopy& rows, void* stream) const override {
    const CudaRowCopy copy = {{.device = rows.from, .pitch = rows.from_pitch},
                              {.device = rows.to, .pitch = rows.to_pitch},
                              rows.bytes,
                              rows.count};
    return cuda_.copy_rows(&copy, stream);
  }

  // A destroyed stream's work goes on, and a new stream may get its handle.
  StreamId IdOf(void* stream) const override {
    StreamId id = 0;
    return streams_ && streams_->stream_id(stream, &id) == kSuccess ? id : Driver::IdOf(stream);
  }

  void ReleaseWithCapture(void* stream, void (*release)(void*), void* state) const override {
    int status = kNotCapturing;
    void* graph = nullptr;
    if (!streams_ || streams_->capture_info(stream, &status, nullptr, &graph, nullptr, nullptr,
                                            nullptr) != kSuccess) {
      return;
    }
    status == kCapturing ? GiveToGraph(*streams_, graph, release, state) : release(state);
  }

  std::unique_ptr<Replay> MakeReplay(int device, bool dependent_launch, std::span<const Step> steps,
                                     std::span<void* const> kernels) const override {
    return graphs_ ? MakeCudaReplay(*this, *graphs_, device, dependent_launch, steps, kernels)
                   : nullptr;
  }

 private:
  static constexpr char kQuery[] = "query the GPU";

  struct Gpu {
    int handle = 0;
    mutable std::atomic<void*> context = nullptr;
  };

  absl::StatusOr<int> Attribute(int device, int attribute) const {
    int value = 0;
    SUBJIT_RETURN_IF_ERROR(
        Check(cuda_.device_attribute(&value, attribute, devices_[device].handle), kQuery));
    return value;
  }

  // The context is never released, so it does no harm if threads that race here each retain it.
  absl::StatusOr<Context> ContextOf(int device) const override {
    const Gpu& gpu = devices_[device];
    void* context = gpu.context.load();
    if (context == nullptr) {
      SUBJIT_RETURN_IF_ERROR(
          Check(cuda_.retain_primary_context(&context, gpu.handle), "make a context on the GPU"));
      gpu.context.store(context);
    }
    return reinterpret_cast<Context>(context);
  }

  Result GetContext(Context& context) const override {
    void* current = nullptr;
    const Result result = cuda_.get_context(&current);
    context = reinterpret_cast<Context>(current);
    return result;
  }

  // This replaces the top of the thread's stack of contexts. Null leaves an empty stack empty
  // again.
  Result SetContext(Context context) const override {
    return cuda_.set_context(reinterpret_cast<void*>(context));
  }

  ErrorText TakeError(Result result) const override {
    ErrorText text;
    cuda_.error_name(result, &text.name);
    cuda_.error_string(result, &text.description);
    return text;
  }

  CudaFunctions cuda_;
  std::optional<CudaStreamFunctions> streams_;
  std::optional<CudaGraphFunctions> graphs_;
  std::vector<Gpu> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> LoadCudaDriver() {
  const absl::StatusOr<SharedLibrary> library = SharedLibrary::Open(CudaDriverSearch());
  SUBJIT_RETURN_IF_ERROR(Annotate(library.status(), "no NVIDIA driver"));

  DriverFunctions api;
  CudaFunctions cuda;
#define SUBJIT_FIND(member, symbol, hip, type) \
  SUBJIT_RETURN_IF_ERROR(library->Find(#symbol, api.member));
  SUBJIT_GPU_FUNCTIONS(SUBJIT_FIND)
#undef SUBJIT_FIND
  SUBJIT_RETURN_IF_ERROR(cuda.FindIn(*library));
  std::optional<CudaStreamFunctions> streams;
  if (!streams.emplace().FindIn(*library).ok()) streams.reset();
  std::optional<CudaGraphFunctions> graphs;
  if (!graphs.emplace().FindIn(*library).ok()) graphs.reset();

  auto driver = std::make_unique<CudaDriver>(api, cuda, streams, graphs);
  SUBJIT_RETURN_IF_ERROR(driver->FindDevices(library->path()));
  return driver;
}

}  // namespace subjit::gpu
