#include "runtime/launch/constants.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "cache/counters.h"
#include "cache/key_locks.h"
#include "cache/weak_store.h"
#include "graph/file.h"
#include "runtime/device/registry/devices.h"
#include "runtime/device/registry/transfer.h"
#include "runtime/launch/signatures.h"
#include "runtime/launch/submission.h"
#include "runtime/tensor/strides.h"
#include "support/status.h"

namespace subjit {

class DerivedBuffer {
 public:
  explicit DerivedBuffer(DeviceBuffer memory) : memory_(std::move(memory)) {
    Count(Counter::kDerivedComputed);
    Count(Counter::kDerivedBytes, memory_.get_deleter().bytes);
  }
  ~DerivedBuffer() { Count(Counter::kDerivedBytes, -memory_.get_deleter().bytes); }

  std::byte* data() const { return memory_.get(); }

 private:
  DeviceBuffer memory_;
};

namespace {

struct Store {
  WeakStore<DerivedBuffer> buffers;
  KeyLocks locks;
};

Store& TheStore() {
  static auto* const store = new Store;
  return *store;
}

// A weight or a derived buffer, as one program needs it.
struct Item {
  const Weight* weight = nullptr;
  std::optional<Digest> key;  // In the store. Nothing for a weight that is read where it lies.
  std::shared_ptr<const DerivedBuffer> buffer;
  bool in_every_run = false;
  int pending_reads = 0;  // By the steps of derived buffers that have yet to be computed.

  std::byte* address() const {
    if (key) return buffer->data();
    return weight->tensor.data.get() + FootprintOf(ViewOf(weight->tensor)).offset;
  }

  // Whether it needs no work, after a look in the store.
  bool Find() {
    if (key && buffer == nullptr) buffer = TheStore().buffers.Find(*key);
    return !key || buffer != nullptr;
  }

  void Publish(DeviceBuffer memory) {
    buffer = std::make_shared<const DerivedBuffer>(std::move(memory));
    TheStore().buffers.Add(*key, buffer);
  }

  void ReleaseOriginalPages() const {
    const OwnedTensor& tensor = weight->tensor;
    if (IsDense(ViewOf(tensor))) ReleaseMappedPages(tensor.data, ByteSize(ViewOf(tensor)));
  }
};

class Preparation {
 public:
  Preparation(const LoadedProgram& loaded, const Weights& weights, const Graph& body,
              const Queue& queue)
      : loaded_(loaded),
        program_(*loaded.program),
        device_(*loaded.device),
        body_(body),
        queue_(queue),
        input_count_(weights.size()),
        items_(weights.size() + program_.derived.size()) {
    const DeviceId id = IdOf(device_);
    for (size_t i = 0; i < input_count_; ++i) {
      items_[i].weight = weights[i].get();
      if (weights[i] != nullptr && !IsReadInPlace(ViewOf(weights[i]->tensor), id)) {
        items_[i].key = Digest::Of(std::string_view("upload"), id, weights[i]->id);
      }
    }
    for (size_t j = 0; j < program_.derived.size(); ++j) {
      std::vector<uint64_t> sources;
      for (const int input : program_.derived[j].arguments) sources.push_back(weights[input]->id);
      DerivedItem(j).key = Digest::Of(program_.derived[j].transform, id, sources);
    }
  }

  absl::StatusOr<Constants> Run() && {
    ForEachItem(program_.steps, [](Item& item) { item.in_every_run = true; });
    // An output that starts as a weight is copied from it in every run.
    for (const kernel::Alias& alias : program_.aliases) {
      Item& item = items_[alias.argument];
      if (alias.starts_as_argument && item.weight != nullptr) item.in_every_run = true;
    }
    std::vector<Digest> missing;
    for (Item& item : items_) {
      if (item.in_every_run && !item.Find()) missing.push_back(*item.key);
    }
    if (!missing.empty()) {
      const KeyLocks::Held held(TheStore().locks, std::move(missing));
      SUBJIT_RETURN_IF_ERROR(ComputeMissing());
    }

    Constants constants;
    for (size_t i = 0; i < items_.size(); ++i) {
      const bool is_read = items_[i].in_every_run;
      (i < input_count_ ? constants.inputs : constants.derived)
          .push_back(is_read ? items_[i].address() : nullptr);
      if (is_read && items_[i].key) constants.buffers.push_back(std::move(items_[i].buffer));
    }
    return constants;
  }

 private:
  Item& DerivedItem(size_t position) { return items_[input_count_ + position]; }

  // Null for what is neither a weight nor derived.
  Item* ItemAt(const Location& location) {
    if (location.space == Location::Space::kDerived) return &DerivedItem(location.at);
    const bool is_weight =
        location.space == Location::Space::kArgument && items_[location.at].weight != nullptr;
    return is_weight ? &items_[location.at] : nullptr;
  }

  template <typename Visit>
  void ForEachItem(std::span<const Step> steps, const Visit& visit) {
    for (const Step& step : steps) {
      for (const Location& location : step.buffers) {
        if (Item* const item = ItemAt(location)) visit(*item);
      }
    }
  }

  // The derived buffers to compute, each after its sources, whose reads this counts. While one is
  // computed its weights are in memory too, so the largest go first where they can.
  std::vector<int> ChooseOrder() {
    std::vector<int> order;
    std::vector<int64_t> priority(program_.derived.size());
    for (int j = static_cast<int>(priority.size()) - 1; j >= 0; --j) {
      Item& item = DerivedItem(j);
      if (item.in_every_run) priority[j] = std::max(priority[j], program_.derived[j].bytes);
      if ((!item.in_every_run && item.pending_reads == 0) || item.Find()) continue;
      order.push_back(j);
      ForEachItem(program_.derived[j].steps, [&](Item& source) {
        ++source.pending_reads;
        if (source.weight != nullptr) return;
        int64_t& inherited = priority[&source - &DerivedItem(0)];
        inherited = std::max(inherited, priority[j]);
      });
    }
    std::ranges::sort(order, {}, [&](int j) { return std::pair(-priority[j], j); });
    return order;
  }

  // Each source goes as soon as its last user is computed, so that a model is never in memory
  // twice.
  absl::Status ComputeMissing() {
    for (const int j : ChooseOrder()) {
      Item& item = DerivedItem(j);
      // The steps of an unrolled loop each derive the same buffer.
      if (!item.Find()) SUBJIT_RETURN_IF_ERROR(Compute(program_.derived[j], item));
      ForEachItem(program_.derived[j].steps, [](Item& source) {
        if (--source.pending_reads > 0) return;
        if (!source.in_every_run) source.buffer = nullptr;
        if (source.weight != nullptr) source.ReleaseOriginalPages();
      });
    }
    for (Item& item : std::span(items_).first(input_count_)) {
      if (item.in_every_run) SUBJIT_RETURN_IF_ERROR(UploadIfMissing(item));
    }
    return absl::OkStatus();
  }

  absl::Status UploadIfMissing(Item& item) {
    if (item.Find()) return absl::OkStatus();
    const TensorView from = ViewOf(item.weight->tensor);
    SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer memory, AllocateBuffer(device_, ByteSize(from)));
    const TensorView to = {from.dtype, from.shape, {}, memory.get(), IdOf(device_)};
    SUBJIT_RETURN_IF_ERROR(CopyTensor(from, to, queue_.stream));
    item.Publish(std::move(memory));
    item.ReleaseOriginalPages();
    return absl::OkStatus();
  }

  absl::Status Compute(const Derived& derived, Item& result) {
    SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer memory, AllocateBuffer(device_, derived.bytes));
    Submission submission(device_, queue_);
    for (const Step& step : derived.steps) {
      std::vector<void*> buffers;
      for (const Location& location : step.buffers) {
        std::byte* address = memory.get();
        if (ItemAt(location) != &result) {
          SUBJIT_ASSIGN_OR_RETURN(address, SourceAddress(location, submission));
        }
        buffers.push_back(address);
      }
      SUBJIT_RETURN_IF_ERROR(
          device_.Launch(loaded_.kernels[step.launch()->kernel], step, buffers, queue_));
    }
    SUBJIT_RETURN_IF_ERROR(submission.Finish(body_));
    result.Publish(std::move(memory));
    return absl::OkStatus();
  }

  absl::StatusOr<std::byte*> SourceAddress(const Location& location, Submission& submission) {
    if (location.space == Location::Space::kLiterals) return loaded_.literals.get() + location.at;
    if (location.space == Location::Space::kStatus) return submission.StatusWord();
    Item* const source = ItemAt(location);
    if (source == nullptr) return Internal("a derived buffer depends on what is not constant");
    if (source->weight != nullptr) SUBJIT_RETURN_IF_ERROR(UploadIfMissing(*source));
    return source->address();
  }

  const LoadedProgram& loaded_;
  const Program& program_;
  Device& device_;
  const Graph& body_;
  const Queue& queue_;
  const size_t input_count_;
  std::vector<Item> items_;  // The inputs, and then the derived buffers.
};

}  // namespace

absl::StatusOr<Constants> PrepareConstants(const LoadedProgram& loaded, const Weights& weights,
                                           const Graph& body, const Queue& queue) {
  return Preparation(loaded, weights, body, queue).Run();
}

}  // namespace subjit
