#include "compiler/transforms/vjp/residuals.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "support/min_cut.h"

namespace subjit::vjp {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// Costs are in bytes of memory traffic. A saved value is written and read, and its memory counts
// too.
constexpr double kPassesIfSaved = 3;
constexpr double kPassesIfStored = 2;
constexpr double kAdditionsPerByte = 4;
constexpr double kProductsPerByte = 8;

double Elements(const ir::Instruction& x) { return static_cast<double>(x.type.size().typical()); }
double Bytes(const ir::Instruction& x) { return Elements(x) * SizeOf(x.type.dtype); }
bool IsView(const ir::Instruction& x) { return x.Is<ir::View>() || x.Is<ir::Reshape>(); }
bool IsProduct(const ir::Instruction& x) { return x.Is<ir::Dot>() || x.Is<ir::Convolution>(); }

double CostToCompute(const ir::Function& function, const ir::Instruction& instruction) {
  if (instruction.operands.empty() || IsView(instruction)) return 0;
  const ir::Instruction& x = function[instruction.operands[0]];
  if (const auto* elementwise = instruction.As<ir::Elementwise>())
    return Elements(instruction) * Info(elementwise->fn).cost / kAdditionsPerByte;
  if (const auto* call = instruction.As<ir::Call>()) {
    const ir::Loop* const loop = call->callee->loop.get();
    if (loop == nullptr) return kProductsPerByte * Bytes(x);  // What a custom op costs is unknown.
    double cost = 0;
    for (const ir::Instruction& inner : loop->body.instructions)
      cost += CostToCompute(loop->body, inner);
    return cost * static_cast<double>(loop->count.typical());
  }
  double cost = kPassesIfStored * Bytes(instruction);
  if (const auto* dot = instruction.As<ir::Dot>()) {
    const Dim terms = Product(std::span(x.type.dims).last(dot->contracted_rank));
    cost += Elements(instruction) * static_cast<double>(terms.typical()) / kProductsPerByte;
  } else if (instruction.Is<ir::Convolution>()) {
    const ir::Instruction& weight = function[instruction.operands[1]];
    const auto filters = static_cast<double>(weight.type.dims[0].typical());
    cost += Elements(instruction) * Elements(weight) / filters / kProductsPerByte;
  } else if (instruction.Is<ir::Reduce>() || instruction.Is<ir::Sort>()) {
    cost += Bytes(x);
  }
  return cost;
}

// Saved scores would take memory that grows with the square of the length.
void KeepScoresUnsaved(const ir::Function& function, std::span<const ir::Id> attentions,
                       std::vector<bool>& is_savable) {
  std::vector<bool> is_score(function.size());
  for (const ir::Id id : attentions) {
    is_savable[id] = false;
    if (function[id].Is<ir::Dot>()) is_score[function[id].operands[0]] = true;
  }
  for (ir::Id id = function.size() - 1; id >= 0; --id) {
    if (!is_score[id]) continue;
    is_savable[id] = false;
    if (IsProduct(function[id])) continue;
    for (const ir::Id operand : function[id].operands) is_score[operand] = true;
  }
}

}  // namespace

bool IsExtreme(const ir::Instruction& instruction) {
  std::optional<Fn> combine;
  if (const auto* reduce = instruction.As<ir::Reduce>()) combine = reduce->combine;
  if (const auto* scan = instruction.As<ir::Scan>()) combine = scan->combine;
  if (const auto* scatter = instruction.As<ir::Scatter>()) combine = scatter->combine;
  return IsFloat(instruction.type.dtype) && (combine == Fn::kMax || combine == Fn::kMin);
}

std::vector<ir::Id> ChooseSaved(const ir::Function& backward, std::span<const ir::Id> cotangents,
                                std::span<const ir::Id> attentions,
                                std::span<const ir::Id> savable) {
  std::vector<bool> is_savable(backward.size());
  for (const ir::Id id : savable) is_savable[id] = !IsExtreme(backward[id]);
  KeepScoresUnsaved(backward, attentions, is_savable);
  std::vector<bool> feeds_product(backward.size());
  for (ir::Id id = backward.size() - 1; id >= 0; --id) {
    if (!IsProduct(backward[id]) && !(IsView(backward[id]) && feeds_product[id])) continue;
    for (const ir::Id operand : backward[id].operands) feeds_product[operand] = true;
  }

  // On the sink's side of the cut, `computed` is done by the backward pass and `read` is read by
  // it.
  const auto computed = [](ir::Id id) { return 2 * id; };
  const auto read = [](ir::Id id) { return 2 * id + 1; };
  const int source = 2 * backward.size();
  const int sink = source + 1;
  FlowNetwork network(sink + 1);
  std::vector<bool> needs_cotangent(backward.size());
  for (const ir::Id id : cotangents) needs_cotangent[id] = true;
  for (ir::Id id = 0; id < backward.size(); ++id) {
    const ir::Instruction& instruction = backward[id];
    for (const ir::Id x : instruction.operands)
      needs_cotangent[id] = needs_cotangent[id] || needs_cotangent[x];
    for (const ir::Id x : instruction.operands) {
      if (!needs_cotangent[x])
        network.Add(read(x), needs_cotangent[id] ? sink : computed(id), kNever);
    }
    if (needs_cotangent[id]) continue;
    const bool is_stored = feeds_product[id] && instruction.Is<ir::Elementwise>();
    network.Add(
        source, computed(id),
        CostToCompute(backward, instruction) + is_stored * kPassesIfStored * Bytes(instruction));
    network.Add(computed(id), read(id),
                is_savable[id] ? kPassesIfSaved * Bytes(instruction) : kNever);
  }
  const std::vector<bool> is_backward = std::move(network).SinkSideOfMinimumCut(source, sink);
  std::vector<ir::Id> saved;
  for (ir::Id id = 0; id < backward.size(); ++id) {
    if (is_backward[read(id)] && !is_backward[computed(id)]) saved.push_back(id);
  }
  return saved;
}

}  // namespace subjit::vjp
