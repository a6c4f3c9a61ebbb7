// A GPU vendor's driver. CUDA and HIP agree on most of what subjit needs, down to the calling
// convention, so that part is one table of functions. The rest is a few virtual methods.
//
// No vendor header is needed to build this. tests/runtime/gpu checks the tables against them.

#ifndef SUBJIT_RUNTIME_DEVICE_GPU_DRIVER_H_
#define SUBJIT_RUNTIME_DEVICE_GPU_DRIVER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/program/program.h"
#include "runtime/device/device.h"
#include "runtime/device/replay.h"
#include "runtime/device/streams.h"
#include "support/shared_library.h"
#include "support/status.h"

// For a table of X(constant, the header's name, value) rows.
#define SUBJIT_DEFINE_CONSTANT(constant, name, value) inline constexpr int constant = (value);

namespace subjit::gpu {

// A CUresult or a hipError_t. These values are the same in both.
using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNoDevice = 100;
inline constexpr Result kNotReady = 600;

// Another handle of the default stream.
inline constexpr uintptr_t kLegacyStream = 1;

// The handle that stands for a different stream on each thread.
inline constexpr uintptr_t kPerThreadStream = 2;

// A flag of create_event.
inline constexpr unsigned kUntimedEvent = 2;

// A flag of create_stream: the stream is not ordered with the default one.
inline constexpr unsigned kNonBlockingStream = 1;

// A thread's capture mode, in which calls that a capture does not record are allowed.
inline constexpr int kRelaxedCapture = 2;

// A stream's capture status.
inline constexpr int kNotCapturing = 0;
inline constexpr int kCapturing = 1;

// The flags of a user object that a graph is to own.
inline constexpr unsigned kUserObjectNoSync = 1;
inline constexpr unsigned kMoveUserObject = 1;

// X(member, CUDA symbol, HIP symbol, type). Handles and device addresses are `void*`.
#define SUBJIT_GPU_FUNCTIONS(X)                                                                    \
  X(init, cuInit, hipInit, Result(unsigned flags))                                                 \
  X(count_devices, cuDeviceGetCount, hipGetDeviceCount, Result(int* count))                        \
  X(allocate, cuMemAlloc_v2, hipMalloc, Result(void** memory, size_t bytes))                       \
  X(free, cuMemFree_v2, hipFree, Result(void* memory))                                             \
  X(allocate_pinned, cuMemHostAlloc, hipHostMalloc,                                                \
    Result(void** memory, size_t bytes, unsigned flags))                                           \
  X(free_pinned, cuMemFreeHost, hipHostFree, Result(void* memory))                                 \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync,                                      \
    Result(void* to, const void* from, size_t bytes, void* stream))                                \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync,                                        \
    Result(void* to, const void* from, size_t bytes, void* stream))                                \
  X(copy_on_device, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync,                                      \
    Result(void* to, const void* from, size_t bytes, void* stream))                                \
  X(fill_words, cuMemsetD32Async, hipMemsetD32Async,                                               \
    Result(void* to, uint32_t value, size_t count, void* stream))                                  \
  X(fill_bytes, cuMemsetD8Async, hipMemsetD8Async,                                                 \
    Result(void* to, uint8_t value, size_t count, void* stream))                                   \
  X(synchronize, cuStreamSynchronize, hipStreamSynchronize, Result(void* stream))                  \
  X(create_stream, cuStreamCreate, hipStreamCreateWithFlags,                                       \
    Result(void** stream, unsigned flags))                                                         \
  X(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, Result(void* stream))                    \
  X(capture_status, cuStreamIsCapturing, hipStreamIsCapturing, Result(void* stream, int* status))  \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,  \
    Result(int* mode))                                                                             \
  X(create_event, cuEventCreate, hipEventCreateWithFlags, Result(void** event, unsigned flags))    \
  X(destroy_event, cuEventDestroy_v2, hipEventDestroy, Result(void* event))                        \
  X(record_event, cuEventRecord, hipEventRecord, Result(void* event, void* stream))                \
  X(wait_for_event, cuStreamWaitEvent, hipStreamWaitEvent,                                         \
    Result(void* stream, void* event, unsigned flags))                                             \
  X(query_event, cuEventQuery, hipEventQuery, Result(void* event))                                 \
  X(await_event, cuEventSynchronize, hipEventSynchronize, Result(void* event))                     \
  X(load_module, cuModuleLoadData, hipModuleLoadData, Result(void** module, const void* image))    \
  X(unload_module, cuModuleUnload, hipModuleUnload, Result(void* module))                          \
  X(find_kernel, cuModuleGetFunction, hipModuleGetFunction,                                        \
    Result(void** kernel, void* module, const char* name))                                         \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel,                                                 \
    Result(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,      \
           unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** values, \
           void** extra))

struct DriverFunctions {
#define SUBJIT_DECLARE(member, cuda, hip, type) std::add_pointer_t<type> member = nullptr;
  SUBJIT_GPU_FUNCTIONS(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE
};

struct LaunchShape {
  std::array<unsigned, 3> grid = {};
  std::array<unsigned, 3> block = {};
  unsigned shared_bytes = 0;
};

// Fails if no GPU could launch the step.
absl::StatusOr<LaunchShape> ShapeOf(const Step& step);

// "3 blocks of 256 threads with 0 bytes of shared memory"
std::string DescribeLaunch(const Step& step);

// A driver takes each argument of a kernel by its address, and only reads it.
using KernelArguments = absl::InlinedVector<void*, 64>;
KernelArguments ArgumentsOf(const Step& step, std::span<void* const> buffers);

struct DeviceFacts {
  std::string name;
  std::string arch;  // "sm_90", "gfx90a:sramecc+:xnack-".
  int wave_size = 0;
  int64_t memory_bytes = 0;
};

using StreamId = uint64_t;

class Driver;

// A row of a driver's registry: what runs the LibraryCalls of this name.
struct LibraryRoutine {
  std::string_view name;
  absl::StatusOr<std::unique_ptr<LoadedRoutine>> (*load)(const Driver& driver, int device,
                                                         std::string_view config);
};

// May be used from many threads at once.
class Driver {
 public:
  virtual ~Driver() = default;

  const DriverFunctions& api() const { return api_; }
  int device_count() const { return device_count_; }

  // An error says "cannot `action`", with the driver's name for `result`.
  absl::Status Check(Result result, std::string_view action) const {
    return result == kSuccess ? absl::OkStatus() : Failure(result, action);
  }

  // For a result that is not reported.
  void Ignore(Result result) const {
    if (result != kSuccess) TakeError(result);
  }

  // Returns `work()`, called with `device` current on this thread, and then puts back what was. It
  // may allocate, free and wait without invalidating a host's capture of another stream.
  template <typename Work>
  std::invoke_result_t<Work> On(int device, const Work& work) const {
    SUBJIT_ASSIGN_OR_RETURN(const Context wanted, ContextOf(device));
    Context found = 0;
    SUBJIT_RETURN_IF_ERROR(Check(GetContext(found), "find the current GPU"));
    const auto relaxed_work = [&] {
      const RelaxedCapture relaxed(*this);
      return work();
    };
    if (found == wanted) return relaxed_work();
    SUBJIT_RETURN_IF_ERROR(Check(SetContext(wanted), "select the GPU"));
    std::invoke_result_t<Work> outcome = relaxed_work();
    const absl::Status restored = Check(SetContext(found), "restore the current GPU");
    if (outcome.ok() && !restored.ok()) return restored;
    return outcome;
  }

  // Calls `release(resource)` on `device`. It can fail only if the device has failed, which the
  // next call will report, or if the driver has shut down because the process is ending.
  void Release(int device, Result (*release)(void*), void* resource) const;

  virtual absl::StatusOr<DeviceFacts> Describe(int device) const = 0;

  virtual std::span<const LibraryRoutine> routines() const { return {}; }

  // Lets `kernel` be launched with all the shared memory that `device`, which is current, has.
  virtual absl::Status AllowAllSharedMemory(int device, void* kernel) const = 0;

  // Whether the bus can reach this host memory. A device must be current.
  virtual bool IsPinned(const void* memory) const = 0;

  // Queues a 2-D copy within the device that is current.
  virtual Result CopyRows(const RowCopy& rows, void* stream) const = 0;

  // Tells a stream that is not being captured from all others whose work may be unfinished, even
  // if one had the same handle. A device must be current.
  virtual StreamId IdOf(void* stream) const;

  // Whether the events of a stream, which the host may have destroyed, can be looked at now.
  enum class EventAccess : uint8_t { kAllowed, kNotNow, kAllDone };
  virtual EventAccess AccessEventsOf(void* /*stream*/) const { return EventAccess::kAllowed; }

  // Has `release(state)` called, on any thread, once the graph that `stream` is being captured into
  // can run no more. It must not call the driver. Before CUDA 12.3 and ROCm 6.3 it is never called.
  virtual void ReleaseWithCapture(void* stream, void (*release)(void*), void* state) const = 0;

  // As Device::MakeReplay. Null before CUDA 12.3 and ROCm 6. With `dependent_launch`, each
  // generated kernel must wait by itself for the one before it.
  virtual std::unique_ptr<Replay> MakeReplay(int device, bool dependent_launch,
                                             std::span<const Step> steps,
                                             std::span<void* const> kernels) const = 0;

 protected:
  // What a thread has current: a CUcontext, or the index of a HIP device.
  using Context = intptr_t;

  struct ErrorText {
    const char* name = nullptr;
    const char* description = nullptr;
  };

  explicit Driver(const DriverFunctions& api) : api_(api) {}

  // Initializes the driver and counts its devices. With none it is Unavailable, and adds `advice`.
  absl::Status Start(const std::string& library, std::string_view advice);

  // ReleaseWithCapture, given the graph and the vendor's functions for user objects.
  template <typename Functions>
  void GiveToGraph(const Functions& functions, void* graph, void (*release)(void*),
                   void* state) const {
    void* object = nullptr;
    Result result = functions.create_object(&object, state, release, 1, kUserObjectNoSync);
    if (result == kSuccess) result = functions.retain_object(graph, object, 1, kMoveUserObject);
    Ignore(result);
  }

 private:
  class RelaxedCapture {
   public:
    explicit RelaxedCapture(const Driver& driver) : driver_(driver) { Exchange(); }
    ~RelaxedCapture() { Exchange(); }

    RelaxedCapture(const RelaxedCapture&) = delete;
    RelaxedCapture& operator=(const RelaxedCapture&) = delete;

   private:
    void Exchange() { driver_.Ignore(driver_.api_.exchange_capture_mode(&mode_)); }

    const Driver& driver_;
    int mode_ = kRelaxedCapture;
  };

  virtual absl::StatusOr<Context> ContextOf(int device) const = 0;
  virtual Result GetContext(Context& context) const = 0;
  virtual Result SetContext(Context context) const = 0;

  // Called once for each failure, on the thread that met it.
  virtual ErrorText TakeError(Result result) const = 0;

  std::string Explain(Result result) const;
  absl::Status Failure(Result result, std::string_view action) const;

  DriverFunctions api_;
  int device_count_ = 0;
};

}  // namespace subjit::gpu

#endif  // SUBJIT_RUNTIME_DEVICE_GPU_DRIVER_H_
