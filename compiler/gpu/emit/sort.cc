// A sort kernel: the functions that make and store its keys, and a call of device/sort.h.

#include "compiler/gpu/emit/kernel_writer.h"
#include "compiler/gpu/emit/node_emitter.h"

namespace subjit::gpu {

void EmitBody(KernelWriter& writer, const MergeSort& sort) {
  const kernel::Kernel& kernel = writer.kernel();
  const kernel::NodeId id = FindSort(kernel);
  const kernel::NodeId store = kernel.size() - 1;
  const kernel::Node& node = kernel[id];
  const std::string key = ValueType(node.dtype);
  const int threads = writer.schedule().threads;
  const int tile = threads * sort.each;
  writer.Line("const Count length = ", writer.Count(InnerAxes(kernel)), ", tiles = (length - 1) / ",
              tile, " + 1;");
  writer.Line("const Offset i0 = (Offset)(block / tiles);");

  NodeEmitter before(writer, {});
  writer.Open("const auto read = [&](Offset i1)");
  before.Emit(writer.analysis().Needs(node.operands));
  writer.Line("return ", before.Value(node.operands[0], 0, 0), ";");
  writer.Close(";");

  NodeEmitter after(writer, {});
  writer.Open("const auto write = [&](Offset i1, ", key, " ", after.Value(id, 0, 0), ")");
  after.Emit(writer.analysis().Needs({&store, 1}, {&id, 1}));
  writer.Close(";");

  writer.Line("__shared__ ", key, " keys[", tile, "];");
  writer.Line("const SortTile<", key, ", Count, ", threads, ", ", sort.each,
              "> tile = {keys, block % tiles * ", tile, ", length};");
  if (node.op == kernel::Op::kSort) return writer.Line("tile.Sort(read, write);");
  writer.Line("__shared__ Count cuts[2];");
  writer.Line("tile.Merge((Count)", Int64(node.bits), ", cuts, read, write);");
}

}  // namespace subjit::gpu
