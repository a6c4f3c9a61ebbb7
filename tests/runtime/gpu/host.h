// What a host does with a GPU besides calling subjit: streams and graphs. It goes through the
// library that subjit has opened, which is a vendor's or the emulator.

#ifndef SUBJIT_TESTS_RUNTIME_GPU_HOST_H_
#define SUBJIT_TESTS_RUNTIME_GPU_HOST_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/tensor/tensor_view.h"
#include "support/shared_library.h"

namespace subjit {

// The device becomes current on the thread that makes it.
class GpuHost {
 public:
  using Handle = std::shared_ptr<void>;

  explicit GpuHost(DeviceId device);

  // It is not ordered with the default stream.
  Handle MakeStream() const;

  // Keeps the work that follows from starting for a while. The emulator does so by itself.
  void Stall(void* stream) const;

  // Orders the later work of `follower` after that which `leader` has now.
  void Follow(void* follower, void* leader) const;

  bool IsBusy(void* stream) const;

  // Returns the driver's code.
  int Synchronize(void* stream) const;

  // An instance of the graph of `work`, in the global mode. The graph itself is destroyed.
  Handle Capture(void* stream, const std::function<void()>& work) const;
  void Replay(const Handle& instance, void* stream) const;

  // How many calls have waited, allocated or freed. Only the emulator counts them.
  std::optional<uint64_t> BlockingCalls() const;

 private:
  template <typename... Arguments>
  int Call(const char* cuda, const char* hip, Arguments... arguments) const;

  const bool is_cuda_;
  const SharedLibrary library_;
};

}  // namespace subjit

#endif  // SUBJIT_TESTS_RUNTIME_GPU_HOST_H_
