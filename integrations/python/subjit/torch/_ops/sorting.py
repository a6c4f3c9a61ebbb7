"""Sorts, selections and searches. The core's sort is stable, and NaN is its largest value."""

import math
from dataclasses import replace

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.elementwise import common_dtype
from subjit.torch._ops.indexing import as_vector
from subjit.torch._ops.table import lowers
from subjit.torch._sizes import Size


def _first(x: Value, count: Size, dim: int, descending: bool) -> list[Value]:
    """The values that a sort puts first, and their positions."""
    b, keys = x.builder, x.widen()
    inputs, dtypes = [keys, b.sizes([count])], [keys.dtype, torch.int64]
    return b.add_node("TopK", inputs, dtypes, {"axis": dim, "largest": descending})


@lowers("topk")
def topk(b: Builder, x: Value, count: Size, dim: int, largest: bool, _: bool) -> list[Value]:
    count = count if x.rank > 0 else 1
    return [y.reshape(b.shape) for y in _first(as_vector(x), count, dim, largest)]


@lowers("sort sort.stable")
def sort(b: Builder, x: Value, dim: int, descending: bool, **_: object) -> list[Value]:
    return topk(b, x, as_vector(x).shape[dim], dim, descending, True)


@lowers("kthvalue")
def kthvalue(b: Builder, x: Value, k: Size, dim: int, _: bool) -> list[Value]:
    return [y.slice(dim, k - 1, k).reshape(b.shape) for y in _first(as_vector(x), k, dim, False)]


def median(name: str, skips_nans: bool) -> None:
    @lowers(f"{name}.dim")
    def along(b: Builder, x: Value, dim: int, _: bool) -> list[Value]:
        x = as_vector(x)
        length = x.shape[dim]
        numbers = (~x.differs(x)).to(torch.int64).reduce("ReduceSum", [dim], keep=True)
        rank = (numbers.where(numbers > 0, length) - 1) / 2
        if not skips_nans:  # The first NaN follows the numbers.
            rank = numbers.where(numbers < length, rank)
        ordered = _first(x, length, dim, False)
        return [y.apply("GatherElements", rank, axis=dim).reshape(b.shape) for y in ordered]

    @lowers(name)
    def of_all(b: Builder, x: Value) -> Value:
        if 0 in x.shape:
            raise UnsupportedError("its tensor is empty")
        flat = (math.prod(x.shape),)
        value: Value = along(b, replace(x.reshape(flat), shape=flat), 0, False)[0]
        return value


median("median", False)
median("nanmedian", True)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    b: Builder,
    rows: Value,
    x: Operand,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
    **_: object,
) -> Value:
    """Bisects as PyTorch does, which decides the result where a row has NaN or is not sorted."""
    length = rows.shape[-1]
    if not isinstance(length, int) or sorter is not None:
        raise UnsupportedError("it has a sorter, or the length of its rows changes between calls")
    dtype = common_dtype(rows, x)
    x, keys = b.cast(x, dtype).widen(), rows.to(dtype).widen()
    start, end = (b.cast(bound, torch.int64).expand(b.shape) for bound in (0, length))
    for _step in range(length.bit_length()):
        middle = (start + end) / 2
        at = middle.combine("Min", length - 1)
        key = keys.apply("Gather" if rows.rank == 1 else "GatherElements", at, axis=-1)
        is_after = key > x if right or side == "right" else key.test("GreaterOrEqual", x)
        start = start.where(is_after, (middle + 1).apply("Min", end))
        end = middle.where(is_after, end)
    return start


lowers("bucketize.Tensor")(lambda b, x, rows, **settings: searchsorted(b, rows, x, **settings))
