"""Scatters that reduce, and those by masks and flat positions."""

import math
from dataclasses import replace

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.indexing import as_vector, check_not_scalar, not_wrapping, scatter_updates
from subjit.torch._ops.table import axis_of, lowers
from subjit.torch._sizes import Shape

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}
_REDUCTIONS |= {"add": "add", "multiply": "mul", "max": "max", "min": "min"}


def _identity(reduction: str, dtype: torch.dtype) -> float:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    if dtype.is_floating_point:
        return math.inf if reduction == "min" else -math.inf
    bound: int = torch.iinfo(dtype).max if reduction == "min" else torch.iinfo(dtype).min
    return bound


@lowers("scatter_reduce.two scatter.reduce scatter.value_reduce")
def scatter_reduce(
    b: Builder,
    x: Value,
    dim: int,
    index: Value,
    source: Operand,
    reduce: str,
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    x, index, reduction = as_vector(x), as_vector(index), _REDUCTIONS[reduce]
    check_not_scalar(x.shape)
    positions = not_wrapping(index)

    def scatter(into: Value, updates: Operand, reduction: str) -> Value:
        updates = scatter_updates(b, index, updates, into.dtype)
        return into.apply("ScatterElements", positions, updates, axis=dim, reduction=reduction)

    y = x.widen()
    if not include_self:
        y = scatter(y, _identity(reduction, y.dtype), "none")
    y = scatter(y, b.cast(source, x.dtype), reduction)
    if reduce == "mean":
        counts = scatter(b.cast(int(include_self), torch.int64).expand(x.shape), 1, "add")
        counts = counts.combine("Max", 1)
        if y.dtype.is_floating_point:
            y = y / counts
        else:
            y = y.to(torch.int64)
            y = y / counts - (y.apply("Mod", counts, fmod=1) < 0)
    return y.reshape(b.shape)


@lowers("index_reduce")
def index_reduce(
    b: Builder, x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    shape = as_vector(source).shape
    along = [size if axis == axis_of(dim, x.rank) else 1 for axis, size in enumerate(shape)]
    index = replace(index.reshape(along).expand(shape), shape=shape)
    return scatter_reduce(b, x, dim, index, source, reduce, include_self)


def _flat(x: Value) -> Value:
    return x.reshape([math.prod(x.shape)])


@lowers("take")
def take(b: Builder, x: Value, index: Value) -> Value:
    if 0 in x.shape:
        raise UnsupportedError("its tensor is empty")
    return _flat(x).apply("Gather", index)


@lowers("put")
def put(b: Builder, x: Value, index: Value, source: Value, accumulate: bool) -> Value:
    into = _flat(x).widen() if accumulate else _flat(x)
    updates, reduction = _flat(source).to(into.dtype), "add" if accumulate else "none"
    written = into.apply("ScatterElements", _flat(index), updates, reduction=reduction)
    return written.reshape(b.shape)


def _ranks(mask: Value, shape: Shape) -> tuple[Value, Value]:
    """The flat mask, and how many of its elements are set before each."""
    flat = mask.to(torch.bool).expand(shape).reshape([math.prod(shape)])
    axis = mask.builder.cast(0, torch.int64)
    return flat, flat.to(torch.int64).apply("CumSum", axis, exclusive=1)


@lowers("masked_scatter")
def masked_scatter(b: Builder, x: Value, mask: Value, source: Value) -> Value:
    """A source that is too short gives an index out of range."""
    if 0 in source.shape:
        raise UnsupportedError("its source is empty")
    flat, ranks = _ranks(mask, b.shape)
    taken = _flat(source).apply("Gather", ranks.where(flat, 0))
    return taken.reshape(b.shape).where(mask.to(torch.bool), x)


@lowers("masked_scatter_backward")
def masked_scatter_backward(b: Builder, dy: Value, mask: Value, _: object) -> Value:
    zero = b.cast(0, dy.dtype)
    source = replace(zero.expand(b.shape), shape=b.shape)
    return b.gradients(lambda source: masked_scatter(b, zero, mask, source), [source], dy)[0]
