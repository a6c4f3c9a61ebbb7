// Attention for a few rows. It is bound by memory, so while it reads a block's keys it fetches the
// values, and while it reads those it fetches the next keys.

#include <span>
#include <vector>

#include "compiler/cpu/emit/attention.h"
#include "compiler/cpu/emit/emitters.h"

namespace subjit::cpu {
namespace {

using kernel::NodeId;

constexpr int kKeys = AttentionRows::kKeys;

class RowsEmitter : AttentionEmitter {
 public:
  RowsEmitter(Code& code, const kernel::Kernel& kernel, const AttentionRows& schedule)
      : AttentionEmitter(code, kernel, ScratchOf(kernel, schedule)),
        schedule_(schedule),
        row_extents_(std::span(kernel.extents).first(parts_.key_axis).subspan(kernel.outer_rank)),
        rows_(code(1)) {
    for (const Dim extent : row_extents_) rows_ = rows_ * code(extent);
  }

  void Emit() {
    code_.ForEachRun(schedule_.unit_extents, [&](std::span<const Int> at, Int first, Int last) {
      Scope scope(code_, kernel_, analysis_);
      for (int axis = 0; axis < kernel_.outer_rank; ++axis) scope.Bind(axis, at[axis]);
      Hoist(scope);
      code_.For(first, last, code_(1),
                [&](Int unit) { EmitUnit(scope, unit * code_(schedule_.rows)); });
    });
  }

 private:
  void EmitUnit(const Scope& unit, Int top) {
    // Rows past the end repeat the last one.
    const auto for_rows = [&](Int count, llvm::function_ref<void(Scope&, Int)> body) {
      code_.For(code_(0), count, code_(1), [&](Int row) {
        Scope scope = unit;
        int axis = kernel_.outer_rank;
        for (const Int position : code_.Unflatten(Min(top + row, rows_ - code_(1)), row_extents_))
          scope.Bind(axis++, position);
        body(scope, row);
      });
    };
    llvm::AllocaInst* low = code_.Variable(code_(kernel_.extents[parts_.key_axis]).value());
    llvm::AllocaInst* high = code_.Variable(code_(0).value());
    for_rows(code_(schedule_.rows),
             [&](Scope& scope, Int row) { StartRow(scope, row, low, high); });
    const Int last(code_, code_.Get(high));
    code_.For({code_, code_.Get(low)}, last, code_(kKeys), [&](Int start) {
      const Int count = Min(last - start, code_(kKeys));
      MultiplyKeys(unit, start, count);
      for_rows(code_(schedule_.rows),
               [&](Scope& scope, Int row) { Weigh(scope, row, start, count); });
      AddValues(unit, start, count);
    });
    for_rows(Min(rows_ - top, code_(schedule_.rows)), [&](Scope& scope, Int row) {
      FinishRow(scope, At(scratch_.sums, row), Read(At(scratch_.maximum, row), 1),
                Read(At(scratch_.total, row), 1));
    });
  }

  // Widens [low, high) to hold the row's keys.
  void StartRow(Scope& scope, Int row, llvm::AllocaInst* low, llvm::AllocaInst* high) {
    const Bounds own = KeepBounds(scope, row, code_(0));
    code_.If(own.first < own.end, [&] {
      code_.Set(low, Min({code_, code_.Get(low)}, own.first).value());
      code_.Set(high, code_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, code_.Get(high),
                                                  own.end.value()));
    });
    code_.Write(Splat(Hidden(), 1).value(), At(scratch_.maximum, row));
    code_.Write(Splat(0, 1).value(), At(scratch_.total, row));
    code_.Write(Splat(1, 1).value(), At(scratch_.shrink, row));
    code_.For(code_(0), code_(scratch_.sums.pitch), code_(lanes_),
              [&](Int i) { code_.Write(Splat(0, lanes_).value(), At(scratch_.sums, row, i)); });
    for (int dot = 0; dot < dots_; ++dot)
      CopyLine(scope, Query(dot), parts_.depth_axis(dot), At(scratch_.queries[dot], row));
  }

  void Prefetch(const Scope& unit, NodeId load, Int key, int axis, Int position, int64_t count) {
    Scope scope = unit;
    scope.Bind(parts_.key_axis, key);
    scope.BindLanes(axis, position, static_cast<int>(count), /*mask=*/nullptr);
    scope.Prefetch(load, code_(0), Code::Cache::kSecond);
  }

  // Leaves a vector for each row and key, whose lanes are yet to be added up.
  void MultiplyKeys(const Scope& unit, Int start, Int count) {
    code_.For(code_(0), count, code_(1), [&](Int key) {
      const int columns = parts_.column_axis();
      Prefetch(unit, parts_.value, start + key, columns, code_(0), Extent(columns));
      for (int dot = 0; dot < dots_; ++dot) {
        const int axis = parts_.depth_axis(dot);
        std::vector<Lanes> sums(schedule_.rows, Splat(0, lanes_));
        for (int64_t at = 0; at < Extent(axis); at += lanes_) {
          Scope scope = unit;
          scope.Bind(parts_.key_axis, start + key);
          const int64_t left = Extent(axis) - at;
          scope.BindLanes(axis, code_(at), lanes_,
                          left < lanes_ ? scope.FirstLanes(code_(left), lanes_) : nullptr);
          const Lanes elements(code_, Evaluate(scope, Key(dot)));
          for (int row = 0; row < schedule_.rows; ++row) {
            sums[row] =
                Fma(elements, Read(At(scratch_.queries[dot], code_(row), code_(at)), lanes_),
                    sums[row]);
          }
        }
        for (int row = 0; row < schedule_.rows; ++row)
          code_.Write(sums[row].value(),
                      At(scratch_.products[dot], code_(row), key * code_(lanes_)));
      }
    });
  }

  // Lane i of the result is the sum of the lanes of vector i.
  Lanes SumEach(llvm::Value* vectors) {
    std::vector<Lanes> x;
    x.reserve(lanes_);
    for (int i = 0; i < lanes_; ++i)
      x.push_back(Read(code_.Element(Floats(lanes_), vectors, code_(i)), lanes_));
    for (int run = 1; run < lanes_; run *= 2) {
      const auto pick = [&](int pair, int half) {
        llvm::SmallVector<int, 16> order(lanes_);
        for (int lane = 0; lane < lanes_; ++lane)
          order[lane] = (lane & ~run) + half * run + ((lane & run) != 0 ? lanes_ : 0);
        return x[0].With(
            code_.CreateShuffleVector(x[2 * pair].value(), x[2 * pair + 1].value(), order));
      };
      for (int pair = 0; pair < lanes_ / run / 2; ++pair) x[pair] = pick(pair, 0) + pick(pair, 1);
    }
    return x[0];
  }

  // Gives every lane the combination of all.
  template <typename Combine>
  Lanes AcrossLanes(Lanes x, Combine combine) {
    for (int run = 1; run < lanes_; run *= 2) {
      llvm::SmallVector<int, 16> order(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) order[lane] = lane ^ run;
      x = combine(x, x.With(code_.CreateShuffleVector(x.value(), order)));
    }
    return x;
  }

  Lanes FirstLane(Lanes x) { return x.With(code_.CreateExtractElement(x.value(), uint64_t{0})); }

  void Weigh(Scope& at_row, Int row, Int start, Int count) {
    Hoist(at_row);
    const auto for_keys = [&](llvm::function_ref<void(Scope&, Int)> body) {
      code_.For(code_(0), count, code_(lanes_), [&](Int key) {
        Scope scope = at_row;
        scope.BindLanes(parts_.key_axis, start + key, lanes_,
                        scope.FirstLanes(count - key, lanes_));
        body(scope, key);
      });
    };
    const auto state = [&](const Array& array) {
      return Spread(Read(At(array, row), 1).value(), lanes_);
    };
    const Lanes old = state(scratch_.maximum);
    llvm::AllocaInst* maximum = code_.Variable(old.value());
    for_keys([&](Scope& scope, Int key) {
      for (int dot = 0; dot < dots_; ++dot) {
        scope.Define(parts_.dots[dot],
                     SumEach(At(scratch_.products[dot], row, key * code_(lanes_))).value());
      }
      CheckIndices(scope, /*by_key=*/true);
      const Lanes keys =
          Spread(Narrow(start + key), lanes_) + old.With(code_.CreateStepVector(Integers(lanes_)));
      const Lanes score = Masked(old.With(Evaluate(scope, parts_.score)), keys, state);
      code_.Write(score.value(), At(scratch_.weights, row, key));
      code_.Set(maximum, Larger(score, old.With(code_.Get(maximum))).value());
    });
    if (!parts_.is_softmax()) return;

    const Lanes largest = AcrossLanes(old.With(code_.Get(maximum)), Larger);
    code_.Write(FirstLane(largest).value(), At(scratch_.maximum, row));
    const Lanes shift = Shift(largest);
    llvm::AllocaInst* total = code_.Variable(Splat(0, lanes_).value());
    for_keys([&](Scope& scope, Int key) {
      Lanes weight = Exp(Read(At(scratch_.weights, row, key), lanes_) - shift);
      code_.Set(total, (weight.With(code_.Get(total)) + weight).value());
      if (parts_.factor != kernel::kNoNode)
        weight = weight * weight.With(scope.Spread(Evaluate(scope, parts_.factor)));
      code_.Write(weight.value(), At(scratch_.weights, row, key));
    });
    const Lanes shrink = FirstLane(Exp(old - shift));
    const Lanes added =
        AcrossLanes(old.With(code_.Get(total)), [](Lanes a, Lanes b) { return a + b; });
    code_.Write(shrink.value(), At(scratch_.shrink, row));
    code_.Write(Fma(Read(At(scratch_.total, row), 1), shrink, FirstLane(added)).value(),
                At(scratch_.total, row));
  }

  void AddValues(const Scope& unit, Int start, Int count) {
    const int axis = parts_.column_axis();
    const int width = schedule_.vectors * lanes_;
    unit.ForLanes(axis, code_(0), code_(Extent(axis)), width, [&](Scope& columns) {
      const Int column = columns.position(axis);
      std::vector<llvm::AllocaInst*> sums(schedule_.rows);
      for (llvm::AllocaInst*& sum : sums) sum = code_.Variable(Splat(0, width).value());
      const auto add = [&](Int key) {
        Prefetch(unit, Key(0), start + code_(kKeys) + key, parts_.depth_axis(0), column, width);
        Scope scope = columns;
        scope.Bind(parts_.key_axis, start + key);
        llvm::Value* values = Evaluate(scope, parts_.value);
        for (int row = 0; row < schedule_.rows; ++row) {
          const Lanes weight =
              Spread(Read(At(scratch_.weights, code_(row), key), 1).value(), width);
          code_.Set(sums[row], code_.MultiplyAdd(weight.value(), values, code_.Get(sums[row])));
        }
      };
      code_.For(code_(0), count, code_(1), add, /*hot=*/true);
      for (int row = 0; row < schedule_.rows; ++row) {
        llvm::Value* total = At(scratch_.sums, code_(row), column);
        const Lanes shrink = Spread(Read(At(scratch_.shrink, code_(row)), 1).value(), width);
        code_.Write(Fma(Read(total, width), shrink, shrink.With(code_.Get(sums[row]))).value(),
                    total);
      }
    });
  }

  const AttentionRows& schedule_;
  const std::span<const Dim> row_extents_;
  Int rows_;
};

}  // namespace

void EmitBody(Code& code, const kernel::Kernel& kernel, const AttentionRows& schedule) {
  RowsEmitter(code, kernel, schedule).Emit();
}

}  // namespace subjit::cpu
