#ifndef SUBJIT_RUNTIME_DEVICE_REPLAY_H_
#define SUBJIT_RUNTIME_DEVICE_REPLAY_H_

#include <span>

#include "absl/status/statusor.h"
#include "runtime/device/device.h"

namespace subjit {

// A program's steps, in a form that a device launches faster than one at a time. It may be used
// from many threads at once.
class Replay {
 public:
  virtual ~Replay() = default;

  // `buffers` holds those of each step in turn. If it returns false, it has launched nothing.
  virtual absl::StatusOr<bool> TryLaunch(std::span<void* const> buffers, SizeValues sizes,
                                         const Queue& queue) = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_DEVICE_REPLAY_H_
