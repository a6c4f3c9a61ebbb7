#include "compiler/ops/native/mark_ops.h"

namespace subjit::ops {
namespace {

constexpr Inputs AllButFirst() {
  Inputs inputs;
  for (size_t i = 1; i < Inputs::kLimit; ++i) inputs.insert(i);
  return inputs;
}

// As a view, a Whole goes into the launch that reads it.
constexpr OpInfo kOps[] = {
    {"subjit.Gradient",
     {1, 1},
     {1, kAnyNumber},
     kStorable,
     nullptr,
     {.max_outputs = kAnyNumber, .has_loop = true, .is_mark = true}},
    {"subjit.Part", {1, 1}, {1, 1}, kStorable, nullptr, {.has_loop = true, .is_mark = true}},
    {"subjit.Variable",
     {1, 1},
     {1, Inputs::kLimit},
     kStorable,
     nullptr,
     {.shape_only = AllButFirst(), .has_loop = true, .is_mark = true}},
    {"subjit.Whole",
     {1, 1},
     {2, 2},
     kStorable,
     nullptr,
     {.known = Inputs(1), .is_view = true, .is_mark = true}},
};

}  // namespace

std::span<const OpInfo> MarkOps() { return kOps; }

}  // namespace subjit::ops
