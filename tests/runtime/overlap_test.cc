#include "runtime/tensor/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

namespace subjit {
namespace {

struct RandomView {
  RandomView(std::mt19937& random, std::byte* middle) {
    for (uint32_t rank = random() % 4; rank > 0; --rank) {
      shape.push_back(random() % 20 == 0 ? 0 : 1 + static_cast<int64_t>(random() % 4));
      strides.push_back(static_cast<int64_t>(random() % 25) - 12);
    }
    constexpr std::array kDTypes = {DType::kUInt8, DType::kFloat16, DType::kFloat32};
    view = {kDTypes[random() % 3], shape, strides, middle + random() % 32};
  }

  // With repeats.
  std::vector<std::byte*> Bytes() const {
    std::vector<std::byte*> bytes;
    for (int64_t element = 0; element < ElementCount(shape); ++element) {
      std::byte* first = view.data;
      for (int64_t axis = 0, rest = element; axis < std::ssize(shape); rest /= shape[axis++]) {
        first += rest % shape[axis] * strides[axis] * SizeOf(view.dtype);
      }
      for (int i = 0; i < SizeOf(view.dtype); ++i) bytes.push_back(first + i);
    }
    return bytes;
  }

  Shape shape;
  Shape strides;
  TensorView view;
};

TEST(Overlap, AgreesWithAListOfEveryByte) {
  std::mt19937 random(0);
  std::vector<std::byte> memory(2048);
  int overlaps = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const RandomView a(random, &memory[1024]);
    const RandomView b(random, &memory[1024]);
    const std::vector<std::byte*> bytes = a.Bytes();
    const std::set<std::byte*> distinct(bytes.begin(), bytes.end());
    ASSERT_EQ(OverlapsItself(a.view), distinct.size() < bytes.size()) << trial;
    const bool meet =
        std::ranges::any_of(b.Bytes(), [&](std::byte* at) { return distinct.contains(at); });
    ASSERT_EQ(Overlap(a.view, b.view), meet) << trial;
    overlaps += meet;
  }
  EXPECT_GT(overlaps, 2000);
}

TEST(Overlap, TellsHugeViewsThatInterleaveApart) {
  std::array<std::byte, 64> memory;
  const Shape shape = {1 << 22, 1 << 8, 3};
  const Shape strides = {7 << 8, 7, 1};
  const TensorView left = {DType::kFloat32, shape, strides, memory.data()};
  EXPECT_FALSE(OverlapsItself(left));
  EXPECT_FALSE(Overlap(left, {left.dtype, shape, strides, &memory[12]}));
  EXPECT_TRUE(Overlap(left, {left.dtype, shape, strides, &memory[20]}));
}

}  // namespace
}  // namespace subjit
