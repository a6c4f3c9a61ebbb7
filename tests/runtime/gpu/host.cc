#include "tests/runtime/gpu/host.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "runtime/device/gpu/driver.h"

namespace subjit {

template <typename... Arguments>
int GpuHost::Call(const char* cuda, const char* hip, Arguments... arguments) const {
  int (*function)(Arguments...) = nullptr;
  EXPECT_EQ(library_.Find(is_cuda_ ? cuda : hip, function), absl::OkStatus());
  return function != nullptr ? function(arguments...) : -1;
}

GpuHost::GpuHost(DeviceId device)
    : is_cuda_(device.platform == Platform::kCuda),
      library_(SharedLibrary::Open(is_cuda_ ? CudaDriverSearch()
                                            : InRocm("SUBJIT_HIP_LIBRARY", {"libamdhip64.so"}))
                   .value()) {
  EXPECT_EQ(Call("cuInit", "hipInit", 0), 0);
  if (void* context = nullptr; is_cuda_) {
    EXPECT_EQ(Call("cuDevicePrimaryCtxRetain", "", &context, device.index), 0);
    EXPECT_EQ(Call("cuCtxSetCurrent", "", context), 0);
  } else {
    EXPECT_EQ(Call("", "hipSetDevice", device.index), 0);
  }
}

GpuHost::Handle GpuHost::MakeStream() const {
  void* stream = nullptr;
  EXPECT_EQ(Call("cuStreamCreate", "hipStreamCreateWithFlags", &stream, gpu::kNonBlockingStream),
            0);
  return {stream, [this](void* made) { Call("cuStreamDestroy_v2", "hipStreamDestroy", made); }};
}

void GpuHost::Stall(void* stream) const {
  if (BlockingCalls()) return;
  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  EXPECT_EQ(Call("cuLaunchHostFunc", "hipLaunchHostFunc", stream, +sleep, stream), 0);
}

void GpuHost::Follow(void* follower, void* leader) const {
  void* event = nullptr;
  EXPECT_EQ(Call("cuEventCreate", "hipEventCreateWithFlags", &event, gpu::kUntimedEvent), 0);
  EXPECT_EQ(Call("cuEventRecord", "hipEventRecord", event, leader), 0);
  EXPECT_EQ(Call("cuStreamWaitEvent", "hipStreamWaitEvent", follower, event, 0), 0);
  EXPECT_EQ(Call("cuEventDestroy_v2", "hipEventDestroy", event), 0);
}

bool GpuHost::IsBusy(void* stream) const {
  return Call("cuStreamQuery", "hipStreamQuery", stream) == gpu::kNotReady;
}

int GpuHost::Synchronize(void* stream) const {
  return Call("cuStreamSynchronize", "hipStreamSynchronize", stream);
}

GpuHost::Handle GpuHost::Capture(void* stream, const std::function<void()>& work) const {
  EXPECT_EQ(Call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0), 0);
  work();
  void* graph = nullptr;
  EXPECT_EQ(Call("cuStreamEndCapture", "hipStreamEndCapture", stream, &graph), 0);
  if (graph == nullptr) return nullptr;
  void* instance = nullptr;
  void* const none = nullptr;
  EXPECT_EQ(is_cuda_ ? Call("cuGraphInstantiateWithFlags", "", &instance, graph, uint64_t{0})
                     : Call("", "hipGraphInstantiate", &instance, graph, none, none, size_t{0}),
            0);
  EXPECT_EQ(Call("cuGraphDestroy", "hipGraphDestroy", graph), 0);
  return {instance,
          [this](void* made) { Call("cuGraphExecDestroy", "hipGraphExecDestroy", made); }};
}

void GpuHost::Replay(const Handle& instance, void* stream) const {
  ASSERT_NE(instance, nullptr);
  EXPECT_EQ(Call("cuGraphLaunch", "hipGraphLaunch", instance.get(), stream), 0);
}

std::optional<uint64_t> GpuHost::BlockingCalls() const {
  uint64_t (*count)() = nullptr;
  if (!library_.Find("subjit_emulator_blocking_calls", count).ok()) return std::nullopt;
  return count();
}

}  // namespace subjit
