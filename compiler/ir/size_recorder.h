// Follows symbolic Dims through the planning of one program, and makes its SizeRules.
//
//   SizeRecorder recorder;  // Dims find it by themselves, on this thread and while it lives.
//   const Dim past = recorder.Input(7), added = recorder.Input(2), total = recorder.Input(9);
//   if (past + added == total) ...  // A guard. From now on, Same(past + added, total) holds.
//   const FormulaId bytes = recorder.Export(total * 4);
//   const SizeRules rules = recorder.Finish();
//
// A symbolic size is a polynomial, whose variables are the inputs, and the quotients, minima and
// maxima that are no polynomials themselves. An equality eliminates a variable where it can.

#ifndef SUBJIT_COMPILER_IR_SIZE_RECORDER_H_
#define SUBJIT_COMPILER_IR_SIZE_RECORDER_H_

#include <cstdint>
#include <memory>

#include "compiler/ir/dim.h"
#include "compiler/ir/size_rules.h"

namespace subjit {

class SizeRecorder {
 public:
  SizeRecorder();
  ~SizeRecorder();
  SizeRecorder(const SizeRecorder&) = delete;
  SizeRecorder& operator=(const SizeRecorder&) = delete;

  // The thread's newest one, or null.
  static SizeRecorder* Current();

  // The next size of the arguments.
  Dim Input(int64_t example);

  // kNoFormula if it is the same in every call.
  FormulaId Export(Dim dim);

  // Call it last. If a formula overflows, the rules pin every input, and `is_exact` becomes false:
  // no exported formula may then be used.
  SizeRules Finish(bool& is_exact);

  // The rest is for dim.cc.

  enum class Operation : uint8_t { kAdd, kSub, kMul, kFloorDiv, kMin, kMax };

  // Gives `result` its formula.
  Dim Apply(Operation operation, Dim a, Dim b, Dim result);
  Dim AsExtent(Dim dim);
  int64_t Typical(Dim dim);
  bool Same(Dim a, Dim b);
  bool Divides(Dim a, Dim b);
  bool AtMost(Dim a, Dim b);

  // Each keeps to the answer that the examples give. A guard that is not needed is only preferred.
  void RecordEquality(Dim a, Dim b);
  void RecordOrder(Dim a, Dim b, bool is_needed);
  void Pin(Dim dim);

 private:
  class Algebra;

  int32_t Intern(Dim dim);
  Dim WithPolynomial(Dim dim, int32_t id);

  const std::unique_ptr<Algebra> algebra_;
  SizeRecorder* const outer_;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_IR_SIZE_RECORDER_H_
