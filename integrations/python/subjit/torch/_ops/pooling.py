"""Pooling over two or three axes, and its gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from subjit.torch._builder import Attribute, Builder, UnsupportedError, Value
from subjit.torch._ops.layers import Ints, check_image, per_axis, window_of
from subjit.torch._ops.table import lowers
from subjit.torch._sizes import Shape, Size


def _batched(x: Value, count: int) -> Value:
    return x if x.rank == count + 2 else x.reshape([1, *x.shape])


def _window(count: int, size: Ints, stride: Ints, padding: Ints, gap: Ints) -> dict[str, Attribute]:
    return window_of(count, stride or size, padding, gap) | {"kernel_shape": per_axis(size, count)}


def _pool_maxima(
    count: int, x: Value, size: Ints, stride: Ints, pad: Ints, gap: Ints, ceil: bool
) -> tuple[Value, Value]:
    """Its positions count through the whole tensor, and both results have a batch axis."""
    check_image(x)
    window = _window(count, size, stride, pad, gap) | {"ceil_mode": ceil}
    inputs = [_batched(x, count)]
    maxima, positions = x.builder.add_node("MaxPool", inputs, [x.dtype, torch.int64], window)
    return maxima, positions


def _plane_starts(x: Value, count: int) -> Value:
    planes = x.builder.iota(math.prod(x.shape[:-count])).reshape([*x.shape[:-count], *[1] * count])
    return planes * math.prod(x.shape[-count:])


def _max_pool(count: int, b: Builder, x: Value, *window: Any) -> tuple[Value, Value]:
    maxima, positions = _pool_maxima(count, x, *window)
    return maxima.reshape(b.shape), positions.reshape(b.shape) - _plane_starts(x, count)


def _max_pool_backward(count: int, b: Builder, dy: Value, x: Value, *rest: Any) -> Value:
    *window, positions = rest
    found = _batched(replace(positions + _plane_starts(x, count), shape=dy.shape), count)
    return b.gradients(lambda x: _pool_maxima(count, x, *window), [x], _batched(dy, count), found)[
        0
    ]


def _adaptive_max_pool_backward(count: int, b: Builder, dy: Value, x: Value, at: Value) -> Value:
    check_image(x)
    places = at + _plane_starts(x, count)
    return b.gradients(lambda x: x.reshape([math.prod(x.shape)]).apply("Gather", places), [x], dy)[
        0
    ]


def _divisors(x: Value, shape: Shape, window: Sequence[Ints], counts_pads: bool) -> Value:
    """How many elements each window's mean is over. `shape` is that of the means."""
    b, product = x.builder, x.builder.cast(1, torch.int64)
    for axis, (size, step, pad) in enumerate(zip(*window, strict=True), -len(window[0])):
        start = b.iota(shape[axis]).reshape([shape[axis], *[1] * (-1 - axis)]) * step - pad
        reach = pad if counts_pads else 0
        end = (start + size).combine("Min", x.shape[axis] + reach)
        product = product * (end - start.combine("Max", -reach))
    return product


def _avg_pool(
    count: int,
    b: Builder,
    x: Value,
    size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_pads: bool,
    divisor: int | None,
) -> Value:
    check_image(x)
    window = _window(count, size, stride, padding, [1])
    window |= {"ceil_mode": ceil_mode, "count_include_pad": counts_pads}
    if divisor is None:
        return _batched(x, count).apply("AveragePool", **window).reshape(b.shape)
    means = _batched(x, count).widen().apply("AveragePool", **window).reshape(b.shape)
    settings = [per_axis(v, count) for v in (size, stride or size, padding)]
    return means * _divisors(x, b.shape, settings, counts_pads) / divisor


def _backward_of(
    forward: Callable[..., Value], b: Builder, dy: Value, x: Value, *rest: Any
) -> Value:
    return b.gradients(lambda x: forward(b, x, *rest), [x], dy)[0]


def _adaptive_windows(b: Builder, extent: Size, count: Size) -> tuple[Value, Value, int]:
    """Each window's row of positions, which may run past its end; those ends; a row's length."""
    if not isinstance(extent, int) or not isinstance(count, int) or count == 0:
        raise UnsupportedError("it has no windows, or their sizes change between calls")
    length = max(-(-(i + 1) * extent // count) - i * extent // count for i in range(count))
    windows = b.iota(count).reshape([count, 1])
    ends = ((windows + 1) * extent + (count - 1)) / count
    return windows * extent / count + b.iota(length), ends, length


def _window_sums(x: Value, axis: int, extent: Size, count: Size) -> Value:
    """`axis` counts from the end."""
    positions, ends, length = _adaptive_windows(x.builder, extent, count)
    is_inside = (positions < ends).reshape([count, length, *[1] * (-1 - axis)])
    terms = x.apply("Gather", positions.apply("Min", ends - 1), axis=axis)
    return terms.where(is_inside, 0).reduce("ReduceSum", [axis])


def _window_sizes(b: Builder, axis: int, extent: Size, count: Size) -> Value:
    positions, ends, _ = _adaptive_windows(b, extent, count)
    return (ends - positions.slice(1, 0, 1)).reshape([count, *[1] * (-1 - axis)])


@lowers("_adaptive_avg_pool3d")
def adaptive_avg_pool(b: Builder, x: Value, size: Ints) -> Value:
    check_image(x)
    y = x.widen()
    for axis in range(-len(size), 0):
        windows = axis, x.shape[axis], b.shape[axis]
        y = _window_sums(y, *windows) / _window_sizes(b, *windows)
    return y


def _adaptive_avg_pool_backward(count: int, b: Builder, dy: Value, x: Value) -> Value:
    pairs = list(zip(x.shape[-count:], dy.shape[-count:], strict=True))
    if not all(windows != 0 and extent % windows == 0 for extent, windows in pairs):
        return _backward_of(adaptive_avg_pool, b, dy, x, dy.shape[-count:])
    size = [extent // windows for extent, windows in pairs]
    pool = functools.partial(_avg_pool, count)
    return _backward_of(pool, b, dy, x, size, size, [0], False, True, None)


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(b: Builder, x: Value, size: Ints) -> tuple[Value, Value]:
    """Lays the windows side by side. A short one repeats its last element, to no effect."""
    check_image(x)
    count, shape, lengths = len(size), [*x.shape], []
    places = b.iota(math.prod(shape[-count:])).reshape(shape[-count:])
    for axis in range(-count, 0):
        positions, ends, length = _adaptive_windows(b, shape[axis], b.shape[axis])
        shape[axis] = b.shape[axis] * length
        positions = positions.apply("Min", ends - 1).reshape([shape[axis]])
        x, places = (t.apply("Gather", positions, axis=axis) for t in (x, places))
        lengths.append(length)
    maxima, found = _max_pool(count, b, replace(x, shape=(*shape,)), lengths, [], [0], [1], False)
    return maxima, places.reshape([math.prod(shape[-count:])]).apply("Gather", found)


def _add_rows(count: int) -> None:
    rows: dict[str, Callable[..., Any]] = {
        "max_pool{}d_with_indices": _max_pool,
        "max_pool{}d_with_indices_backward": _max_pool_backward,
        "adaptive_max_pool{}d_backward": _adaptive_max_pool_backward,
        "avg_pool{}d": _avg_pool,
        "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
    }
    for name, row in rows.items():
        lowers(name.format(count))(functools.partial(row, count))
    pool = functools.partial(_avg_pool, count)
    lowers(f"avg_pool{count}d_backward")(functools.partial(_backward_of, pool))


_add_rows(2)
_add_rows(3)
