#include "runtime/background_job.h"

#include <algorithm>
#include <chrono>
#include <string_view>

namespace subjit {

bool BackgroundJob::busy() const {
  const std::lock_guard lock(mutex_);
  return outcome_.valid();
}

void BackgroundJob::Start(std::span<const int64_t> key, Work work) {
  const auto run = [](Outcome outcome, const Work& work) {
    outcome.status = work([&](LogLevel level, std::string_view message) {
      outcome.messages.emplace_back(level, message);
    });
    return outcome;
  };
  const std::lock_guard lock(mutex_);
  if (outcome_.valid()) return;
  outcome_ = std::async(std::launch::async, run, Outcome{.key = {key.begin(), key.end()}},
                        std::move(work));
}

absl::Status BackgroundJob::Collect(std::span<const int64_t> key, const LogCallback& log) {
  std::unique_lock lock(mutex_);
  if (!outcome_.valid() ||
      outcome_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return absl::OkStatus();
  }
  std::future<Outcome> ended = std::move(outcome_);
  lock.unlock();
  const Outcome outcome = ended.get();
  if (log) {
    for (const auto& [level, message] : outcome.messages) log(level, message);
  }
  return std::ranges::equal(outcome.key, key) ? outcome.status : absl::OkStatus();
}

}  // namespace subjit
