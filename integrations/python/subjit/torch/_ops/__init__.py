"""The table of ATen ops that subjit compiles. Each module adds one family to it."""

from subjit.torch._ops import attention, elementwise, indexing, layers, movement, reductions  # noqa: F401
from subjit.torch._ops.table import TABLE, is_random

__all__ = ["TABLE", "is_random"]
