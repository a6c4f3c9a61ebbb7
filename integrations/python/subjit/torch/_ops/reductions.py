"""Reductions, softmax and running sums and products."""

import math
from collections.abc import Sequence

import torch

from subjit.torch._builder import Builder, Operand, Value
from subjit.torch._ops.indexing import as_vector
from subjit.torch._ops.table import axis_of, lowers

Dims = Sequence[int] | int | None


def _axes(x: Value, dims: Dims) -> list[int]:
    """No dims stand for all."""
    dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [axis_of(dim, x.rank) for dim in dims] if x.rank > 0 else []


def reduction(names: str, op: str) -> None:
    @lowers(names)
    def reduce(b: Builder, x: Value, dims: Dims = None, keep: bool = False, **_: object) -> Value:
        return x.to(b.dtype).widen().reduce(op, _axes(x, dims), keep)


reduction("sum sum.dim_IntList", "ReduceSum")
reduction("mean mean.dim", "ReduceMean")
reduction("prod prod.dim_int", "ReduceProd")
reduction("max amax", "ReduceMax")
reduction("min amin", "ReduceMin")


@lowers("any any.dim any.dims")
def any_(b: Builder, x: Value, dims: Dims = None, keep: bool = False) -> Value:
    return x.to(torch.bool).reduce("ReduceMax", [] if dims == [] else _axes(x, dims), keep)


def extremum(name: str) -> None:
    @lowers(f"arg{name}")
    def position(b: Builder, x: Value, dim: int | None, _: bool) -> Value:
        x = x.reshape([math.prod(x.shape)]) if dim is None else as_vector(x)
        op = f"Arg{name.capitalize()}"
        return b.add_node(op, [x.widen()], [torch.int64], {"axis": dim or 0})[0].reshape(b.shape)

    @lowers(f"{name}.dim")
    def both(b: Builder, x: Value, dim: int, keep: bool) -> tuple[Value, Value]:
        values = x.widen().reduce(f"Reduce{name.capitalize()}", _axes(x, dim), keep)
        return values, position(b, x, dim, keep)


extremum("max")
extremum("min")


@lowers("var_mean.correction")
def var_mean(
    b: Builder, x: Value, dims: Dims, correction: Operand | None, keepdim: bool
) -> tuple[Value, Value]:
    axes = _axes(x, dims)
    count = math.prod(x.shape[axis] for axis in axes)
    x = x.widen()
    mean = x.reduce("ReduceMean", axes, keep=True)
    deviation = x - mean
    freedom = (b.cast(count, x.dtype) - (1 if correction is None else correction)).combine("Max", 0)
    squares = (deviation * deviation).reduce("ReduceSum", axes, keepdim)
    return squares / freedom, mean.reshape(b.shape)


lowers("var.correction")(lambda *args, **kwargs: var_mean(*args, **kwargs)[0])


@lowers("_softmax")
def softmax(b: Builder, x: Value, dim: int, _: bool) -> Value:
    return as_vector(x).widen().apply("Softmax", axis=dim).reshape(b.shape)


@lowers("cumsum")
def cumsum(b: Builder, x: Value, dim: int, **_: object) -> Value:
    terms = as_vector(x).to(b.dtype).widen()
    return terms.apply("CumSum", b.cast(dim, torch.int64)).reshape(b.shape)


@lowers("cumprod")
def cumprod(b: Builder, x: Value, dim: int, **_: object) -> Value:
    """On a CPU, PyTorch keeps a product of float32 in float64, so it may come back into range."""
    factors = as_vector(x).to(b.dtype)
    factors = (
        factors.to(torch.float64) if b.is_cpu and b.dtype == torch.float32 else factors.widen()
    )
    return factors.apply("CumProd", b.cast(dim, torch.int64)).reshape(b.shape)
