// The two ABIs differ in their handles alone: MPICH's are integers, and Open MPI's are the
// addresses of its own globals.

#include "runtime/communication/mpi.h"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/communication/peers.h"
#include "runtime/communication/polling.h"
#include "support/shared_library.h"
#include "support/status.h"

namespace subjit {
namespace {

constexpr int kThreadSerialized = 2;

// X(member, MPICH's value, Open MPI's symbol)
#define SUBJIT_MPI_HANDLES(X)                          \
  X(world, 0x44000000, ompi_mpi_comm_world)            \
  X(errors_return, 0x54000001, ompi_mpi_errors_return) \
  X(sum, 0x58000003, ompi_mpi_op_sum)                  \
  X(byte, 0x4c00010d, ompi_mpi_byte)                   \
  X(uint16, 0x4c00023c, ompi_mpi_uint16_t)             \
  X(int32, 0x4c000439, ompi_mpi_int32_t)               \
  X(int64, 0x4c00083a, ompi_mpi_int64_t)               \
  X(float32, 0x4c00040a, ompi_mpi_float)               \
  X(float64, 0x4c00080b, ompi_mpi_double)

// X(member, symbol, type), where H is a handle.
#define SUBJIT_MPI_FUNCTIONS(X)                                                                   \
  X(initialized, MPI_Initialized, int(int* flag))                                                 \
  X(finalized, MPI_Finalized, int(int* flag))                                                     \
  X(initialize, MPI_Init_thread, int(int* argc, char*** argv, int required, int* provided))       \
  X(finalize, MPI_Finalize, int())                                                                \
  X(duplicate, MPI_Comm_dup, int(H comm, H * copy))                                               \
  X(free, MPI_Comm_free, int(H * comm))                                                           \
  X(set_handler, MPI_Comm_set_errhandler, int(H comm, H handler))                                 \
  X(rank, MPI_Comm_rank, int(H comm, int* rank))                                                  \
  X(size, MPI_Comm_size, int(H comm, int* size))                                                  \
  X(error_string, MPI_Error_string, int(int code, char* text, int* length))                       \
  X(test, MPI_Test, int(H * request, int* done, void* status))                                    \
  X(all_reduce, MPI_Iallreduce,                                                                   \
    int(const void*, void*, int count, H type, H op, H comm, H* request))                         \
  X(all_gather, MPI_Iallgatherv,                                                                  \
    int(const void*, int count, H type, void*, const int* counts, const int* starts, H, H comm,   \
        H* request))                                                                              \
  X(reduce_scatter, MPI_Ireduce_scatter,                                                          \
    int(const void*, void*, const int* counts, H type, H op, H comm, H* request))                 \
  X(all_to_all, MPI_Ialltoallv,                                                                   \
    int(const void*, const int* counts, const int* starts, H type, void*, const int*, const int*, \
        H, H comm, H* request))

template <typename H>
struct Mpi {
  SUBJIT_MPI_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
#define SUBJIT_DECLARE(member, value, symbol) H member = {};
  SUBJIT_MPI_HANDLES(SUBJIT_DECLARE)
#undef SUBJIT_DECLARE

  absl::Status Load(const SharedLibrary& library) {
    SUBJIT_MPI_FUNCTIONS(SUBJIT_FIND_FUNCTION)
#define SUBJIT_FIND(member, value, symbol) \
  SUBJIT_RETURN_IF_ERROR(Find(library, member, value, #symbol));
    SUBJIT_MPI_HANDLES(SUBJIT_FIND)
#undef SUBJIT_FIND
    return absl::OkStatus();
  }

  static absl::Status Find(const SharedLibrary& library, H& handle, int value, const char* symbol) {
    if constexpr (std::is_pointer_v<H>) {
      SUBJIT_ASSIGN_OR_RETURN(handle, library.Address(symbol));
    } else {
      handle = value;
    }
    return absl::OkStatus();
  }

  absl::Status Check(int code) const {
    if (code == 0) return absl::OkStatus();
    std::array<char, 1024> text = {};
    int length = 0;
    error_string(code, text.data(), &length);
    return absl::UnavailableError(absl::StrCat("MPI failed: ", text.data()));
  }

  // What is only moved goes by its size.
  H TypeOf(DType dtype) const {
    if (dtype == DType::kFloat32 || dtype == DType::kFloat64)
      return SizeOf(dtype) == 4 ? float32 : float64;
    if (SizeOf(dtype) >= 4) return SizeOf(dtype) == 4 ? int32 : int64;
    return SizeOf(dtype) == 2 ? uint16 : byte;
  }
};

// MPI reads these until the request is done.
struct Pieces {
  explicit Pieces(std::span<const int64_t> sizes)
      : counts(sizes.begin(), sizes.end()), starts(sizes.size()) {
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), int64_t{0});
  }
  std::vector<int> counts;
  std::vector<int> starts;
};

template <typename H>
class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(const Mpi<H>& mpi, H comm, int rank, int ranks, std::chrono::seconds timeout)
      : Communicator(rank, ranks, {}), mpi_(mpi), comm_(comm), timeout_(timeout) {}

  ~MpiCommunicator() override {
    int is_finalized = 0;
    if (mpi_.finalized(&is_finalized) == 0 && is_finalized == 0) mpi_.free(&comm_);
  }

  absl::StatusOr<void*> Start(const Transfer& transfer) override {
    auto request =
        std::make_unique<Request>(Request{Pieces(transfer.to_each), Pieces(transfer.from_each)});
    SUBJIT_RETURN_IF_ERROR(mpi_.Check(Issue(transfer, *request)));
    return request.release();
  }

  // A request that fails cannot be cancelled, so it is never freed.
  absl::Status Wait(void* opaque, void* /*stream*/) override {
    auto* const request = static_cast<Request*>(opaque);
    const auto is_done = [&]() -> absl::StatusOr<bool> {
      std::array<int64_t, 8> status;
      int done = 0;
      SUBJIT_RETURN_IF_ERROR(mpi_.Check(mpi_.test(&request->handle, &done, status.data())));
      return done != 0;
    };
    SUBJIT_RETURN_IF_ERROR(PollUntil(is_done, timeout_));
    delete request;
    return absl::OkStatus();
  }

 private:
  struct Request {
    Pieces sent;
    Pieces received;
    H handle = {};
  };

  int Issue(const Transfer& transfer, Request& request) const {
    auto& [sent, received, handle] = request;
    const H type = mpi_.TypeOf(transfer.dtype);
    switch (transfer.kind) {
      case Collective::Kind::kAllReduce:
        return mpi_.all_reduce(transfer.send, transfer.receive, sent.counts[0], type, mpi_.sum,
                               comm_, &handle);
      case Collective::Kind::kAllGather:
        return mpi_.all_gather(transfer.send, sent.counts[0], type, transfer.receive,
                               received.counts.data(), received.starts.data(), type, comm_,
                               &handle);
      case Collective::Kind::kReduceScatter:
        return mpi_.reduce_scatter(transfer.send, transfer.receive, sent.counts.data(), type,
                                   mpi_.sum, comm_, &handle);
      case Collective::Kind::kAllToAll:
        break;
    }
    return mpi_.all_to_all(transfer.send, sent.counts.data(), sent.starts.data(), type,
                           transfer.receive, received.counts.data(), received.starts.data(), type,
                           comm_, &handle);
  }

  const Mpi<H> mpi_;
  H comm_;
  const std::chrono::seconds timeout_;
};

// It is never destroyed, since sessions may outlive any order of exit.
struct World {
  std::mutex mutex;
  std::shared_ptr<Communicator> communicator;
  int (*finalize)() = nullptr;  // Null unless subjit has initialized MPI.
  pid_t process = getpid();
};

World& TheWorld() {
  static auto* const world = new World;
  return *world;
}

// MPI_Finalize waits for all ranks, so those that still run must first hear that this one has gone.
// If they do not answer, exiting without it has the launcher end them.
void LeaveWorld() {
  const World& world = TheWorld();
  if (world.process == getpid() && Peers::Leave(*world.communicator)) world.finalize();
}

template <typename H>
absl::StatusOr<std::shared_ptr<Communicator>> Open(const SharedLibrary& library, const void* given,
                                                   std::chrono::seconds timeout) {
  Mpi<H> mpi;
  SUBJIT_RETURN_IF_ERROR(mpi.Load(library));
  int answer = 0;
  SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.finalized(&answer)));
  if (answer != 0) return absl::FailedPreconditionError("MPI has been finalized");
  SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.initialized(&answer)));
  if (answer == 0) {
    if (given != nullptr)
      return absl::FailedPreconditionError(
          absl::StrCat(library.path(), " has not been initialized"));
    SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.initialize(nullptr, nullptr, kThreadSerialized, &answer)));
    TheWorld().finalize = mpi.finalize;
  }
  H comm = {};
  int rank = 0;
  int ranks = 0;
  SUBJIT_RETURN_IF_ERROR(
      mpi.Check(mpi.duplicate(given ? *static_cast<const H*>(given) : mpi.world, &comm)));
  SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.set_handler(comm, mpi.errors_return)));
  SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.rank(comm, &rank)));
  SUBJIT_RETURN_IF_ERROR(mpi.Check(mpi.size(comm, &ranks)));
  return std::make_shared<MpiCommunicator<H>>(mpi, comm, rank, ranks, timeout);
}

bool IsUnderOpenMpi() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }

}  // namespace

bool HasMpiLauncher() {
  return IsUnderOpenMpi() || std::getenv("PMI_SIZE") != nullptr ||
         std::getenv("PMIX_RANK") != nullptr;
}

absl::StatusOr<std::shared_ptr<Communicator>> OpenMpi(const void* comm,
                                                      std::chrono::seconds timeout) {
  World& world = TheWorld();
  const std::lock_guard lock(world.mutex);
  if (comm == nullptr && world.communicator != nullptr) return world.communicator;

  // A library works only with its own launcher.
  LibrarySearch search = {"SUBJIT_MPI_LIBRARY", {"libmpich.so.12", "libmpi.so.12", "libmpi.so.40"}};
  if (IsUnderOpenMpi()) search.names = {"libmpi.so.40"};
  const absl::StatusOr<SharedLibrary> library = SharedLibrary::Open(search);
  SUBJIT_RETURN_IF_ERROR(Annotate(library.status(), "no MPI library"));
  const auto open = library->Address("ompi_mpi_comm_world").ok() ? Open<void*> : Open<int>;
  SUBJIT_ASSIGN_OR_RETURN(std::shared_ptr<Communicator> communicator,
                          open(*library, comm, timeout));
  if (comm != nullptr) return communicator;
  world.communicator = communicator;
  if (world.finalize != nullptr) std::atexit(LeaveWorld);
  return communicator;
}

}  // namespace subjit
