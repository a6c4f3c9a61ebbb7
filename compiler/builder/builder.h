// Makes a Function, checking types and simplifying as it goes.
//
//   ir::Builder builder;
//   ops::Value x = builder.Parameter({DType::kFloat32, {Dim::Varying(100), 384}}, 0);
//   SUBJIT_ASSIGN_OR_RETURN(ir::Function function, builder.Finish({Max(2 * x, 0)}));
//
// In the function that results:
//   - No two instructions are equal, and none is dead.
//   - No View reads a View. No Reshape reads a Reshape, or only adds and drops 1s.
//   - An extent of 0 or 1 is fixed. A View's terms are sorted, and none is for a result axis of 1.
//   - An Elementwise is done before the broadcasts that all of its operands share.
//   - An empty tensor is a Literal or Parameter, and no instruction but a Call reads it.
//   - What is computed from Literals alone, with a fixed shape of at most kMaxFoldedSize elements,
//     is a Literal. A broadcast stays a View, though, and an Iota an Iota. So does what only a
//     kernel can compute from a symbolic size, such as its square root.
//
// The first error is kept, and what follows it does nothing. A Builder serves one thread.

#ifndef SUBJIT_COMPILER_BUILDER_BUILDER_H_
#define SUBJIT_COMPILER_BUILDER_BUILDER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/builder/value.h"
#include "compiler/ir/function.h"
#include "support/status.h"

namespace subjit::ir {

inline constexpr int64_t kMaxFoldedSize = 64;

class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  ops::Value Parameter(Type type, int index, bool is_constant = false);
  ops::Value Constant(Tensor value);

  // A scalar or tensor whose elements vary if the Dims do.
  ops::Value Integer(Dim value, DType dtype = DType::kInt64);
  ops::Value Integers(absl::Span<const Dim> values, Shape shape, DType dtype = DType::kInt64);

  ops::Value Scalar(DType dtype, double value);
  ops::Value Full(DType dtype, const Dims& dims, double value);

  // The int64 vector 0, 1, ..., extent - 1.
  ops::Value Iota(Dim extent);

  // Each element's position along `axis`, as int64. The other axes have extent 1, out of `rank`.
  ops::Value Positions(Dim extent, int axis, int rank);

  // Checks and adds any instruction. The result may be simpler, or one that exists already.
  ops::Value Add(Primitive primitive, absl::Span<const ops::Value> operands, Type type);

  // Adds a Call, and gives its results.
  std::vector<ops::Value> AddCall(const std::shared_ptr<const Callee>& callee,
                                  absl::Span<const ops::Value> operands);

  // The results of an instruction that has several, which have these types.
  std::vector<ops::Value> Results(ops::Value several, std::span<const Type> types);

  // Adds an instruction of another function, with new operands, and makes its source the current.
  ops::Value Copy(const Instruction& instruction, absl::Span<const ops::Value> operands);

  // The Instruction::source of what is added from now on.
  void set_source(int source) { source_ = source; }

  ops::Value operator[](Id id) { return {this, &instructions_[id], id}; }
  Id size() const { return static_cast<Id>(instructions_.size()); }

  // The contents of `value`, unless they depend on a Parameter or a Call.
  std::optional<Literal> Resolve(ops::Value value);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  // Records an error, and returns the value that stands for every result after one.
  ops::Value Fail(absl::Status status);
  template <typename... Parts>
  ops::Value Invalid(const Parts&... parts) {
    return Fail(InvalidArgument(parts...));
  }

  // The collectives and the instructions that `outputs` need, or the first error. Call it once.
  // `new_ids` receives the id that each instruction then has, or kDropped.
  static constexpr Id kDropped = -1;
  absl::StatusOr<Function> Finish(absl::Span<const ops::Value> outputs,
                                  std::vector<Id>* new_ids = nullptr);

 private:
  ops::Value Intern(Instruction&& instruction);

  std::deque<Instruction> instructions_;      // Values point into it.
  std::vector<bool> needs_arguments_;         // Per instruction: whether only a run can give it.
  absl::flat_hash_map<std::string, Id> ids_;  // By the encoding of the instruction.
  std::string key_;                           // Kept for its memory.
  absl::flat_hash_map<Id, Literal> resolved_;
  absl::Status status_;
  int source_ = -1;
};

}  // namespace subjit::ir

#endif  // SUBJIT_COMPILER_BUILDER_BUILDER_H_
