#include "runtime/launch/queued_calls.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "support/status.h"

namespace subjit {
namespace {

std::string CulpritOf(const Graph& body, int32_t code) {
  const bool names_node = code > 0 && code <= body.nodes.size();
  return names_node ? DescribeNode(body, body.nodes[code - 1]) : "the subgraph";
}

std::string EncodeTable(const std::vector<std::string>& culprits) {
  constexpr size_t kMessageBytes = 96;
  std::vector<int32_t> head = {-1, static_cast<int32_t>(culprits.size())};
  head.resize(head.size() + kMessageBytes / sizeof head[0]);
  const size_t head_bytes = (head.size() + culprits.size()) * sizeof head[0];
  std::string texts;
  for (const std::string& culprit : culprits) {
    head.push_back(static_cast<int32_t>(head_bytes + texts.size()));
    texts.append(culprit).push_back('\0');
  }
  return std::string(reinterpret_cast<const char*>(head.data()), head_bytes) + texts;
}

}  // namespace

absl::Status FaultIn(const Graph& body, const IndexFault& fault) {
  return Annotate(IndexOutOfRange(fault), CulpritOf(body, fault.code));
}

void QueuedCalls::Register(Device& device, bool can_fault) {
  if (can_fault) Culprits();
  const std::lock_guard lock(mutex_);
  tables_.try_emplace(&device);
}

// Waiting may run a host's deleter, so no lock is held meanwhile. Threads that race keep one table.
absl::StatusOr<std::byte*> QueuedCalls::AssertTable(Device& device) {
  {
    const std::lock_guard lock(mutex_);
    if (const DeviceBuffer& known = tables_[&device]) return known.get();
  }
  const std::string bytes = EncodeTable(Culprits());
  SUBJIT_ASSIGN_OR_RETURN(void* const stream, device.streams()->OwnStream());
  SUBJIT_ASSIGN_OR_RETURN(DeviceBuffer table, AllocateBuffer(device, bytes.size()));
  SUBJIT_RETURN_IF_ERROR(
      device.Copy(Device::Direction::kToDevice, table.get(), bytes.data(), bytes.size(), {stream}));
  SUBJIT_RETURN_IF_ERROR(device.Drain({stream}));
  const std::lock_guard lock(mutex_);
  DeviceBuffer& known = tables_[&device];
  if (known == nullptr) known = std::move(table);
  return known.get();
}

void QueuedCalls::Await() {
  std::vector<Device*> devices;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [device, table] : tables_) devices.push_back(device);
  }
  for (Device* const device : devices) device->streams()->Await(this);
}

absl::Status QueuedCalls::DescribeFault(const IndexFault& fault) const {
  return Annotate(IndexOutOfRange(fault),
                  culprits_[fault.code > 0 && fault.code < culprits_.size() ? fault.code : 0]);
}

const std::vector<std::string>& QueuedCalls::Culprits() {
  std::call_once(described_, [&] {
    for (int32_t code = 0; code <= body_.nodes.size(); ++code) {
      culprits_.push_back(CulpritOf(body_, code));
    }
  });
  return culprits_;
}

}  // namespace subjit
