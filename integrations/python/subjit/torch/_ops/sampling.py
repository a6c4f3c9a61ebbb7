"""grid_sample, and its gradients.

ONNX's op has no gradient, and PyTorch's kernels each have their own way with coordinates that are
not finite. So both passes are built here, from the same taps.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.table import lowers
from subjit.torch._sizes import Size

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_A = -0.75


class _Tap(NamedTuple):
    """An element along one axis, which may lie outside the image."""

    position: Value
    weight: Operand
    slope: Operand  # Of the weight, by the coordinate in pixels.


def _sum(terms: Iterable[Value]) -> Value:
    return functools.reduce(operator.add, terms)


def _times(x: Value, factors: Iterable[Operand]) -> Value:
    return functools.reduce(operator.mul, factors, x)


def _cubic_tap(position: Value, distance: Value, sign: int, is_near: bool) -> _Tap:
    """Keys' kernel. The distance grows with the coordinate if `sign` is 1."""
    a, d = _CUBIC_A, distance
    if is_near:
        weight, slope = (d * (a + 2) - (a + 3)) * d * d + 1, (d * (3 * a + 6) - (2 * a + 6)) * d
    else:
        weight, slope = (
            ((d * a - 5 * a) * d + 8 * a) * d - 4 * a,
            (d * (3 * a) - 10 * a) * d + 8 * a,
        )
    return _Tap(position, weight, slope * sign)


class _Sampler:
    """Its tensors have the axes [batch, channels or 1, points]."""

    def __init__(self, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> None:
        if 0 in x.shape or 0 in grid.shape:
            raise UnsupportedError("its image or its grid is empty")
        self._builder, self._mode, self._padding, self._aligned = x.builder, mode, padding, aligned
        batch, channels, *self.extents = x.shape
        count, points = len(self.extents), math.prod(grid.shape[1:-1])
        self.flat_shape = [batch, channels, math.prod(self.extents)]
        self.shape = [batch, channels, points]
        self._image = x.widen().reshape(self.flat_shape)
        # On a CPU, the 2-D kernel weighs the zeros outside the image, and the 3-D one clamps NaN to
        # itself. The others skip such taps, and clamp NaN to 0.
        self._weighs_zeros = mode == _CUBIC or (x.builder.is_cpu and count == 2)
        self._keeps_nan = x.builder.is_cpu and count == 3

        coordinates = grid.widen().reshape([batch, 1, points, count])
        self._taps: list[list[_Tap]] = []
        self.scales: list[Value] = []  # Of each coordinate in pixels, by the grid's.
        for axis, extent in enumerate(self.extents):
            given = coordinates.slice(3, count - 1 - axis, count - axis).reshape([batch, 1, points])
            self._add_axis(given, extent)

    def _add_axis(self, given: Value, extent: Size) -> None:
        scale = self._builder.cast(extent - 1 if self._aligned else extent, given.dtype) * 0.5
        at = (given + 1) * scale - (0 if self._aligned else 0.5)
        if self._mode != _CUBIC:
            at, slope = self._bring_inside(at, extent)
            scale = scale * slope
        low = at.apply("Floor")
        t = at - low
        if self._mode == _NEAREST:
            taps = [_Tap(at.apply("Round"), 1, 0)]
        elif self._mode == _LINEAR:
            taps = [_Tap(low, -t + 1, -1), _Tap(low + 1, t, 1)]
        else:
            places = [self._bring_inside(low + i, extent)[0] for i in (-1, 0, 1, 2)]
            distances, signs = (t + 1, t, -t + 1, -t + 2), (1, 1, -1, -1)
            taps = [*map(_cubic_tap, places, distances, signs, (False, True, True, False))]
        self._taps.append(taps)
        self.scales.append(scale)

    def _bring_inside(self, at: Value, extent: Size) -> tuple[Value, Value]:
        """The coordinate that padding reads in place of `at`, and its slope."""
        slope, last = (self._builder.cast(n, at.dtype) for n in (1, extent - 1))
        if self._padding == _ZEROS:
            return at, slope
        if self._padding == _REFLECTION:
            edge, span = (0.0, last) if self._aligned else (-0.5, last + 1)
            offset = at - edge
            rest = offset.apply("Abs").apply("Mod", span * 2, fmod=1)
            is_back = rest > span
            at = ((span * 2 - rest).where(is_back, rest) + edge).where(span > 0, 0)
            slope = (-slope).where(is_back.apply("Xor", offset < 0), slope)
        if self._keeps_nan:
            is_clamped = at.test("LessOrEqual", 0).apply("Or", at.test("GreaterOrEqual", last))
            return at.combine("Max", 0).apply("Min", last), slope.where(~is_clamped, 0)
        return at.apply("Min", last).where(at > 0, 0), slope.where(
            (at > 0).apply("And", at < last), 0
        )

    def corners(self) -> Iterator[tuple[Sequence[_Tap], Value, Value]]:
        """A tap of each axis, whether they are inside the image, and their flat position if so."""
        for taps in itertools.product(*self._taps):
            index, is_inside = self._builder.cast(0, torch.int64), self._builder.cast(1, torch.bool)
            for tap, extent in zip(taps, self.extents, strict=True):
                whole = tap.position.to(torch.int64)
                is_inside = is_inside.apply("And", (tap.position > -1).apply("And", whole < extent))
                index = index * extent + whole
            yield taps, is_inside, index.where(is_inside, 0).expand(self.shape)

    def weigh(self, is_inside: Value, index: Value, factors: Iterable[Operand]) -> Value:
        values = self._image.apply("GatherElements", index, axis=2)
        if self._weighs_zeros:
            return _times(values.where(is_inside, 0), factors)
        return _times(values, factors).where(is_inside, 0)


@lowers("grid_sampler_2d grid_sampler_3d")
def grid_sample(b: Builder, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> Value:
    sampler = _Sampler(x, grid, mode, padding, aligned)
    terms = (
        sampler.weigh(is_inside, index, (tap.weight for tap in taps))
        for taps, is_inside, index in sampler.corners()
    )
    return _sum(terms).reshape(b.shape)


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(
    b: Builder, dy: Value, x: Value, grid: Value, mode: int, padding: int, aligned: bool, _: object
) -> tuple[Value, Value]:
    sampler = _Sampler(x, grid, mode, padding, aligned)
    dy, corners = dy.widen().reshape(sampler.shape), [*sampler.corners()]
    dx = b.cast(0, dy.dtype).expand(sampler.flat_shape)
    for taps, is_inside, index in corners:
        updates = _times(dy, (tap.weight for tap in taps)).where(is_inside, 0)
        dx = dx.apply("ScatterElements", index, updates, axis=2, reduction="add")
    if mode == _NEAREST:
        return dx.reshape(x.shape), b.cast(0, dy.dtype).expand(grid.shape)

    def along(axis: int) -> Value:
        terms = (
            sampler.weigh(
                is_inside,
                index,
                [*(tap.slope if i == axis else tap.weight for i, tap in enumerate(taps)), dy],
            )
            for taps, is_inside, index in corners
        )
        total = _sum(terms).reduce("ReduceSum", [1], keep=True) * sampler.scales[axis]
        return total.reshape([*grid.shape[:-1], 1])

    first, *rest = map(along, reversed(range(len(sampler.extents))))
    return dx.reshape(x.shape), first.apply("Concat", *rest, axis=-1)
