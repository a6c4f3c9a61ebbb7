// The graph that the picture shows: which kernels and host nodes use the results of which others.
//
// It follows the values of the model, since a program's steps share their buffers.

#ifndef SUBJIT_RUNTIME_REPORT_DATA_FLOW_H_
#define SUBJIT_RUNTIME_REPORT_DATA_FLOW_H_

#include <set>
#include <string>
#include <vector>

#include "runtime/report/explanation.h"

namespace subjit::report {

// A step of a launch, or else a whole node that has no steps.
struct Task {
  const ExplainedNode* node = nullptr;
  const ExplainedStep* step = nullptr;
  std::set<int> producers;       // Positions of earlier tasks.
  std::set<std::string> reads;   // Of the model's inputs.
  std::set<std::string> writes;  // Of its outputs.
};

// In the order that they run.
std::vector<Task> TraceDataFlow(const Explanation& explanation);

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_DATA_FLOW_H_
