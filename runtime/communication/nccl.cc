#include "runtime/communication/nccl.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "runtime/communication/peers.h"
#include "runtime/communication/polling.h"
#include "runtime/device/gpu/driver.h"
#include "runtime/device/registry/gpus.h"
#include "support/shared_library.h"
#include "support/status.h"

namespace subjit {
namespace {

using Kind = Collective::Kind;
using UniqueId = std::array<int64_t, 16>;

// Of ncclDataType_t, ncclRedOp_t and ncclResult_t.
enum : uint8_t { kUInt8 = 1, kInt32 = 2, kInt64 = 4, kFloat32 = 7, kFloat64 = 8 };
constexpr int kSum = 0;
constexpr int kInProgress = 7;

// X(member, symbol, type). A communicator and a stream are `void*`.
#define SUBJIT_NCCL_FUNCTIONS(X)                                                                  \
  X(make_id, ncclGetUniqueId, int(UniqueId * id))                                                 \
  X(join, ncclCommInitRank, int(void** comm, int ranks, UniqueId id, int rank))                   \
  X(abort, ncclCommAbort, int(void* comm))                                                        \
  X(rank, ncclCommUserRank, int(void* comm, int* rank))                                           \
  X(count, ncclCommCount, int(void* comm, int* count))                                            \
  X(late_error, ncclCommGetAsyncError, int(void* comm, int* result))                              \
  X(error_string, ncclGetErrorString, const char*(int result))                                    \
  X(begin_group, ncclGroupStart, int())                                                           \
  X(end_group, ncclGroupEnd, int())                                                               \
  X(all_reduce, ncclAllReduce,                                                                    \
    int(const void*, void*, size_t count, int type, int op, void* comm, void* stream))            \
  X(all_gather, ncclAllGather,                                                                    \
    int(const void*, void*, size_t count, int type, void* comm, void* stream))                    \
  X(reduce_scatter, ncclReduceScatter,                                                            \
    int(const void*, void*, size_t count, int type, int op, void* comm, void* stream))            \
  X(reduce, ncclReduce,                                                                           \
    int(const void*, void*, size_t count, int type, int op, int root, void* comm, void* stream))  \
  X(send, ncclSend, int(const void*, size_t count, int type, int peer, void* comm, void* stream)) \
  X(receive, ncclRecv, int(void*, size_t count, int type, int peer, void* comm, void* stream))

struct Nccl {
  SUBJIT_NCCL_FUNCTIONS(SUBJIT_DECLARE_FUNCTION)
  const gpu::Driver* driver = nullptr;

  absl::Status Load(DeviceId gpu) {
    if (!gpu.is_gpu()) return InvalidArgument("NCCL needs a GPU; set the option device");
    SUBJIT_ASSIGN_OR_RETURN(driver, DriverFor(gpu.platform));
    const absl::StatusOr<SharedLibrary> opened = SharedLibrary::Open(
        gpu.platform == Platform::kCuda ? InCudaToolkit("SUBJIT_NCCL_LIBRARY", {"libnccl.so.2"})
                                        : InRocm("SUBJIT_RCCL_LIBRARY", {"librccl.so.1"}));
    SUBJIT_RETURN_IF_ERROR(
        Annotate(opened.status(), "no NCCL or RCCL; with the option nccl off, MPI is used"));
    const SharedLibrary& library = *opened;
    SUBJIT_NCCL_FUNCTIONS(SUBJIT_FIND_FUNCTION)
    return absl::OkStatus();
  }

  absl::Status Check(int result) const {
    if (result == 0) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat("NCCL failed: ", error_string(result)));
  }
};

int SumTypeOf(DType dtype) {
  if (IsFloat(dtype)) return SizeOf(dtype) == 4 ? kFloat32 : kFloat64;
  return SizeOf(dtype) == 4 ? kInt32 : kInt64;
}

bool AreEqual(std::span<const int64_t> counts) {
  return std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end();
}

class NcclCommunicator final : public Communicator {
 public:
  // With a `host`, it owns `comm`.
  NcclCommunicator(const Nccl& nccl, void* comm, int rank, int ranks, DeviceId gpu,
                   std::shared_ptr<Communicator> host, std::chrono::seconds timeout)
      : Communicator(rank, ranks, gpu),
        nccl_(nccl),
        driver_(*nccl.driver),
        comm_(comm),
        host_(std::move(host)),
        timeout_(timeout) {}

  // Nothing is in flight between runs, and unlike ncclCommDestroy this waits for no other rank.
  ~NcclCommunicator() override {
    if (host_ != nullptr && comm_ != nullptr) nccl_.abort(comm_);
    for (void* event : events_) driver_.Release(device().index, driver_.api().destroy_event, event);
    if (stream_ != nullptr) driver_.Release(device().index, driver_.api().destroy_stream, stream_);
  }

  Communicator* on_host() override { return host_.get(); }

  absl::StatusOr<void*> Start(const Transfer& transfer) override {
    return driver_.On(device().index, [&]() -> absl::StatusOr<void*> {
      const gpu::DriverFunctions& api = driver_.api();
      if (stream_ == nullptr)
        SUBJIT_RETURN_IF_ERROR(Check(api.create_stream(&stream_, gpu::kNonBlockingStream)));
      if (events_.empty())
        SUBJIT_RETURN_IF_ERROR(
            Check(api.create_event(&events_.emplace_back(), gpu::kUntimedEvent)));
      void* const event = events_.back();
      SUBJIT_RETURN_IF_ERROR(Check(api.record_event(event, transfer.stream)));
      SUBJIT_RETURN_IF_ERROR(Check(api.wait_for_event(stream_, event, 0)));
      SUBJIT_RETURN_IF_ERROR(Issue(transfer));
      SUBJIT_RETURN_IF_ERROR(Check(api.record_event(event, stream_)));
      events_.pop_back();
      return last_ = event;
    });
  }

  absl::Status Wait(void* event, void* stream) override {
    events_.push_back(event);
    return driver_.On(device().index,
                      [&] { return Check(driver_.api().wait_for_event(stream, event, 0)); });
  }

  absl::Status Drain() override {
    if (last_ == nullptr) return absl::OkStatus();
    const auto is_done = [&]() -> absl::StatusOr<bool> {
      const gpu::Result result = driver_.api().query_event(last_);
      if (result != gpu::kNotReady) {
        SUBJIT_RETURN_IF_ERROR(Check(result));
        return true;
      }
      driver_.Ignore(result);
      int late = 0;
      SUBJIT_RETURN_IF_ERROR(nccl_.Check(nccl_.late_error(comm_, &late)));
      if (late != kInProgress) SUBJIT_RETURN_IF_ERROR(nccl_.Check(late));
      return false;
    };
    const absl::Status status =
        driver_.On(device().index, [&] { return PollUntil(is_done, timeout_); });
    // Its kernels would otherwise spin for ever, and so would any wait for the GPU.
    if (!status.ok()) nccl_.abort(std::exchange(comm_, nullptr));
    return status;
  }

 private:
  absl::Status Check(gpu::Result result) const {
    return driver_.Check(result, "order a collective");
  }

  // NCCL's own collectives take equal pieces, so others are a group of transfers, one for each
  // rank.
  absl::Status Issue(const Transfer& t) const {
    const int64_t size = SizeOf(t.dtype);
    const int type = SumTypeOf(t.dtype);
    if (t.kind == Kind::kAllReduce)
      return nccl_.Check(
          nccl_.all_reduce(t.send, t.receive, t.to_each[0], type, kSum, comm_, stream_));
    if (t.kind == Kind::kAllGather && AreEqual(t.from_each))
      return nccl_.Check(
          nccl_.all_gather(t.send, t.receive, t.to_each[0] * size, kUInt8, comm_, stream_));
    if (t.kind == Kind::kReduceScatter && AreEqual(t.to_each))
      return nccl_.Check(
          nccl_.reduce_scatter(t.send, t.receive, t.to_each[0], type, kSum, comm_, stream_));

    absl::Status status = nccl_.Check(nccl_.begin_group());
    const std::byte* from = t.send;
    std::byte* to = t.receive;
    for (int peer = 0; peer < ranks() && status.ok(); ++peer) {
      const int64_t sent = t.to_each[peer] * size;
      const int64_t received = t.kind == Kind::kReduceScatter ? 0 : t.from_each[peer] * size;
      if (sent > 0) {
        status = nccl_.Check(
            t.kind == Kind::kReduceScatter
                ? nccl_.reduce(from, to, t.to_each[peer], type, kSum, peer, comm_, stream_)
                : nccl_.send(from, sent, kUInt8, peer, comm_, stream_));
      }
      if (received > 0)
        status.Update(nccl_.Check(nccl_.receive(to, received, kUInt8, peer, comm_, stream_)));
      if (t.kind != Kind::kAllGather) from += sent;
      to += received;
    }
    status.Update(nccl_.Check(nccl_.end_group()));
    return status;
  }

  const Nccl nccl_;
  const gpu::Driver& driver_;
  void* comm_;
  const std::shared_ptr<Communicator> host_;
  const std::chrono::seconds timeout_;
  void* stream_ = nullptr;
  std::vector<void*> events_;  // Those that no request has.
  void* last_ = nullptr;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> OpenNccl(std::shared_ptr<Communicator> host,
                                                       DeviceId gpu, std::chrono::seconds timeout) {
  Nccl nccl;
  UniqueId id = {};
  {
    absl::Status status = nccl.Load(gpu);
    if (status.ok() && host->rank() == 0)
      status = nccl.driver->On(gpu.index, [&] { return nccl.Check(nccl.make_id(&id)); });
    if (status.ok()) status = nccl.driver->On(gpu.index, absl::OkStatus);
    Peers peers(*host);
    for (int64_t& word : id) {
      SUBJIT_ASSIGN_OR_RETURN(const std::vector<int64_t> words, peers.Agree({}, word, status));
      word = words[0];
    }
  }
  void* comm = nullptr;
  SUBJIT_RETURN_IF_ERROR(nccl.driver->On(
      gpu.index, [&] { return nccl.Check(nccl.join(&comm, host->ranks(), id, host->rank())); }));
  return std::make_shared<NcclCommunicator>(nccl, comm, host->rank(), host->ranks(), gpu, host,
                                            timeout);
}

absl::StatusOr<std::shared_ptr<Communicator>> BorrowNccl(void* comm, DeviceId gpu,
                                                         std::chrono::seconds timeout) {
  Nccl nccl;
  int rank = 0;
  int ranks = 0;
  SUBJIT_RETURN_IF_ERROR(nccl.Load(gpu));
  SUBJIT_RETURN_IF_ERROR(nccl.Check(nccl.rank(comm, &rank)));
  SUBJIT_RETURN_IF_ERROR(nccl.Check(nccl.count(comm, &ranks)));
  return std::make_shared<NcclCommunicator>(nccl, comm, rank, ranks, gpu, nullptr, timeout);
}

}  // namespace subjit
