"""Attention, in the form that the compiler turns into kernels with memory linear in the length.

While AOTAutograd traces, a call is one node and its gradient another (`capture`, `sdpa`), so that
nothing from inside them is saved. After that, `inline` puts `formulas` in their place.
"""

from subjit.torch._attention.capture import capturing, fused_op_rules
from subjit.torch._attention.inline import inline_attention, plan_saving

__all__ = ["capturing", "fused_op_rules", "inline_attention", "plan_saving"]
