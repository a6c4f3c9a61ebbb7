// subjit_communicator_*, and the options that have one.

#include "runtime/session/ranks.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "api/boundary.h"
#include "api/dlpack.h"
#include "api/options.h"
#include "compiler/transforms/shard/sharding.h"
#include "runtime/communication/mpi.h"
#include "runtime/communication/nccl.h"

struct subjit_communicator {
  std::shared_ptr<subjit::Communicator> communicator;
};

namespace subjit::api {
namespace {

class HostEngine final : public Communicator {
 public:
  HostEngine(const subjit_engine& engine, DeviceId device)
      : Communicator(engine.rank, engine.rank_count, device), engine_(engine) {}
  ~HostEngine() override {
    if (engine_.destroy != nullptr) engine_.destroy(engine_.user);
  }

  absl::StatusOr<void*> Start(const Transfer& transfer) override {
    using enum Collective::Kind;
    const bool sums = transfer.kind == kAllReduce || transfer.kind == kReduceScatter;
    const DType dtype = sums ? transfer.dtype : DType::kUInt8;
    const int64_t scale = SizeOf(transfer.dtype) / SizeOf(dtype);
    std::vector<int64_t> to_each;
    std::vector<int64_t> from_each;
    for (const int64_t count : transfer.to_each) to_each.push_back(count * scale);
    for (const int64_t count : transfer.from_each) from_each.push_back(count * scale);
    const Shape sent = {transfer.sent() * scale};
    const Shape received = {transfer.received() * scale};
    const subjit_collective collective = {
        sizeof collective,
        static_cast<subjit_collective_kind>(transfer.kind),
        ExportView({dtype, sent, {}, transfer.send, transfer.device}),
        ExportView({dtype, received, {}, transfer.receive, transfer.device}),
        to_each.data(),
        from_each.data(),
        transfer.stream};
    void* request = nullptr;
    SUBJIT_RETURN_IF_ERROR(ImportStatus(engine_.start(engine_.user, &collective, &request)));
    return request;
  }

  absl::Status Wait(void* request, void* stream) override {
    return ImportStatus(engine_.wait(engine_.user, request, stream));
  }

 private:
  const subjit_engine engine_;
};

// `open` takes the options and their timeout.
subjit_status* Export(const subjit_options* options, subjit_communicator** communicator,
                      const auto& open) {
  return Enter([&] {
    SUBJIT_REQUIRE(communicator);
    SUBJIT_ASSIGN_OR_RETURN(const Options settings, ImportOptions(options));
    SUBJIT_ASSIGN_OR_RETURN(std::shared_ptr<Communicator> made,
                            open(settings, std::chrono::seconds(settings.rank_timeout)));
    *communicator = new subjit_communicator{std::move(made)};
    return absl::OkStatus();
  });
}

using Opened = absl::StatusOr<std::shared_ptr<Communicator>>;

}  // namespace

extern "C" subjit_status* subjit_communicator_create(const subjit_engine* engine,
                                                     subjit_communicator** communicator) {
  return Enter([&] {
    SUBJIT_REQUIRE(communicator);
    SUBJIT_ASSIGN_OR_RETURN(const subjit_engine given, ReadStruct(engine, "engine"));
    if (given.start == nullptr || given.wait == nullptr)
      return InvalidArgument("an engine needs `start` and `wait`");
    if (given.rank < 0 || given.rank >= given.rank_count || given.rank_count > shard::kMostRanks) {
      return InvalidArgument("an engine cannot be rank ", given.rank, " of ", given.rank_count,
                             "; there may be up to ", shard::kMostRanks);
    }
    DeviceId device;
    if (given.device.device_type != 0) {
      SUBJIT_ASSIGN_OR_RETURN(device, ImportDevice(given.device));
    }
    *communicator = new subjit_communicator{std::make_shared<HostEngine>(given, device)};
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_communicator_create_mpi(const void* comm,
                                                         const subjit_options* options,
                                                         subjit_communicator** communicator) {
  return Export(options, communicator,
                [&](const Options&, auto timeout) { return OpenMpi(comm, timeout); });
}

extern "C" subjit_status* subjit_communicator_create_nccl(const subjit_communicator* host,
                                                          const subjit_options* options,
                                                          subjit_communicator** communicator) {
  return Export(options, communicator, [&](const Options& settings, auto timeout) -> Opened {
    SUBJIT_REQUIRE(host);
    if (host->communicator->device().is_gpu())
      return InvalidArgument("`host` must take host memory");
    return OpenNccl(host->communicator, settings.device, timeout);
  });
}

extern "C" subjit_status* subjit_communicator_borrow_nccl(void* comm, const subjit_options* options,
                                                          subjit_communicator** communicator) {
  return Export(options, communicator, [&](const Options& settings, auto timeout) -> Opened {
    SUBJIT_REQUIRE(comm);
    return BorrowNccl(comm, settings.device, timeout);
  });
}

extern "C" void subjit_communicator_destroy(subjit_communicator* communicator) {
  delete communicator;
}

extern "C" subjit_status* subjit_options_set_communicator(subjit_options* options,
                                                          const subjit_communicator* communicator) {
  return Enter([&] {
    SUBJIT_REQUIRE(options);
    options->options.communicator = communicator != nullptr ? communicator->communicator : nullptr;
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_options_get_rank(const subjit_options* options, int32_t* rank,
                                                  int32_t* rank_count) {
  return Enter([&] {
    SUBJIT_REQUIRE(rank);
    SUBJIT_REQUIRE(rank_count);
    SUBJIT_ASSIGN_OR_RETURN(Options settings, ImportOptions(options));
    SUBJIT_RETURN_IF_ERROR(FindCommunicator(settings));
    const Communicator* const ranks = settings.communicator.get();
    *rank = ranks != nullptr ? ranks->rank() : settings.rank;
    *rank_count = ranks != nullptr ? ranks->ranks() : std::max(settings.ranks, 1);
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
