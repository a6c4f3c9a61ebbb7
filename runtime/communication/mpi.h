// MPI as a Communicator, for host memory. It opens MPICH, one that has its ABI, or Open MPI at run
// time.
#ifndef SUBJIT_RUNTIME_COMMUNICATION_MPI_H_
#define SUBJIT_RUNTIME_COMMUNICATION_MPI_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "runtime/communication/communicator.h"

namespace subjit {

// Whether mpiexec, or the like, started this process.
bool HasMpiLauncher();

// Of a duplicate of the MPI_Comm that `comm` points to. Every rank of that must call it.
//
// Null stands for MPI_COMM_WORLD, of which a process has one. If MPI has not been initialized, that
// is done, and it is finalized when all the ranks exit.
absl::StatusOr<std::shared_ptr<Communicator>> OpenMpi(const void* comm,
                                                      std::chrono::seconds timeout);

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_COMMUNICATION_MPI_H_
