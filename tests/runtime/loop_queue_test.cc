// What a counted loop asks of a GPU's queue.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <set>
#include <vector>

#include "runtime/launch/loop_runner.h"
#include "tests/runtime/gpu/queue_fixture.h"

namespace subjit {
namespace {

using LoopQueueTest = QueueFixture;

TEST_F(LoopQueueTest, ACapturedLoopReplaysWithNewValues) {
  const auto op = MakeOp(R"(
      (float[2] h, float[37,2] x) => (float[2] total) {
        total = Scan(h, x) <num_scan_inputs = 1,
                            body = b (float[2] s, float[2] v) => (float[2] t) { t = Add(s, v) }>
      })");
  const auto rows = [](double start) {
    std::vector<double> values(74);
    std::iota(values.begin(), values.end(), start);
    return Floats({37, 2}, values);
  };
  const OwnedTensor h = OnGpu(Floats({2}, {1, 2}));
  const OwnedTensor x = OnGpu(rows(0));
  const auto call = [&] { return Call(*op, {ViewOf(h), ViewOf(x)}, On(first)); };
  for (int run = 0; run < 3; ++run)
    EXPECT_THAT(Read(call(), first), TensorEq(Floats({2}, {1333, 1371})));

  OwnedTensor total;
  const GpuHost::Handle graph = host->Capture(first, [&] { total = call(); });
  for (const double start : {1, 2}) {
    ASSERT_OK(CopyTensor(ViewOf(rows(start)), ViewOf(x), second));
    host->Replay(graph, second);
    EXPECT_THAT(Read(total, second), TensorEq(Floats({2}, {1333 + 37 * start, 1371 + 37 * start})));
  }
}

// A GPU that runs nothing. Each step has a row of one byte, and the counter.
class RecordingDevice final : public Device {
 public:
  const Target& target() const override { return target_; }
  int index() const override { return 0; }
  std::string name() const override { return "a recorder"; }
  absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const Module&) override { return nullptr; }
  absl::StatusOr<std::byte*> Allocate(int64_t) override { return nullptr; }
  void Free(std::byte*, int64_t) override {}
  absl::Status Wait(const Queue&) override { return absl::UnknownError("a loop must not wait"); }

  absl::Status Copy(Direction, void* to, const void* from, int64_t bytes, const Queue&) override {
    ++calls;
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

  absl::Status Launch(void*, const Step&, std::span<void* const> buffers, const Queue&) override {
    ++calls;
    for (size_t i = 0; i < buffers.size(); i += 2) {
      rows.push_back(static_cast<char*>(buffers[i]) + *static_cast<int32_t*>(buffers[i + 1]));
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Replay> MakeReplay(std::span<const Step>, std::span<void* const>) override {
    struct Recorder final : Replay {
      explicit Recorder(RecordingDevice& device) : device(device) {}
      absl::StatusOr<bool> TryLaunch(std::span<void* const> buffers, SizeValues,
                                     const Queue& queue) override {
        device.replayed.emplace(buffers.begin(), buffers.end());
        return device.Launch(nullptr, {}, buffers, queue).ok();
      }
      RecordingDevice& device;
    };
    return std::make_unique<Recorder>(*this);
  }

  int calls = 0;
  std::vector<char*> rows;
  std::set<std::vector<void*>> replayed;

 private:
  const Target target_ = ParseTarget(Platform::kCuda, "sm_90").value();
};

TEST(LoopRunner, MakesTwoCallsForManyStepsAndNeverUpdatesAReplay) {
  constexpr int kCount = 100'031;
  RecordingDevice device;
  const StepLoop loop = {.end = 1, .count = {kCount}, .slices = {{.stride = {1}}}, .counter = 1};
  const Step step = {.buffers = {{}, {}}};
  const LoopRunner runner(device, loop, {&step, 1}, {});
  std::vector<char> sequence(kCount);
  int32_t counter = -1;
  const std::vector<void*> buffers = {sequence.data(), &counter};
  ASSERT_OK(runner.Run(buffers, {}, {}, [&](const Step&, const Step& sized, auto own) {
    return device.Launch(nullptr, sized, own, {});
  }));

  std::vector<char*> in_order(kCount);
  std::iota(in_order.begin(), in_order.end(), sequence.data());
  EXPECT_TRUE(device.rows == in_order);
  EXPECT_EQ(device.replayed.size(), 5);  // Of 2, 4, 8, 16 and 32 iterations.
  EXPECT_EQ(device.calls, 2 * (kCount / 32 + 4) + 1);
}

}  // namespace
}  // namespace subjit
