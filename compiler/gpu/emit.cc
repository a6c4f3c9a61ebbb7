// A translation unit: the prelude, and an entry point around each kernel's body.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "compiler/gpu/backend.h"
#include "compiler/gpu/kernel_writer.h"
#include "compiler/gpu/prelude.h"

namespace subjit::gpu {
namespace {

std::string Signature(const kernel::Scheduled<Schedule>& scheduled) {
  std::vector<std::string> parameters;
  for (const kernel::Buffer& buffer : scheduled.kernel.buffers) {
    parameters.push_back(absl::StrCat(buffer.written ? "" : "const ", StorageType(buffer.dtype),
                                      "* __restrict__ b", parameters.size()));
  }
  for (int slot = 0; slot < scheduled.parameter_count; ++slot) {
    parameters.push_back(absl::StrCat("i64 p", slot));
  }
  return absl::StrJoin(parameters, ", ");
}

void EmitKernel(const NamedKernel& named, std::string& out) {
  const Schedule& schedule = named.kernel->schedule;
  KernelWriter writer(*named.kernel, out);
  writer.Line("\n// ", Name(named.kernel->kernel.kind), ": ", ToString(schedule));
  writer.Open("extern \"C\" __global__ void __launch_bounds__(", schedule.threads, ") ",
              named.symbol, "(", Signature(*named.kernel), ")");
  // Signed offsets let the compiler fold constants into addresses. Wide ones gain nothing from
  // that, and as values they may wrap.
  if (schedule.wide) {
    writer.Line("using Count = u64; using Offset = u64;");
    writer.Open("for (Count block = blockIdx.x; block < (Count)", Int64(schedule.blocks),
                "; block += ", kMaxGrid, ")");
  } else {
    writer.Line("using Count = u32; using Offset = i32;");
    writer.Line("const Count block = blockIdx.x;");
  }
  std::visit([&](const auto& layout) { EmitBody(writer, layout); }, schedule.layout);
  if (schedule.wide) writer.Close();
  writer.Close();
}

}  // namespace

std::string EmitSource(const Target& target, std::span<const NamedKernel> kernels) {
  std::string source = "namespace subjit {\n" + Prelude(target);
  if (std::ranges::any_of(kernels, [](const NamedKernel& named) {
        return std::holds_alternative<Tiling>(named.kernel->schedule.layout);
      })) {
    source += TilePrelude();
  }
  for (const NamedKernel& named : kernels) EmitKernel(named, source);
  return source + "\n}  // namespace subjit\n";
}

}  // namespace subjit::gpu
