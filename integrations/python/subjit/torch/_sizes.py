"""Sizes that change between calls.

PyTorch's SymInts add a guard whenever they are compared, so they become SymPy expressions, which
compare by their form. Each call finds the symbols in its arguments and evaluates the expressions.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

Size = Any  # An int, or an expression, which may also stand for a float that follows from sizes.
Shape = tuple[Size, ...]

_SHAPES_REMEMBERED = 256
_ARITHMETIC: dict[type, Any] = {sympy.Add: sum, sympy.Mul: math.prod}


def size_of(size: int | torch.SymInt | torch.SymFloat) -> Size:
    expression = size.node.expr if isinstance(size, torch.SymInt | torch.SymFloat) else size
    return int(expression) if isinstance(expression, sympy.Integer) else expression


def shape_of(sizes: Iterable[int | torch.SymInt]) -> Shape:
    return tuple(map(size_of, sizes))


def memory_order(tensor: torch.Tensor, at_any_offset: bool = False) -> tuple[int, ...] | None:
    """The axes from the outermost inwards, or None unless the tensor is dense at every size."""

    def canonical(size: Size) -> Size:
        if isinstance(size, int):
            return size
        return sympy.expand(size.replace(_is_at_least_one, lambda m: m.args[1]))

    shape, strides = shape_of(tensor.shape), shape_of(tensor.stride())
    if 0 in shape:
        return tuple(range(len(shape)))
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    axis_by_stride = {canonical(strides[axis]): axis for axis in moving}
    order, stride = list(range(len(shape))), 1
    for position in reversed(moving):
        if (axis := axis_by_stride.pop(canonical(stride), None)) is None:
            return None
        order[position] = axis
        stride *= shape[axis]
    return tuple(order) if at_any_offset or size_of(tensor.storage_offset()) == 0 else None


def hints(sizes: Iterable[int | torch.SymInt]) -> list[Any]:
    """Their values in the call that was traced, or None for those that depend on data."""
    return [size if isinstance(size, int) else size.node.hint for size in sizes]


def stride_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost inwards in the call that was traced. It may have gaps."""
    shape, strides = hints(tensor.shape), hints(tensor.stride())
    return sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], shape[axis] == 1))


def _is_at_least_one(expression: Size) -> bool:
    return type(expression).__name__ == "Max" and expression.args[:-1] == (1,)


class Sizes:
    """The values of expressions in one call."""

    def __init__(self, symbols: Sequence[sympy.Symbol], values: Sequence[int]) -> None:
        self._given = dict(zip(symbols, values, strict=True))
        self._values: dict[Size, int | float] = {**self._given}

    def __call__(self, size: Size) -> int | float:
        if isinstance(size, int):
            return size
        if size not in self._values:
            self._values[size] = self._evaluate(size)
        return self._values[size]

    def _evaluate(self, size: Size) -> int | float:
        """SymPy is exact, but slow, so sums and products of integers go without it."""
        if combine := _ARITHMETIC.get(type(size)):
            terms = [*map(self, size.args)]
            if all(isinstance(term, int) for term in terms):
                return int(combine(terms))
        if not size.is_Number:
            size = size.xreplace({key: sympy.Integer(value) for key, value in self._given.items()})
        return int(size) if size.is_Integer else float(size)


class Symbols:
    """The symbols that a graph's arguments give. Others depend on data."""

    def __init__(self, graph: fx.Graph) -> None:
        # An argument, and an axis unless the argument is the size itself.
        self.sources: dict[sympy.Symbol, tuple[fx.Node, int | None]] = {}
        for node in graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            places: list[tuple[int | None, Any]] = [(None, example)]
            if isinstance(example, torch.Tensor) and not example.is_nested:
                places = list(enumerate(example.shape))
            for axis, size in places:
                is_symbol = isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
                if is_symbol and not free_unbacked_symbols(size):
                    self.sources.setdefault(size_of(size), (node, axis))
        self.bind = functools.lru_cache(_SHAPES_REMEMBERED)(
            lambda *values, symbols=tuple(self.sources): Sizes(symbols, values)
        )

    def give(self, sizes: Iterable[Size]) -> bool:
        return all(
            isinstance(size, int) or size.free_symbols <= self.sources.keys() for size in sizes
        )
