// Seeded random graphs against the reference, on the device and arch that SUBJIT_DEVICE and
// SUBJIT_ARCH name. SUBJIT_TEST_SEED is the first seed, and SUBJIT_TEST_COUNT the number of graphs.
// SUBJIT_TEST_SCALE makes their tensors about that many times larger.

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <tuple>

#include "gtest/gtest.h"
#include "runtime/options.h"
#include "tests/differential/trial.h"

namespace subjit::differential {
namespace {

std::string running_graph;

// A stray access kills the process, so this is the only chance to say which graph made it.
void ShowRunningGraph(int signal) {
  std::ignore = write(STDERR_FILENO, running_graph.data(), running_graph.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

uint32_t Setting(const char* variable, uint32_t otherwise) {
  const char* const text = std::getenv(variable);
  return text != nullptr ? std::stoul(text) : otherwise;
}

template <typename Visit>
void ForEachTrial(const Visit& visit) {
  absl::StatusOr<Options> options = OptionsFromEnvironment();
  ASSERT_TRUE(options.ok()) << options.status();
  options->disk_cache = false;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM}) {
    std::signal(signal, ShowRunningGraph);
  }
  const uint32_t first = Setting("SUBJIT_TEST_SEED", 0);
  const uint32_t count = Setting("SUBJIT_TEST_COUNT", 100);
  const auto scale = static_cast<int>(Setting("SUBJIT_TEST_SCALE", 1));
  for (uint32_t seed = first; seed < first + count; ++seed) {
    Trial trial(seed, scale, *options);
    running_graph = "killed in " + trial.Listing();
    visit(trial);
    std::fflush(stdout);
  }
}

TEST(RandomGraphs, AgreeWithTheReference) {
  Coverage coverage;
  ForEachTrial([&](Trial& trial) {
    if (const absl::Status status = trial.Check(coverage); !status.ok()) {
      ADD_FAILURE() << status.message();
    }
  });
  std::printf("compared %ld elements, and skipped %ld\n", coverage.compared, coverage.skipped);
  EXPECT_GT(coverage.compared, coverage.skipped);
}

// For a target whose device is not here. CTest asks for it by name.
TEST(RandomGraphs, DISABLED_Compile) {
  int kernels = 0;
  ForEachTrial([&](const Trial& trial) {
    const absl::StatusOr<int> count = trial.Compile();
    EXPECT_TRUE(count.ok()) << trial.Listing() << count.status().message();
    kernels += count.value_or(0);
  });
  std::printf("compiled %d kernels\n", kernels);
  EXPECT_GT(kernels, 0);
}

}  // namespace
}  // namespace subjit::differential
