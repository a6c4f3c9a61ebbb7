// Shared by the tests of the public API.

#ifndef SUBJIT_TESTS_API_HELPERS_H_
#define SUBJIT_TESTS_API_HELPERS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <subjit/subjit.hpp>
#include <vector>

namespace subjit {

inline constexpr DLDataType kFloat = DTypeOf<float>();

// Matches a callable that throws an Error with this code, whose message contains `text`.
inline auto Fails(subjit_code code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(text))));
}

inline std::vector<float> Floats(const Tensor& tensor) {
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

// y = Relu(x + w), where w is bound by the host.
inline Graph BiasRelu() {
  Graph graph;
  const ValueId x = graph.AddInput("x", kFloat, {"rows", 2});
  const ValueId w = graph.AddValue({"w", SUBJIT_VALUE_CONSTANT_INPUT, kFloat, std::vector<Dim>{2}});
  graph.AddOutput(graph.Apply("Relu", {graph.Apply("Add", {x, w})}));
  return graph;
}

// y = Neg(Floor(Abs(x) * [2, 3]))
inline Graph Chain() {
  const std::vector<float> scale = {2, 3};
  Graph graph;
  const ValueId x = graph.AddInput("x", kFloat, {"rows", 2});
  const ValueId w = graph.AddConstant("scale", View(scale.data(), {2}));
  const ValueId scaled = graph.Apply("Mul", {graph.Apply("Abs", {x}), w});
  graph.AddOutput(graph.Apply("Neg", {graph.Apply("Floor", {scaled})}));
  return graph;
}

inline std::string TempPath(const std::string& name) {
  return testing::TempDir() + "subjit_api_" + std::to_string(getpid()) + "_" + name;
}

}  // namespace subjit

#endif  // SUBJIT_TESTS_API_HELPERS_H_
