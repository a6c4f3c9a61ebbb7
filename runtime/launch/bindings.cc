#include "runtime/launch/bindings.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace subjit {
namespace {

bool HaveOneMagnitude(int64_t a, int64_t b) {
  return std::bit_width(static_cast<uint64_t>(a) - 1) ==
         std::bit_width(static_cast<uint64_t>(b) - 1);
}

// Puts `entry` first. It becomes what is dropped for it.
template <typename Entry>
void PushFront(std::vector<Entry>& list, Entry& entry) {
  if (list.size() < Bindings::kMaxRecent) list.emplace_back();
  std::swap(list.back(), entry);
  std::rotate(list.begin(), list.end() - 1, list.end());
}

}  // namespace

Weights Bindings::weights() const {
  const std::lock_guard lock(mutex_);
  return weights_;
}

void Bindings::Bind(int input, OwnedTensor tensor) {
  // A host that rebinds may have written new contents into memory that was bound before.
  std::unique_lock lock(mutex_);
  const bool rebinding = weights_[input] != nullptr;
  lock.unlock();
  Forget(input, MakeWeight(std::move(tensor), /*changed=*/rebinding));
}

void Bindings::Forget(int input, std::shared_ptr<const Weight> weight) {
  std::vector<Entry> stale;
  std::vector<ProgramEntry> stale_programs;
  std::unique_lock lock(mutex_);
  if (weight != nullptr) weights_[input].swap(weight);
  recent_.swap(stale);
  programs_.swap(stale_programs);
  for (const Entry& entry : stale) {
    const DerivedBuffers buffers = entry.executable->derived_buffers();
    carried_.insert(carried_.end(), buffers.begin(), buffers.end());
  }
  lock.unlock();
}

std::shared_ptr<const Executable> Bindings::Find(std::span<const int64_t> key) {
  const std::lock_guard lock(mutex_);
  const auto found = Search(key);
  if (found == recent_.end()) return nullptr;
  if (found != recent_.begin()) std::rotate(recent_.begin(), found, found + 1);
  return recent_.front().executable;
}

void Bindings::Add(std::span<const int64_t> key, const Weights& weights,
                   std::shared_ptr<const Executable> executable) {
  Entry entry = {{key.begin(), key.end()}, std::move(executable)};
  DerivedBuffers carried;
  const std::lock_guard lock(mutex_);
  if (weights != weights_ || Search(key) != recent_.end()) return;
  PushFront(recent_, entry);
  carried.swap(carried_);
}

std::shared_ptr<const ReadyProgram> Bindings::FindProgram(const SizedCall& call,
                                                          std::vector<int64_t>& values) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(programs_, [&](const ProgramEntry& entry) {
    if (entry.call.device_index != call.device_index || entry.call.family != call.family)
      return false;
    const Fit fit = entry.program->program().sizes.Check(call.sizes, values);
    return fit == Fit::kPlanned ||
           (fit == Fit::kRight && !entry.is_planned &&
            std::ranges::equal(entry.call.sizes, call.sizes, HaveOneMagnitude));
  });
  if (found == programs_.end()) return nullptr;
  std::rotate(programs_.begin(), found, found + 1);
  return programs_.front().program;
}

std::shared_ptr<const ReadyProgram> Bindings::FindProgram(const Program& program,
                                                          const Device& device) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(programs_, [&](const ProgramEntry& entry) {
    return &entry.program->program() == &program && entry.program->loaded.device == &device;
  });
  return found == programs_.end() ? nullptr : found->program;
}

void Bindings::AddProgram(SizedCall call, const Weights& weights,
                          std::shared_ptr<const ReadyProgram> program) {
  std::vector<int64_t> values;
  const bool is_planned = program->program().sizes.Check(call.sizes, values) != Fit::kRight;
  ProgramEntry entry = {std::move(call), std::move(program), is_planned};
  const std::lock_guard lock(mutex_);
  const bool is_known =
      is_planned && std::ranges::count(programs_, entry.program, &ProgramEntry::program) > 0;
  if (weights == weights_ && !is_known) PushFront(programs_, entry);
}

void Bindings::AddResized(std::span<const int64_t> key, const ReadyProgram& program,
                          std::shared_ptr<const Executable> executable) {
  Entry entry = {{key.begin(), key.end()}, std::move(executable)};
  const std::lock_guard lock(mutex_);
  const bool is_bound = std::ranges::any_of(
      programs_, [&](const ProgramEntry& known) { return known.program.get() == &program; });
  if (is_bound && Search(key) == recent_.end()) PushFront(recent_, entry);
}

std::vector<Bindings::Entry>::iterator Bindings::Search(std::span<const int64_t> key) {
  return std::ranges::find_if(
      recent_, [&](const Entry& entry) { return std::ranges::equal(entry.key, key); });
}

}  // namespace subjit
