// Sessions on the device that SUBJIT_DEVICE names, with host tensors in and out.

#ifndef SUBJIT_TESTS_RUNTIME_SESSION_FIXTURE_H_
#define SUBJIT_TESTS_RUNTIME_SESSION_FIXTURE_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device/registry/transfer.h"
#include "runtime/session/handover.h"
#include "runtime/session/session.h"
#include "tests/support/graphs.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace subjit {

using Tensors = std::vector<Tensor>;

inline absl::StatusOr<std::unique_ptr<Session>> Open(const Graph& graph,
                                                     std::vector<std::string> deny_ops = {}) {
  SUBJIT_ASSIGN_OR_RETURN(Options options, OptionsFromEnvironment());
  options.deny_ops = std::move(deny_ops);
  return Session::Create(graph, options);
}

inline std::vector<TensorView> ViewsOf(const Tensors& tensors) {
  std::vector<TensorView> views;
  for (const Tensor& tensor : tensors) views.push_back(ViewOf(tensor));
  return views;
}

inline absl::StatusOr<Tensors> RunOn(const Session& session, const Tensors& inputs) {
  std::vector<OwnedTensor> outputs(session.graph().outputs.size());
  SUBJIT_RETURN_IF_ERROR(session.Run(ViewsOf(inputs), outputs));
  Tensors results;
  for (const OwnedTensor& output : outputs) {
    EXPECT_EQ(output.device, DeviceId{});
    SUBJIT_ASSIGN_OR_RETURN(results.emplace_back(), ToHost(output));
  }
  return results;
}

// A copy on the session's device.
inline OwnedTensor Upload(const Session& session, const Tensor& tensor) {
  return CopyOf(ViewOf(tensor), session.DeviceOf(), nullptr).value();
}

inline Tensor Download(const TensorView& view) { return CopyToHost(view).value(); }
inline Tensor Download(const OwnedTensor& tensor) { return Download(ViewOf(tensor)); }

inline absl::StatusOr<Tensors> RunText(const std::string& text, const Tensors& inputs,
                                       int opset = kTestOpset) {
  SUBJIT_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Open(ParseGraph(text, opset)));
  return RunOn(*session, inputs);
}

MATCHER_P(GivesAll, want, "") {
  *result_listener << "whose status is " << arg.status() << "; ";
  if (!arg.ok() || arg->size() != want.size()) return false;
  std::string differences;
  for (size_t i = 0; i < want.size(); ++i) differences += Difference((*arg)[i], want[i], 0, 0);
  *result_listener << differences;
  return differences.empty();
}

// A run that succeeded with exactly these outputs.
template <typename... Outputs>
auto Gives(const Outputs&... outputs) {
  return GivesAll(Tensors{outputs...});
}

inline Tensor Bool(bool value) { return Ints({}, {value ? 1 : 0}, DType::kBool); }

}  // namespace subjit

#endif  // SUBJIT_TESTS_RUNTIME_SESSION_FIXTURE_H_
