// Runs the subgraph that a compilation key names, compiling it when a signature is new.
//
//   SUBJIT_ASSIGN_OR_RETURN(std::unique_ptr<LaunchOp> op, LaunchOp::Create(key, options));
//   SUBJIT_RETURN_IF_ERROR(op->BindConstant(1, ToOwned(weights)));
//   OwnedTensor y;
//   SUBJIT_RETURN_IF_ERROR(op->Run({{ViewOf(x)}}, {&y, 1}));
//
// The body's inputs are of two kinds. Its constant arguments are bound once. The others are the
// `arguments` of each call, in the body's order with the constant ones left out.
//
// Tensors may have any strides and alignment, and may overlap each other, but no two elements of
// the outputs may share memory. Those of a GPU launch may lie on the host or on that GPU. A call
// returns when its outputs are complete, unless its context has it queued.
//
// Every method may be called from many threads at once.

#ifndef SUBJIT_RUNTIME_LAUNCH_LAUNCH_OP_H_
#define SUBJIT_RUNTIME_LAUNCH_LAUNCH_OP_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/compile.h"
#include "graph/graph.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/options.h"
#include "runtime/launch/size_search.h"
#include "runtime/tensor/tensor_view.h"
#include "support/digest.h"

namespace subjit {

class LaunchOp {
 public:
  // `body` is that of the caller's own node, whose names then appear in errors. Without it, any
  // registered body with this key serves. No device is opened until one is needed.
  static absl::StatusOr<std::unique_ptr<LaunchOp>> Create(
      const Digest& key, const Options& options, std::shared_ptr<const Graph> body = nullptr);

  // Waits for its queued calls. A graph that has captured one can still be replayed.
  ~LaunchOp();

  const Digest& key() const;
  const Options& options() const;
  const Graph& body() const;

  // The graph whose nodes a program's steps refer to. See runtime/launch/cached_body.h.
  const Graph& compiled_body() const;

  // The position among the body's inputs of each argument of a call.
  std::span<const int> argument_inputs() const;

  // Binds the constant argument at position `input` among the body's inputs. Its elements must not
  // change while it is bound, except to be bound again at once. Calls under way finish with the
  // tensors that they started with. Ops that bind one tensor share what is derived from it.
  absl::Status BindConstant(int input, OwnedTensor tensor);

  // An output goes to its destination in `context`, or else into a donated argument that the
  // program lets it alias, or else into new memory. Only the last has an owner. A donated argument
  // that no output takes is left untouched.
  //
  // After an error `outputs` are as they were, but destinations and donated arguments may be partly
  // written. A scatter skips an update whose index is out of range, and makes its other updates.
  absl::Status Run(std::span<const TensorView> arguments, std::span<OwnedTensor> outputs,
                   const CallContext& context = {}) const;

  // Run with a destination for every output, in place of the context's. A destination must have the
  // compiled shape and dtype. One that is exactly an argument that it may alias is updated in
  // place.
  absl::Status RunInto(std::span<const TensorView> arguments, std::span<const TensorView> outputs,
                       const CallContext& context = {}) const;

  // Offers such a call to context.tuner. Later calls take the program that it leaves in the cache.
  absl::Status Tune(std::span<const TensorView> arguments, const CallContext& context) const;

  // The next six run nothing, and read only the elements of arguments that determine shapes. The
  // others may have null data, which counts as aligned.

  // What Run would allocate. It readies the program, so that the run that follows is a hit.
  absl::StatusOr<std::vector<OutputType>> OutputTypes(std::span<const TensorView> arguments,
                                                      const CallContext& context = {}) const;

  // The most that such a call, with this context's destinations, donations and output allocator,
  // takes from its ScratchAllocator. It readies the program too.
  absl::StatusOr<int64_t> ScratchBytes(std::span<const TensorView> arguments,
                                       const CallContext& context = {}) const;

  // Readies the program for such a call, and returns whether it is ready. In the background mode
  // that is done on another thread, for one kind of call at a time, and a later Poll gets any
  // error. The op's destructor waits for that thread.
  absl::StatusOr<bool> Poll(std::span<const TensorView> arguments,
                            const CallContext& context = {}) const;

  struct Warmed {
    std::vector<OutputType> outputs;
    std::vector<FixedAxes> fixed;  // Per output.
    int steps = 0;
  };

  // Fills the cache for `target`, whose device need not be present: with a program that fits this
  // call as well as `least_fit`, and with ones that are right for other sizes. If `fixed` is not
  // empty, it has the axes of each argument that need no other sizes, though the body leaves them
  // open.
  absl::StatusOr<Warmed> Warm(std::span<const TensorView> arguments, const Target& target,
                              const CallContext& context = {}, Fit least_fit = Fit::kPlanned,
                              std::span<const FixedAxes> fixed = {}) const;

  // Plans afresh, and neither generates code nor touches the cache.
  absl::StatusOr<Compilation> Explain(std::span<const TensorView> arguments, const Target& target,
                                      const CallContext& context = {},
                                      Inspection* inspection = nullptr) const;

  // Of body(), and likewise.
  absl::StatusOr<Signature> SignatureOf(std::span<const TensorView> arguments,
                                        const CallContext& context = {}) const;

  // An op with the same options and bindings, for a body whose inputs start with this one's.
  absl::StatusOr<std::unique_ptr<LaunchOp>> WithBody(Graph body) const;

 private:
  class Impl;
  explicit LaunchOp(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_LAUNCH_OP_H_
