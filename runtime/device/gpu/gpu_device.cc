#include "runtime/device/gpu/gpu_device.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "runtime/device/gpu/driver.h"
#include "runtime/device/gpu/gpu_streams.h"
#include "runtime/device/gpu/in_flight.h"
#include "runtime/device/gpu/memory_pool.h"
#include "runtime/device/gpu/readback.h"
#include "runtime/device/gpu/staging.h"
#include "support/status.h"

namespace subjit {
namespace gpu {
namespace {

class GpuModule final : public LoadedModule {
 public:
  GpuModule(const Driver& driver, int device, std::string image)
      : driver_(driver), device_(device), image_(std::move(image)) {}

  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;

  ~GpuModule() override {
    if (handle_ != nullptr) driver_.Release(device_, driver_.api().unload_module, handle_);
  }

  absl::Status Load() {
    return driver_.On(device_, [&] {
      void* handle = nullptr;
      const Result result = driver_.api().load_module(&handle, image_.data());
      if (result == kSuccess) handle_ = handle;
      absl::Status status = driver_.Check(result, "load code on the GPU");
      if (!absl::IsFailedPrecondition(status)) return status;
      return absl::FailedPreconditionError(absl::StrCat(
          status.message(), "; see that the driver is no older than the compiler that made it"));
    });
  }

  absl::StatusOr<void*> Find(const std::string& symbol) const override {
    return driver_.On(device_, [&]() -> absl::StatusOr<void*> {
      void* kernel = nullptr;
      SUBJIT_RETURN_IF_ERROR(
          driver_.Check(driver_.api().find_kernel(&kernel, handle_, symbol.c_str()),
                        absl::StrCat("find the kernel ", symbol)));
      SUBJIT_RETURN_IF_ERROR(driver_.AllowAllSharedMemory(device_, kernel));
      return kernel;
    });
  }

 private:
  const Driver& driver_;
  const int device_;
  const std::string image_;  // HIP does not promise to copy it.
  void* handle_ = nullptr;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(const Driver& driver, int index, std::string name, Target target, int64_t idle_limit)
      : driver_(driver),
        index_(index),
        name_(std::move(name)),
        target_(std::move(target)),
        in_flight_(driver, index),
        pool_(driver, index, in_flight_, idle_limit),
        streams_(driver, index, in_flight_, pool_),
        readback_(driver, index),
        staging_(driver, index) {}

  const Target& target() const override { return target_; }
  int index() const override { return index_; }
  std::string name() const override { return name_; }

  absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const Module& module) override {
    return pool_.MakingRoom([&]() -> absl::StatusOr<std::unique_ptr<LoadedModule>> {
      auto loaded = std::make_unique<GpuModule>(driver_, index_, module.image);
      SUBJIT_RETURN_IF_ERROR(loaded->Load());
      return loaded;
    });
  }

  absl::StatusOr<std::unique_ptr<LoadedRoutine>> LoadRoutine(const LibraryCall& call) override {
    const std::span<const LibraryRoutine> routines = driver_.routines();
    const auto row = std::ranges::find(routines, call.name, &LibraryRoutine::name);
    if (row == routines.end()) return Unimplemented(name_, " has no routine ", call.name);
    return row->load(driver_, index_, call.config);
  }

  absl::StatusOr<std::byte*> Allocate(int64_t bytes) override { return pool_.Allocate(bytes); }
  void Free(std::byte* memory, int64_t bytes) override {
    pool_.Free(memory, bytes, in_flight_.FenceOfAll());
  }

  void Trim() override {
    pool_.Empty();
    staging_.Trim();
  }

  absl::Status Copy(Direction direction, void* to, const void* from, int64_t bytes,
                    const Queue& queue) override {
    if (bytes == 0) return absl::OkStatus();
    // One word, such as a run's status, travels inside a command. A copy from pageable memory might
    // make the host wait for the stream.
    if (direction == Direction::kToDevice && bytes == sizeof(uint32_t)) {
      return streams_.Write(queue.stream, static_cast<std::byte*>(to),
                            {static_cast<const std::byte*>(from), sizeof(uint32_t)});
    }
    return driver_.On(index_, [&] {
      if (direction == Direction::kOnDevice) {
        return driver_.Check(driver_.api().copy_on_device(to, from, bytes, queue.stream),
                             "copy on the GPU");
      }
      const absl::StatusOr<bool> staged = staging_.TryCopy(direction, to, from, bytes, queue);
      if (staged.value_or(true)) return staged.status();
      if (direction == Direction::kToHost) return readback_.Copy(to, from, bytes, queue.stream);
      return driver_.Check(driver_.api().copy_to_device(to, from, bytes, queue.stream),
                           "copy to the GPU");
    });
  }

  absl::Status Launch(void* kernel, const Step& step, std::span<void* const> buffers,
                      const Queue& queue) override {
    SUBJIT_ASSIGN_OR_RETURN(const LaunchShape shape, ShapeOf(step));
    if (std::ranges::min(shape.grid) == 0) return absl::OkStatus();
    KernelArguments values = ArgumentsOf(step, buffers);
    return driver_.On(index_, [&] {
      const auto& [grid, block, shared_bytes] = shape;
      const Result result =
          driver_.api().launch(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                               shared_bytes, queue.stream, values.data(), nullptr);
      return result == kSuccess ? absl::OkStatus()
                                : driver_.Check(result, "launch " + DescribeLaunch(step));
    });
  }

  absl::Status Wait(const Queue& queue) override {
    SUBJIT_RETURN_IF_ERROR(Drain(queue));
    const std::optional<StreamId> id =
        in_flight_.is_idle() ? std::nullopt : in_flight_.IdOf(queue.stream);
    return id ? in_flight_.TakeFault(*id) : absl::OkStatus();
  }

  absl::Status Drain(const Queue& queue) override {
    if (streams_.IsCapturing(queue.stream)) return CannotCapture("this call has to");
    const bool was_idle = in_flight_.is_idle();
    const Fence covered = in_flight_.FenceOf(queue.stream);
    absl::Status status = driver_.On(index_, [&] { return readback_.Wait(queue.stream); });
    if (was_idle) return status;
    if (status.ok() && covered.stream) in_flight_.Retire(covered);
    in_flight_.Reap();
    pool_.Trim();
    return status;
  }

  Streams* streams() override { return &streams_; }

  std::unique_ptr<Replay> MakeReplay(std::span<const Step> steps,
                                     std::span<void* const> kernels) override {
    constexpr size_t kFewestSteps = 3;  // Fewer are as quick to launch one by one.
    if (steps.size() < kFewestSteps) return nullptr;
    return driver_.MakeReplay(index_, target_.dependent_launch, steps, kernels);
  }

 private:
  const Driver& driver_;
  const int index_;
  const std::string name_;
  const Target target_;
  InFlight in_flight_;
  MemoryPool pool_;
  GpuStreams streams_;
  Readback readback_;
  Staging staging_;
};

absl::StatusOr<int64_t> IdleLimit(const DeviceFacts& facts) {
  const char* text = std::getenv("SUBJIT_GPU_POOL_MB");
  if (text == nullptr || *text == '\0') return facts.memory_bytes / 4;
  uint32_t megabytes = 0;
  if (!absl::SimpleAtoi(text, &megabytes)) {
    return InvalidArgument("SUBJIT_GPU_POOL_MB is \"", text, "\"; expected a number of mebibytes");
  }
  return int64_t{megabytes} << 20;
}

}  // namespace
}  // namespace gpu

absl::StatusOr<std::unique_ptr<Device>> MakeGpuDevice(Platform platform, const gpu::Driver& driver,
                                                      int index) {
  if (index < 0 || index >= driver.device_count()) {
    return absl::NotFoundError(absl::StrCat("there is no GPU ", index, "; the driver shows ",
                                            driver.device_count(), ", numbered from 0"));
  }
  SUBJIT_ASSIGN_OR_RETURN(gpu::DeviceFacts facts, driver.Describe(index));
  absl::StatusOr<Target> target = ParseTarget(platform, facts.arch);
  SUBJIT_RETURN_IF_ERROR(Annotate(target.status(), facts.name));
  if (target->wave_size != facts.wave_size) {
    return Unimplemented(facts.name, " runs waves of ", facts.wave_size, " threads, but code for ",
                         facts.arch, " is made for ", target->wave_size);
  }
  SUBJIT_ASSIGN_OR_RETURN(const int64_t idle_limit, gpu::IdleLimit(facts));
  return std::make_unique<gpu::GpuDevice>(driver, index, std::move(facts.name), *std::move(target),
                                          idle_limit);
}

}  // namespace subjit
