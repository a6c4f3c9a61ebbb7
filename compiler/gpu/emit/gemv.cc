// GEMVs. A block starts to load its part of the matrix, waits for the kernel before, runs the
// producer if there is one, multiplies, and gives each result to one thread for the epilogue.

#include "compiler/gpu/schedule/gemv.h"

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/gpu/emit/kernel_writer.h"
#include "compiler/gpu/emit/node_emitter.h"
#include "compiler/gpu/schedule/contraction.h"

namespace subjit::gpu {

using kernel::Kernel;
using kernel::NodeId;
using kernel::Op;

namespace {

constexpr int kSmallestWave = 32;

int SumsOfThread(const Kernel& kernel, const Gemv& gemv) {
  return static_cast<int>(Dots(kernel).size()) * gemv.rows * gemv.column_lanes();
}

// The 4-byte words that TeamSums needs.
int ExchangeSize(const Kernel& kernel, const Gemv& gemv, int threads) {
  const int teams = threads / gemv.team;
  const int waves = gemv.along_k ? std::max(gemv.team / kSmallestWave, 1)
                                 : std::min(gemv.team, threads / kSmallestWave);
  return waves * teams * SumsOfThread(kernel, gemv);
}

class GemvEmitter {
 public:
  GemvEmitter(KernelWriter& writer, const Gemvs& all, const Gemv& gemv)
      : writer_(writer),
        kernel_(writer.kernel()),
        all_(all),
        gemv_(gemv),
        parts_(ContractionOf(kernel_)),
        dots_(Dots(kernel_)),
        type_(ValueType(kernel_[parts_.dot].dtype)),
        teams_(writer.schedule().threads / gemv.team),
        vector_axis_(gemv.along_k ? parts_.k.last() : parts_.n.last()),
        steps_(PointCount(kernel_, parts_.k).value() / depth_lanes()),
        held_(MatrixLoads(kernel_)),
        epilogue_(writer, {}) {
    std::erase_if(held_, [&](NodeId id) {
      return gemv.lanes > 1 && !IsVector(kernel_, writer.analysis(), id, vector_axis_, gemv.lanes);
    });
  }

  void Emit() {
    PlaceThread();
    EmitFetch();
    const bool is_early =
        std::ranges::all_of(held_, [&](NodeId id) { return all_.IsReadOnly(kernel_[id].buffer); });
    if (is_early) writer_.Line("Fetch(member);");
    EmitProducer();
    if (!is_early) writer_.Line("Fetch(member);");
    StartEpilogue();
    EmitSums();
    FinishEpilogue();
  }

 private:
  int depth_lanes() const { return gemv_.along_k ? gemv_.lanes : 1; }
  int width() const { return teams_ * gemv_.column_lanes(); }

  // Teams past the last column or row repeat it without effect, since all must reach each barrier.
  void PlaceThread() {
    const int stride = gemv_.along_k ? gemv_.team : teams_;
    writer_.PlaceTile(parts_.batch, parts_.m, parts_.n, gemv_.rows, width());
    writer_.Line("const u32 member = threadIdx.x ", gemv_.along_k ? "% " : "/ ", stride,
                 ", team = threadIdx.x ", gemv_.along_k ? "/ " : "% ", stride, ";");
    writer_.Line("const Count column = Min<Count>(left + team * ", gemv_.column_lanes(),
                 ", columns - ", gemv_.column_lanes(), ");");
  }

  // Opens the loop over the vectors in flight, which start at step `first` along k.
  void OpenVectors() {
    writer_.Line("#pragma unroll");
    writer_.Open("for (int u = 0; u < ", gemv_.unroll, "; ++u)");
    writer_.Line("const Count step = first + u * ", gemv_.team, ";");
    writer_.Unflatten("column", parts_.n);
    writer_.Unflatten(IsRagged() ? absl::StrCat("Min<Count>(step, ", steps_ - 1, ")") : "step",
                      parts_.k, depth_lanes());
  }

  bool IsRagged() const { return steps_ % (gemv_.team * gemv_.unroll) != 0; }

  void EmitFetch() {
    for (const NodeId id : held_) {
      writer_.Line("HeldLoad<", StorageType(kernel_[id].dtype), ", ", gemv_.lanes, "> held", id,
                   "[", gemv_.unroll, "];");
    }
    writer_.Open("const auto Fetch = [&](Count first)");
    OpenVectors();
    for (const NodeId id : held_) {
      writer_.Line(
          "held", id, "[u].Fetch<", all_.streaming ? "true" : "false", ">(&b", kernel_[id].buffer,
          "[", writer_.Affine(kernel_[id].index, [](int axis) { return absl::StrCat("i", axis); }),
          "]);");
    }
    writer_.Close();
    writer_.Close(";");
  }

  // It waits for the kernel before.
  void EmitProducer() {
    if (!all_.producer) return writer_.Line("GridDependencyWait();");
    KernelWriter producer(writer_.parts().back(), writer_);
    producer.Line("#pragma unroll 4");
    producer.Open("for (Count block = 0; block < ", all_.producer->steps, "; ++block)");
    EmitProducerBody(producer, all_);
    producer.Close();
    producer.Line("__syncthreads();");
  }

  // What needs no sum is loaded while the matrix is on its way.
  void StartEpilogue() {
    writer_.Line("const u32 own_row = Min<u32>(threadIdx.x / ", width(), ", ", gemv_.rows - 1,
                 "), own_column = threadIdx.x % ", width(), ";");
    writer_.Unflatten("Min<Count>(top + own_row, rows - 1)", parts_.m);
    writer_.Unflatten("Min<Count>(left + own_column, columns - 1)", parts_.n);
    for (const kernel::Stage& stage : writer_.analysis().stages()) {
      std::vector<NodeId> loads = writer_.analysis().Needs(stage.once);
      std::erase_if(loads, [&](NodeId id) {
        return kernel_[id].op != Op::kLoad || !kernel::Inputs(kernel_[id]).empty();
      });
      epilogue_.Emit(loads);
    }
  }

  void EmitSums() {
    writer_.Line("TeamSums<", type_, ", ", teams_, ", ", gemv_.team, ", ",
                 gemv_.along_k ? 1 : teams_, ", ", SumsOfThread(kernel_, gemv_), "> sums;");
    const int trip = gemv_.team * gemv_.unroll;
    writer_.Line("#pragma unroll 1");
    writer_.Open("for (Count start = 0; start < ", steps_, "; start += ", trip, ")");
    writer_.Line("const Count first = start + member;");
    OpenVectors();
    EmitTerms();
    writer_.Close();
    if (trip < steps_)
      writer_.Line("if (start + ", trip, " < ", steps_, ") Fetch(first + ", trip, ");");
    writer_.Close();
    writer_.Line("sums.Publish((", type_, "*)partial_sums, team, member);");
  }

  void EmitTerms() {
    NodeEmitter nodes(writer_, {parts_.m.set(), gemv_.rows, vector_axis_, gemv_.lanes});
    for (int row = 0; row < gemv_.rows; ++row) {
      writer_.Unflatten(absl::StrCat("Min<Count>(top + ", row, ", rows - 1)"), parts_.m, 1,
                        absl::StrCat("_", row));
    }
    for (const NodeId id : held_) {
      nodes.SetInScope(id, true);
      for (int lane = 0; lane < gemv_.lanes; ++lane) {
        writer_.Line("const ", ValueType(kernel_[id].dtype), " ", nodes.Value(id, 0, lane),
                     " = Unpack(held", id, "[u].Lane(", lane, "));");
      }
    }
    nodes.Emit(writer_.analysis().Needs(dots_));
    writer_.Open("if (", IsRagged() ? absl::StrCat("step < ", steps_) : "true", ")");
    for (int i = 0; i < std::ssize(dots_) * gemv_.rows; ++i) {
      const auto& operands = kernel_[dots_[i / gemv_.rows]].operands;
      for (int lane = 0; lane < gemv_.lanes; ++lane) {
        const std::string sum =
            absl::StrCat("sums.own[", gemv_.along_k ? i : i * gemv_.lanes + lane, "]");
        writer_.Line(sum, " = MulAdd((", type_, ")", nodes.Value(operands[0], i % gemv_.rows, lane),
                     ", (", type_, ")", nodes.Value(operands[1], 0, lane), ", ", sum, ");");
      }
    }
    writer_.Close();
  }

  void FinishEpilogue() {
    const int lanes = gemv_.column_lanes();
    writer_.Open("if (threadIdx.x < ", gemv_.rows * width(),
                 " && top + own_row < rows && left + own_column < columns)");
    for (int i = 0; i < std::ssize(dots_); ++i) {
      writer_.Line("const ", type_, " ", epilogue_.Value(dots_[i], 0, 0), " = sums.Total((", type_,
                   "*)partial_sums, own_column / ", lanes, ", (", i * gemv_.rows, " + own_row) * ",
                   lanes, " + own_column % ", lanes, ");");
    }
    for (const kernel::Stage& stage : writer_.analysis().stages())
      epilogue_.Emit(writer_.analysis().Needs(stage.once));
    writer_.Close();
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  const Gemvs& all_;
  const Gemv& gemv_;
  const Contraction parts_;
  const std::vector<NodeId> dots_;
  const std::string type_;  // Of the sums.
  const int teams_;         // Per block.
  const int vector_axis_;
  const int64_t steps_;       // Along k, each of one load.
  std::vector<NodeId> held_;  // Loads that wait in registers.
  NodeEmitter epilogue_;
};

}  // namespace

void EmitBody(KernelWriter& writer, const Gemvs& gemvs) {
  Dims blocks;
  int words = 0;
  for (size_t i = 0; i < gemvs.products.size(); ++i) {
    blocks.push_back(gemvs.products[i].blocks);
    words = std::max(words,
                     ExchangeSize(writer.member(i), gemvs.products[i], writer.schedule().threads));
  }
  writer.Line("__shared__ u32 partial_sums[", words, "];");
  writer.Open();
  if (const auto& producer = gemvs.producer) {
    writer.Line("__shared__ Vector<u32, 4> produced[",
                CeilDiv(producer->elements * SizeOf(writer.kernel().buffers[producer->slot].dtype),
                        kGpuVectorBytes)
                    .value(),
                "];");
    writer.Line("auto* const b", producer->slot, " = (",
                StorageType(writer.kernel().buffers[producer->slot].dtype), "*)produced;");
    writer.Line("const bool is_first = block == 0;");
  }
  writer.ShareGrid(blocks, [&](KernelWriter& member, size_t i) {
    GemvEmitter(member, gemvs, gemvs.products[i]).Emit();
  });
  writer.Close();
}

}  // namespace subjit::gpu
