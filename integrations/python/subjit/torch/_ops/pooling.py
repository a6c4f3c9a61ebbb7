"""Pooling over two or three axes, and its gradients."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import torch

from subjit.torch._builder import Attribute, Builder, UnsupportedError, Value
from subjit.torch._ops.layers import Ints, check_image, conv_grad, per_axis, window_of
from subjit.torch._ops.table import lowers
from subjit.torch._sizes import Shape, Size

_MAX_WINDOWS_ASKED = 9


def _batched(x: Value, count: int) -> Value:
    return x if x.rank == count + 2 else x.reshape([1, *x.shape])


def _window(count: int, size: Ints, stride: Ints, padding: Ints, gap: Ints) -> dict[str, Attribute]:
    return window_of(count, stride or size, padding, gap) | {"kernel_shape": per_axis(size, count)}


def _max_pool(
    count: int, b: Builder, x: Value, size: Ints, stride: Ints, pad: Ints, gap: Ints, ceil: bool
) -> tuple[Value, Value]:
    check_image(x)
    window = _window(count, size, stride, pad, gap) | {"ceil_mode": ceil}
    maxima, positions = b.add_node("MaxPool", [_batched(x, count)], [x.dtype, torch.int64], window)
    planes = b.iota(math.prod(x.shape[:-count])).reshape([*x.shape[:-count], *[1] * count])
    return maxima.reshape(b.shape), positions.reshape(b.shape) - planes * math.prod(
        x.shape[-count:]
    )


def _scatter_maxima(dy: Value, x: Value, positions: Value, count: int) -> Value:
    check_image(x)
    planes, windows = x.shape[:-count], math.prod(dy.shape[-count:])
    positions, updates = (t.reshape([*planes, windows]) for t in (positions, dy.widen()))
    zeros = x.builder.cast(0, updates.dtype).expand([*planes, math.prod(x.shape[-count:])])
    dx = zeros.apply("ScatterElements", positions, updates, axis=-1, reduction="add")
    return dx.reshape(x.shape)


@lowers("max_pool2d_with_indices_backward")
def max_pool_backward(
    b: Builder,
    dy: Value,
    x: Value,
    size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    positions: Value,
) -> Value:
    """Each element asks the few windows that may hold it, which is a map and so fuses.

    Along an axis, element `stride * q + r` can lie only in the windows `q + shift`.
    """
    check_image(x)
    sizes, strides, pads, gaps = (per_axis(v, 2) for v in (size, stride or size, padding, dilation))
    if not all(isinstance(setting, int) for setting in (*sizes, *strides, *pads, *gaps)):
        raise UnsupportedError("one of its settings changes between calls")
    shifts = [
        range(-(((k - 1) * gap - pad) // step), (step - 1 + pad) // step + 1)
        for k, step, pad, gap in zip(sizes, strides, pads, gaps, strict=True)
    ]
    if len(shifts[0]) * len(shifts[1]) > _MAX_WINDOWS_ASKED:
        return _scatter_maxima(dy, x, positions, 2)

    *planes, height, width = x.shape
    rows, columns = (
        (n + step - 1) // step for n, step in zip((height, width), strides, strict=True)
    )
    down = b.iota(rows * strides[0]).reshape([rows, strides[0], 1, 1])
    own = down * width + b.iota(columns * strides[1]).reshape([columns, strides[1]])

    def shifted(windows: Value, up: int, left: int) -> Value:
        amounts = [-up, -left, rows + up - dy.shape[-2], columns + left - dy.shape[-1]]
        padded = windows.apply("Pad", b.sizes(amounts), None, b.sizes([-2, -1]))
        return padded.reshape([*planes, rows, 1, columns, 1])

    terms = (
        shifted(dy.widen(), *shift).where(shifted(positions, *shift).test("Equal", own), 0)
        for shift in itertools.product(*shifts)
    )
    dx = functools.reduce(operator.add, terms)
    whole = dx.reshape([*planes, rows * strides[0], columns * strides[1]])
    return whole.slice(-2, 0, height).slice(-1, 0, width)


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


def _avg_pool_backward(
    count: int,
    b: Builder,
    dy: Value,
    x: Value,
    size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_pads: bool,
    divisor: int | None,
) -> Value:
    """The gradient of a sum over windows is that of a depthwise convolution."""
    check_image(x)
    settings = size, stride, padding = [per_axis(v, count) for v in (size, stride or size, padding)]
    channels = x.shape[-count - 1]
    window = _window(count, size, stride, padding, [1]) | {"group": channels}
    if ceil_mode:  # The last windows may reach past the padding.
        axes = zip(x.shape[-count:], dy.shape[-count:], *settings, strict=True)
        ends = [(m - 1) * step + k - n - pad for n, m, k, step, pad in axes]
        if not all(isinstance(end, int) for end in ends):
            raise UnsupportedError("the reach of its last windows changes between calls")
        window["pads"] = [*padding, *(max(end, 0) for end in ends)]
    if divisor is None and (ceil_mode or (any(padding) and not counts_pads)):
        shares = dy.widen() / _divisors(x, dy.shape, settings, counts_pads)
        dy, x, divisor = replace(shares, shape=dy.shape), x.widen(), 1
    ones = b.cast(1, x.dtype).expand([channels, 1, *size])
    sums = conv_grad(_batched(dy, count), _batched(x, count), ones, window)[0]
    return sums.reshape(x.shape).widen() / (divisor or math.prod(size))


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
    """The windows that hold an element are its own window, if the two extents change places."""
    pairs = list(zip(x.shape[-count:], dy.shape[-count:], strict=True))
    if all(windows != 0 and extent % windows == 0 for extent, windows in pairs):
        size = [extent // windows for extent, windows in pairs]
        return _avg_pool_backward(count, b, dy, x, size, size, [0], False, True, None)
    check_image(x)
    dx = dy.widen()
    for axis, (extent, windows) in enumerate(pairs, -count):
        if windows == 0:
            raise UnsupportedError("it has no windows")
        dx = _window_sums(dx / _window_sizes(b, axis, extent, windows), axis, windows, extent)
    return dx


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
    lowers(f"max_pool{count}d_with_indices")(functools.partial(_max_pool, count))
    lowers(f"avg_pool{count}d")(functools.partial(_avg_pool, count))
    lowers(f"avg_pool{count}d_backward")(functools.partial(_avg_pool_backward, count))
    lowers(f"_adaptive_avg_pool{count}d_backward")(
        functools.partial(_adaptive_avg_pool_backward, count)
    )
    lowers(f"adaptive_max_pool{count}d_backward")(
        lambda b, dy, x, positions: _scatter_maxima(dy, x, positions, count)
    )


_add_rows(2)
_add_rows(3)
lowers("max_pool3d_with_indices_backward")(
    lambda b, dy, x, *rest: _scatter_maxima(dy, x, rest[-1], 3)
)
