// Chooses how a contraction runs as register tiles: which operand is read in panels, the tile's
// shape, the blocks along k, and what is copied first.

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/cpu/schedule/schedulers.h"
#include "compiler/kernel/analysis.h"
#include "compiler/kernel/copies.h"
#include "compiler/kernel/gemm.h"

namespace subjit::cpu {
namespace {

using kernel::Choices;
using kernel::Dispatch;
using kernel::Gemm;
using kernel::Kernel;

constexpr int64_t kMaxBlockRows = 256;
// Fewer rows than this are a few tiles, which are not worth fetching ahead.
constexpr int64_t kManyRows = 64;
// With fewer columns than this, most lanes would idle.
constexpr int64_t kMinColumns = 4;
// Beside a sum this long, the epilogue costs little even if it stores lane by lane.
constexpr int64_t kLongSum = 1024;
// About how many terms an accumulator takes before it is flushed to memory.
constexpr int64_t kChain = 32;

// The last axis of n that is long enough for lanes.
int ColumnAxis(const Kernel& kernel, const Gemm& gemm) {
  for (auto axis = gemm.n.rbegin(); axis != gemm.n.rend(); ++axis) {
    if (Nominal(kernel.extents[*axis]) >= kMinColumns) return *axis;
  }
  return kNoAxis;
}

int LanesOf(const Target& target, const Kernel& kernel, const Gemm& gemm) {
  return target.vector_bytes / std::max(4, SizeOf(kernel[gemm.dot].dtype));
}

int MostVectors(const Target& target) { return target.vector_registers >= 32 ? 4 : 2; }

// Time per column, where 1 is the peak. Padding wastes lanes, and a narrow panel waits for loads.
double CostOfPanels(int64_t columns, int vectors, int lanes) {
  const int64_t padded = CeilDiv(columns, vectors * lanes).value() * vectors * lanes;
  return static_cast<double>(padded) / static_cast<double>(columns) * (1 + 0.5 / vectors / vectors);
}

// The cheapest panel. It depends on the columns alone, so that weights are packed once for all
// numbers of rows.
int BestVectors(int most, Dim columns, int lanes) {
  if (columns.varies()) return columns.IsMultipleOf(most * lanes) ? most : 2;
  const auto cost = [&](int vectors) { return CostOfPanels(columns.value(), vectors, lanes); };
  int best = 1;
  for (int vectors = 2; vectors <= most; ++vectors) {
    if (cost(vectors) < cost(best)) best = vectors;
  }
  return best;
}

// The right operand is read in panels. Its columns are best along the last axis, where the result
// is contiguous. But if the sums are long, and it would be packed on every run into panels that it
// fills badly, the other operand may serve better as it lies.
Gemm BestOrientation(const Target& target, const Dispatch& dispatch, const kernel::Plan& plan) {
  const Kernel& kernel = dispatch.kernel;
  Gemm gemm = GemmOf(kernel);
  if (HasBlocks(kernel[gemm.dot])) return gemm;
  if (ColumnAxis(kernel, gemm.Transposed()) > ColumnAxis(kernel, gemm)) gemm = gemm.Transposed();
  const int axis = ColumnAxis(kernel, gemm);
  const int other = ColumnAxis(kernel, gemm.Transposed());
  if (other == kNoAxis || Nominal(Extent(kernel, gemm.k)) < kLongSum ||
      LoadsConstants(dispatch, gemm.right, plan) || kernel.extents[other].varies() ||
      IsPrologue(kernel[gemm.left]) || IsPrologue(kernel[gemm.right]) ||
      !kernel[gemm.left].index.strides[other].Is(1)) {
    return gemm;
  }
  const int lanes = LanesOf(target, kernel, gemm);
  const auto cost = [&](Dim columns) {
    return CostOfPanels(Nominal(columns), BestVectors(MostVectors(target), columns, lanes), lanes);
  };
  return cost(kernel.extents[axis]) > 1.4 * cost(kernel.extents[other]) ? gemm.Transposed() : gemm;
}

// Packing reads and writes all of an operand, so it must be done once or serve several rows.
bool PackingPays(const Dispatch& dispatch, const Gemm& gemm, const kernel::Plan& plan) {
  return LoadsConstants(dispatch, gemm.right, plan) || Dequantizes(dispatch.kernel, gemm.right) ||
         Nominal(Extent(dispatch.kernel, gemm.m)) >= 4;
}

bool CanTile(const Kernel& kernel, const Gemm& gemm) {
  return ColumnAxis(kernel, gemm) != kNoAxis && !gemm.k.empty() && !IsPrologue(kernel[gemm.left]);
}

bool SuitsPairs(const Target& target, const Kernel& kernel, const Gemm& gemm) {
  return (target.isa == Isa::kAvx512 || target.isa == Isa::kNeonMatrix) &&
         kernel[gemm.left].dtype == DType::kBFloat16 &&
         kernel[gemm.right].dtype == DType::kBFloat16 && kernel.extents.back().IsMultipleOf(2);
}

// Whether it multiplies bytes into wider sums.
bool MultipliesBytes(const Kernel& kernel, const Gemm& gemm) {
  return IsByte(kernel[gemm.left].dtype) && !IsByte(kernel[gemm.dot].dtype);
}

class TileScheduler {
 public:
  TileScheduler(const Target& target, const Dispatch& dispatch, const Gemm& gemm,
                const kernel::Plan& plan)
      : target_(target),
        dispatch_(dispatch),
        kernel_(dispatch.kernel),
        gemm_(gemm),
        plan_(plan),
        dtype_(kernel_[gemm.dot].dtype),
        rows_(Extent(kernel_, gemm.m)),
        has_weights_(LoadsConstants(dispatch, gemm.right, plan)),
        schedule_{.lane_axis = ColumnAxis(kernel_, gemm),
                  .row_axes = {gemm.m.begin(), gemm.m.end()},
                  .lanes = LanesOf(target, kernel_, gemm)} {
    for (int axis = 0; axis < kernel_.outer_rank; ++axis) {
      if (axis != schedule_.lane_axis && std::ranges::count(gemm.m, axis) == 0) {
        schedule_.batch_axes.push_back(axis);
      }
    }
    schedule_.vectors = BestVectors(WidestTile(), columns(), schedule_.lanes);
  }

  // Whether tiles are a better guess than loops.
  bool Pays() const {
    return (ReadsBestInPlace() && !HasBytes()) || PackingPays(dispatch_, gemm_, plan_);
  }

  Config Choose(Choices& choices) && {
    Config config = {.swap_operands = gemm_.left != kernel_[gemm_.dot].operands[0]};
    ChooseTile(choices);
    ChooseWords(choices);
    const bool has_words = schedule_.words != Words::kNone;
    const bool packs = has_words || !CanReadInPlace() || choices.Either(!ReadsBestInPlace());
    if (packs) ChooseFill(choices);
    config.pack_panels = packs && !Fills();
    if (config.pack_panels) ChoosePanels(choices);
    const bool in_first_cache = ChooseBlocks(config.pack_panels, choices);
    config.copy_rows =
        has_words ? !CanReadRowsAsWords()
                  : CanCopyRows() && choices.Either(RowsAreWorthCopying(in_first_cache ? 16 : 4));
    const bool has_contiguous_rows = config.copy_rows || left_strides().back().Is(1);
    if (has_contiguous_rows) ChooseUnroll(choices);

    const Memory memory = choices.Among(Memory::kBySize, {Memory::kPlain, Memory::kPrefetch});
    config.fetch_epilogue = memory == Memory::kPrefetch;
    if (memory != Memory::kPlain) {
      ChoosePrefetches(memory == Memory::kPrefetch, config.pack_panels, in_first_cache,
                       has_contiguous_rows);
      if (memory == Memory::kBySize && !config.copy_rows && RowsShareCacheSets())
        schedule_.prefetch_rows = false;
    }
    config.geometry = ChooseUnits();
    config.schedule = std::move(schedule_);
    return config;
  }

 private:
  Dim columns() const { return kernel_.extents[schedule_.lane_axis]; }
  const Dims& left_strides() const { return kernel_[gemm_.left].index.strides; }

  // Whether it is in the body of a loop, which finds its weights in cache.
  bool IsRepeated() const {
    return std::ranges::any_of(dispatch_.buffers,
                               [&](kernel::BufferId id) { return plan_.WholeOf(id) != id; });
  }

  // A row or two use each weight once, and only wait for memory.
  bool IsGemv() const { return Nominal(rows_) <= 2; }

  // With its weights in cache, a GEMV needs more sums to hide the latency of an FMA.
  int WidestTile() const { return IsRepeated() && IsGemv() ? 4 : MostVectors(target_); }

  // The hardware prefetcher fetches a fixed distance ahead of each sequential stream, so a core
  // reads several streams faster than one: 26 GB/s against 21 on Zen 3, and 18 with software
  // prefetches. An even number of whole tiles is best shared out.
  void ChoosePanels(Choices& choices) {
    constexpr int kMostPanels = 4;
    const int64_t count = CeilDiv(Nominal(columns()), schedule_.panel_columns()).value();
    const int fit = (target_.vector_registers - 4) / (schedule_.rows * schedule_.vectors);
    const int most = static_cast<int>(std::min<int64_t>({kMostPanels, fit, count / 2}));
    if (most < 2 || !choices.Either(IsGemv() && has_weights_ && !IsRepeated())) return;
    const bool fewer_divide = most > 2 && count % (2 * most) != 0 && count % (2 * most - 2) == 0;
    schedule_.panels = fewer_divide ? most - 1 : most;
  }

  // Each row takes `vectors` accumulators and a pointer. The rest hold one step's operands.
  void ChooseTile(Choices& choices) {
    static constexpr int kVectors[] = {1, 2, 3, 4};
    const int64_t useful =
        std::min<int64_t>(WidestTile(), CeilDiv(Nominal(columns()), schedule_.lanes).value());
    const int vectors = choices.Among(schedule_.vectors, std::span(kVectors).first(useful));
    const int most = std::min(8, MostRows(vectors));
    int even = static_cast<int>(CeilDiv(Nominal(rows_), CeilDiv(Nominal(rows_), most)).value());
    if (PairsRows() && Nominal(rows_) > most) even += even % 2;
    schedule_.vectors = vectors;
    schedule_.rows = rows_.varies() || gemm_.m.empty() ? (gemm_.m.empty() ? 1 : most)
                                                       : choices.Among(even, {most});
  }

  // x86 holds a step's panel vectors and one row at a time. Arm multiplies by lane, so it holds all
  // the rows, and one panel vector at a time with what it takes to unpack that.
  int MostRows(int vectors) const {
    if (!IsArm(target_.isa)) return (target_.vector_registers - vectors - 1) / vectors;
    const bool unpacks = IsInBlocks() || (HasBytes() && target_.isa == Isa::kNeon);
    const int rows = (target_.vector_registers - (unpacks ? 4 : 2)) / (vectors + 1);
    return PairsRows() ? rows / 2 * 2 : rows;
  }

  bool PairsRows() const {
    return target_.isa == Isa::kNeonMatrix && (HasBytes() || SuitsPairs(target_, kernel_, gemm_));
  }

  bool HasBytes() const { return MultipliesBytes(kernel_, gemm_); }
  bool IsInBlocks() const { return HasBlocks(kernel_[gemm_.dot]); }
  bool Fills() const { return schedule_.fill_axis != kNoAxis; }

  // Words must be packed, and their rows contiguous.
  void ChooseWords(Choices& choices) {
    constexpr int64_t kFewestRows = 16;
    if (HasBytes()) {
      schedule_.unroll = IsInBlocks() ? 32 / static_cast<int>(kernel_[gemm_.dot].bits.value()) : 4;
      if (IsArm(target_.isa)) return ChooseNeonWords(choices);
      const Words best = target_.isa == Isa::kAvx512 ? Words::kNative
                         : schedule_.unroll == 4     ? Words::kShorts
                                                     : Words::kUnpacked;
      schedule_.words = choices.Among(best, {Words::kUnpacked});
    } else if (SuitsPairs(target_, kernel_, gemm_) && !IsPrologue(kernel_[gemm_.right]) &&
               (left_strides().back().Is(1) || CanCopyRows())) {
      const bool pays = has_weights_ || Nominal(rows_) >= (ReadsBestInPlace() ? kFewestRows : 0);
      if (IsArm(target_.isa)) {
        if (!choices.Either(pays)) return;
        schedule_.unroll = 2;
        return ChooseNeonWords(choices);
      }
      schedule_.words = choices.Among(pays ? Words::kNative : Words::kNone,
                                      {Words::kNone, Words::kUnpacked, Words::kNative});
      if (schedule_.words != Words::kNone) schedule_.unroll = 2;
    }
  }

  // `unroll` comes in as the elements of a panel's word. A step then takes as many words as divide
  // the sum, up to a register of each row. That is 8 bytes if they are widened, or share the
  // register with another row.
  void ChooseNeonWords(Choices& choices) {
    const int row_bytes = schedule_.unroll * SizeOf(kernel_[gemm_.left].dtype);
    const auto words_within = [&](int bytes) {
      int words = std::max(bytes / row_bytes, 1);
      while (words > 1 && !kernel_.extents.back().IsMultipleOf(words * schedule_.unroll))
        words /= 2;
      return words;
    };
    std::vector<Words> legal;
    if (PairsRows() && schedule_.rows > 1 && words_within(8) * row_bytes >= 8)
      legal.push_back(Words::kMatrix);
    if (target_.isa != Isa::kNeon) legal.push_back(Words::kDot);
    if (HasBytes()) legal.push_back(Words::kUnpacked);
    schedule_.words = choices.Among(legal.front(), legal);
    schedule_.words_per_step = words_within(schedule_.words == Words::kDot ? 16 : 8);
    schedule_.unroll *= schedule_.words_per_step;
  }

  // A row's last word may reach past it, where the panel has zeros. Only a temporary can be given
  // room for that. Shorts are a copy of the whole buffer, so most of it must be of use.
  bool CanReadRowsAsWords() const {
    const kernel::PlanBuffer& buffer = plan_.buffers[dispatch_.buffers[kernel_[gemm_.left].buffer]];
    if (schedule_.words == Words::kShorts &&
        buffer.bytes.typical() > 2 * ElementsRead(kernel_, gemm_.left).typical()) {
      return false;
    }
    return left_strides().back().Is(1) &&
           (kernel_.extents.back().IsMultipleOf(schedule_.unroll) ||
            (buffer.role == kernel::PlanBuffer::Role::kTemporary && !buffer.is_constant));
  }

  // A panel that is filled where it is used stays in cache, and takes no memory of its own. That
  // keeps quantized weights narrow. It also suits a matrix that would be transposed in every run,
  // as PyTorch's weights are, unless many blocks of rows would each fill it again.
  void ChooseFill(Choices& choices) {
    const bool dequantizes = Dequantizes(kernel_, gemm_.right);
    const kernel::Node& load = kernel_[LargestLoad(kernel_, gemm_.right)];
    const bool is_along_k = load.op == kernel::Op::kLoad && load.index.strides.back().Is(1);
    if (HasBytes() || !(dequantizes || (is_along_k && !IsPrologue(kernel_[gemm_.right])))) return;
    if (choices.Either(dequantizes || (!IsConstant(dispatch_, gemm_.right, plan_) &&
                                       !IsRepeated() && Nominal(rows_) <= 2 * kMaxBlockRows &&
                                       Nominal(kernel_.extents.back()) >= schedule_.lanes))) {
      schedule_.fill_axis = is_along_k ? kernel_.rank() - 1 : schedule_.lane_axis;
    }
  }

  bool CanReadInPlace() const {
    const kernel::Node& panels = kernel_[gemm_.right];
    return !IsPrologue(panels) && panels.index.strides[schedule_.lane_axis].Is(1) &&
           columns().IsMultipleOf(schedule_.panel_columns());
  }

  // Rows of a wide matrix lie in few cache sets and on many pages. The more rows share a packed
  // panel, the sooner it pays.
  bool ReadsBestInPlace() const {
    if (!CanReadInPlace() || has_weights_) return false;
    const int64_t pitch = Nominal(kernel_[gemm_.right].index.strides.back()) * SizeOf(dtype_);
    return pitch < (rows_.typical() > 2 * kManyRows ? 1024 : 4096) ||
           !PackingPays(dispatch_, gemm_, plan_);
  }

  // Returns whether blocks of a panel stay in the first-level cache.
  bool ChooseBlocks(bool packs, Choices& choices) {
    if (IsInBlocks()) {
      schedule_.chain_axis = kernel_.outer_rank;
      schedule_.chain = 1;
      return false;
    }
    if (!has_weights_ && dtype_ == DType::kFloat32) ChooseChain();
    // Sums that are flushed anyway make short blocks cheap. That is no use if the panel fits as it
    // is, or is so narrow that the second-level cache keeps up.
    const int64_t term_bytes = schedule_.panel_columns() * int64_t{sizeof(float)};
    const int64_t l1_bytes = target_.machine->l1_bytes;
    if (packs && IsChainedAlongOneAxis() &&
        choices.Either(Nominal(rows_) >= kManyRows && term_bytes >= 128 &&
                       Nominal(kernel_.extents.back()) * term_bytes > l1_bytes)) {
      schedule_.chain = Dim::Varying(kChain);
      schedule_.depth_block = l1_bytes / 2 / term_bytes / kChain * kChain;
      return true;
    }
    // A block takes at most a quarter of the second-level cache, as the next is on its way. A long
    // sum needs blocks for its accuracy too.
    const int64_t most_bytes = target_.machine->l2_bytes / 4;
    const Dim depth = Extent(kernel_, gemm_.k);
    const Dim bytes = depth * schedule_.panel_columns() * PanelElementBytes();
    const Dim first = kernel_.extents[kernel_.outer_rank];
    if (HasBytes() && bytes.typical() > most_bytes) {
      schedule_.depth_block = CeilDiv(first, CeilDiv(bytes, most_bytes));
    } else if (!HasBytes() && (bytes.typical() > most_bytes || !AtMost(depth, 2048))) {
      schedule_.depth_block = CeilDiv(first, CeilDiv(Max(bytes * 2, depth * 256), most_bytes));
    } else if (choices.Either(false)) {
      schedule_.depth_block = CeilDiv(first, 2);
    }
    if (schedule_.fill_axis == kernel_.outer_rank) {
      const int filled = schedule_.lanes * schedule_.unroll;
      schedule_.depth_block = CeilDiv(schedule_.depth_block, filled) * filled;
    }
    return false;
  }

  int PanelElementBytes() const { return HasBytes() ? 1 : SizeOf(ComputeType(dtype_)); }

  // Gradients magnify rounding, so the products of training, whose weights are no constants, add in
  // short chains. The error is least where they are about as long as they are many.
  void ChooseChain() {
    int64_t within = 1;
    for (int axis = kernel_.rank() - 1; axis >= kernel_.outer_rank; --axis) {
      const int64_t extent = kernel_.extents[axis].typical();
      const int64_t chains = std::max<int64_t>(within * extent / kChain, 1);
      // A short sum that may grow is one chain, so that its kernel also serves the long ones.
      if (chains > 1 || (axis == kernel_.outer_rank && kernel_.extents[axis].varies())) {
        schedule_.chain_axis = axis;
        schedule_.chain = Dim::Varying(std::max<int64_t>(CeilDiv(extent, chains).value(), 1));
        return;
      }
      within *= extent;
    }
  }

  bool IsChainedAlongOneAxis() const {
    return gemm_.k.size() == 1 && schedule_.chain_axis != kNoAxis;
  }

  // Each step along a transposed operand, such as that of a weight's gradient, takes a few elements
  // from another cache line.
  bool RowsAreTransposed() const {
    return std::ranges::any_of(gemm_.m, [&](int axis) { return left_strides()[axis].Is(1); }) &&
           Nominal(left_strides().back()) * SizeOf(kernel_[gemm_.left].dtype) >=
               2 * kCacheLineBytes;
  }

  // Fetching the next tile's rows would then evict those in use.
  bool RowsShareCacheSets() const {
    constexpr int64_t kWayBytes = 4096;
    return !gemm_.m.empty() && (left_strides()[gemm_.m.back()] * SizeOf(kernel_[gemm_.left].dtype))
                                   .IsMultipleOf(kWayBytes);
  }

  // A copy of overlapping windows could be far larger than their tensor.
  bool CanCopyRows() const {
    const kernel::Node& load = kernel_[gemm_.left];
    return !left_strides().back().Is(1) && !left_strides().back().Is(0) &&
           (ElementsRead(kernel_, gemm_.left) * SizeOf(load.dtype)).typical() <=
               plan_.buffers[dispatch_.buffers[load.buffer]].bytes.typical();
  }

  bool RowsAreWorthCopying(int enough_panels) const {
    return !LoadsConstants(dispatch_, gemm_.left, plan_) && RowsAreTransposed() &&
           Nominal(columns()) / schedule_.panel_columns() >= enough_panels;
  }

  // With 16 registers a tile is so small that its loop's counting and prefetching slow it by a
  // tenth. On Arm, one load then serves four steps of a row.
  void ChooseUnroll(Choices& choices) {
    constexpr int kUnroll = 4;
    if (schedule_.words == Words::kNone) {
      const bool pays = IsArm(target_.isa) ? schedule_.lanes == kUnroll
                                           : target_.vector_registers < 32 && schedule_.panels == 1;
      if (!kernel_.extents.back().IsMultipleOf(kUnroll) || !choices.Either(pays)) return;
      schedule_.unroll = kUnroll;
    }
    const int unroll = schedule_.unroll;
    const auto round_up = [&](Dim& length) { length = CeilDiv(length, unroll) * unroll; };
    if (gemm_.k.size() == 1) round_up(schedule_.depth_block);
    if (schedule_.chain_axis == gemm_.k.back()) round_up(schedule_.chain);
  }

  void ChoosePrefetches(bool always, bool packs, bool in_first_cache, bool has_contiguous_rows) {
    if (schedule_.panels > 1) return;
    schedule_.prefetch = packs && (always || in_first_cache ||
                                   (!IsGemv() && IsConstant(dispatch_, gemm_.right, plan_)));
    schedule_.lookahead = !(packs || Fills()) || in_first_cache ? 0 : IsGemv() ? 4096 : 1024;
    schedule_.prefetch_rows =
        IsChainedAlongOneAxis() && !gemm_.m.empty() &&
        (always || (Nominal(rows_) >= kManyRows && (has_contiguous_rows || RowsAreTransposed())));
  }

  kernel::VaryingGeometry ChooseUnits() {
    const Dim blocks = CeilDiv(rows_, kMaxBlockRows);
    const Dim tiles = CeilDiv(rows_, blocks * schedule_.rows);
    Dims& units = schedule_.unit_extents;
    for (int axis : schedule_.batch_axes) units.push_back(kernel_.extents[axis]);
    units.insert(units.end(), {blocks, CeilDiv(columns(), schedule_.columns()), tiles});

    // The sums of a tile, or of a block if depth is blocked.
    const Dim scratch_rows = (schedule_.depth_block.Is(0) ? 1 : tiles) * schedule_.rows;
    const double cycles = static_cast<double>(Product(kernel_.extents).typical()) /
                          schedule_.lanes * (1 + 2.0 / schedule_.rows) / (HasBytes() ? 4 : 1);
    Dim bytes = scratch_rows * schedule_.panels * schedule_.vectors * target_.vector_bytes;
    if (Fills()) {
      schedule_.sums_bytes = bytes;
      Dim depth = Extent(kernel_, std::span(gemm_.k).subspan(1));
      depth *= schedule_.depth_block.Is(0) ? kernel_.extents[gemm_.k[0]] : schedule_.depth_block;
      // A transposed square is written whole.
      bytes += (depth + schedule_.lanes) * schedule_.columns() * PanelElementBytes();
    }
    return SpreadUnits(units, cycles, bytes);
  }

  const Target& target_;
  const Dispatch& dispatch_;
  const Kernel& kernel_;
  const Gemm& gemm_;
  const kernel::Plan& plan_;
  const DType dtype_;
  const Dim rows_;
  const bool has_weights_;
  TileSchedule schedule_;
};

}  // namespace

bool HasColumnsForLanes(const Kernel& contraction, const Gemm& gemm) {
  return ColumnAxis(contraction, gemm) != kNoAxis;
}

bool PacksOperand(const Target& target, const Dispatch& contraction, int side,
                  const kernel::Plan& plan) {
  const Kernel& kernel = contraction.kernel;
  const Gemm gemm = BestOrientation(target, contraction, plan);
  if (HasBlocks(kernel[gemm.dot])) return true;
  return gemm.right == kernel[gemm.dot].operands[side] && ColumnAxis(kernel, gemm) != kNoAxis &&
         !gemm.k.empty() && PackingPays(contraction, gemm, plan) &&
         (!SuitsPairs(target, kernel, gemm) || Dequantizes(kernel, gemm.right));
}

std::optional<Config> ChooseTiles(const Target& target, const Dispatch& dispatch,
                                  const kernel::Plan& plan, Choices& choices) {
  Gemm gemm = BestOrientation(target, dispatch, plan);
  if (HasBlocks(dispatch.kernel[gemm.dot]))
    return TileScheduler(target, dispatch, gemm, plan).Choose(choices);
  if (!CanTile(dispatch.kernel, gemm) ||
      !choices.Either(TileScheduler(target, dispatch, gemm, plan).Pays())) {
    return std::nullopt;
  }
  if (CanTile(dispatch.kernel, gemm.Transposed()) && choices.Either(false))
    gemm = gemm.Transposed();
  return TileScheduler(target, dispatch, gemm, plan).Choose(choices);
}

}  // namespace subjit::cpu
