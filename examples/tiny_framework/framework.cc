#include "framework.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tiny {
namespace {

using Operands = std::vector<const Matrix*>;

std::vector<Matrix> Generate(int64_t rows, int64_t columns, auto element) {
  Matrix result(rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) result.at(i, j) = element(i, j);
  }
  return {result};
}

std::vector<Matrix> MatMul(const Operands& operands) {
  const Matrix& a = *operands[0];
  const Matrix& b = *operands[1];
  return Generate(a.shape[0], b.shape[1], [&](int64_t i, int64_t j) {
    float sum = 0;
    for (int64_t k = 0; k < a.shape[1]; ++k) sum += a.at(i, k) * b.at(k, j);
    return sum;
  });
}

std::vector<Matrix> AddRow(const Operands& operands) {
  const Matrix& x = *operands[0];
  return Generate(x.shape[0], x.shape[1],
                  [&](int64_t i, int64_t j) { return x.at(i, j) + operands[1]->at(0, j); });
}

std::vector<Matrix> Relu(const Operands& operands) {
  const Matrix& x = *operands[0];
  return Generate(x.shape[0], x.shape[1],
                  [&](int64_t i, int64_t j) { return std::max(x.at(i, j), 0.0F); });
}

std::vector<Matrix> RunningMedian(const Operands& operands) {
  const Matrix& x = *operands[0];
  return Generate(x.shape[0], x.shape[1], [&](int64_t i, int64_t j) {
    std::array window = {x.at(i, std::max<int64_t>(j - 1, 0)), x.at(i, j),
                         x.at(i, std::min(j + 1, x.shape[1] - 1))};
    std::sort(window.begin(), window.end());
    return window[1];
  });
}

}  // namespace

Op MakeOp(const std::string& type, std::vector<std::string> inputs, std::string output) {
  const std::map<std::string, Kernel> kernels = {
      {"matmul", MatMul}, {"add_row", AddRow}, {"relu", Relu}, {"running_median", RunningMedian}};
  return {type, std::move(inputs), {std::move(output)}, kernels.at(type)};
}

Matrix Execute(const Network& network, const Matrix& input) {
  Matrices values = {{network.input, input}};
  for (const Op& op : network.ops) {
    Operands operands;
    for (const std::string& name : op.inputs) {
      operands.push_back(values.contains(name) ? &values.at(name) : &network.weights.at(name));
    }
    std::vector<Matrix> results = op.kernel(operands);
    for (size_t i = 0; i < results.size(); ++i) values[op.outputs[i]] = std::move(results[i]);
  }
  return values.at(network.output);
}

}  // namespace tiny
