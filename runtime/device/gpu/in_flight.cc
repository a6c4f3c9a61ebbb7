#include "runtime/device/gpu/in_flight.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/ir/index_fault.h"
#include "support/status.h"

namespace subjit::gpu {
namespace {

// Asking about an event costs about half as much as a launch.
constexpr uint64_t kCallsPerReaping = 8;

constexpr int kFaultSlotsAtOnce = 1024;

constexpr char kAction[] = "queue a call on the GPU";

}  // namespace

InFlight::~InFlight() {
  for (void* const memory : pinned_) driver_.Release(device_, driver_.api().free_pinned, memory);
}

absl::Status InFlight::Track(void* stream, const QueuedCall& call) {
  bool is_time_to_reap = false;
  SUBJIT_RETURN_IF_ERROR(driver_.On(device_, [&] {
    const std::lock_guard lock(mutex_);
    is_time_to_reap = (newest_ + 1) % kCallsPerReaping == 0;
    return Append(stream, call);
  }));
  if (is_time_to_reap) Reap();
  return absl::OkStatus();
}

// Under the lock, the events of a stream are recorded in the order of their serial numbers.
absl::Status InFlight::Append(void* stream, const QueuedCall& call) {
  SUBJIT_RETURN_IF_ERROR(Replenish(call.status_word != nullptr));
  IndexFault* fault = nullptr;
  if (call.status_word != nullptr) {
    // After a failure the slot is not used again, since the copy may yet land in it.
    fault = free_fault_slots_.back();
    free_fault_slots_.pop_back();
    *fault = {};
    SUBJIT_RETURN_IF_ERROR(driver_.Check(
        driver_.api().copy_to_host(fault, call.status_word, sizeof *fault, stream), kAction));
  }
  Event event = std::move(free_events_.back());
  free_events_.pop_back();
  SUBJIT_RETURN_IF_ERROR(driver_.Check(driver_.api().record_event(event.get(), stream), kAction));
  Stream& own = streams_[driver_.IdOf(stream)];
  streams_in_use_ = streams_.size();
  own.handle = stream;
  own.records.push_back({++newest_, std::move(event), fault, call});
  return absl::OkStatus();
}

absl::Status InFlight::Replenish(bool needs_fault_slot) {
  if (void* event = nullptr; free_events_.empty()) {
    SUBJIT_RETURN_IF_ERROR(
        driver_.Check(driver_.api().create_event(&event, kUntimedEvent), kAction));
    free_events_.emplace_back(event, [&driver = driver_, device = device_](void* unused) {
      driver.Release(device, driver.api().destroy_event, unused);
    });
  }
  if (void* memory = nullptr; needs_fault_slot && free_fault_slots_.empty()) {
    SUBJIT_RETURN_IF_ERROR(driver_.Check(
        driver_.api().allocate_pinned(&memory, kFaultSlotsAtOnce * sizeof(IndexFault), 0),
        kAction));
    pinned_.push_back(memory);
    for (int i = 0; i < kFaultSlotsAtOnce; ++i) {
      free_fault_slots_.push_back(static_cast<IndexFault*>(memory) + i);
    }
  }
  return absl::OkStatus();
}

void InFlight::Await(const CallOwner* owner) {
  const uint64_t serial = newest_;
  for (bool is_waiting = true; is_waiting && !is_idle();) {
    Reap();
    is_waiting = driver_
                     .On(device_,
                         [&]() -> absl::StatusOr<bool> {
                           const Event event = FindEvent(owner, serial);
                           if (event == nullptr) return false;
                           driver_.Ignore(driver_.api().await_event(event.get()));
                           return true;
                         })
                     .value_or(false);
  }
}

InFlight::Event InFlight::FindEvent(const CallOwner* owner, uint64_t serial) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, stream] : streams_) {
    if (driver_.AccessEventsOf(stream.handle) != Driver::EventAccess::kAllowed) continue;
    for (const Record& record : std::views::reverse(stream.records)) {
      const bool is_owned = owner == nullptr || record.call.owner.get() == owner;
      if (is_owned && record.serial <= serial) return record.event;
    }
  }
  return nullptr;
}

void InFlight::Reap() {
  if (graveyard_->is_occupied) {
    std::vector<std::shared_ptr<const void>> kept;
    const std::lock_guard lock(graveyard_->mutex);
    kept.swap(graveyard_->kept);
    graveyard_->is_occupied = false;
  }
  if (streams_in_use_ == 0) return;
  Retired retired;
  const auto retire_done = [&] {
    const std::lock_guard lock(mutex_);
    for (auto& [id, stream] : streams_) RetireFirst(CountDone(stream), stream, retired);
    ForgetUnusedStreams();
    return absl::OkStatus();
  };
  driver_.On(device_, retire_done).IgnoreError();
}

// An event that gives an error is done too: its device has failed, and runs nothing more.
size_t InFlight::CountDone(const Stream& stream) const {
  const std::deque<Record>& records = stream.records;
  if (records.empty()) return 0;
  const Driver::EventAccess access = driver_.AccessEventsOf(stream.handle);
  if (access == Driver::EventAccess::kNotNow) return 0;
  const auto is_done = [&](const Record& record) {
    const Result result = driver_.api().query_event(record.event.get());
    driver_.Ignore(result);
    return result != kNotReady;
  };
  if (access == Driver::EventAccess::kAllDone || is_done(records.back())) return records.size();
  return std::partition_point(records.begin(), records.end() - 1, is_done) - records.begin();
}

void InFlight::Retire(const Fence& fence) {
  Retired retired;
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(*fence.stream);
  if (found == streams_.end()) return;
  const std::deque<Record>& records = found->second.records;
  const auto end = std::ranges::upper_bound(records, fence.serial, {}, &Record::serial);
  RetireFirst(end - records.begin(), found->second, retired);
  ForgetUnusedStreams();
}

void InFlight::RetireFirst(size_t count, Stream& stream, Retired& retired) {
  retired.reserve(retired.size() + count);
  for (; count > 0; --count) {
    auto& [serial, event, fault, call] = stream.records.front();
    if (fault != nullptr) {
      if (fault->code != 0) stream.fault.Update(call.owner->DescribeFault(*fault));
      if (fault->code != 0 && call.fault_flag != nullptr)
        stream.fault_flags.push_back(call.fault_flag);
      free_fault_slots_.push_back(fault);
    }
    if (event.use_count() == 1) free_events_.push_back(std::move(event));
    retired.push_back(std::move(call));
    stream.records.pop_front();
  }
}

void InFlight::ForgetUnusedStreams() {
  std::erase_if(streams_, [](const auto& entry) {
    return entry.second.records.empty() && entry.second.fault.ok();
  });
  streams_in_use_ = streams_.size();
}

absl::Status InFlight::TakeFault(StreamId id) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  if (found == streams_.end()) return absl::OkStatus();
  absl::Status fault = std::exchange(found->second.fault, {});
  for (const FaultFlag& flag : std::exchange(found->second.fault_flags, {})) *flag = true;
  ForgetUnusedStreams();
  return fault;
}

void InFlight::KeepWithCapture(void* stream, std::shared_ptr<const void> kept) {
  struct Holder {
    std::shared_ptr<Graveyard> graveyard;
    std::shared_ptr<const void> kept;
  };
  const auto bury = [](void* state) {
    const std::unique_ptr<Holder> holder(static_cast<Holder*>(state));
    const std::lock_guard lock(holder->graveyard->mutex);
    holder->graveyard->kept.push_back(std::move(holder->kept));
    holder->graveyard->is_occupied = true;
  };
  const auto hand_over = [&, holder = new Holder{graveyard_, std::move(kept)}] {
    driver_.ReleaseWithCapture(stream, bury, holder);
    return absl::OkStatus();
  };
  driver_.On(device_, hand_over).IgnoreError();
  if (graveyard_->is_occupied) Reap();
}

std::optional<StreamId> InFlight::IdOf(void* stream) const {
  const absl::StatusOr<StreamId> id =
      driver_.On(device_, [&]() -> absl::StatusOr<StreamId> { return driver_.IdOf(stream); });
  return id.ok() ? std::optional(*id) : std::nullopt;
}

Fence InFlight::FenceOf(void* stream) const {
  Fence fence = FenceOfAll();
  if (fence.serial != 0) fence.stream = IdOf(stream);
  return fence;
}

bool InFlight::HasPassed(const Fence& fence, std::optional<StreamId> next_user) const {
  if (fence.serial == 0 || (next_user && fence.stream == next_user)) return true;
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(streams_, [&](const auto& entry) {
    const auto& [id, stream] = entry;
    return id != next_user && id == fence.stream.value_or(id) && !stream.records.empty() &&
           stream.records.front().serial <= fence.serial;
  });
}

}  // namespace subjit::gpu
