// A translation unit: the device headers, and an entry point around each kernel's body.

#include "compiler/gpu/emit/source.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "compiler/embedded/embedded.h"
#include "compiler/gpu/emit/kernel_writer.h"
#include "compiler/gpu/schedule/contraction.h"

namespace subjit::gpu {
namespace {

// A compiler may move a load through a restricted pointer ahead of the wait for the kernel before.
// A map may run in place, and has its loads before its stores anyway.
std::string Signature(const Target& target, const kernel::Scheduled<Schedule>& scheduled) {
  const bool may_alias = target.dependent_launch || scheduled.kernel.kind == kernel::Kind::kMap ||
                         std::holds_alternative<SideBySide>(scheduled.schedule.strategy);
  const char* pointer = may_alias ? "* b" : "* __restrict__ b";
  std::vector<std::string> parameters;
  for (const kernel::Buffer& buffer : scheduled.kernel.buffers) {
    parameters.push_back(absl::StrCat(buffer.written ? "" : "const ", StorageType(buffer.dtype),
                                      pointer, parameters.size()));
  }
  for (int slot = 0; slot < scheduled.parameter_count; ++slot) {
    parameters.push_back(absl::StrCat("s64 p", slot));
  }
  return absl::StrJoin(parameters, ", ");
}

std::string Attributes(const Schedule& schedule) {
  if (schedule.shared_bytes == 0) return absl::StrCat("__launch_bounds__(", schedule.threads, ")");
  const auto* attention = std::get_if<Attention>(&schedule.strategy);
  const auto* tiling = std::get_if<MatrixTiling>(&schedule.strategy);
  const auto* packed = std::get_if<PackedTiling>(&schedule.strategy);
  const bool is_alone = attention != nullptr && attention->unit == Attention::Unit::kWgmma;
  // Registers must not be what keeps a second block off a multiprocessor.
  const int blocks = packed != nullptr                                            ? packed->resident
                     : schedule.shared_bytes <= kPortableSharedBytes && !is_alone ? 2
                                                                                  : 1;
  std::string text = absl::StrCat("__launch_bounds__(", schedule.threads, ", ", blocks, ")");
  const int split = tiling != nullptr ? tiling->split : packed != nullptr ? packed->split : 1;
  if (split > 1) absl::StrAppend(&text, " __cluster_dims__(", split, ", 1, 1)");
  return text;
}

// No kernel writes the counter, so it can be read before the wait for the kernel before.
void AdvanceRows(KernelWriter& writer, const Dims& advances) {
  if (advances.empty()) return;
  writer.Line("const s64 iteration = *b", advances.size(), ";");
  for (size_t slot = 0; slot < advances.size(); ++slot) {
    if (!advances[slot].Is(0))
      writer.Line("b", slot, " += iteration * ", Int64(advances[slot]), ";");
  }
}

void EmitKernel(const Target& target, const NamedKernel& named, std::string& out) {
  const Schedule& schedule = named.kernel->schedule;
  KernelWriter writer(*named.kernel, out);
  writer.Line("\n// ", Name(named.kernel->kernel.kind), ": ", ToString(schedule));
  writer.Open("extern \"C\" __global__ void ", Attributes(schedule), " ", named.symbol, "(",
              Signature(target, *named.kernel), ")");
  AdvanceRows(writer, named.kernel->advances);
  // These have work to do before they wait.
  if (!std::holds_alternative<MatrixTiling>(schedule.strategy) &&
      !std::holds_alternative<PackedTiling>(schedule.strategy) &&
      !std::holds_alternative<Gemvs>(schedule.strategy))
    writer.Line("GridDependencyWait();");
  // Signed offsets let the compiler fold constants into addresses. Wide ones gain nothing from
  // that, and as values they may wrap.
  writer.Line(schedule.wide ? "using Count = u64; using Offset = u64;"
                            : "using Count = u32; using Offset = s32;");
  const bool loops_by_itself = std::holds_alternative<Attention>(schedule.strategy);
  const bool loops = schedule.wide && !loops_by_itself;
  if (loops) {
    writer.Open("for (Count block = blockIdx.x; block < (Count)", Int64(schedule.blocks),
                "; block += ", kMaxGrid, ")");
  } else if (!loops_by_itself) {
    writer.Line("const Count block = blockIdx.x;");
  }
  std::visit([&](const auto& strategy) { EmitBody(writer, strategy); }, schedule.strategy);
  if (loops) {
    writer.Line("__syncthreads();");  // The next block of work reuses shared memory.
    writer.Close();
  }
  writer.Close();
}

template <typename Strategy>
bool HasStrategy(std::span<const NamedKernel> kernels) {
  return std::ranges::any_of(kernels, [](const NamedKernel& named) {
    return std::holds_alternative<Strategy>(named.kernel->schedule.strategy);
  });
}

bool HasByteProducts(std::span<const NamedKernel> kernels) {
  return std::ranges::any_of(kernels, [](const NamedKernel& named) {
    return std::holds_alternative<MatrixTiling>(named.kernel->schedule.strategy) &&
           MultipliesBytes(named.kernel->kernel);
  });
}

bool ChecksIndices(std::span<const NamedKernel> kernels) {
  const auto checks = [](const kernel::Kernel& kernel) {
    return std::ranges::count(kernel.nodes, kernel::Op::kFault, &kernel::Node::op) > 0;
  };
  return std::ranges::any_of(kernels, [&](const NamedKernel& named) {
    return checks(named.kernel->kernel) || std::ranges::any_of(named.kernel->parts, checks);
  });
}

// In their order.
std::vector<const char*> HeadersOf(const Target& target, std::span<const NamedKernel> kernels) {
  const bool is_cuda = target.platform == Platform::kCuda;
  std::vector<const char*> names = {"types", is_cuda ? "ptx" : "amdgcn", "functions", "memory",
                                    "reduce"};
  const auto include = [&](bool is_needed, std::initializer_list<const char*> more) {
    if (is_needed) names.insert(names.end(), more);
  };
  const bool has_wgmma = target.matrix == MatrixInstruction::kWgmma;
  const bool attends = HasStrategy<Attention>(kernels);
  const bool attends_on_units = attends && target.matrix != MatrixInstruction::kNone;
  const bool is_packed = HasStrategy<PackedTiling>(kernels);
  include(HasStrategy<MergeSort>(kernels), {"sort"});
  include(ChecksIndices(kernels), {"fault"});
  include(HasStrategy<Gemvs>(kernels), {"gemv"});
  include(HasStrategy<Tiling>(kernels), {"tile"});
  include(HasStrategy<MatrixTiling>(kernels) || is_packed || attends_on_units ||
              HasStrategy<Probe>(kernels),
          {"matrix_unit", is_cuda ? "panel" : "staged_panel",
           is_cuda                 ? "mma"
           : IsMfma(target.matrix) ? "mfma"
                                   : "wmma",
           has_wgmma ? "wgmma" : "wave_product", "matrix_tile"});
  include(HasStrategy<Probe>(kernels), {"probe"});
  include(has_wgmma && HasByteProducts(kernels), {"wgmma_bytes"});
  include(has_wgmma && is_packed, {"wgmma_packed"});
  include(is_packed, {"unpack", "packed_tile"});
  include(attends, {"attention", "attention_lanes"});
  include(attends_on_units, {"attention_matrix"});
  include(attends_on_units && is_cuda, {"attention_lines", "attention_mma"});
  include(attends_on_units && !is_cuda, {"attention_staged"});
  include(attends && has_wgmma, {"mbarrier", "attention_wgmma"});
  return names;
}

// Of CDNA or of RDNA.
int GenerationOf(MatrixInstruction matrix) {
  return matrix == MatrixInstruction::kMfma2 ? 2 : matrix == MatrixInstruction::kWmma4 ? 4 : 3;
}

}  // namespace

std::string EmitSource(const Target& target, std::span<const NamedKernel> kernels) {
  std::string source =
      absl::StrCat("#define SUBJIT_WAVE_SIZE ", target.wave_size, "\n#define SUBJIT_CAPABILITY ",
                   target.compute_capability, "\n");
  if (target.platform == Platform::kHip && target.matrix != MatrixInstruction::kNone)
    absl::StrAppend(&source, "#define SUBJIT_GENERATION ", GenerationOf(target.matrix), "\n");
  for (const char* name : HeadersOf(target, kernels))
    source += DeviceHeader(absl::StrCat("gpu/device/", name, ".h"));
  source += "\nnamespace subjit {\n";
  for (const NamedKernel& named : kernels) EmitKernel(target, named, source);
  return source + "\n}  // namespace subjit\n";
}

}  // namespace subjit::gpu
