// What a host brings to one call. Everything has a default, and nothing is kept after the call.

#ifndef SUBJIT_RUNTIME_LAUNCH_CALL_CONTEXT_H_
#define SUBJIT_RUNTIME_LAUNCH_CALL_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "cache/log.h"
#include "graph/dtype.h"
#include "runtime/device/interrupt.h"
#include "runtime/device/parallel_for.h"
#include "runtime/device/profile.h"
#include "runtime/device/streams.h"
#include "runtime/launch/growing.h"
#include "runtime/tensor/tensor_view.h"

namespace subjit {

class Peers;
class Tuner;

class OutputAllocator {
 public:
  virtual ~OutputAllocator() = default;

  // Memory on `device` for a dense output, at any address. It is called once per output, in order,
  // on the caller's thread. A host that frees the memory itself returns a pointer with no owner.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int output, DType dtype,
                                                              std::span<const int64_t> shape,
                                                              DeviceId device) = 0;
};

// Where the outputs of a GPU launch are allocated.
enum class OutputPlace : uint8_t {
  kLikeArguments,  // On the GPU if any argument of the call is, and otherwise on the host.
  kHost,
  kDevice,
};

// Scratch memory is asked for in multiples of this.
inline constexpr int64_t kScratchGranule = 256;

class ScratchAllocator {
 public:
  virtual ~ScratchAllocator() = default;

  // Working memory on `device`, aligned to kVectorAlignment. A launch asks at most once, on the
  // caller's thread. Until a queued call is done, only later work on its stream may reuse the
  // memory. A captured call uses it in every replay.
  virtual absl::StatusOr<std::byte*> AllocateScratch(int64_t bytes, DeviceId device) = 0;
};

// Host arguments up to this size travel inside the commands of a queued call.
inline constexpr int64_t kMostInlineBytes = 32;

// Who waits for the work of a call on a GPU. A call on a CPU always returns when it is complete.
//
// A queued call holds its code, its weights and subjit's memory, and the host keeps its own memory
// valid. Such a call still waits if it profiles, or has an output that is strided or on the host,
// or a host argument of over kMostInlineBytes. Only one that does not wait can be captured in a
// graph, where a fault always fails the stream.
enum class Completion : uint8_t {
  kBeforeReturn,
  kSubjitWaits,  // The call is queued, and the next Device::Wait on its stream reports a fault.
  kHostWaits,    // The call is queued, and a fault fails the stream as a device assert does.
};

struct CallContext {
  std::optional<int> device_index;  // Another GPU of the same platform than the options name.
  void* stream = nullptr;           // GPU: the host's stream, or null for the default one.
  ParallelFor* threads = nullptr;   // CPU: null for subjit's own pool of Options::threads.

  OutputAllocator* allocator = nullptr;  // Null for subjit's pools.
  OutputPlace output_place = OutputPlace::kLikeArguments;

  Completion completion = Completion::kBeforeReturn;
  ScratchAllocator* scratch = nullptr;  // Null for subjit's pools.

  // Empty, or per output the host's tensor to write it into, or null to have it allocated.
  std::span<const TensorView* const> destinations;

  // Positions of the arguments whose memory an output may take. Such an output has no owner.
  std::span<const int> donated;

  // For each of the first of those, the only output that may, or -1. Nothing else is written there.
  std::span<const int> heirs;

  // Arguments that an output extends in place. Neither is donated, and that output has no owner and
  // no destination. If it has an owner after all, it is a dense tensor in new memory.
  Growing growing;

  FaultFlag fault_flag;  // For a queued call. It may be null.

  LogCallback log;
  int64_t* kernels_launched = nullptr;  // If given, the call adds to it. Not atomically.
  Profile* profile = nullptr;
  Interrupt* interrupt = nullptr;  // Asked between kernels, nodes and iterations.

  Peers* peers = nullptr;     // A session that is split between ranks sets it.
  bool bakes_shapes = false;  // As the option does, for this call alone.
  Tuner* tuner = nullptr;     // Each launch is tuned before it runs. Only Session::Tune sets it.
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_CALL_CONTEXT_H_
