#include "tests/emulator/stream.h"

#include <algorithm>
#include <utility>

namespace subjit::emulator {

void Stream::RunUntil(uint64_t count) {
  while (done < count) {
    const Work next = std::move(work.front());
    work.pop_front();
    ++done;
    if (!outcome.ok()) continue;
    outcome = std::ranges::any_of(next.needs, &std::weak_ptr<const void>::expired)
                  ? Failure(hipErrorLaunchFailure, "a use of memory or code that was freed")
                  : next.run();
  }
}

}  // namespace subjit::emulator
