// The body of a kernel, for each kind of schedule.

#ifndef SUBJIT_COMPILER_CPU_EMIT_EMITTERS_H_
#define SUBJIT_COMPILER_CPU_EMIT_EMITTERS_H_

#include "compiler/cpu/emit/code.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/kernel/kernel.h"

namespace subjit::cpu {

void EmitBody(Code& code, const kernel::Kernel& kernel, const LoopSchedule& schedule);
void EmitBody(Code& code, const kernel::Kernel& kernel, const TileSchedule& schedule);
void EmitBody(Code& code, const kernel::Kernel& kernel, const AttentionTiles& schedule);
void EmitBody(Code& code, const kernel::Kernel& kernel, const AttentionRows& schedule);
void EmitBody(Code& code, const kernel::Kernel& kernel, const RadixSort& schedule);

}  // namespace subjit::cpu

#endif  // SUBJIT_COMPILER_CPU_EMIT_EMITTERS_H_
