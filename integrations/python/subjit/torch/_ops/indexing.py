"""Reads and writes at positions that tensors give."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.table import lowers
from subjit.torch._sizes import Shape, Size

_UINT64 = 13  # ONNX's number for it.


def not_wrapping(index: Value) -> Value:
    """ONNX counts a negative index from the end, where these ops must refuse it. subjit takes an
    unsigned one as it is, and an error shows its bits as an int64."""
    inputs = [index.to(torch.int64)]
    return index.builder.add_node("BitCast", inputs, [torch.uint64], {"to": _UINT64})[0]


def as_vector(x: Value) -> Value:
    return replace(x.reshape([1]), shape=(1,)) if x.rank == 0 else x


def check_not_scalar(*shapes: Shape) -> None:
    if any(not shape or 0 in shape for shape in shapes):
        raise UnsupportedError("it indexes a scalar or an empty tensor")


@lowers("embedding")
def embedding(b: Builder, weight: Value, index: Value, *_: object) -> Value:
    return weight.apply("Gather", not_wrapping(index))


@lowers("index_select")
def index_select(b: Builder, x: Value, dim: int, index: Value) -> Value:
    x = as_vector(x)
    check_not_scalar(x.shape)
    return x.apply("Gather", not_wrapping(index), axis=dim).reshape(b.shape)


@lowers("gather")
def gather(b: Builder, x: Value, dim: int, index: Value, **_: object) -> Value:
    if 0 in b.shape:
        return b.cast(0, b.dtype).expand(b.shape)
    x, index = as_vector(x), as_vector(index)
    check_not_scalar(x.shape)
    return x.apply("GatherElements", not_wrapping(index), axis=dim).reshape(b.shape)


def scatter_updates(b: Builder, index: Value, source: Operand, dtype: torch.dtype) -> Value:
    """The source may be larger than the index, or a number."""
    check_not_scalar(index.shape)
    updates = b.cast(source, dtype)
    for axis, size in enumerate(index.shape if updates.rank > 0 else ()):
        updates = updates.slice(axis, 0, size)
    return updates.expand(index.shape)


def scatter(names: str, reduction: str) -> None:
    @lowers(names)
    def write(b: Builder, x: Value, dim: int, index: Value, source: Operand) -> Value:
        if 0 in index.shape:
            return x
        x, index = as_vector(x), as_vector(index)
        check_not_scalar(x.shape)
        updates = scatter_updates(b, index, source, x.dtype)
        x = x if reduction == "none" else x.widen()
        return x.apply(
            "ScatterElements",
            not_wrapping(index),
            updates.to(x.dtype),
            axis=dim,
            reduction=reduction,
        ).reshape(b.shape)


scatter("scatter.src scatter.value", "none")
scatter("scatter_add", "add")


class Indexing:
    """x[indices], with x's indexed axes first, and the indices' axes first in the result."""

    def __init__(self, x_shape: Shape, indices: Sequence[Value | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
            raise UnsupportedError("it is indexed by a mask")
        check_not_scalar(x_shape)
        others = [axis for axis in range(len(x_shape)) if axis not in given]
        self.x_axes = [*given, *others]

        rank = max(index.rank for index in given.values())
        shapes = [(1,) * (rank - index.rank) + index.shape for index in given.values()]
        shape = [next((s for s in sizes if s != 1), 1) for sizes in zip(*shapes, strict=True)]
        self.indices = [index.to(torch.int64).expand(shape) for index in given.values()]
        first, *rest = (index.reshape([*shape, 1]) for index in self.indices)
        self.coordinates = first.apply("Concat", *rest, axis=-1)
        self.shape: list[Size] = [*shape, *(x_shape[axis] for axis in others)]

        # PyTorch leaves the indices' axes in the place of the indexed ones, if those are adjacent.
        before = min(given) if max(given) - min(given) < len(given) else 0
        axes = list(range(len(self.shape)))
        self.result_axes = axes[rank : rank + before] + axes[:rank] + axes[rank + before :]


def inverse(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


@lowers("index.Tensor _unsafe_index.Tensor")
def index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    at = Indexing(x.shape, indices)
    return x.permute(at.x_axes).apply("GatherND", at.coordinates).permute(at.result_axes)


@lowers("index_put _unsafe_index_put")
def index_put(
    b: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool
) -> Value:
    at = Indexing(x.shape, indices)
    shape = [at.shape[axis] for axis in at.result_axes]
    updates = values.to(x.dtype).expand(shape).reshape(shape).permute(inverse(at.result_axes))
    x = x.widen() if accumulate else x
    written = x.permute(at.x_axes).apply(
        "ScatterND", at.coordinates, updates.to(x.dtype), reduction="add" if accumulate else "none"
    )
    return written.permute(inverse(at.x_axes))
