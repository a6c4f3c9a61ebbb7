// Attention with rows in the lanes. Scores and sums lie transposed: a vector of rows for each key,
// and for each column.

#include <array>
#include <vector>

#include "compiler/cpu/emit/attention.h"
#include "compiler/cpu/emit/emitters.h"

namespace subjit::cpu {
namespace {

using kernel::NodeId;

constexpr int kHeight = AttentionTiles::kHeight;

// Some row of a tile sees each key at these two ends, and no row masks those in [kAllFrom, kAllTo).
enum Bound : uint8_t { kLow, kHigh, kAllFrom, kAllTo };

Int Max(Int a, Int b) { return a + b - Min(a, b); }

class TilesEmitter : AttentionEmitter {
 public:
  TilesEmitter(Code& code, const kernel::Kernel& kernel, const AttentionTiles& schedule)
      : AttentionEmitter(code, kernel, ScratchOf(kernel, schedule)),
        schedule_(schedule),
        width_(schedule.width),
        rows_(code(kernel.extents[schedule.lane_axis])),
        keys_(code(kernel.extents[parts_.key_axis])) {}

  void Emit() {
    code_.ForEachRun(schedule_.unit_extents, [&](std::span<const Int> at, Int first, Int last) {
      Scope scope(code_, kernel_, analysis_);
      for (int axis = 0, next = 0; axis < parts_.key_axis; ++axis) {
        if (axis != schedule_.lane_axis) scope.Bind(axis, at[next++]);
      }
      Hoist(scope);
      // Under a causal mask the last rows take longest, so they start first.
      code_.For(first, last, code_(1), [&](Int unit) {
        EmitUnit(scope, (code_(schedule_.unit_extents.back()) - code_(1) - unit) *
                            code_(schedule_.tiles * width_));
      });
    });
  }

 private:
  struct Tile {
    const Scope& unit;
    Int number;
    Int top;
  };

  // The keys [begin, end), which lie in scratch memory from `start` on.
  struct Block {
    Int start;
    Int begin;
    Int end;
  };

  void EmitUnit(const Scope& scope, Int top) {
    const Int tiles =
        Min((rows_ - top + code_(width_ - 1)) / code_(width_), code_(schedule_.tiles));
    const auto for_tiles = [&](llvm::function_ref<void(const Tile&)> body) {
      code_.For(code_(0), tiles, code_(1),
                [&](Int t) { body({scope, t, top + t * code_(width_)}); });
    };
    llvm::AllocaInst* low = code_.Variable(keys_.value());
    llvm::AllocaInst* high = code_.Variable(code_(0).value());
    for_tiles([&](const Tile& tile) {
      StartTile(tile);
      code_.Set(low, Min({code_, code_.Get(low)}, ReadBound(tile, kLow)).value());
      code_.Set(high, Max({code_, code_.Get(high)}, ReadBound(tile, kHigh)).value());
    });
    const Int last(code_, code_.Get(high));
    code_.For({code_, code_.Get(low)}, last, code_(schedule_.keys), [&](Int start) {
      const Int end = Min(start + code_(schedule_.keys), last);
      CopyBlock(scope, start, end);
      for_tiles([&](const Tile& tile) {
        const Block block = {start, Max(start, ReadBound(tile, kLow)),
                             Min(end, ReadBound(tile, kHigh))};
        code_.If(block.begin < block.end, [&] { Attend(tile, block); });
      });
    });
    for_tiles([&](const Tile& tile) { FinishTile(tile); });
  }

  Int ReadBound(const Tile& tile, Bound bound) {
    return Widen(code_.Read(Integers(1), At(scratch_.bounds, tile.number, code_(bound))));
  }

  Scope InLanes(const Tile& tile) {
    Scope scope = tile.unit;
    const bool is_ragged = !kernel_.extents[schedule_.lane_axis].IsMultipleOf(width_);
    scope.BindLanes(
        schedule_.lane_axis, tile.top, width_,
        is_ragged ? scope.FirstLanes(Min(rows_ - tile.top, code_(width_)), width_) : nullptr);
    return scope;
  }

  // Visits `count` rows of a tile. Those past the end repeat the last one.
  void ForRows(const Tile& tile, Int count, llvm::function_ref<void(Scope&, Int)> body) {
    code_.For(code_(0), count, code_(1), [&](Int row) {
      Scope scope = tile.unit;
      scope.Bind(schedule_.lane_axis, Min(tile.top + row, rows_ - code_(1)));
      body(scope, row);
    });
  }

  // In squares of 4, which may overhang.
  void Transpose(llvm::Value* from, int64_t from_pitch, Int lines, Int columns, llvm::Value* to,
                 int64_t to_pitch) {
    const auto at = [&](llvm::Value* base, int64_t pitch, Int line, Int column, int i) {
      base = code_.Element(Floats(1), base, line * code_(pitch) + column);
      return code_.Element(Floats(1), base, code_(i * pitch));
    };
    code_.For(code_(0), lines, code_(4), [&](Int line) {
      code_.For(code_(0), columns, code_(4), [&](Int column) {
        std::array<llvm::Value*, 4> x;
        for (int i = 0; i < 4; ++i) x[i] = Read(at(from, from_pitch, line, column, i), 4).value();
        for (int round = 0; round < 2; ++round) {
          x = {code_.CreateShuffleVector(x[0], x[2], {0, 4, 1, 5}),
               code_.CreateShuffleVector(x[0], x[2], {2, 6, 3, 7}),
               code_.CreateShuffleVector(x[1], x[3], {0, 4, 1, 5}),
               code_.CreateShuffleVector(x[1], x[3], {2, 6, 3, 7})};
        }
        for (int i = 0; i < 4; ++i) code_.Write(x[i], at(to, to_pitch, column, line, i));
      });
    });
  }

  void TransposeLines(Int columns, llvm::Value* to) {
    Transpose(At(scratch_.lines, code_(0)), scratch_.lines.pitch, code_(width_), columns, to,
              width_);
  }

  void StartTile(const Tile& tile) {
    llvm::AllocaInst* bounds[] = {code_.Variable(keys_.value()), code_.Variable(code_(0).value()),
                                  code_.Variable(code_(0).value()), code_.Variable(keys_.value())};
    ForRows(tile, code_(width_), [&](Scope& scope, Int row) {
      const Bounds own = KeepBounds(scope, tile.number, row);
      const auto widen = [&](Bound bound, Int key) {
        const Int old(code_, code_.Get(bounds[bound]));
        code_.Set(bounds[bound],
                  (bound == kLow || bound == kAllTo ? Min(old, key) : Max(old, key)).value());
      };
      widen(kAllFrom, Max(own.first, own.plain_first));
      widen(kAllTo, Min(own.end, own.plain_end));
      code_.If(own.first < own.end, [&] {
        widen(kLow, own.first);
        widen(kHigh, own.end);
      });
    });
    for (const Bound bound : {kLow, kHigh, kAllFrom, kAllTo}) {
      code_.Write(Narrow({code_, code_.Get(bounds[bound])}),
                  At(scratch_.bounds, tile.number, code_(bound)));
    }
    code_.Write(Splat(Hidden(), width_).value(), At(scratch_.maximum, tile.number));
    code_.Write(Splat(0, width_).value(), At(scratch_.total, tile.number));
    code_.For(code_(0), code_(scratch_.sums.pitch), code_(width_), [&](Int i) {
      code_.Write(Splat(0, width_).value(), At(scratch_.sums, tile.number, i));
    });
    for (int dot = 0; dot < dots_; ++dot) {
      ForRows(tile, code_(width_), [&](Scope& scope, Int row) {
        CopyLine(scope, Query(dot), parts_.depth_axis(dot), At(scratch_.lines, row));
      });
      TransposeLines(code_(Extent(parts_.depth_axis(dot))), At(scratch_.queries[dot], tile.number));
    }
  }

  void CopyBlock(const Scope& unit, Int start, Int end) {
    code_.For(start, end, code_(1), [&](Int key) {
      Scope scope = unit;
      scope.Bind(parts_.key_axis, key);
      for (int dot = 0; dot < dots_; ++dot)
        CopyLine(scope, Key(dot), parts_.depth_axis(dot), At(scratch_.keys[dot], key - start));
      CopyLine(scope, parts_.value, parts_.column_axis(), At(scratch_.values, key - start));
    });
  }

  // Sum i adds up vectors[k] * scalars[k * step + i * apart], for k below `count`.
  std::vector<Lanes> Multiply(llvm::Value* vectors, llvm::Value* scalars, int64_t step,
                              int64_t apart, int height, Int count) {
    std::vector<llvm::AllocaInst*> sums(height);
    for (llvm::AllocaInst*& sum : sums) sum = code_.Variable(Splat(0, width_).value());
    llvm::AllocaInst* next_vector = code_.Variable(vectors);
    llvm::AllocaInst* next_scalar = code_.Variable(scalars);
    const auto body = [&](Int /*k*/) {
      const auto ahead = [&](llvm::AllocaInst* pointer, int64_t elements) {
        return code_.Element(Floats(1), code_.Get(pointer), code_(elements));
      };
      const Lanes vector = Read(ahead(next_vector, 0), width_);
      for (int i = 0; i < height; ++i) {
        const Lanes scalar = Spread(Read(ahead(next_scalar, i * apart), 1).value(), width_);
        code_.Set(sums[i], code_.MultiplyAdd(scalar.value(), vector.value(), code_.Get(sums[i])));
      }
      code_.Set(next_vector, ahead(next_vector, width_));
      code_.Set(next_scalar, ahead(next_scalar, step));
    };
    code_.For(code_(0), count, code_(1), body, /*hot=*/true);
    std::vector<Lanes> results;
    results.reserve(height);
    for (llvm::AllocaInst* sum : sums) results.emplace_back(code_, code_.Get(sum));
    return results;
  }

  void Attend(const Tile& tile, const Block& block) {
    const Int count = block.end - block.begin;
    const Int skipped = block.begin - block.start;
    for (int dot = 0; dot < dots_; ++dot) {
      const int64_t depth = Extent(parts_.depth_axis(dot));
      code_.For(code_(0), count, code_(kHeight), [&](Int key) {
        const std::vector<Lanes> products =
            Multiply(At(scratch_.queries[dot], tile.number), At(scratch_.keys[dot], skipped + key),
                     1, scratch_.keys[dot].pitch, kHeight, code_(depth));
        for (int i = 0; i < kHeight; ++i)
          code_.Write(products[i].value(), At(scratch_.products[dot], key, code_(i * width_)));
      });
    }
    for (int i = 0; i < schedule_.transposed.size(); ++i) TransposeMask(tile, block, i);
    Weigh(tile, block);

    const auto add_columns = [&](Int column, int height) {
      const std::vector<Lanes> sums =
          Multiply(At(scratch_.weights, code_(0)), At(scratch_.values, skipped, column),
                   scratch_.values.pitch, 1, height, count);
      llvm::Value* totals = At(scratch_.sums, tile.number, column * code_(width_));
      for (int i = 0; i < height; ++i) {
        llvm::Value* total = code_.Element(Floats(1), totals, code_(i * width_));
        const Lanes old = Read(total, width_);
        code_.Write(
            (parts_.is_softmax() ? Fma(old, Read(At(scratch_.shrink, code_(0)), width_), sums[i])
                                 : old + sums[i])
                .value(),
            total);
      }
    };
    // A tile of under four columns would wait for its own sums.
    const int64_t columns = Extent(parts_.column_axis());
    const int rest = static_cast<int>(columns % kHeight);
    const bool ends_in_fours = rest == 2 && columns > kHeight;
    const int64_t whole = columns - rest - (ends_in_fours ? kHeight : 0);
    code_.For(code_(0), code_(whole), code_(kHeight),
              [&](Int column) { add_columns(column, kHeight); });
    const int height = ends_in_fours ? 4 : rest;
    code_.For(code_(whole), code_(columns), code_(height),
              [&](Int column) { add_columns(column, height); });
  }

  void TransposeMask(const Tile& tile, const Block& block, int i) {
    const NodeId load = schedule_.transposed[i];
    ForRows(tile, code_(width_), [&](Scope& row, Int line) {
      code_.For(block.begin, block.end, code_(lanes_), [&](Int key) {
        const auto copy = [&](bool is_last) {
          Scope scope = row;
          scope.BindLanes(parts_.key_axis, key, lanes_,
                          is_last ? scope.FirstLanes(keys_ - key, lanes_) : nullptr);
          llvm::Value* value = Evaluate(scope, load);
          if (kernel_[load].dtype == DType::kBool)
            value = code_.CreateSExt(value, Integers(lanes_));
          code_.Write(value, At(scratch_.lines, line, key - block.begin));
        };
        code_.If(keys_ < key + code_(lanes_), [&] { copy(true); }, [&] { copy(false); });
      });
    });
    TransposeLines(block.end - block.begin, At(scratch_.transposed[i], code_(0)));
  }

  // The body gets the key's line in the scratch arrays.
  void ForKeys(const Scope& rows, const Block& block, llvm::function_ref<void(Scope&, Int)> body) {
    code_.For(code_(0), block.end - block.begin, code_(1), [&](Int line) {
      Scope scope = rows;
      scope.Bind(parts_.key_axis, block.begin + line);
      for (int i = 0; i < schedule_.transposed.size(); ++i) {
        const NodeId load = schedule_.transposed[i];
        const Lanes value = Read(At(scratch_.transposed[i], line), width_);
        scope.Define(load, (kernel_[load].dtype == DType::kBool ? Bits(value) < 0 : value).value());
      }
      body(scope, line);
    });
  }

  // Turns the products into weights.
  void Weigh(const Tile& tile, const Block& block) {
    Scope rows = InLanes(tile);
    Hoist(rows);
    const Lanes old = Read(At(scratch_.maximum, tile.number), width_);
    llvm::AllocaInst* maximum = code_.Variable(old.value());
    const auto keep = [&](Lanes score, Int line) {
      code_.Write(score.value(), At(scratch_.weights, line));
      if (parts_.is_softmax())
        code_.Set(maximum, Larger(score, old.With(code_.Get(maximum))).value());
    };
    ForKeys(rows, block, [&](Scope& scope, Int line) {
      for (int dot = 0; dot < dots_; ++dot)
        scope.Define(parts_.dots[dot], Read(At(scratch_.products[dot], line), width_).value());
      CheckIndices(scope, /*by_key=*/true);
      keep(old.With(Evaluate(scope, parts_.score)), line);
    });
    code_.If(code_.CreateOr(block.begin < ReadBound(tile, kAllFrom),
                            ReadBound(tile, kAllTo) < block.end),
             [&] {
               code_.Set(maximum, old.value());
               const auto read = [&](const Array& array) {
                 return Read(At(array, tile.number), width_);
               };
               code_.For(code_(0), block.end - block.begin, code_(1), [&](Int line) {
                 keep(Masked(Read(At(scratch_.weights, line), width_),
                             Spread(Narrow(block.begin + line), width_), read),
                      line);
               });
             });
    if (!parts_.is_softmax()) return;

    code_.Write(code_.Get(maximum), At(scratch_.maximum, tile.number));
    const Lanes shift = Shift(old.With(code_.Get(maximum)));
    llvm::AllocaInst* total = code_.Variable(Splat(0, width_).value());
    ForKeys(rows, block, [&](Scope& scope, Int line) {
      Lanes weight = Exp(Read(At(scratch_.weights, line), width_) - shift);
      code_.Set(total, (weight.With(code_.Get(total)) + weight).value());
      if (parts_.factor != kernel::kNoNode)
        weight = weight * weight.With(scope.Spread(Evaluate(scope, parts_.factor)));
      code_.Write(weight.value(), At(scratch_.weights, line));
    });
    const Lanes shrink = Exp(old - shift);
    code_.Write(shrink.value(), At(scratch_.shrink, code_(0)));
    llvm::Value* running = At(scratch_.total, tile.number);
    code_.Write(Fma(Read(running, width_), shrink, old.With(code_.Get(total))).value(), running);
  }

  void FinishTile(const Tile& tile) {
    Transpose(At(scratch_.sums, tile.number), width_, code_(Extent(parts_.column_axis())),
              code_(width_), At(scratch_.lines, code_(0)), scratch_.lines.pitch);
    ForRows(tile, Min(rows_ - tile.top, code_(width_)), [&](Scope& scope, Int row) {
      FinishRow(scope, At(scratch_.lines, row), Read(At(scratch_.maximum, tile.number, row), 1),
                Read(At(scratch_.total, tile.number, row), 1));
    });
  }

  const AttentionTiles& schedule_;
  const int width_;
  const Int rows_;
  const Int keys_;
};

}  // namespace

void EmitBody(Code& code, const kernel::Kernel& kernel, const AttentionTiles& schedule) {
  TilesEmitter(code, kernel, schedule).Emit();
}

}  // namespace subjit::cpu
