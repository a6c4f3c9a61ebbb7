// NCCL, or on AMD GPUs RCCL, as a Communicator. Its transfers run on a stream of their own, beside
// the kernels.
#ifndef SUBJIT_RUNTIME_COMMUNICATION_NCCL_H_
#define SUBJIT_RUNTIME_COMMUNICATION_NCCL_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/communication/communicator.h"

namespace subjit {

// Makes a new one among the ranks of `host`, which takes host memory. All of them must call it.
absl::StatusOr<std::shared_ptr<Communicator>> OpenNccl(std::shared_ptr<Communicator> host,
                                                       DeviceId gpu, std::chrono::seconds timeout);

// Uses a host's ncclComm_t, which must outlive it.
absl::StatusOr<std::shared_ptr<Communicator>> BorrowNccl(void* comm, DeviceId gpu,
                                                         std::chrono::seconds timeout);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_COMMUNICATION_NCCL_H_
