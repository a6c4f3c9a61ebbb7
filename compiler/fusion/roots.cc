#include "compiler/fusion/roots.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "compiler/fusion/dequantized.h"
#include "compiler/fusion/scores.h"
#include "support/overloaded.h"

namespace subjit::fusion {
namespace {

// Limits on one inlined expression. They bound the tracer's recursion, a kernel's buffers, and
// LLVM's time, which is not linear.
constexpr int kMaxInlinedInstructions = 96;
constexpr int kMaxInlinedLoads = 16;

// Recomputing this many additions costs less than a store and a load.
constexpr int kCheap = 4;
constexpr int kGuardCost = 2;
constexpr int kMostCost = 1 << 16;
// Work that is repeated this often over this many elements is worth a kernel, however cheap.
constexpr double kHeavyReuse = 16;
// To gather this share of a tensor, as a loss does each row's label, is no second pass over it.
constexpr double kFewOfAll = 1.0 / 16;
constexpr double kLargeTensor = 1 << 16;
constexpr double kLargestWindow = 128;  // In taps.

bool Varies(const ir::Primitive& primitive) {
  return std::visit(Overloaded{
                        [](const ir::Parameter& parameter) { return !parameter.is_constant; },
                        [](const ir::Literal& literal) { return AnyVaries(literal.sizes); },
                        [](const ir::View& view) {
                          return AnyVaries(view.offsets) ||
                                 std::ranges::any_of(view.terms, &Dim::varies,
                                                     &ir::View::Term::step);
                        },
                        [](const ir::Pad& pad) { return AnyVaries(pad.before); },
                        // These can fail, and only a run can report that.
                        [](const ir::Gather&) { return true; },
                        [](const ir::Scatter&) { return true; },
                        [](const ir::Call&) { return true; },
                        // Scores are never kept.
                        [](const ir::ScoreDot&) { return true; },
                        [](const auto&) { return false; },
                    },
                    primitive);
}

// How a value is read, looking through views.
struct Readers {
  double elements = 0;  // Read in all.
  bool in_every_run = false;
  bool feeds_dot = false;
};

std::vector<Readers> FindReaders(const ir::Function& function, const std::vector<bool>& is_output,
                                 const std::vector<bool>& is_constant) {
  std::vector<Readers> readers(function.size());
  auto size = [&](ir::Id id) { return static_cast<double>(function[id].type.size().typical()); };
  for (ir::Id id = function.size() - 1; id >= 0; --id) {
    const ir::Instruction& user = function[id];
    for (int i = 0; i < user.operands.size(); ++i) {
      const ir::Id operand = user.operands[i];
      if (i > 0 && operand == user.operands[i - 1]) continue;
      Readers use = {size(user.Is<ir::Gather>() ? id : operand), !is_constant[id],
                     user.Is<ir::Dot>()};
      if (IsView(user) && readers[id].elements > 0) use = readers[id];
      if (user.Is<ir::Elementwise>() && !is_output[id] && readers[id].elements > 0 &&
          readers[id].elements < kFewOfAll * size(id)) {
        use.elements = readers[id].elements;
      }
      if (user.Is<ir::Pad>() && i == 0 && !readers[id].feeds_dot) {
        use.elements *= std::max(1.0, readers[id].elements / size(id));
      }
      readers[operand].elements += use.elements;
      readers[operand].in_every_run |= use.in_every_run;
      readers[operand].feeds_dot |= use.feeds_dot;
    }
  }
  return readers;
}

// What inlining a value puts into its reader, per element.
struct Expression {
  int instructions = 1;
  int cost = 0;
  int loads = 0;
  double traffic = 0;  // Elements loaded from memory. A broadcast row counts for next to nothing.
  bool follows_dot = false;  // It can be part of an epilogue, where keeping it costs nothing.
  bool reads_roots = false;
  bool gathers = false;
};
constexpr Expression kLoad = {.loads = 1, .traffic = 1};
constexpr Expression kRoot = {.loads = 1, .traffic = 1, .reads_roots = true};

// Whether its kernel has an epilogue in which much can be done for nothing.
bool HasEpilogue(const ir::Function& function, const ir::Instruction& instruction) {
  if (!instruction.Is<ir::Reduce>()) return instruction.Is<ir::Dot>();
  const auto size = static_cast<double>(instruction.type.size().typical());
  return size >= kLargeTensor && instruction.As<ir::Reduce>()->axes.size() > 1 &&
         static_cast<double>(function[instruction.operands[0]].type.size().typical()) <=
             kLargestWindow * size;
}

Expression Inline(const ir::Function& function, const ir::Instruction& instruction,
                  std::span<const Expression> expressions) {
  if (instruction.Is<ir::Parameter>()) return kLoad;
  if (const auto* literal = instruction.As<ir::Literal>()) {
    return IsSplat(*literal) ? Expression{} : kLoad;
  }
  Expression sum = {.gathers = instruction.Is<ir::Gather>()};
  if (const auto* elementwise = instruction.As<ir::Elementwise>()) {
    sum.cost = Info(elementwise->fn).cost;
  } else if (!IsView(instruction) && !instruction.Is<ir::Iota>()) {
    sum.cost = kGuardCost;
  }
  for (int i = 0; i < instruction.operands.size(); ++i) {
    const ir::Id id = instruction.operands[i];
    if (i > 0 && id == instruction.operands[i - 1] && instruction.Is<ir::Elementwise>()) continue;
    const Expression& operand = expressions[id];
    const auto size = static_cast<double>(function[id].type.size().typical());
    const auto result_size = static_cast<double>(instruction.type.size().typical());
    sum.instructions += operand.instructions;
    sum.loads += operand.loads;
    sum.reads_roots |= operand.reads_roots;
    sum.gathers |= operand.gathers;
    sum.follows_dot |=
        size == result_size && (operand.follows_dot || HasEpilogue(function, function[id]));
    sum.traffic += operand.traffic * std::min(1.0, size / result_size);
    if (size > 1 || result_size == 1) sum.cost += operand.cost;  // A scalar leaves the loops.
  }
  return sum;
}

bool CanInline(const ir::Instruction& instruction) {
  if (instruction.Is<ir::Concat>()) return instruction.operands.size() <= kMaxInlinedPieces;
  return !instruction.Is<ir::Reduce>() && !instruction.Is<ir::Scan>() &&
         !instruction.Is<ir::Dot>() && !instruction.Is<ir::Scatter>() &&
         !instruction.Is<ir::Sort>() && instruction.results().empty() &&
         !instruction.Is<ir::Result>();
}

// Whether an operand of a Dot is better computed where the Dot packs or fetches it. One that reads
// a root can be the epilogue of that root's kernel instead.
bool SuitsPrologue(const ir::Instruction& instruction, const Expression& expression,
                   const Readers& readers) {
  const bool is_read_once =
      readers.elements == static_cast<double>(instruction.type.size().typical());
  return (instruction.Is<ir::Elementwise>() || instruction.Is<ir::Pad>()) && is_read_once &&
         expression.loads > 0 && expression.cost <= kCheap && !expression.reads_roots &&
         !expression.gathers;
}

// Whether the windows over it can be tiled so that many taps share each guard. Rows that are padded
// must be long, so that most vectors lie inside.
bool SharesGuards(const ir::Pad& pad, const ir::Type& type) {
  constexpr int64_t kLongRow = 64;
  return std::ranges::count_if(pad.before, [](Dim amount) { return !amount.Is(0); }) > 1 &&
         (pad.before.back().Is(0) || type.dims.back().typical() >= kLongRow);
}

bool IsWorthKeeping(const ir::Instruction& instruction, const Expression& expression,
                    const Readers& readers, bool is_constant) {
  const Dim size = instruction.type.size();
  const double reuse = readers.elements / static_cast<double>(size.typical());
  const bool is_reused = reuse > 1 + kFewOfAll;
  const bool costly = expression.cost > kCheap || expression.traffic > 1.75;
  // Each piece of an inlined Concat is computed at every position.
  if (instruction.Is<ir::Concat>() && expression.cost > 4 * kCheap) return true;
  if (size.Is(1) && is_constant) return false;
  // What is padded has been kept already, if it was worth it.
  if (const auto* pad = instruction.As<ir::Pad>();
      pad != nullptr && expression.cost <= kCheap + kGuardCost) {
    if (reuse < (SharesGuards(*pad, instruction.type) ? kLargestWindow : kHeavyReuse)) return false;
  }
  if (expression.follows_dot && instruction.Is<ir::Elementwise>() && is_reused) return true;
  if (costly) return is_reused || (is_constant && readers.in_every_run && size < 16 * kLargeTensor);
  return expression.cost > 1 && !size.Is(1) && reuse >= kHeavyReuse &&
         (size.varies() || readers.elements >= kLargeTensor);
}

// A mask is computed with the scores, so that memory stays linear in the length. One that many
// heads would work hard for is stored while it is small.
bool IsMaskWorthKeeping(const ir::Instruction& instruction, const Expression& expression,
                        const Readers& readers) {
  constexpr int kCostly = 32;
  constexpr int64_t kManyReaders = 4;
  constexpr int64_t kLargestStoredMask = int64_t{1} << 22;
  const Dim size = instruction.type.size();
  return !IsView(instruction) && expression.cost > kCostly && IsFloat(instruction.type.dtype) &&
         readers.elements >= static_cast<double>(kManyReaders * size.typical()) &&
         AtMost(size, kLargestStoredMask);
}

// Whether its operand holds the same values in fewer bytes, and is the better one to keep.
bool Widens(const ir::Function& function, const ir::Instruction& instruction, bool is_constant) {
  const auto* elementwise = instruction.As<ir::Elementwise>();
  if (elementwise == nullptr || elementwise->fn != Fn::kCast || SizeOf(instruction.type.dtype) != 4)
    return false;
  const ir::Instruction& operand = function[instruction.operands[0]];
  if (IsByte(operand.type.dtype)) return !IsView(operand);
  return instruction.type.dtype == DType::kFloat32 && IsNarrowFloat(operand.type.dtype) &&
         !is_constant;
}

// Whether it rounds a large reduction that nothing else reads, whose kernel then stores half as
// many bytes.
bool NarrowsReduction(const ir::Function& function, const ir::Instruction& instruction,
                      std::span<const Readers> readers) {
  const auto* elementwise = instruction.As<ir::Elementwise>();
  if (elementwise == nullptr || elementwise->fn != Fn::kCast ||
      !IsNarrowFloat(instruction.type.dtype)) {
    return false;
  }
  const ir::Id sums = instruction.operands[0];
  const auto size = static_cast<double>(instruction.type.size().typical());
  return function[sums].Is<ir::Reduce>() && size >= kLargeTensor && readers[sums].elements == size;
}

// Whether it quantizes what a kernel computes, which can then store a quarter of the bytes.
bool Quantizes(const ir::Function& function, const ir::Instruction& instruction,
               const Expression& expression) {
  return instruction.Is<ir::Elementwise>() && IsByte(instruction.type.dtype) &&
         IsFloat(function[instruction.operands[0]].type.dtype) && expression.follows_dot;
}

// Whether the kernel that computes `id` could load `source`.
bool MayLoad(const ir::Function& function, ir::Id id, ir::Id source) {
  absl::flat_hash_set<ir::Id> seen = {id};
  for (std::vector<ir::Id> open = {id}; !open.empty();) {
    const ir::Instruction& instruction = function[open.back()];
    open.pop_back();
    if (!CanInline(instruction)) continue;
    for (const ir::Id operand : instruction.operands) {
      if (operand == source) return true;
      if (operand > source && seen.insert(operand).second) open.push_back(operand);
    }
  }
  return false;
}

}  // namespace

bool IsInMemory(const ir::Instruction& instruction) {
  const auto* literal = instruction.As<ir::Literal>();
  return instruction.Is<ir::Parameter>() ||
         (literal != nullptr && !IsSplat(*literal) && !literal->is_symbolic());
}

bool IsSplat(const ir::Literal& literal) {
  const Tensor& value = literal.value;
  if (value.size() <= 1) return value.size() == 1;
  // Sizes that vary are equal only by chance.
  if (AnyVaries(literal.sizes)) return false;
  const int bytes = SizeOf(value.dtype());
  return std::memcmp(value.data(), value.data() + bytes, value.byte_size() - bytes) == 0;
}

std::vector<bool> FindConstants(const ir::Function& function, const std::vector<bool>& is_output) {
  std::vector<bool> is_constant(function.size());
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    is_constant[id] =
        !is_output[id] && !AnyVaries(instruction.type.dims) && !Varies(instruction.primitive) &&
        std::ranges::all_of(instruction.operands, [&](ir::Id x) { return is_constant[x]; });
  }
  return is_constant;
}

std::vector<bool> ChooseRoots(const ir::Function& function, const std::vector<bool>& is_output,
                              const std::vector<bool>& is_constant) {
  const std::vector<Readers> readers = FindReaders(function, is_output, is_constant);
  const std::vector<ScoreRole> roles = FindScoreRoles(function);
  const std::vector<Dequantizing> dequantizing = FindDequantizing(function);
  std::vector<bool> is_root = is_output;
  for (const ir::Instruction& user : function.instructions) {
    // In x[i] += v the old elements are read first, so that x can then be updated in place.
    if (user.Is<ir::Scatter>()) {
      ir::Id x = user.operands[0];
      while (IsView(function[x])) x = function[x].operands[0];
      if (MayLoad(function, user.operands[1], x)) is_root[user.operands[1]] = true;
    }
    if (!user.Is<ir::Call>() && !user.Is<ir::Sort>()) continue;
    for (ir::Id id : user.operands) {
      if (!IsInMemory(function[id])) is_root[id] = true;
    }
  }
  std::vector<Expression> expressions(function.size(), kRoot);
  for (ir::Id id = 0; id < function.size(); ++id) {
    const ir::Instruction& instruction = function[id];
    if (IsInMemory(instruction)) expressions[id] = kLoad;
    if (is_root[id] || IsInMemory(instruction) || instruction.type.size().Is(0)) continue;
    if (roles[id] == ScoreRole::kScore) continue;
    Expression expression = Inline(function, instruction, expressions);
    if (dequantizing[id] == Dequantizing::kStep && roles[id] == ScoreRole::kNone &&
        expression.loads <= 4 * kMaxInlinedInstructions) {
      expressions[id] = expression;
      continue;
    }
    const bool feeds_dot = readers[id].feeds_dot && !IsView(instruction);
    if (!CanInline(instruction) || roles[id] == ScoreRole::kLines ||
        dequantizing[id] == Dequantizing::kStored ||
        NarrowsReduction(function, instruction, readers) ||
        Quantizes(function, instruction, expression) ||
        (feeds_dot && !SuitsPrologue(instruction, expression, readers[id]))) {
      is_root[id] = true;
      continue;
    }
    if (roles[id] == ScoreRole::kInlined) {
      // A hash reads each of its steps twice, and must not count them so.
      const Inlined inlined = FindInlined(function, is_root, id);
      expression.instructions = static_cast<int>(inlined.instructions.size());
      expression.loads = inlined.loads;
      expression.cost = std::min(expression.cost, kMostCost);
      is_root[id] = expression.instructions > 2 * kMaxInlinedInstructions ||
                    expression.loads > kMaxInlinedLoads ||
                    IsMaskWorthKeeping(instruction, expression, readers[id]);
    } else {
      is_root[id] = expression.instructions > kMaxInlinedInstructions ||
                    expression.loads > kMaxInlinedLoads ||
                    (!IsView(instruction) && !feeds_dot &&
                     IsWorthKeeping(instruction, expression, readers[id], is_constant[id]));
    }
    if (is_root[id] && Widens(function, instruction, is_constant[id])) {
      const ir::Id narrow = instruction.operands[0];
      is_root[id] = false;
      is_root[narrow] = !IsInMemory(function[narrow]);
      expressions[narrow] = is_root[narrow] ? kRoot : kLoad;
      expression = Inline(function, instruction, expressions);
    }
    if (!is_root[id]) expressions[id] = expression;
  }
  LimitScoreLoads(function, roles, is_root);
  return is_root;
}

}  // namespace subjit::fusion
