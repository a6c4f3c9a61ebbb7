#include "cache/program_cache.h"

#include <atomic>
#include <filesystem>
#include <functional>
#include <latch>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "cache/counters.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace subjit {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Digest KernelKey(int kernel) { return Digest::Of('k', kernel); }

// Kernels are numbers. Like a GPU's compiler, it makes one module of each batch.
struct FakeCompiler {
  std::atomic<int> plans = 0;
  std::mutex mutex;
  std::vector<std::vector<int>> batches;
  std::function<absl::Status()> before_generating = absl::OkStatus;
};

class FakeKernels : public KernelSet {
 public:
  FakeKernels(FakeCompiler& compiler, std::vector<int> kernels)
      : compiler_(compiler), kernels_(std::move(kernels)) {}

  absl::StatusOr<std::vector<Module>> Generate(std::span<const int> positions) const override {
    SUBJIT_RETURN_IF_ERROR(compiler_.before_generating());
    const std::lock_guard lock(compiler_.mutex);
    std::vector<int>& batch = compiler_.batches.emplace_back();
    Module module{.image = "code"};
    for (const int position : positions) {
      batch.push_back(kernels_[position]);
      module.kernels.push_back(KernelKey(kernels_[position]));
    }
    return std::vector{module};
  }

  std::string Summary(int) const override { return ""; }
  std::string Ir(int) const override { return ""; }
  absl::StatusOr<std::string> Source(int) const override { return ""; }

 private:
  FakeCompiler& compiler_;
  std::vector<int> kernels_;
};

class ProgramCacheTest : public ::testing::Test {
 protected:
  // Returns the key that the program was planned for.
  absl::StatusOr<int> Get(const std::vector<int>& programs, const std::vector<int>& kernels,
                          bool warming = false) {
    std::vector<Digest> keys;
    for (const int program : programs) keys.push_back(Digest::Of('p', program));
    const auto plan = [&]() -> absl::StatusOr<Compilation> {
      ++compiler.plans;
      Compilation compilation{.program = {.arena_bytes = programs.front()},
                              .code = std::make_unique<FakeKernels>(compiler, kernels)};
      for (const int kernel : kernels) compilation.program.kernels.push_back(KernelKey(kernel));
      return compilation;
    };
    SUBJIT_ASSIGN_OR_RETURN(const auto found, cache->Get({keys, plan, {}, warming}));
    for (size_t i = 0; i < kernels.size(); ++i) {
      EXPECT_THAT(found->modules[i]->kernels, ::testing::Contains(KernelKey(kernels[i])));
    }
    return found->program.arena_bytes;
  }

  // What a new process would start with.
  void Restart() {
    cache = std::make_unique<ProgramCache>(settings);
    compiler.plans = 0;
    compiler.batches.clear();
  }

  void Damage(const std::string& extension) {
    for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
      if (file.path().extension() == extension) std::filesystem::resize_file(file, 45);
    }
  }

  TemporaryFolder folder;
  ProgramCache::Settings settings{.folder = folder.path(), .memory_bytes = 1 << 20};
  std::unique_ptr<ProgramCache> cache = std::make_unique<ProgramCache>(settings);
  FakeCompiler compiler;
};

TEST_F(ProgramCacheTest, GeneratesOnlyUnknownKernelsInOneBatch) {
  const double compiled = ReadCounter(Counter::kKernelsCompiled);
  ASSERT_OK(Get({1}, {1, 2}));
  ASSERT_OK(Get({1}, {1, 2}));
  ASSERT_OK(Get({2}, {3, 2, 4}));
  ASSERT_OK(Get({3}, {4, 1}));
  EXPECT_EQ(compiler.plans, 3);
  EXPECT_THAT(compiler.batches, ElementsAre(ElementsAre(1, 2), ElementsAre(3, 4)));
  EXPECT_EQ(ReadCounter(Counter::kKernelsCompiled) - compiled, 4);
}

TEST_F(ProgramCacheTest, ANewProcessFindsProgramsAndKernelsOnDisk) {
  ASSERT_OK(Get({1}, {1, 2, 3}));
  Restart();
  const double hits = ReadCounter(Counter::kProgramDiskHits);
  ASSERT_OK(Get({2}, {3}));
  ASSERT_OK(Get({1}, {1, 2, 3}));
  EXPECT_EQ(compiler.plans, 1);
  EXPECT_THAT(compiler.batches, IsEmpty());
  EXPECT_EQ(ReadCounter(Counter::kProgramDiskHits) - hits, 1);
}

TEST_F(ProgramCacheTest, ReplansAndMendsWhateverIsDamaged) {
  ASSERT_OK(Get({1}, {1, 2}));
  for (const auto& [extension, batches] :
       {std::pair(".program", 0), std::pair(".kernel", 1), std::pair(".module", 1)}) {
    Damage(extension);
    for (int process = 0; process < 2; ++process) {
      Restart();
      ASSERT_OK(Get({1}, {1, 2}));
      EXPECT_EQ(compiler.plans, process == 0 ? 1 : 0) << extension;
      EXPECT_EQ(compiler.batches.size(), process == 0 ? batches : 0) << extension;
    }
  }
}

TEST_F(ProgramCacheTest, TakesTheBestTargetThatIsThere) {
  ASSERT_OK(Get({3}, {3}));
  Restart();
  EXPECT_EQ(Get({5, 4, 3}, {3}).value_or(0), 3);
  ASSERT_OK(Get({4}, {3}));
  EXPECT_EQ(Get({5, 4, 3}, {3}).value_or(0), 4);
  EXPECT_EQ(compiler.plans, 1);
}

TEST_F(ProgramCacheTest, WarmingFillsTheDiskWhateverMemoryHolds) {
  ASSERT_OK(Get({1}, {1}));
  std::filesystem::remove_all(folder.path());
  ASSERT_OK(Get({1}, {1}, /*warming=*/true));
  Restart();
  ASSERT_OK(Get({1}, {1}));
  EXPECT_EQ(compiler.plans, 0);
}

TEST_F(ProgramCacheTest, WorksWithNoDiskAndStaysWithinItsLimit) {
  settings = {.memory_bytes = 10'000};
  Restart();
  for (int i = 0; i < 100; ++i) ASSERT_OK(Get({i}, {i}, /*warming=*/true));
  ASSERT_OK(Get({99}, {99}));
  EXPECT_EQ(compiler.plans, 100);
  EXPECT_LE(cache->memory().bytes(), 10'000);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(ProgramCacheTest, DoesNotRememberAFailure) {
  compiler.before_generating = [] { return absl::UnavailableError("no compiler"); };
  EXPECT_THAT(Get({1}, {1}), FailsWith("no compiler"));
  compiler.before_generating = absl::OkStatus;
  EXPECT_OK(Get({1}, {1}));
}

TEST_F(ProgramCacheTest, ManyThreadsMakeEachProgramAndKernelOnce) {
  constexpr int kThreads = 64;
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, program = i % 4] {
      start.arrive_and_wait();
      EXPECT_EQ(Get({program}, {program, (program + 1) % 4}).value_or(-1), program);
    });
  }
  threads.clear();
  EXPECT_EQ(compiler.plans, 4);
  std::vector<int> all;
  for (const auto& batch : compiler.batches) all.insert(all.end(), batch.begin(), batch.end());
  EXPECT_THAT(all, ::testing::UnorderedElementsAre(0, 1, 2, 3));
}

TEST_F(ProgramCacheTest, ASlowCompileHoldsUpNoOtherKey) {
  std::latch entered(1);
  std::latch other_done(1);
  std::atomic<bool> first = true;
  compiler.before_generating = [&] {
    if (first.exchange(false)) {
      entered.count_down();
      other_done.wait();
    }
    return absl::OkStatus();
  };
  std::jthread slow([&] { EXPECT_OK(Get({1}, {1})); });
  entered.wait();
  EXPECT_OK(Get({2}, {2}));
  other_done.count_down();
}

}  // namespace
}  // namespace subjit
