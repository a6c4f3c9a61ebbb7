"""grid_sample. It is not ONNX's op, since PyTorch's kernels each have their own way with
coordinates that are not finite, and with the gradient at a border.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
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


def _cubic_tap(position: Value, d: Value, is_near: bool) -> _Tap:
    """Keys' kernel, at the distance `d`."""
    a = _CUBIC_A
    if is_near:
        return _Tap(position, (d * (a + 2) - (a + 3)) * d * d + 1)
    return _Tap(position, ((d * a - 5 * a) * d + 8 * a) * d - 4 * a)


class _Sampler:
    """Its tensors have the axes [batch, channels or 1, points]."""

    def __init__(self, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> None:
        if 0 in x.shape or 0 in grid.shape:
            raise UnsupportedError("its image or its grid is empty")
        self._builder, self._mode, self._padding, self._aligned = x.builder, mode, padding, aligned
        batch, channels, *self.extents = x.shape
        count, points = len(self.extents), math.prod(grid.shape[1:-1])
        self.shape = [batch, channels, points]
        self._image = x.widen().reshape([batch, channels, math.prod(self.extents)])
        # On a CPU, the 2-D kernel weighs the zeros outside the image, and the 3-D one clamps NaN to
        # itself. The others skip such taps, and clamp NaN to 0.
        self._weighs_zeros = mode == _CUBIC or (x.builder.is_cpu and count == 2)
        self._keeps_nan = x.builder.is_cpu and count == 3

        coordinates = grid.widen().reshape([batch, 1, points, count])
        self._taps: list[list[_Tap]] = []
        for axis, extent in enumerate(self.extents):
            given = coordinates.slice(3, count - 1 - axis, count - axis).reshape([batch, 1, points])
            self._add_axis(given, extent)

    def _add_axis(self, given: Value, extent: Size) -> None:
        scale = self._builder.cast(extent - 1 if self._aligned else extent, given.dtype) * 0.5
        at = (given + 1) * scale - (0 if self._aligned else 0.5)
        if self._mode != _CUBIC:
            at = self._bring_inside(at, extent)
        low = at.apply("Floor")
        t = at - low
        if self._mode == _NEAREST:
            taps = [_Tap(at.apply("Round"), 1)]
        elif self._mode == _LINEAR:
            taps = [_Tap(low, -t + 1), _Tap(low + 1, t)]
        else:
            places = [self._bring_inside(low + i, extent) for i in (-1, 0, 1, 2)]
            distances = t + 1, t, -t + 1, -t + 2
            taps = [*map(_cubic_tap, places, distances, (False, True, True, False))]
        self._taps.append(taps)

    def _bring_inside(self, at: Value, extent: Size) -> Value:
        """The coordinate that padding reads in place of `at`. On the border it has no slope."""
        last = self._builder.cast(extent - 1, at.dtype)
        if self._padding == _ZEROS:
            return at
        if self._padding == _REFLECTION:
            edge, span = (0.0, last) if self._aligned else (-0.5, last + 1)
            offset = at - edge
            rest = (-offset).where(offset < 0, offset).apply("Mod", span * 2, fmod=1)
            at = ((span * 2 - rest).where(rest > span, rest) + edge).where(span > 0, 0)
        is_past_start = ~at.test("LessOrEqual", 0) if self._keeps_nan else at > 0
        return last.where(at.test("GreaterOrEqual", last), at).where(is_past_start, 0)

    def corners(self) -> Iterator[tuple[Sequence[_Tap], Value, Value]]:
        """A tap of each axis, whether they are inside the image, and their flat position if so."""
        for taps in itertools.product(*self._taps):
            index, is_inside = self._builder.cast(0, torch.int64), self._builder.cast(1, torch.bool)
            for tap, extent in zip(taps, self.extents, strict=True):
                whole = tap.position.to(torch.int64)
                is_inside = is_inside.apply("And", (tap.position > -1).apply("And", whole < extent))
                index = index * extent + whole
            yield taps, is_inside, index.where(is_inside, 0).expand(self.shape)

    def weigh(self, taps: Sequence[_Tap], is_inside: Value, index: Value) -> Value:
        term = self._image.apply("GatherElements", index, axis=2).where(is_inside, 0)
        for tap in taps:
            weight = self._builder.cast(tap.weight, term.dtype)
            term = term * (weight if self._weighs_zeros else weight.where(is_inside, 0))
        return term


@lowers("grid_sampler_2d grid_sampler_3d")
def grid_sample(b: Builder, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> Value:
    sampler = _Sampler(x, grid, mode, padding, aligned)
    terms = itertools.starmap(sampler.weigh, sampler.corners())
    return functools.reduce(operator.add, terms).reshape([*x.shape[:2], *grid.shape[1:-1]])


@lowers("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(
    b: Builder, dy: Value, x: Value, grid: Value, mode: int, padding: int, aligned: bool, _: object
) -> list[Value]:
    return b.gradients(
        lambda x, grid: grid_sample(b, x, grid, mode, padding, aligned), [x, grid], dy
    )
