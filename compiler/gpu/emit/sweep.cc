// Maps, rows, columns and serial kernels: a team of threads for each outer point.

#include <algorithm>

#include "compiler/gpu/emit/kernel_writer.h"
#include "compiler/gpu/emit/node_emitter.h"
#include "compiler/gpu/schedule/spread_updates.h"

namespace subjit::gpu {

using kernel::Kernel;
using kernel::Node;
using kernel::NodeId;
using kernel::Op;

namespace {

// A float32 sum of at most this many terms loses too little to need a wider total.
constexpr int64_t kShortSum = 64;

Points PointsOf(const Kernel& kernel, const Sweep& sweep) {
  const Axes unrolled = kernel.kind == kernel::Kind::kMap ? OuterAxes(kernel) : InnerAxes(kernel);
  return {.unrolled_axes = unrolled.set(),
          .unroll = sweep.unroll,
          .vector_axis = (sweep.rows ? InnerAxes(kernel) : OuterAxes(kernel)).last(),
          .lanes = sweep.lanes,
          .scan_team = sweep.rows ? sweep.team : 0};
}

bool IsFloat32Sum(const Node& node) {
  return ComputeType(node.dtype) == DType::kFloat32 && node.fn.value_or(Fn::kAdd) == Fn::kAdd;
}

class SweepEmitter {
 public:
  SweepEmitter(KernelWriter& writer, const Sweep& sweep)
      : writer_(writer),
        kernel_(writer.kernel()),
        analysis_(writer.analysis()),
        sweep_(sweep),
        outer_(OuterAxes(kernel_)),
        inner_(InnerAxes(kernel_)),
        outer_lanes_(sweep.rows ? 1 : sweep.lanes),
        inner_lanes_(sweep.rows ? sweep.lanes : 1),
        teams_(writer.schedule().threads / sweep.team),
        nodes_(writer, PointsOf(kernel_, sweep)) {}

  void Emit() { kernel_.kind == kernel::Kind::kMap ? EmitMap() : EmitStages(); }

  // Makes it the producer of `gemvs`, which each block runs, and which waits by itself.
  void Produce(const Gemvs& gemvs) {
    gemvs_ = &gemvs;
    nodes_.RestrictEffects("is_first", gemvs.producer->slot);
  }

 private:
  void EmitMap() {
    if (gemvs_ != nullptr) writer_.Line("GridDependencyWait();");
    writer_.Line("const Count first = block * ", teams_ * sweep_.unroll, " + threadIdx.x;");
    writer_.Open("if (first < ", writer_.Count(outer_, outer_lanes_), ")");
    PlaceVectors(outer_, outer_lanes_, teams_);
    for (const kernel::Stage& stage : analysis_.stages()) nodes_.Emit(analysis_.Needs(stage.once));
    writer_.Close();
  }

  // Teams past the last outer point repeat it without effect, since all must reach each barrier.
  void EmitStages() {
    const int stride = sweep_.rows ? sweep_.team : teams_;
    const std::string count = writer_.Count(outer_, outer_lanes_);
    writer_.Line("__shared__ Vector<u64, 2> words[",
                 writer_.schedule().threads * ExchangedBytes() / 16, "];");
    writer_.Line("u64* const exchange = words[0].lane;");
    // A literal lets the compiler work out every position in a window.
    const std::string member = absl::StrCat("threadIdx.x ", sweep_.rows ? "% " : "/ ", stride);
    writer_.Line("const u32 member = ", sweep_.team == 1 ? "0" : member, ";");
    writer_.Line("const Count point = block * ", teams_, " + threadIdx.x ",
                 sweep_.rows ? "/ " : "% ", stride, ";");
    writer_.Line("const bool live = point < ", count, ";");
    writer_.Unflatten(absl::StrCat("Min<Count>(point, ", count, " - 1)"), outer_, outer_lanes_);
    if (sweep_.resident) {
      writer_.Line("const Count first = member;");
      PlaceVectors(inner_, inner_lanes_, sweep_.team);
    }
    if (gemvs_ != nullptr) LoadAroundWait();
    for (const kernel::Stage& stage : analysis_.stages()) {
      nodes_.Emit(analysis_.Needs(stage.once), "live && member == 0");
      std::vector<NodeId> sinks = stage.loop;
      std::erase_if(sinks, [&](NodeId id) { return std::ranges::count(early_sums_, id) > 0; });
      if (!sinks.empty()) EmitPass(sinks);
    }
  }

  // By a thread at once.
  int ExchangedBytes() const {
    int bytes = 8;
    for (const Node& node : kernel_.nodes) {
      if (Accumulates(node))
        bytes = std::max(bytes, outer_lanes_ * SizeOf(ComputeType(node.dtype)));
    }
    return bytes;
  }

  // A whole grid waits for a producer, so its loads go as early as they can.
  void LoadAroundWait() {
    std::vector<NodeId> early;
    std::vector<NodeId> late;
    for (NodeId id = 0; sweep_.resident && id < kernel_.size(); ++id) {
      if (kernel_[id].op != Op::kLoad || !kernel::Inputs(kernel_[id]).empty()) continue;
      (gemvs_->IsReadOnly(kernel_[id].buffer) ? early : late).push_back(id);
    }
    nodes_.Emit(early);
    writer_.Line("GridDependencyWait();");
    nodes_.Emit(late);
  }

  // Declares the positions of the unrolled vectors, which start at `first` and are `step` apart.
  void PlaceVectors(Axes axes, int lanes, int step, bool first_is_live = true) {
    const std::string count = writer_.Count(axes, lanes);
    const Dim points = PointCount(kernel_, axes);
    for (int u = 0; u < sweep_.unroll; ++u) {
      const bool always_live =
          sweep_.resident
              ? points.multiple_of() >= (u + 1) * step * lanes
              : (u == 0 && first_is_live) || points.IsMultipleOf(sweep_.unroll * step * lanes);
      const std::string vector = u == 0 ? "first" : absl::StrCat("(first + ", u * step, ")");
      writer_.Line("const bool live_", u, " = ",
                   always_live ? "true" : absl::StrCat(vector, " < ", count), ";");
      writer_.Unflatten(
          always_live ? vector : absl::StrCat("Min<Count>(", vector, ", ", count, " - 1)"), axes,
          lanes, absl::StrCat("_", u));
    }
  }

  // One pass over the inner axes, after which the reductions among `sinks` are complete.
  void EmitPass(const std::vector<NodeId>& sinks) {
    std::vector<NodeId> reductions;
    std::vector<NodeId> before;
    std::vector<NodeId> inside;
    for (NodeId id : analysis_.Needs(sinks)) {
      const bool is_sink = std::ranges::find(sinks, id) != sinks.end();
      if (is_sink && Accumulates(kernel_[id])) {
        reductions.push_back(id);
      } else {
        (is_sink || analysis_.DependsOnInner(id) ? inside : before).push_back(id);
      }
    }
    nodes_.Emit(before);
    for (NodeId id : inside) {
      if (kernel_[id].op == Op::kScan) DeclareScan(id);
    }
    for (NodeId id : reductions) DeclareReduction(id);
    const std::vector<NodeId> sums = SumsOfExponentials(reductions);
    for (NodeId id : sums) {
      writer_.Line("RunningSoftmax softmax", id, ";");
      early_sums_.push_back(id);
    }

    if (sweep_.screens) {
      OpenScreenedLoop(inside);
    } else if (kernel_.kind == kernel::Kind::kSerial && sweep_.rows) {
      // All of a team take each trip, since they exchange their terms.
      writer_.Open("for (Count first = member; first - member < ",
                   writer_.Count(inner_, inner_lanes_), "; first += ", sweep_.team * sweep_.unroll,
                   ")");
      PlaceVectors(inner_, inner_lanes_, sweep_.team, /*first_is_live=*/false);
    } else if (!sweep_.resident) {
      writer_.Open("for (Count first = member; first < ", writer_.Count(inner_, inner_lanes_),
                   "; first += ", sweep_.team * sweep_.unroll, ")");
      PlaceVectors(inner_, inner_lanes_, sweep_.team);
    }
    nodes_.Emit(inside, "live");
    for (NodeId id : reductions) Accumulate(id);
    for (NodeId id : sums) AccumulateEarly(id);
    if (sweep_.screens) writer_.Close();
    if (!sweep_.resident) {
      writer_.Close();
      for (NodeId id : inside) nodes_.SetInScope(id, false);
    }
    for (NodeId id : reductions) Complete(id);
    for (NodeId id : sums) {
      writer_.Line("f32 ", nodes_.Value(id, 0, 0), " = softmax", id, ".Sum(",
                   nodes_.Value(MaximumOf(id), 0, 0), ");");
      Share(id);
    }
  }

  // Opens two loops, which visit the inner points at which the last Store takes effect.
  void OpenScreenedLoop(const std::vector<NodeId>& inside) {
    const std::string count = writer_.Count(inner_);
    const NodeId guard = kernel_.nodes.back().guard;
    std::vector<NodeId> tests;
    if (guard != kernel::kNoNode) tests.push_back(guard);
    for (const NodeId id : inside) {
      if (kernel_[id].op == Op::kFault) tests.push_back(id);
    }
    tests = analysis_.Needs(tests);
    writer_.Open("for (Count start = 0; start < ", count, "; start += ", kScreenedUpdates, ")");
    writer_.Line("const u32 place = threadIdx.x % ", kScreenedUpdates, ";");
    writer_.Line("u32 owned = 0;");
    writer_.Open();
    writer_.Line("const Count first = Min<Count>(start + place, ", count, " - 1);");
    PlaceVectors(inner_, 1, 1);
    nodes_.Emit(tests, "live");
    writer_.Line("if (start + place == first && ",
                 guard == kernel::kNoNode ? "true" : nodes_.Value(guard, 0, 0),
                 ") owned = 1u << place;");
    writer_.Close();
    for (const NodeId id : inside) nodes_.SetInScope(id, false);
    writer_.Line("owned = AllReduce<1, ", kScreenedUpdates,
                 ">(owned, nullptr, [](u32 a, u32 b) { return a | b; });");
    writer_.Open("for (Count first = start; owned != 0; owned >>= 1, ++first)");
    writer_.Line("if (owned % 2 == 0) continue;");
    PlaceVectors(inner_, 1, 1);
  }

  // If `id` is the sum of exp(x - max(x)), the maximum.
  NodeId MaximumOf(NodeId id) const {
    const auto operand = [&](NodeId of, Op op, Fn fn, int position) {
      const bool matches = of != kernel::kNoNode && kernel_[of].op == op && kernel_[of].fn == fn;
      return matches ? kernel_[of].operands[position] : kernel::kNoNode;
    };
    const NodeId shifted = operand(operand(id, Op::kReduce, Fn::kAdd, 0), Op::kApply, Fn::kExp, 0);
    const NodeId maximum = operand(shifted, Op::kApply, Fn::kSub, 1);
    const bool matches =
        operand(maximum, Op::kReduce, Fn::kMax, 0) == operand(shifted, Op::kApply, Fn::kSub, 0);
    return matches ? maximum : kernel::kNoNode;
  }

  // The sums that can be taken in the same pass as their maxima, which spares reading a row again.
  std::vector<NodeId> SumsOfExponentials(const std::vector<NodeId>& reductions) const {
    std::vector<NodeId> sums;
    for (NodeId id = 0; sweep_.rows && !sweep_.resident && id < kernel_.size(); ++id) {
      if (IsFloat32Sum(kernel_[id]) && std::ranges::count(reductions, MaximumOf(id)) > 0) {
        sums.push_back(id);
      }
    }
    return sums;
  }

  void AccumulateEarly(NodeId id) {
    const NodeId maximum = MaximumOf(id);
    writer_.Line("softmax", id, ".Raise(", nodes_.Value(maximum, 0, 0), ");");
    for (int u = 0; u < sweep_.unroll; ++u) {
      for (int lane = 0; lane < inner_lanes_; ++lane) {
        writer_.Line("if (live_", u, ") softmax", id, ".Take(",
                     nodes_.Value(kernel_[maximum].operands[0], u, lane), ");");
      }
    }
  }

  // A later pass that needs the same scan runs it again.
  void DeclareScan(NodeId id) {
    const Node& node = kernel_[id];
    const DType dtype = IsFloat32Sum(node) ? DType::kFloat64 : node.dtype;
    const bool declared = std::ranges::find(scans_, id) != scans_.end();
    writer_.Line(declared ? "" : ValueType(dtype) + " ", "scan", id, " = ",
                 Identity(*node.fn, dtype), ";");
    if (!declared) scans_.push_back(id);
  }

  // A long sum adds up each trip in float32, and the trips in float64.
  bool HasWideTotal(NodeId id) const {
    const Dim points = PointCount(kernel_, inner_);
    return IsFloat32Sum(kernel_[id]) && !sweep_.resident &&
           (points.varies() || points > kShortSum * sweep_.team);
  }

  std::string Total(NodeId id, int lane) const { return "total_" + nodes_.Value(id, 0, lane); }

  void DeclareReduction(NodeId id) {
    const Node& node = kernel_[id];
    for (int lane = 0; lane < nodes_.Lanes(id); ++lane) {
      writer_.Line(ValueType(node.dtype), " ", nodes_.Value(id, 0, lane), " = ",
                   Identity(node.fn.value_or(Fn::kAdd), node.dtype), ";");
      if (HasWideTotal(id)) writer_.Line("f64 ", Total(id, lane), " = 0;");
    }
  }

  void Accumulate(NodeId id) {
    for (int u = 0; u < sweep_.unroll; ++u) {
      writer_.Open("if (live_", u, ")");
      for (int lane = 0; lane < std::max(inner_lanes_, nodes_.Lanes(id)); ++lane) {
        writer_.Line(nodes_.Accumulate(id, u, lane));
      }
      writer_.Close();
    }
    for (int lane = 0; HasWideTotal(id) && lane < nodes_.Lanes(id); ++lane) {
      const std::string value = nodes_.Value(id, 0, lane);
      writer_.Line(Total(id, lane), " += ", value, "; ", value, " = 0;");
    }
  }

  void Complete(NodeId id) {
    for (int lane = 0; lane < nodes_.Lanes(id); ++lane) {
      if (HasWideTotal(id))
        writer_.Line(nodes_.Value(id, 0, lane), " = (f32)", Total(id, lane), ";");
    }
    Share(id);
  }

  // Combines the results of a team's threads.
  void Share(NodeId id) {
    if (sweep_.team == 1) return;
    const int lanes = nodes_.Lanes(id);
    std::string values = absl::StrCat("Vector<", ValueType(kernel_[id].dtype), ", ", lanes, ">{{");
    for (int lane = 0; lane < lanes; ++lane)
      absl::StrAppend(&values, nodes_.Value(id, 0, lane), ", ");
    writer_.Line(
        "const auto shared", id, " = ",
        AllReduce(kernel_[id], sweep_.rows ? 1 : teams_, sweep_.team, values + "}}", "exchange"),
        ";");
    for (int lane = 0; lane < lanes; ++lane)
      writer_.Line(nodes_.Value(id, 0, lane), " = shared", id, ".lane[", lane, "];");
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  const kernel::Analysis& analysis_;
  const Sweep& sweep_;
  const Axes outer_;
  const Axes inner_;
  const int outer_lanes_;
  const int inner_lanes_;
  const int teams_;  // Per block.
  NodeEmitter nodes_;
  const Gemvs* gemvs_ = nullptr;
  std::vector<NodeId> scans_;
  std::vector<NodeId> early_sums_;
};

}  // namespace

void EmitBody(KernelWriter& writer, const Sweep& sweep) { SweepEmitter(writer, sweep).Emit(); }

void EmitProducerBody(KernelWriter& writer, const Gemvs& gemvs) {
  SweepEmitter emitter(writer, gemvs.producer->sweep);
  emitter.Produce(gemvs);
  emitter.Emit();
}

void EmitBody(KernelWriter& writer, const SideBySide& all) {
  writer.ShareGrid(all.blocks,
                   [&](KernelWriter& member, size_t i) { EmitBody(member, all.sweeps[i]); });
}

void EmitBody(KernelWriter& writer, const Interleaved& interleaved) {
  const std::string share = absl::StrCat(" * (u64)", Int64(interleaved.column_blocks), " / (u64)",
                                         Int64(interleaved.all_blocks));
  writer.Line("const Count column_block = block", share, ", row_block = block - column_block;");
  writer.Line("const bool in_columns = (block + 1)", share, " > column_block;");
  KernelWriter other(writer.parts()[0], writer);
  other.Open("if (in_columns)");
  other.Line("const Count block = column_block;");
  EmitBody(other, interleaved.columns);
  other.Close();
  writer.Open("else");
  writer.Line("const Count block = row_block;");
  EmitBody(writer, interleaved.rows);
  writer.Close();
}

}  // namespace subjit::gpu
