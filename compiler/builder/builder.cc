#include "compiler/builder/builder.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "compiler/builder/fold.h"
#include "compiler/builder/simplify.h"
#include "compiler/ir/verify.h"
#include "support/overloaded.h"

namespace subjit::ir {
namespace {

using ops::Value;

// The float32 scalar that stands for every result after an error.
constexpr Id kPoison = 0;

// Bounds the time and memory that working out a shape can take.
constexpr int64_t kMaxResolvedSize = int64_t{1} << 24;

// A larger Literal is told from others by its address, which spares reading it.
constexpr int64_t kMaxComparedBytes = 1024;

void WriteKey(const Literal& literal, std::string& key) {
  const Tensor& value = literal.value;
  if (value.byte_size() <= kMaxComparedBytes) {
    key.append(reinterpret_cast<const char*>(value.data()), value.byte_size());
  } else {
    encoding::Write(reinterpret_cast<uintptr_t>(value.data()), key);
  }
  encoding::Write(literal.sizes, key);
}

void WriteKey(const Call& call, std::string& key) {
  key += Encode(reinterpret_cast<uintptr_t>(call.callee.get()));
}

// Equal instructions, and only those, have equal keys.
void WriteKey(const Instruction& instruction, std::string& key) {
  key.clear();
  encoding::Write(static_cast<uint8_t>(instruction.primitive.index()), key);
  encoding::Write(instruction.operands, key);
  encoding::Write(instruction.type, key);
  std::visit(Overloaded{[&](const Literal& literal) { WriteKey(literal, key); },
                        [&](const Call& call) { WriteKey(call, key); },
                        [&](const auto& primitive) { encoding::Write(primitive, key); }},
             instruction.primitive);
}

bool IsSmallAndFixed(const Type& type) {
  return !AnyVaries(type.dims) && type.size() <= kMaxFoldedSize;
}

bool IsFoldedOperand(Value operand) {
  const Instruction& instruction = operand.instruction();
  return instruction.Is<Literal>() ||
         (instruction.Is<View>() && operand.operand(0).instruction().Is<Literal>() &&
          IsSmallAndFixed(operand.type()) && !HasSymbolicGeometry(instruction));
}

// An Iota or a broadcast is cheaper to compute than to look up, so it is never folded.
bool ShouldFold(const Instruction& instruction, absl::Span<const Value> operands) {
  return !operands.empty() && std::ranges::all_of(operands, IsFoldedOperand) &&
         IsSmallAndFixed(instruction.type) && !instruction.Is<Call>() &&
         !instruction.Is<ScoreDot>() && !HasSymbolicGeometry(instruction) &&
         !(instruction.Is<View>() && instruction.type.size() > operands[0].size());
}

}  // namespace

Builder::Builder() { Scalar(DType::kFloat32, 0); }

Value Builder::Parameter(Type type, int index, bool is_constant) {
  return Add(ir::Parameter{index, is_constant}, {}, std::move(type));
}

Value Builder::Constant(Tensor value) {
  Type type{value.dtype(), ToDims(value.shape())};
  return Add(Literal{std::move(value)}, {}, std::move(type));
}

Value Builder::Integer(Dim value, DType dtype) { return Integers({value}, {}, dtype); }

Value Builder::Integers(absl::Span<const Dim> values, Shape shape, DType dtype) {
  Type type{dtype, ToDims(shape)};
  if (type.size() != static_cast<int64_t>(values.size())) {
    return Invalid(values.size(), " values cannot fill ", FormatType(dtype, shape));
  }
  if (dtype != DType::kInt64 && std::ranges::any_of(values, &Dim::is_symbolic)) {
    return ops::Cast(Integers(values, std::move(shape)), dtype);
  }
  Literal literal{Tensor::OfInts(dtype, std::move(shape), ExampleShape(values))};
  if (AnyVaries(values)) literal.sizes.assign(values.begin(), values.end());
  return Add(std::move(literal), {}, std::move(type));
}

Value Builder::Scalar(DType dtype, double value) {
  return Constant(Tensor::OfDoubles(dtype, {}, std::array{value}));
}

Value Builder::Full(DType dtype, const Dims& dims, double value) {
  return ops::Broadcast(Scalar(dtype, value), dims);
}

Value Builder::Iota(Dim extent) { return Add(ir::Iota{}, {}, {DType::kInt64, {extent}}); }

Value Builder::Positions(Dim extent, int axis, int rank) {
  if (axis < 0 || axis >= rank) return Invalid("a tensor of rank ", rank, " has no axis ", axis);
  Dims dims(rank, 1);
  dims[axis] = extent;
  return ops::Broadcast(Iota(extent), dims, {axis});
}

Value Builder::Add(Primitive primitive, absl::Span<const Value> operands, Type type) {
  if (!ok()) return (*this)[kPoison];
  for (Dim& dim : type.dims) dim = AsExtent(dim);
  absl::InlinedVector<const Instruction*, 4> inputs;
  for (Value operand : operands) inputs.push_back(&operand.instruction());
  if (absl::Status status = CheckTypes(primitive, inputs, type); !status.ok()) {
    return Fail(std::move(status));
  }
  if (std::optional<Value> simpler = Simplify(*this, primitive, operands, type)) return *simpler;

  Instruction instruction{std::move(primitive), {}, std::move(type), source_};
  for (Value operand : operands) instruction.operands.push_back(operand.id());
  if (ShouldFold(instruction, operands)) {
    absl::InlinedVector<Literal, 3> literals;
    for (Value operand : operands) {
      std::optional<Literal> literal = Resolve(operand);
      if (!literal) return (*this)[kPoison];
      literals.push_back(*std::move(literal));
    }
    if (FoldPinsSizes(instruction, literals)) return Intern(std::move(instruction));
    absl::StatusOr<Literal> folded = Fold(instruction, literals);
    if (!folded.ok()) return Fail(folded.status());
    instruction.primitive = *std::move(folded);
    instruction.operands.clear();
  }
  return Intern(std::move(instruction));
}

std::vector<Value> Builder::AddCall(const std::shared_ptr<const Callee>& callee,
                                    absl::Span<const Value> operands) {
  return Results(Add(Call{callee}, operands, {}), callee->results);
}

std::vector<Value> Builder::Results(Value several, std::span<const Type> types) {
  std::vector<Value> results;
  for (const Type& type : types) {
    results.push_back(Add(Result{static_cast<int>(results.size())}, {several}, type));
  }
  return results;
}

Value Builder::Copy(const Instruction& instruction, absl::Span<const Value> operands) {
  set_source(instruction.source);
  return Add(instruction.primitive, operands, instruction.type);
}

Value Builder::Intern(Instruction&& instruction) {
  WriteKey(instruction, key_);
  const auto [entry, is_new] = ids_.try_emplace(key_, static_cast<Id>(instructions_.size()));
  if (is_new) {
    needs_arguments_.push_back(instruction.Is<ir::Parameter>() || instruction.Is<Call>() ||
                               std::ranges::any_of(instruction.operands, [&](Id id) -> bool {
                                 return needs_arguments_[id];
                               }));
    instructions_.push_back(std::move(instruction));
  }
  return (*this)[entry->second];
}

std::optional<Literal> Builder::Resolve(Value value) {
  if (!ok() || needs_arguments_[value.id()]) return std::nullopt;
  if (const auto* literal = value.instruction().As<Literal>()) return *literal;

  std::set<Id> missing;  // Ascending, so operands come first.
  for (std::vector<Id> stack = {value.id()}; !stack.empty();) {
    const Id id = stack.back();
    stack.pop_back();
    if (resolved_.contains(id) || !missing.insert(id).second) continue;
    stack.insert(stack.end(), instructions_[id].operands.begin(), instructions_[id].operands.end());
  }
  for (Id id : missing) {
    const Instruction& instruction = instructions_[id];
    if (instruction.type.size() > kMaxResolvedSize) {
      Fail(absl::ResourceExhaustedError(absl::StrCat(
          "an operand that must be known at compile time depends on ", ops::Describe((*this)[id]),
          ", and the limit is ", kMaxResolvedSize, " elements")));
      return std::nullopt;
    }
    std::vector<Literal> operands;
    for (Id operand : instruction.operands) operands.push_back(resolved_[operand]);
    absl::StatusOr<Literal> folded = Fold(instruction, operands);
    if (!folded.ok()) {
      Fail(folded.status());
      return std::nullopt;
    }
    resolved_[id] = *std::move(folded);
  }
  return resolved_[value.id()];
}

Value Builder::Fail(absl::Status status) {
  status_.Update(std::move(status));
  return (*this)[kPoison];
}

absl::StatusOr<Function> Builder::Finish(absl::Span<const Value> outputs,
                                         std::vector<Id>* new_ids) {
  if (!ok()) return status_;
  std::vector<bool> is_live(instructions_.size());
  for (Value output : outputs) is_live[output.id()] = true;
  for (size_t id = instructions_.size(); id-- > 0;) {
    const auto* call = instructions_[id].As<Call>();
    if (call != nullptr && std::holds_alternative<Collective>(call->callee->routine))
      is_live[id] = true;
    if (!is_live[id]) continue;
    for (Id operand : instructions_[id].operands) is_live[operand] = true;
  }

  Function function;
  function.instructions.reserve(std::count(is_live.begin(), is_live.end(), true));
  std::vector<Id> ids(instructions_.size(), kDropped);
  for (size_t id = 0; id < instructions_.size(); ++id) {
    if (!is_live[id]) continue;
    for (Id& operand : instructions_[id].operands) operand = ids[operand];
    ids[id] = function.size();
    function.instructions.push_back(std::move(instructions_[id]));
  }
  for (Value output : outputs) function.outputs.push_back(ids[output.id()]);
  if (new_ids != nullptr) *new_ids = std::move(ids);
  return function;
}

}  // namespace subjit::ir
