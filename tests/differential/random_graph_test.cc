// Seeded random graphs against the reference, on the device and arch that SUBJIT_DEVICE and
// SUBJIT_ARCH name. SUBJIT_TEST_SEED is the first seed, and SUBJIT_TEST_COUNT the number of graphs.
// SUBJIT_TEST_STEP is the distance between seeds. SUBJIT_TEST_SCALE makes their tensors about that
// many times as large. Code stays in memory, unless SUBJIT_CACHE_DIR is set. SUBJIT_TEST_EXPORT
// names a folder for the graphs, which peer.py reads. SUBJIT_TEST_CANDIDATES=1 also forces every
// candidate schedule of every kernel. SUBJIT_TEST_GRADIENTS=1 checks gradients instead of outputs.
// Under mpiexec, each graph is split between the ranks.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <tuple>

#include "gtest/gtest.h"
#include "runtime/communication/mpi.h"
#include "runtime/launch/options.h"
#include "runtime/session/ranks.h"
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

template <typename Number>
Number Setting(const char* variable, Number otherwise) {
  const char* const text = std::getenv(variable);
  return text != nullptr ? static_cast<Number>(std::stod(text)) : otherwise;
}

TEST(RandomGraphs, AgreeWithTheReference) {
  absl::StatusOr<Options> options = OptionsFromEnvironment();
  ASSERT_TRUE(options.ok()) << options.status();
  options->disk_cache = !options->cache_dir.empty();
  // Graphs share their kernels for as long as the cache has a user.
  const absl::StatusOr<std::shared_ptr<ProgramCache>> cache = CacheOf(*options);
  ASSERT_TRUE(cache.ok()) << cache.status();
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM}) {
    std::signal(signal, ShowRunningGraph);
  }
  const uint32_t first = Setting("SUBJIT_TEST_SEED", 0U);
  const uint32_t count = Setting("SUBJIT_TEST_COUNT", 100U);
  const uint32_t step = Setting("SUBJIT_TEST_STEP", 1U);
  const double scale = Setting("SUBJIT_TEST_SCALE", 1.0);
  const char* const folder = std::getenv("SUBJIT_TEST_EXPORT");
  const bool forces = Setting("SUBJIT_TEST_CANDIDATES", 0) != 0;
  const bool differentiates = Setting("SUBJIT_TEST_GRADIENTS", 0) != 0;
  const bool splits = HasMpiLauncher();
  options->shard = {{"*", 0}};
  ASSERT_TRUE(FindCommunicator(*options).ok());
  options->shard.clear();
  Coverage coverage;
  for (uint32_t seed = first; seed < first + count * step; seed += step) {
    Trial trial(seed, scale, *options);
    running_graph = "killed in " + trial.Listing();
    if (differentiates || splits) {
      const absl::Status status =
          differentiates ? trial.CheckGradients(coverage) : trial.CheckOnRanks(coverage);
      EXPECT_TRUE(status.ok()) << trial.Listing() << status;
      continue;
    }
    absl::Status status = trial.Check(coverage);
    if (status.ok() && forces) status = trial.CheckEveryCandidate(coverage);
    if (!status.ok()) {
      ADD_FAILURE() << status.message();
      std::fflush(stdout);
    } else if (folder != nullptr) {
      const absl::Status exported = trial.Export(folder);
      ASSERT_TRUE(exported.ok()) << exported;
    }
  }
  std::printf("compared %ld %s, and skipped %ld\n", coverage.compared,
              differentiates ? "gradients" : "elements", coverage.skipped);
  std::printf("forced %ld configs\n", coverage.configs);
  std::printf("ran %ld shapes on programs for others, and compared %ld plans\n", coverage.resized,
              coverage.classes);
  std::printf("%ld graphs matched finite differences\n", coverage.differences);
  for (const auto& [kind, planned] : coverage.collectives) {
    std::printf("%s: %ld\n", kind.c_str(), planned);
    if (count >= 100) EXPECT_GT(planned, 0) << kind;
  }
  if (count >= 100 && differentiates && !splits) EXPECT_GT(coverage.differences, count / 4);
  if (count >= 100 && !differentiates && !splits)
    EXPECT_GT(std::min(coverage.resized, coverage.classes), count / 20);
  EXPECT_EQ(coverage.configs > 0, forces);
  EXPECT_GT(coverage.compared, coverage.skipped);
}

}  // namespace
}  // namespace subjit::differential
