"""Writes into a part of an input, as one scatter, which touches nothing else when run in place.

The table's rows for these ops suit a result in new memory: a slice_scatter there is a Concat, which
fuses with its readers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from subjit.torch._builder import Operand, UnsupportedError, Value
from subjit.torch._ops.indexing import Indexing, check_not_scalar, not_wrapping, scatter_updates
from subjit.torch._ops.movement import slice_
from subjit.torch._ops.table import axis_of
from subjit.torch._sizes import Shape, Size

aten = torch.ops.aten

VIEW_WRITTEN_BY = {
    aten.select_scatter.default: aten.select.int,
    aten.slice_scatter.default: aten.slice.Tensor,
}

# A start that is data needs no new program when it changes, but its positions are written in turn.
_MAX_POSITIONS_AS_DATA = 64


@dataclass(frozen=True)
class _Axis:
    """Of a view."""

    source: int  # The axis of the whole tensor that it runs along.
    size: Size
    positions: Value | None = None  # On that axis. None stands for all.


class Region:
    """A view of `whole`. It narrows as select and slice do, and then takes one write.

    The write comes in a launch after the host node that makes `gate`, a tensor of one element. So
    do its coordinates, which an earlier launch would have to store.
    """

    def __init__(self, whole: Value, gate: Value | None) -> None:
        check_not_scalar(whole.shape)
        self._whole, self._builder = whole, whole.builder
        self._one = self._builder.one_after(gate) if gate else self._builder.sizes([1])
        self._axes = [_Axis(axis, size) for axis, size in enumerate(whole.shape)]
        self._coordinates: dict[int, Value] = {}  # Per axis of `whole`, to broadcast to the update.

    def narrow(self, op: Any, shape: Shape, dim: int, *place: Size) -> None:
        """To the view of that shape which `op` writes, a key of VIEW_WRITTEN_BY."""
        b, dim = self._builder, axis_of(dim, len(self._axes))
        if op is aten.select_scatter.default:
            if len(shape) != len(self._axes) - 1:
                raise UnsupportedError("it broadcasts what it writes")
            self._pick(self._axes.pop(dim), b.cast(place[0], torch.int64))
            return
        (start, end, step), axis, size = place, self._axes[dim], shape[dim]
        if size == axis.size:
            return
        is_short = isinstance(size, int) and size <= _MAX_POSITIONS_AS_DATA
        if is_short and not isinstance(start, int | None):
            first = b.cast(start, torch.int64)
            first = (first + axis.size).combine("Max", 0).where(first < 0, first)
            positions = _look_up(axis, self._iota(size) * step + first)
        else:
            positions = slice_(b, self._positions(axis), 0, start, end, step)
        self._axes[dim] = _Axis(axis.source, size, positions)

    def fill(self, piece: Value) -> Value:
        self._run_along(self._axes, range(piece.rank), piece.shape)
        return self._write(piece, piece.shape, "none")

    def index_put(self, indices: Sequence[Value | None], values: Value, accumulate: bool) -> Value:
        at = Indexing(tuple(axis.size for axis in self._axes), indices)
        indexed, others = at.x_axes[: len(at.indices)], at.x_axes[len(at.indices) :]
        shape = [at.shape[axis] for axis in at.result_axes]
        index_rank = len(shape) - len(others)
        along = [at.shape[axis] if axis < index_rank else 1 for axis in at.result_axes]
        for axis, index in zip(indexed, at.indices, strict=True):
            self._pick(self._axes[axis], index.reshape(along))
        places = [at.result_axes.index(axis) for axis in range(index_rank, len(shape))]
        self._run_along([self._axes[axis] for axis in others], places, shape)
        return self._write(
            values.expand(shape).reshape(shape), shape, "add" if accumulate else "none"
        )

    def scatter(self, dim: int, index: Value, source: Operand, reduction: str = "none") -> Value:
        updates = scatter_updates(self._builder, index, source, self._whole.dtype)
        for selected, at in self._coordinates.items():  # Only these may count from the end.
            self._coordinates[selected] = (at + self._whole.shape[selected]).where(at < 0, at)
        for place, (axis, size) in enumerate(zip(self._axes, index.shape, strict=True)):
            if place == axis_of(dim, index.rank):
                self._pick(axis, not_wrapping(index) if axis.positions else index.to(torch.int64))
            else:
                cut = _Axis(axis.source, size, self._positions(axis).slice(0, 0, size))
                self._run_along([cut], [place], index.shape)
        return self._write(updates, index.shape, reduction, wraps=False)

    def _positions(self, axis: _Axis) -> Value:
        return axis.positions or self._iota(axis.size)

    def _iota(self, count: Size) -> Value:
        start, end = (self._builder.cast(size, torch.int64) for size in (0, count))
        return start.apply("Range", end, self._one.reshape([]))

    def _pick(self, axis: _Axis, index: Value) -> None:
        self._coordinates[axis.source] = _look_up(axis, index)

    def _run_along(
        self, axes: Sequence[_Axis], places: Sequence[int], shape: Sequence[Size]
    ) -> None:
        """Each of `axes` is the update's axis at its place."""
        for axis, place in zip(axes, places, strict=True):
            along = [size if i == place else 1 for i, size in enumerate(shape)]
            self._coordinates[axis.source] = self._positions(axis).reshape(along)

    def _write(
        self, updates: Value, shape: Sequence[Size], reduction: str, wraps: bool = True
    ) -> Value:
        first, *rest = (
            self._coordinates[axis].apply("Expand", self._one).expand(shape).reshape([*shape, 1])
            for axis in range(self._whole.rank)
        )
        coordinates = first.apply("Concat", *rest, axis=-1)
        whole = self._whole if reduction == "none" else self._whole.widen()
        return whole.apply(
            "ScatterND",
            coordinates if wraps else not_wrapping(coordinates),
            updates.to(self._whole.dtype).to(whole.dtype),
            reduction=reduction,
        )


def _look_up(axis: _Axis, index: Value) -> Value:
    return axis.positions.apply("Gather", index) if axis.positions else index


# Each takes a region, and then the op's arguments but the first.
INDEXED_WRITES: dict[Any, Any] = {
    aten.index_put.default: Region.index_put,
    aten._unsafe_index_put.default: Region.index_put,
    aten.scatter.src: Region.scatter,
    aten.scatter.value: Region.scatter,
    aten.scatter_add.default: lambda region, *arguments: region.scatter(*arguments, "add"),
}
