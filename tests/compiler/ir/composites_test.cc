// Generated code for convolutions in each direction and for sorts, against the reference. It runs
// on the platform that SUBJIT_TEST_DEVICE names, by default the CPU.

#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "compiler/compile.h"
#include "compiler/ir/index_fault.h"
#include "compiler/ir/text.h"
#include "compiler/reference/evaluator.h"
#include "gtest/gtest.h"
#include "runtime/device/device_buffer.h"
#include "runtime/device/registry/devices.h"
#include "tests/compiler/ir/composite_cases.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit::ir {
namespace {

DeviceId TestedDevice() {
  const char* name = std::getenv("SUBJIT_TEST_DEVICE");
  for (Platform platform : {Platform::kCuda, Platform::kHip}) {
    if (name != nullptr && std::string(name) == Name(platform)) return {platform};
  }
  return {};
}

// No ONNX op makes a backward-weight convolution, so programs are launched here step by step.
class CompositesTest : public testing::Test {
 protected:
  void ExpectAgreement(const CompositeCase& test, int candidate = 0) {
    SCOPED_TRACE(test.name);
    ASSERT_OK_AND_ASSIGN(const Compilation compilation,
                         Compile(test.function, Signature(test.arguments.size()), device_.target(),
                                 {.candidate = candidate}));
    const Program& program = compilation.program;
    ASSERT_OK(Load(compilation));

    const Tensor want = Evaluate(test.function, test.arguments).value()[0];
    std::vector<std::byte*> arguments;
    for (const Tensor& x : test.arguments) arguments.push_back(Upload(x.data(), x.byte_size()));
    std::byte* const output = Allocate(want.byte_size());
    const IndexFault no_fault;
    const std::map<Location::Space, std::byte*> bases = {
        {Location::Space::kOutput, output},
        {Location::Space::kArena, Allocate(program.arena_bytes)},
        {Location::Space::kLiterals, Upload(program.literals.data(), std::ssize(program.literals))},
        {Location::Space::kStatus, Upload(&no_fault, sizeof no_fault)}};
    for (const Step& step : program.steps) {
      std::vector<void*> buffers;
      for (const auto [space, at] : step.buffers) {
        buffers.push_back(space == Location::Space::kArgument ? arguments[at]
                                                              : bases.at(space) + at);
      }
      ASSERT_OK(device_.Launch(kernels_.at(KernelSymbol(program.kernels[step.launch()->kernel])),
                               step, buffers, {}));
    }
    Tensor got = Tensor::Allocate(want.dtype(), want.shape()).value();
    ASSERT_OK(device_.Copy(DirectionOf(IdOf(device_), {}), got.mutable_data(), output,
                           got.byte_size(), {}));
    ASSERT_OK(device_.Wait({}));
    ExpectClose(got, want);
  }

  bool on_gpu() const { return IdOf(device_).is_gpu(); }

 private:
  absl::Status Load(const Compilation& compilation) {
    std::vector<int> all(compilation.program.kernels.size());
    std::iota(all.begin(), all.end(), 0);
    SUBJIT_ASSIGN_OR_RETURN(const std::vector<Module> modules, compilation.code->Generate(all));
    for (const Module& module : modules) {
      SUBJIT_ASSIGN_OR_RETURN(modules_.emplace_back(), device_.Load(module));
      for (const Digest& key : module.kernels) {
        SUBJIT_ASSIGN_OR_RETURN(kernels_[KernelSymbol(key)],
                                modules_.back()->Find(KernelSymbol(key)));
      }
    }
    return absl::OkStatus();
  }

  std::byte* Allocate(int64_t bytes) {
    return buffers_.emplace_back(AllocateBuffer(device_, bytes).value()).get();
  }

  std::byte* Upload(const void* data, int64_t bytes) {
    std::byte* const memory = Allocate(bytes);
    if (bytes > 0) {
      EXPECT_OK(device_.Copy(DirectionOf({}, IdOf(device_)), memory, data, bytes, {}));
    }
    return memory;
  }

  Device& device_ = *OpenDevice(TestedDevice()).value();
  std::vector<std::unique_ptr<LoadedModule>> modules_;
  std::map<std::string, void*> kernels_;
  std::vector<DeviceBuffer> buffers_;
};

TEST_F(CompositesTest, ConvolutionsAgreeWithTheReference) {
  // Six seeds cover each dtype in each layout, and a GPU's compiler is slow.
  for (const CompositeCase& test : ConvolutionCases(on_gpu() ? 6 : 60)) ExpectAgreement(test);
}

TEST_F(CompositesTest, SortsAgreeWithTheReference) {
  const std::vector<CompositeCase> cases = SortCases();
  for (size_t i = 0; i < cases.size(); i += on_gpu() ? 5 : 1) ExpectAgreement(cases[i]);
}

// No op yet names a wider accumulator than its result needs.
TEST_F(CompositesTest, ADotSumsInItsAccumulator) {
  const Function function = Parse(R"(
      %a: float32[9,3] = parameter 0
      %b: float32[3,17] = parameter 1
      %y: float32[9,17] = dot float64 batch=0 contracted=1 %a %b
      return %y)")
                                .value();
  // In float32, a sum would lose the 1 in some rows, whatever their order.
  Tensor a = Tensor::Allocate(DType::kFloat32, {9, 3}).value();
  for (int i = 0; i < a.size(); ++i)
    a.SetDouble(i, std::array{0x1p30, 1.0, -0x1p30}[(i + i / 3) % 3]);
  const std::vector<Tensor> arguments = {a, RandomTensor(DType::kFloat32, {3, 17}, 0, 1, 1)};
  EXPECT_EQ(Evaluate(function, arguments).value()[0].GetDouble(0), 1);
  ExpectAgreement({"float64", function, arguments});
}

TEST_F(CompositesTest, ADotComputesItsPrologue) {
  const Function function = Parse(R"(
      %x: float32[21,40] = parameter 0
      %q: int8[36,24] = parameter 1
      %step: float32[24] = parameter 2
      %whole: float32[36,24] = Cast %q
      %steps: float32[36,24] = view [i1] %step
      %w: float32[36,24] = Mul %whole %steps
      %zero: float32[] = literal {0}
      %padded: float32[40,24] = pad before=[3,0] %w %zero
      %y: float32[21,24] = dot float32 batch=0 contracted=1 %x %padded
      return %y)")
                                .value();
  const CompositeCase test = {"dequantized and padded",
                              function,
                              {RandomTensor(DType::kFloat32, {21, 40}, 1, -1, 1),
                               RandomTensor(DType::kInt8, {36, 24}, 2, -128, 127),
                               RandomTensor(DType::kFloat32, {24}, 3, 0, 0.01)}};
  for (int candidate = 0; candidate < 9; ++candidate) ExpectAgreement(test, candidate);
}

}  // namespace
}  // namespace subjit::ir
