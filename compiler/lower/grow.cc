#include "compiler/lower/grow.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/builder/builder.h"
#include "support/status.h"

namespace subjit {
namespace {

using ops::Value;

// Unlike PowerOfTwoAbove, it follows the length from call to call.
Dim CapacityFor(Dim length) {
  Dim capacity = 2;
  for (int64_t power = 2; power <= kMaxTensorBytes; power *= 2) {
    capacity = Max(capacity, 2 * power * Min(FloorDiv(length, power), 1));
  }
  return capacity;
}

// One growing argument.
struct Cache {
  int argument = 0;
  int output = 0;
  int axis = 0;
  ir::Id present = 0;
  ir::Type buffer;
  std::optional<ir::Id> past;  // Nothing if it is empty.
  std::optional<Value> next;
};

class Grower {
 public:
  explicit Grower(const ir::Function& function) : function_(function) {}

  absl::Status Add(int argument, Growth growth) {
    if (growth.output < 0 || growth.output >= std::ssize(function_.outputs)) {
      return InvalidArgument("there is no output ", growth.output, " to grow");
    }
    const ir::Id present = function_.outputs[growth.output];
    ir::Type buffer = function_[present].type;
    const int axis = growth.axis < 0 ? growth.axis + buffer.rank() : growth.axis;
    if (axis < 0 || axis >= buffer.rank()) {
      return InvalidArgument("output ", growth.output, " has no axis ", growth.axis, " to grow");
    }
    buffer.dims[axis] = CapacityFor(buffer.dims[axis]);
    caches_.push_back({argument, growth.output, axis, present, std::move(buffer)});
    return absl::OkStatus();
  }

  absl::StatusOr<ir::Function> Run() && {
    for (ir::Id id = 0; id < function_.size(); ++id) values_.push_back(Rewrite(id));
    std::vector<Value> outputs;
    for (const ir::Id id : function_.outputs) outputs.push_back(values_[id]);
    for (const Cache& cache : caches_) {
      outputs[cache.output] = cache.next ? *cache.next : Append(cache, RowsAfterPast(cache));
      Dims dims = function_[cache.present].type.dims;
      dims.emplace_back(0);
      outputs.push_back(builder_.Full(cache.buffer.dtype, dims, 0));
    }
    return builder_.Finish(outputs);
  }

 private:
  Value Rewrite(ir::Id id) {
    const ir::Instruction& instruction = function_[id];
    builder_.set_source(instruction.source);
    absl::InlinedVector<Value, 4> operands;
    for (const ir::Id operand : instruction.operands) operands.push_back(values_[operand]);

    if (const auto* parameter = instruction.As<ir::Parameter>()) {
      const auto cache = std::ranges::find(caches_, parameter->index, &Cache::argument);
      if (cache != caches_.end() && !instruction.type.size().Is(0)) {
        cache->past = id;
        return Past(*cache);
      }
    } else if (const auto* concat = instruction.As<ir::Concat>()) {
      const auto cache = std::ranges::find(caches_, id, &Cache::present);
      if (cache != caches_.end() && cache->past == instruction.operands[0] &&
          cache->axis == concat->axis) {
        cache->next = Append(*cache, ops::Concat(absl::MakeSpan(operands).subspan(1), cache->axis));
        return Slice(*cache->next, cache->axis, 0, instruction.type.dims[cache->axis]);
      }
    }
    return builder_.Copy(instruction, operands);
  }

  Dim PastLength(const Cache& cache) const {
    return cache.past ? function_[*cache.past].type.dims[cache.axis] : 0;
  }

  // It reads through a parameter of its own, which another rank tells from the scatter's. So the
  // scatter is its parameter's last reader, and needs no copy however late the past is read.
  Value Past(const Cache& cache) {
    ir::Type type = cache.buffer;
    type.dims.insert(type.dims.begin(), 1);
    return Slice(Squeeze(builder_.Parameter(std::move(type), cache.argument), 0), cache.axis, 0,
                 PastLength(cache));
  }

  // For a present that is no Concat, as when the past or the new part is empty.
  Value RowsAfterPast(const Cache& cache) {
    const Value present = values_[cache.present];
    const Dim start = PastLength(cache);
    builder_.set_source(function_[cache.present].source);
    return Slice(present, cache.axis, start, present.dim(cache.axis) - start);
  }

  Value Append(const Cache& cache, Value rows) {
    const Dim start = PastLength(cache);
    const Dim count = rows.dim(cache.axis);
    const Value positions = Slice(builder_.Iota(start + count), 0, start, count);
    return Scatter(builder_.Parameter(cache.buffer, cache.argument), rows,
                   IndicesAlong(cache.axis, Broadcast(positions, rows.dims(), {cache.axis})));
  }

  const ir::Function& function_;
  ir::Builder builder_;
  std::vector<Cache> caches_;
  std::vector<Value> values_;  // Per instruction of `function_`.
};

}  // namespace

absl::StatusOr<ir::Function> GrowInPlace(const ir::Function& function, const Signature& signature) {
  Grower grower(function);
  for (int argument = 0; argument < std::ssize(signature); ++argument) {
    const std::optional<Growth>& growth = signature[argument].growth;
    if (growth) SUBJIT_RETURN_IF_ERROR(grower.Add(argument, *growth));
  }
  return std::move(grower).Run();
}

}  // namespace subjit
