"""Views, and the copies that rearrange or join tensors."""

import itertools
from collections.abc import Sequence

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.indexing import inverse
from subjit.torch._ops.table import axis_of, lowers
from subjit.torch._sizes import Size

_END = 2**63 - 1

lowers("alias detach")(lambda b, x: x)
lowers("expand")(lambda b, x, *_, **__: x.expand(b.shape))


@lowers("view squeeze squeeze.dim squeeze.dims unsqueeze")
def reshape(b: Builder, x: Value, *_: object) -> Value:
    return x.reshape(b.shape)


@lowers("permute")
def permute(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([axis_of(dim, x.rank) for dim in dims])


@lowers("slice.Tensor")
def slice_(b: Builder, x: Value, dim: int, start: Size, end: Size, step: Size) -> Value:
    return x.slice(dim, 0 if start is None else start, _END if end is None else end, step)


def _from_front(index: Size, size: Size) -> Size:
    if isinstance(index, int):
        return index + size if index < 0 else index
    if not index.is_nonnegative:
        return index % size
    return index


@lowers("select.int")
def select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    start = _from_front(index, x.shape[dim])
    return x.slice(dim, start, start + 1).reshape(b.shape)


@lowers("split_with_sizes")
def split(b: Builder, x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x.slice(dim, start, end) for start, end in bounds]


@lowers("diagonal")
def diagonal(b: Builder, x: Value, offset: Size, dim1: int, dim2: int) -> Value:
    axes = [axis_of(dim1, x.rank), axis_of(dim2, x.rank)]
    if 0 in b.shape:
        return b.cast(0, b.dtype).expand(b.shape)
    square = x.permute([*(axis for axis in range(x.rank) if axis not in axes), *axes]).widen()
    for axis, start in (-2, (abs(offset) - offset) // 2), (-1, (abs(offset) + offset) // 2):
        square = square.slice(axis, start, start + b.shape[-1])
    return square.apply("Einsum", equation="...ii->...i")


@lowers("diagonal_scatter")
def diagonal_scatter(b: Builder, x: Value, piece: Value, offset: Size, *dims: int) -> Value:
    if 0 in piece.shape:
        return x
    axes = [axis_of(dim, x.rank) for dim in dims]
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    height, width = (x.shape[axis] for axis in axes)
    rows, columns = b.iota(height).reshape([height, 1]), b.iota(width)
    above = (abs(offset) - offset) // 2
    amounts = b.sizes([above, height - above - piece.shape[-1]])
    by_row = piece.to(x.dtype).apply("Pad", amounts, None, b.sizes([-1]))
    by_row = by_row.reshape([*piece.shape[:-1], height, 1])
    return x.permute(order).where((columns - rows).differs(offset), by_row).permute(inverse(order))


@lowers("unfold")
def unfold(b: Builder, x: Value, dim: int, size: Size, step: Size) -> Value:
    if x.rank == 0 or 0 in b.shape:
        return b.cast(0, b.dtype).expand(b.shape) if 0 in b.shape else x.reshape(b.shape)
    axis = axis_of(dim, x.rank)
    positions = b.iota(b.shape[axis]).reshape([b.shape[axis], 1]) * step + b.iota(size)
    windows = x.apply("Gather", positions, axis=axis)
    return windows.permute([*(i for i in range(x.rank + 1) if i != axis + 1), axis + 1])


@lowers("cat")
def cat(b: Builder, pieces: Sequence[Value], dim: int) -> Value:
    """An empty vector may stand among tensors of any rank."""
    first, *rest = (x.to(b.dtype) for x in pieces if x.rank == len(b.shape))
    return first.apply("Concat", *rest, axis=dim)


@lowers("constant_pad_nd")
def pad(b: Builder, x: Value, amounts: Sequence[Size], value: Operand) -> Value:
    if not amounts:
        return x
    axes = b.sizes([-1 - i for i in range(len(amounts) // 2)])
    return x.apply("Pad", b.sizes([*amounts[::2], *amounts[1::2]]), b.cast(value, x.dtype), axes)


@lowers("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def replication_pad_backward(b: Builder, dy: Value, x: Value, amounts: Sequence[Size]) -> Value:
    if 0 in x.shape:
        raise UnsupportedError("its tensor is empty")

    def forward(x: Value) -> Value:
        for axis, before in zip(range(-1, -4, -1), amounts[::2], strict=False):
            sources = (b.iota(dy.shape[axis]) - before).combine("Max", 0)
            x = x.apply("Gather", sources.combine("Min", shape[axis] - 1), axis=axis)
        return x

    shape = b.shape
    return b.gradients(forward, [x], dy)[0]


@lowers("flip")
def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.rank > 0 else []:
        x = x.slice(dim, -1, -_END, -1)
    return x


@lowers("repeat")
def repeat(b: Builder, x: Value, counts: Sequence[Size]) -> Value:
    shape = [1] * (len(counts) - x.rank) + list(x.shape)
    return x.reshape(shape).apply("Tile", b.sizes(counts)) if counts else x


def _splice(x: Value, piece: Value, dim: int, start: Size, length: Size) -> Value:
    tail = x.slice(dim, start + length, _END)
    return x.slice(dim, 0, start).apply("Concat", piece.to(x.dtype), tail, axis=dim)


@lowers("slice_scatter")
def slice_scatter(
    b: Builder, x: Value, piece: Value, dim: int, start: Size, end: Size, step: Size
) -> Value:
    start = 0 if start is None else start
    if step == 1 and (start >= 0 if isinstance(start, int) else start.is_nonnegative):
        return _splice(x, piece, dim, start, piece.shape[dim])
    along = [size if axis == axis_of(dim, x.rank) else 1 for axis, size in enumerate(piece.shape)]
    positions = slice_(b, b.iota(x.shape[dim]), 0, start, end, step).reshape(along)
    return x.apply("ScatterElements", positions.expand(piece.shape), piece.to(x.dtype), axis=dim)


@lowers("select_scatter")
def select_scatter(b: Builder, x: Value, piece: Value, dim: int, index: Size) -> Value:
    if piece.rank != x.rank - 1:
        raise UnsupportedError("it broadcasts what it writes")
    shape = [1 if axis == axis_of(dim, x.rank) else size for axis, size in enumerate(x.shape)]
    return _splice(x, piece.reshape(shape), dim, _from_front(index, x.shape[dim]), 1)
