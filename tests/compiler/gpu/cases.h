// A graph for each kind of GPU kernel, at sizes that leave ragged edges.

#ifndef SUBJIT_TESTS_COMPILER_GPU_CASES_H_
#define SUBJIT_TESTS_COMPILER_GPU_CASES_H_

#include <ostream>
#include <string>
#include <vector>

namespace subjit {

struct KernelCase {
  std::string name;
  // An input whose name starts with "w" is a weight. A dynamic dimension is kCaseLength long.
  std::string graph;
  std::string schedule;  // Part of the summary of one of its kernels, on sm_90.
};

inline constexpr int kCaseLength = 37;

const std::vector<KernelCase>& KernelCases();

inline void PrintTo(const KernelCase& kernel_case, std::ostream* out) { *out << kernel_case.name; }

}  // namespace subjit

#endif  // SUBJIT_TESTS_COMPILER_GPU_CASES_H_
