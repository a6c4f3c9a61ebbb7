#include "graph/tensor_file.h"

#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit {
namespace {

// NumPy wrote these files. Most hold numpy.arange(24).reshape(2, 3, 4).
std::string Sample(const std::string& name) { return SUBJIT_TEST_DATA "/" + name + ".npy"; }

Tensor Counting(DType dtype) {
  std::vector<double> values(24);
  std::iota(values.begin(), values.end(), 0);
  return Floats({2, 3, 4}, values, dtype);
}

TEST(TensorFile, ReadsWhatNumPyWrites) {
  const std::pair<std::string, Tensor> samples[] = {
      {"plain", Counting(DType::kFloat32)},      {"fortran", Counting(DType::kInt16)},
      {"big_endian", Counting(DType::kFloat64)}, {"format2", Counting(DType::kFloat16)},
      {"format3", Counting(DType::kFloat16)},    {"scalar", Ints({}, {1}, DType::kBool)},
      {"empty", Ints({0, 3}, {}, DType::kUInt8)}};
  for (const auto& [name, want] : samples) {
    ASSERT_OK_AND_ASSIGN(const Tensor got, ReadTensorFile(Sample(name)));
    EXPECT_THAT(got, TensorEq(want)) << name;
  }
}

TEST(TensorFile, WritesWhatNumPyWrites) {
  const TemporaryFolder folder;
  ASSERT_OK(WriteTensorFile(Counting(DType::kFloat32), folder / "x.npy"));
  EXPECT_EQ(ReadFile(folder / "x.npy"), ReadFile(Sample("plain")));
}

TEST(TensorFile, KeepsEveryDTypeInBothFormats) {
  const TemporaryFolder folder;
  for (const DTypeInfo& info : kDTypes) {
    for (const Shape& shape : {Shape{}, Shape{5}, Shape{2, 0}, Shape{40, 120}}) {
      const Tensor want = RandomTensor(info.dtype, shape, /*seed=*/1, 0, 100);
      for (const char* name : {"x.npy", "x.pb"}) {
        ASSERT_OK(WriteTensorFile(want, folder / name));
        ASSERT_OK_AND_ASSIGN(const Tensor got, ReadTensorFile(folder / name));
        EXPECT_THAT(got, TensorEq(want)) << name;
      }
    }
  }
}

TEST(TensorFile, SaysHowToConvertWhatItCannotRead) {
  EXPECT_THAT(ReadTensorFile(Sample("complex")), FailsWith("astype"));
  EXPECT_THAT(ReadTensorFile(Sample("archive")), FailsWith("use numpy.save"));
  EXPECT_THAT(ReadTensorFile(Sample("absent")), FailsWith("No such file"));
  EXPECT_THAT(ReadTensorFile("x.txt"), FailsWith("expected .npy"));
}

TEST(TensorFile, RefusesEveryTruncation) {
  const TemporaryFolder folder;
  const std::string whole = ReadFile(Sample("fortran"));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(ReadTensorFile(folder.Write("x.npy", whole.substr(0, size))),
                FailsWith("truncated"));
  }
}

TEST(TensorFile, RefusesAHugeShapeWithoutAllocatingIt) {
  const TemporaryFolder folder;
  const auto with_shape = [&](const std::string& shape) {
    std::string bytes = ReadFile(Sample("plain"));
    bytes.replace(bytes.find("(2, 3, 4)"), shape.size(), shape);
    return ReadTensorFile(folder.Write("x.npy", bytes));
  };
  EXPECT_THAT(with_shape("(100000000000,), }"), FailsWith("truncated"));
  EXPECT_THAT(with_shape("(4294967296, 4294967296), }"), FailsWith("too large"));
  EXPECT_THAT(with_shape("(2, -3, 4), }"), FailsWith("negative"));
}

}  // namespace
}  // namespace subjit
