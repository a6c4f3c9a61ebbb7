// Makes the sessions that take a model's gradients (passes/gradient_graphs.h).
//
//   SUBJIT_ASSIGN_OR_RETURN(const Gradients gradients, Gradients::Plan(*session, {{"w"}}, inputs));
//   SUBJIT_ASSIGN_OR_RETURN(auto forward, gradients.Forward());
//   SUBJIT_ASSIGN_OR_RETURN(auto backward, gradients.Backward({{0}}));
#ifndef SUBJIT_RUNTIME_SESSION_GRADIENTS_H_
#define SUBJIT_RUNTIME_SESSION_GRADIENTS_H_

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "passes/gradient_graphs.h"
#include "runtime/session/session.h"

namespace subjit {

class Gradients {
 public:
  // Chooses the residuals for inputs like these, which need data only as for Session::Warm. The
  // sessions serve other shapes too. If the model is split, all of the ranks must call it.
  static absl::StatusOr<Gradients> Plan(const Session& session, std::span<const std::string> wrt,
                                        std::span<const TensorView> inputs,
                                        const CallContext& context = {});

  absl::StatusOr<std::unique_ptr<Session>> Forward() const;

  size_t output_count() const { return graphs_.partitioned().outputs.size(); }

  // It takes a cotangent for each of these distinct positions among the model's outputs.
  absl::StatusOr<std::unique_ptr<Session>> Backward(std::span<const int> outputs) const;

 private:
  Gradients(GradientGraphs graphs, Options options)
      : graphs_(std::move(graphs)), options_(std::move(options)) {}

  GradientGraphs graphs_;
  Options options_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_SESSION_GRADIENTS_H_
