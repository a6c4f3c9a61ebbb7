// Tests of queued calls run on the GPU that SUBJIT_DEVICE names.

#ifndef SUBJIT_TESTS_RUNTIME_GPU_QUEUE_FIXTURE_H_
#define SUBJIT_TESTS_RUNTIME_GPU_QUEUE_FIXTURE_H_

#include <memory>
#include <vector>

#include "runtime/device/registry/devices.h"
#include "tests/runtime/gpu/host.h"
#include "tests/runtime/launch_fixture.h"

namespace subjit {

class QueueFixture : public LaunchFixture {
 protected:
  // Three kernels with temporaries between them: y = x @ w @ w @ w.
  static constexpr char kChain[] = R"(
      (float[2,2] x, float[2,2] w) => (float[2,2] y) {
        a = MatMul(x, w)
        b = MatMul(a, w)
        y = MatMul(b, w)
      })";

  static constexpr char kLookup[] = R"(
      (float[4] x, int64[2] i) => (float[2] y) {
        a = Neg(x)
        picked = Gather(a, i)
        y = Neg(picked)
      })";
  static constexpr char kLookupFault[] = R"(the node that makes "picked" (Gather))";

  // The tests share their code, which the emulator is slow to compile.
  void SetUp() override {
    if (!options.device.is_gpu()) GTEST_SKIP() << "SUBJIT_DEVICE names no GPU";
    static const TemporaryFolder kSharedCache;
    options.cache_dir = kSharedCache.path();
    host = std::make_unique<GpuHost>(options.device);
    owners_ = {host->MakeStream(), host->MakeStream()};
    first = owners_[0].get();
    second = owners_[1].get();
  }

  static Tensor Filled(double value) { return Floats({2, 2}, {value, value, value, value}); }
  static Tensor Scaling(double factor) { return Floats({2, 2}, {factor, 0, 0, factor}); }
  OwnedTensor OnGpu(const Tensor& tensor) const { return CopyTo(options.device, tensor); }

  // It multiplies by the cube of `factor`.
  std::unique_ptr<LaunchOp> MakeChain(double factor) const {
    std::unique_ptr<LaunchOp> op = MakeOp(kChain);
    EXPECT_OK(op->BindConstant(1, OnGpu(Scaling(factor))));
    return op;
  }

  static CallContext On(void* stream, Completion completion = Completion::kSubjitWaits) {
    return {.stream = stream, .output_place = OutputPlace::kDevice, .completion = completion};
  }

  static OwnedTensor Call(const LaunchOp& op, const std::vector<TensorView>& arguments,
                          const CallContext& context) {
    OwnedTensor output;
    EXPECT_OK(op.Run(arguments, {&output, 1}, context));
    return output;
  }

  static Tensor Read(const OwnedTensor& tensor, void* stream) {
    absl::StatusOr<Tensor> copy = ToHost(tensor, stream);
    EXPECT_OK(copy);
    return copy.value_or(Tensor());
  }

  absl::Status Wait(void* stream) const { return WaitForStream(options.device, stream); }

  std::unique_ptr<GpuHost> host;
  void* first = nullptr;  // Two streams.
  void* second = nullptr;

 private:
  std::vector<GpuHost::Handle> owners_;
};

}  // namespace subjit

#endif  // SUBJIT_TESTS_RUNTIME_GPU_QUEUE_FIXTURE_H_
