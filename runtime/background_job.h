// One piece of work at a time, on a thread of its own. Destruction waits for it. Thread-safe.

#ifndef SUBJIT_RUNTIME_BACKGROUND_JOB_H_
#define SUBJIT_RUNTIME_BACKGROUND_JOB_H_

#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "cache/log.h"

namespace subjit {

class BackgroundJob {
 public:
  using Work = std::function<absl::Status(const LogCallback& log)>;

  // Whether work has been started and not yet collected.
  bool busy() const;

  // Does nothing if it is busy.
  void Start(std::span<const int64_t> key, Work work);

  // If the work has ended, passes on what it logged. Its error is returned if it had this key, and
  // is otherwise dropped: whoever wants that key starts it again.
  absl::Status Collect(std::span<const int64_t> key, const LogCallback& log);

 private:
  struct Outcome {
    std::vector<int64_t> key;
    absl::Status status;
    std::vector<std::pair<LogLevel, std::string>> messages;
  };

  mutable std::mutex mutex_;
  std::future<Outcome> outcome_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_BACKGROUND_JOB_H_
