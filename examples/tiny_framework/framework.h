// A tiny framework for float matrices. It knows nothing of subjit: see jit.h for that.

#ifndef SUBJIT_EXAMPLES_TINY_FRAMEWORK_FRAMEWORK_H_
#define SUBJIT_EXAMPLES_TINY_FRAMEWORK_FRAMEWORK_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tiny {

struct Matrix {
  Matrix(int64_t rows = 0, int64_t columns = 0) : shape{rows, columns}, elements(rows * columns) {}

  float& at(int64_t row, int64_t column) { return elements[row * shape[1] + column]; }
  float at(int64_t row, int64_t column) const { return elements[row * shape[1] + column]; }

  std::array<int64_t, 2> shape;
  std::vector<float> elements;
};

using Matrices = std::map<std::string, Matrix>;
using Kernel = std::function<std::vector<Matrix>(const std::vector<const Matrix*>& operands)>;

struct Op {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Kernel kernel;
};

// "matmul", "add_row", "relu", or "running_median", which smooths each row.
Op MakeOp(const std::string& type, std::vector<std::string> inputs, std::string output);

struct Network {
  std::string input;
  std::string output;
  Matrices weights;
  std::vector<Op> ops;  // In the order that they run.
};

Matrix Execute(const Network& network, const Matrix& input);

}  // namespace tiny

#endif  // SUBJIT_EXAMPLES_TINY_FRAMEWORK_FRAMEWORK_H_
