#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "llvm/Support/Threading.h"

namespace subjit {

int AvailableCores() {
  return static_cast<int>(llvm::hardware_concurrency().compute_thread_count());
}

void RunInParallel(int count, absl::FunctionRef<void(int)> task) {
  std::atomic<int> next = 0;
  auto work = [&] {
    for (int index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::jthread> helpers;
  for (int i = 1; i < std::min(count, AvailableCores()); ++i) helpers.emplace_back(work);
  work();
}

}  // namespace subjit
