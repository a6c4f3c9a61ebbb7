#include "runtime/communication/peers.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <utility>

#include "runtime/device/registry/transfer.h"
#include "support/status.h"

namespace subjit {
namespace {

using Kind = Collective::Kind;

constexpr int32_t kLeaving = -1;

}  // namespace

struct Peers::Report {
  Claims claims;
  int64_t number = 0;
  int32_t code = 0;  // An absl::StatusCode, or kLeaving.
  std::array<char, 372> message = {};
};

absl::StatusOr<std::vector<Peers::Report>> Peers::Gather(Report own) {
  static_assert(std::has_unique_object_representations_v<Report>);
  std::vector<Report> all(communicator_.ranks());
  const std::vector<int64_t> counts(all.size(), sizeof own);
  SUBJIT_RETURN_IF_ERROR(Checked([&] {
    return RunAtOnce({Kind::kAllGather, DType::kUInt8, reinterpret_cast<std::byte*>(&own),
                      reinterpret_cast<std::byte*>(all.data()), counts, counts});
  }));
  return all;
}

absl::StatusOr<std::vector<int64_t>> Peers::Agree(const Claims& claims, int64_t number,
                                                  const absl::Status& own) {
  if (!shared_failure_.ok()) return own.ok() ? shared_failure_ : own;
  Report report = {claims, number, own.raw_code()};
  own.message().copy(report.message.data(), report.message.size() - 1);
  const absl::StatusOr<std::vector<Report>> all = Gather(report);
  shared_failure_ = own.ok() ? all.status() : own;
  if (!shared_failure_.ok()) return shared_failure_;

  std::vector<int64_t> numbers;
  for (const Report& other : *all) {
    const std::string rank = absl::StrCat("rank ", numbers.size());
    if (other.code == kLeaving)
      return shared_failure_ = absl::UnavailableError(rank + " has exited");
    if (other.code != 0) {
      return shared_failure_ = absl::Status(static_cast<absl::StatusCode>(other.code),
                                            absl::StrCat(rank, " failed: ", other.message.data()));
    }
    numbers.push_back(other.number);
  }
  constexpr std::pair<Digest Claims::*, const char*> kSubjects[] = {
      {&Claims::model, "the model, or on how it is split; run the same sessions in the same order"},
      {&Claims::options, "the device's kind, bake_shapes, deny_ops, allow_ops or min_cluster_size"},
      {&Claims::shapes, "the inputs' dtypes or shapes; these may differ only along a split axis"},
      {&Claims::program, "what to run; inputs that are not split must be the same on all"}};
  for (const auto& [claim, subject] : kSubjects) {
    const auto differs = [&](const Report& r) {
      return r.claims.*claim != all->front().claims.*claim;
    };
    const auto other = std::ranges::find_if(*all, differs);
    if (other == all->end()) continue;
    const std::string message =
        absl::StrCat("ranks 0 and ", other - all->begin(), " disagree on ", subject);
    const auto has_program = [](const Report& r) { return r.claims.program != Digest(); };
    if (claim == &Claims::program && std::ranges::all_of(*all, has_program))
      return absl::AbortedError(message);
    return shared_failure_ = absl::FailedPreconditionError(message);
  }
  return numbers;
}

bool Peers::Leave(Communicator& communicator) {
  if (!std::unique_lock(communicator.turn_, std::try_to_lock)) return false;
  for (Peers peers(communicator);;) {
    const absl::StatusOr<std::vector<Report>> all = peers.Gather({.code = kLeaving});
    if (!all.ok()) return false;
    if (std::ranges::count(*all, kLeaving, &Report::code) == std::ssize(*all)) return true;
  }
}

absl::Status Peers::Start(const Collective& collective, std::span<void* const> buffers,
                          DeviceId device, void* stream) {
  const std::span counts = collective.counts;
  const Transfer transfer = {collective.kind,
                             collective.dtype,
                             static_cast<std::byte*>(buffers[0]),
                             static_cast<std::byte*>(buffers[1]),
                             counts.first(counts.size() / 2),
                             counts.last(counts.size() / 2),
                             device,
                             stream};
  return Checked([&] {
    if (!collective.overlaps || device != communicator_.device()) return RunAtOnce(transfer);
    SUBJIT_ASSIGN_OR_RETURN(void* const request, communicator_.Start(transfer));
    pending_.push_back({buffers[1], request});
    return absl::OkStatus();
  });
}

absl::Status Peers::Wait(std::span<void* const> buffers, void* stream) {
  const auto found = std::ranges::find(pending_, buffers[1], &Pending::received);
  if (found == pending_.end()) return absl::OkStatus();
  void* const request = found->request;
  pending_.erase(found);
  return Checked([&] { return communicator_.Wait(request, stream); });
}

absl::Status Peers::RunAtOnce(Transfer transfer) {
  Communicator* const on_host = transfer.device.is_gpu() ? nullptr : communicator_.on_host();
  Communicator& engine = on_host != nullptr ? *on_host : communicator_;
  const auto run = [&] {
    SUBJIT_ASSIGN_OR_RETURN(void* const request, engine.Start(transfer));
    return engine.Wait(request, transfer.stream);
  };
  if (transfer.device == engine.device()) return run();

  const Shape sent = {transfer.sent()};
  const Shape received = {transfer.received()};
  const TensorView from = {transfer.dtype, sent, {}, transfer.send, transfer.device};
  const TensorView to = {transfer.dtype, received, {}, transfer.receive, transfer.device};
  SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor send,
                          AllocateTensor(from.dtype, sent, engine.device()));
  SUBJIT_ASSIGN_OR_RETURN(const OwnedTensor receive,
                          AllocateTensor(to.dtype, received, engine.device()));
  SUBJIT_RETURN_IF_ERROR(CopyTensor(from, ViewOf(send), transfer.stream));
  transfer.send = send.data.get();
  transfer.receive = receive.data.get();
  transfer.device = engine.device();
  SUBJIT_RETURN_IF_ERROR(run());
  SUBJIT_RETURN_IF_ERROR(engine.Drain());
  return CopyTensor(ViewOf(receive), to, transfer.stream);
}

}  // namespace subjit
