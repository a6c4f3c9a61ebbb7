// What a graph would run, as data for the summary and the picture. It borrows the graphs.

#ifndef SUBJIT_RUNTIME_REPORT_EXPLANATION_H_
#define SUBJIT_RUNTIME_REPORT_EXPLANATION_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/program/program.h"
#include "graph/graph.h"

namespace subjit::report {

// A step of a run: a kernel or a routine.
struct ExplainedStep {
  std::string label;  // "kernel 3", or empty for a routine.
  std::string what;   // Its kind, a colon and its schedule.
  std::vector<int> sources;
  Work work;          // Of one call.
  int64_t calls = 1;  // More in a loop.
};

// A node of the partitioned graph.
struct ExplainedNode {
  enum class Place : uint8_t { kLaunch, kHost, kUnsupported };
  Place place = Place::kLaunch;
  std::string name;
  std::string op_type;
  std::string reason;                // Why it is no launch, or why a launch is not planned.
  std::vector<std::string> inputs;   // The names of values.
  std::vector<std::string> outputs;  // Likewise.
  int depth = 0;                     // In the bodies of If, Loop and Scan.
  std::string opens;                 // The name of the body that starts with it, if one does.

  // The rest is a launch's.
  const Graph* body = nullptr;  // What `sources` refer to.
  int64_t node_count = 0;
  std::vector<ExplainedStep> steps;
  int64_t steps_run_once = 0;
  int64_t derived_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t output_bytes = 0;
};

struct Explanation {
  std::string arch;
  bool ops_by_name = false;  // As for DescribeFused.
  std::set<std::string> inputs;
  std::set<std::string> outputs;
  int64_t input_bytes = 0;
  int64_t weight_bytes = 0;  // Those that the graph holds, and not those that a host binds.
  std::set<std::string> kernel_keys;
  std::vector<ExplainedNode> nodes;  // In the order that they run.
};

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_EXPLANATION_H_
