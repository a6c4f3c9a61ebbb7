// Map, reduce and serial kernels: loops over the outer axes, and within them one pass over the
// inner axes per stage.

#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "compiler/cpu/emit/accumulator.h"
#include "compiler/cpu/emit/emitters.h"
#include "compiler/cpu/emit/scope.h"
#include "compiler/cpu/math/math.h"

namespace subjit::cpu {
namespace {

using kernel::NodeId;
using kernel::Op;
using Body = llvm::function_ref<void(Scope&)>;

// The steps of a blocked sum between additions to its total.
constexpr int kSumBlock = 32;

// How many bytes ahead a walk is fetched: if the innermost loop moves along it, and otherwise.
constexpr int kLongLookahead = 1024;
constexpr int kShortLookahead = 256;

class LoopEmitter {
 public:
  LoopEmitter(Code& code, const kernel::Kernel& kernel, const LoopSchedule& schedule)
      : code_(code), kernel_(kernel), schedule_(schedule), analysis_(kernel), all_(kernel.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    for (int axis = kernel.outer_rank; axis < kernel.rank(); ++axis) {
      if (axis != schedule.lane_axis) inner_axes_.push_back(axis);
    }
    if (lanes_are_inner()) inner_axes_.push_back(schedule.lane_axis);
  }

  void Emit() {
    Scope scope(code_, kernel_, analysis_);
    scope.Evaluate(all_);
    const std::vector<int>& axes = schedule_.unit_axes;
    if (axes.empty()) return EmitUnit(scope);
    code_.ForEachRun(schedule_.unit_extents, [&](std::span<const Int> at, Int begin, Int end) {
      for (int i = 0; i < at.size(); ++i) Enter(scope, axes[i], at[i] * Step(axes[i]));
      scope.Evaluate(all_);
      const int last = axes.back();
      if (!Step(last).Is(1)) end = Min(end * Step(last), Extent(last));
      if (last == schedule_.lane_axis) return EmitLanes(scope, begin * Step(last), end);
      code_.For(begin * Step(last), end, Step(last), [&](Int position) {
        Scope unit = scope;
        Enter(unit, last, position);
        unit.Evaluate(all_);
        EmitUnit(unit);
      });
    });
  }

 private:
  bool lanes_are_inner() const { return schedule_.lane_axis >= kernel_.outer_rank; }
  Int Extent(int axis) { return code_(kernel_.extents[axis]); }
  Int Step(int axis) {
    return code_(axis == schedule_.lane_axis || axis == schedule_.tile_axis ? schedule_.lanes : 1);
  }

  llvm::Type* VectorOf(NodeId id) {
    return llvm::FixedVectorType::get(RegisterType(code_.getContext(), kernel_[id].dtype),
                                      schedule_.lanes);
  }

  // The tile axis stays unbound until EmitTile walks the tile.
  void Enter(Scope& scope, int axis, Int position) {
    if (axis == schedule_.tile_axis) {
      tile_start_ = position;
    } else {
      scope.Bind(axis, position);
    }
  }

  void EmitUnit(Scope& scope) {
    if (schedule_.lane_axis == kNoAxis || lanes_are_inner()) return EmitPoint(scope);
    EmitLanes(scope, code_(0), Extent(schedule_.lane_axis));
  }

  void EmitLanes(const Scope& scope, Int begin, Int end) {
    scope.ForLanes(schedule_.lane_axis, begin, end, schedule_.lanes, [&](Scope& lanes) {
      if (schedule_.tile_axis != kNoAxis) return EmitTile(scope, lanes);
      if (!schedule_.has_interior || lanes.mask() != nullptr) return EmitPoint(lanes);
      Scope interior = lanes;
      llvm::Value* is_interior = code_.getTrue();
      for (const NodeId bound : BoundsAlong(kernel_, schedule_.lane_axis)) {
        is_interior = code_.CreateAnd(HoldsThroughout(lanes, kernel_[bound]), is_interior);
        interior.Define(bound, code_.getTrue());
      }
      code_.If(is_interior, [&] { EmitPoint(interior); }, [&] { EmitPoint(lanes); });
    });
  }

  // In every lane, and at every inner point.
  llvm::Value* HoldsThroughout(const Scope& scope, const kernel::Node& bound) {
    const kernel::Index& index = kernel_[kernel_[bound.operands[0]].operands[0]].index;
    Int least = scope.Offset(index);
    Int most = least;
    const auto span = [&](int axis, int64_t extent) {
      const int64_t reach = index.strides[axis].value() * (extent - 1);
      Int& end = reach < 0 ? least : most;
      end = end + code_(reach);
    };
    span(schedule_.lane_axis, schedule_.lanes);
    for (const int axis : inner_axes_) span(axis, kernel_.extents[axis].value());
    const Int limit(code_, code_.CreateZExt(scope[bound.operands[1]], code_.getInt64Ty()));
    return code_.CreateAnd(code_(-1) < least, most < limit);
  }

  // `outside` is `scope` without the lane axis.
  void EmitTile(const Scope& outside, Scope& scope) {
    const int n = schedule_.lanes;
    const Int column = scope.position(schedule_.lane_axis);
    const Int columns = scope.mask() == nullptr ? code_(n) : Extent(schedule_.lane_axis) - column;
    const bool ragged = !kernel_.extents[schedule_.tile_axis].IsMultipleOf(n);
    const Int rows = ragged ? Min(code_(n), Extent(schedule_.tile_axis) - tile_start_) : code_(n);
    llvm::Value* mask = ragged ? scope.FirstLanes(rows, n) : nullptr;

    std::map<NodeId, llvm::Value*> tiles;
    for (NodeId id : schedule_.transposed) {
      tiles[id] = code_.StackArray(VectorOf(id), n);
      code_.For(code_(0), columns, code_(1), [&](Int i) {
        Scope across = outside;
        across.Bind(schedule_.lane_axis, column + i);
        across.BindLanes(schedule_.tile_axis, tile_start_, n, mask);
        across.Evaluate(analysis_.Needs({&id, 1}));
        FetchAhead(across, {&id, 1});
        code_.Write(across[id], code_.Element(VectorOf(id), tiles[id], i));
      });
      code_.Transpose(VectorOf(id), tiles[id], n);
    }
    scope.Evaluate(all_);
    code_.For(code_(0), rows, code_(1), [&](Int i) {
      Scope row = scope;
      row.Bind(schedule_.tile_axis, tile_start_ + i);
      for (auto [id, tile] : tiles) {
        row.Define(id, code_.Read(VectorOf(id), code_.Element(VectorOf(id), tile, i)));
      }
      EmitPoint(row);
    });
  }

  void FetchAhead(const Scope& scope, std::span<const NodeId> nodes) {
    const bool is_innermost =
        schedule_.tile_axis == kNoAxis && (inner_axes_.empty() || lanes_are_inner());
    for (NodeId id : schedule_.walks) {
      if (std::ranges::count(nodes, id) == 0) continue;
      scope.Prefetch(id, code_(is_innermost ? kLongLookahead : kShortLookahead),
                     is_innermost ? Code::Cache::kFirst : Code::Cache::kSecond);
    }
  }

  void FetchNextRow(const Scope& scope) {
    for (NodeId id : schedule_.prefetched) {
      const Int step = code_(kernel_[id].index.strides[kernel_.outer_rank - 1]);
      scope.Prefetch(id, step * code_(SizeOf(kernel_[id].dtype)), Code::Cache::kSecond);
    }
  }

  void EmitPoint(Scope& scope) {
    std::vector<NodeId> saved;
    for (int index = 0; index < analysis_.stages().size(); ++index) {
      const kernel::Stage& stage = analysis_.stages()[index];
      const std::vector<NodeId> needs = analysis_.Needs(stage.once, schedule_.transposed);
      if (kernel_.kind == kernel::Kind::kMap && schedule_.tile_axis == kNoAxis)
        FetchAhead(scope, needs);
      scope.Evaluate(needs);
      for (NodeId id : stage.once) scope.Run(id, schedule_.streaming);
      if (!stage.loop.empty())
        EmitPass(scope, stage.loop, index == schedule_.prefetch_stage, saved);
    }
  }

  // `saved` holds the kept nodes that earlier passes have put into scratch memory.
  void EmitPass(Scope& scope, std::span<const NodeId> sinks, bool prefetch,
                std::vector<NodeId>& saved) {
    const std::vector<NodeId> needs = analysis_.Needs(sinks, saved);
    auto is_in = [](std::span<const NodeId> ids, NodeId id) {
      return std::ranges::count(ids, id) > 0;
    };
    std::vector<NodeId> computed = needs;
    std::erase_if(computed, [&](NodeId id) { return is_in(saved, id); });

    std::map<NodeId, Accumulator> accumulators;
    for (NodeId id : computed) {
      if (kernel_[id].op == Op::kScan || (Accumulates(kernel_[id]) && is_in(sinks, id))) {
        accumulators.try_emplace(id, code_, kernel_[id],
                                 schedule_.lane_axis == kNoAxis ? 0 : schedule_.lanes,
                                 schedule_.inner_loops == InnerLoops::kBlocked);
      }
    }

    llvm::AllocaInst* cursor = code_.Variable(code_.scratch());
    auto body = [&](Scope& point) {
      FetchAhead(point, computed);
      if (prefetch) FetchNextRow(point);
      std::map<NodeId, llvm::Value*> slots;
      for (NodeId id : schedule_.kept) {
        slots[id] = code_.Get(cursor);
        code_.Set(cursor, code_.Element(VectorOf(id), slots[id], code_(1)));
      }
      for (NodeId id : needs) {
        if (is_in(saved, id)) {
          point.Define(id, code_.Read(VectorOf(id), slots[id]));
          continue;
        }
        point.Evaluate({&id, 1});
        const auto found = accumulators.find(id);
        if (kernel_[id].op == Op::kScan && lanes_are_inner()) {
          llvm::Value* terms = point.Spread(point[kernel_[id].operands[0]]);
          point.Define(id, found->second.AddInOrder(terms, point.mask()));
        } else if (found != accumulators.end()) {
          Accumulate(point, kernel_[id], found->second);
          if (kernel_[id].op == Op::kScan) point.Define(id, found->second.Result());
        } else if (is_in(sinks, id)) {
          point.Run(id, schedule_.streaming);
        }
        if (slots.contains(id)) code_.Write(point.Spread(point[id]), slots[id]);
      }
    };
    ForInner(scope, inner_axes_, computed, body, [&] {
      for (auto& [id, accumulator] : accumulators) accumulator.EndBlock();
    });

    for (auto& [id, accumulator] : accumulators) {
      if (kernel_[id].op == Op::kScan) continue;
      scope.Define(id, lanes_are_inner() ? accumulator.ResultAcrossLanes() : accumulator.Result());
    }
    for (NodeId id : schedule_.kept) {
      if (is_in(computed, id)) saved.push_back(id);
    }
  }

  void Accumulate(const Scope& point, const kernel::Node& node, Accumulator& accumulator) const {
    const auto operand = [&](int i) {
      llvm::Value* value = point.Spread(point[node.operands[i]]);
      const DType dtype = kernel_[node.operands[i]].dtype;
      if (!IsByte(dtype)) return value;
      return EmitElementwise(code_, code_.target(), Fn::kCast, dtype, node.dtype, {&value, 1});
    };
    llvm::Value* mask = lanes_are_inner() ? point.mask() : nullptr;
    if (node.op == Op::kDot) return accumulator.AddProduct(operand(0), operand(1), mask);
    accumulator.Add(operand(0), mask);
  }

  void ForInner(Scope& scope, std::span<const int> axes, std::span<const NodeId> needs, Body body,
                llvm::function_ref<void()> end_block) {
    if (axes.empty()) return body(scope);
    scope.Evaluate(needs);
    const int axis = axes[0];
    auto step = [&](Int position) {
      Scope inner = scope;
      inner.Bind(axis, position);
      ForInner(inner, axes.subspan(1), needs, body, end_block);
    };
    if (schedule_.inner_loops == InnerLoops::kUnrolled) {
      for (int64_t position = 0; position < kernel_.extents[axis]; ++position)
        step(code_(position));
      return;
    }
    auto run = [&](Int begin, Int end) {
      if (axis == schedule_.lane_axis)
        return scope.ForLanes(axis, begin, end, schedule_.lanes, body);
      code_.For(begin, end, code_(1), step);
    };
    if (axes.size() > 1 || schedule_.inner_loops == InnerLoops::kPlain)
      return run(code_(0), Extent(axis));
    const Int block = Step(axis) * code_(kSumBlock);
    code_.For(code_(0), Extent(axis), block, [&](Int begin) {
      run(begin, Min(begin + block, Extent(axis)));
      end_block();
    });
  }

  Code& code_;
  const kernel::Kernel& kernel_;
  const LoopSchedule& schedule_;
  kernel::Analysis analysis_;
  std::vector<NodeId> all_;
  std::vector<int> inner_axes_;  // In the order of their loops.
  Int tile_start_;
};

}  // namespace

void EmitBody(Code& code, const kernel::Kernel& kernel, const LoopSchedule& schedule) {
  LoopEmitter(code, kernel, schedule).Emit();
}

}  // namespace subjit::cpu
