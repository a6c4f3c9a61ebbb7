// Runs a network on the framework's own kernels and then with subjit, and compares the results.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>

#include "framework.h"
#include "jit.h"

namespace {

tiny::Matrix Wave(int64_t rows, int64_t columns) {
  tiny::Matrix matrix(rows, columns);
  float phase = 0;
  for (float& element : matrix.elements) element = std::sin(phase += 1.7F) / 2;
  return matrix;
}

void PrintOps(const char* title, const tiny::Network& network) {
  std::printf("%s:", title);
  for (const tiny::Op& op : network.ops) std::printf(" %s", op.type.c_str());
  std::printf("\n");
}

bool Agree(const tiny::Matrix& a, const tiny::Matrix& b) {
  return a.shape == b.shape && std::ranges::equal(a.elements, b.elements, [](float x, float y) {
           return std::abs(x - y) < 1e-4F;
         });
}

}  // namespace

int main() try {
  const tiny::Network plain = {
      .input = "x",
      .output = "y",
      .weights = {{"w1", Wave(24, 40)},
                  {"b1", Wave(1, 40)},
                  {"w2", Wave(40, 10)},
                  {"b2", Wave(1, 10)}},
      .ops = {tiny::MakeOp("matmul", {"x", "w1"}, "a"), tiny::MakeOp("add_row", {"a", "b1"}, "b"),
              tiny::MakeOp("relu", {"b"}, "c"), tiny::MakeOp("running_median", {"c"}, "d"),
              tiny::MakeOp("matmul", {"d", "w2"}, "e"), tiny::MakeOp("add_row", {"e", "b2"}, "y")}};
  tiny::Network compiled = plain;
  tiny::Compile(compiled);
  PrintOps("before", plain);
  PrintOps("after", compiled);

  for (const int batch : {1, 7, 64}) {
    const tiny::Matrix x = Wave(batch, 24);
    const bool agree = Agree(tiny::Execute(compiled, x), tiny::Execute(plain, x));
    std::printf("batch %d: the results %s\n", batch, agree ? "agree" : "DIFFER");
    if (!agree) return EXIT_FAILURE;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
