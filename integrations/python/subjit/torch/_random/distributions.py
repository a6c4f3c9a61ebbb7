"""PyTorch's random ops as formulas over random bits.

A formula takes the result's shape, dtype and device, and the op's other arguments by name. It gives
None for arguments that are not valid, so that the op stays in PyTorch, which reports them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from subjit.torch._builder import DTYPES, wide
from subjit.torch._ops.own import arrange
from subjit.torch._ops.random import DRAW_BOUNDS, LOW_WORD, draw_bits, high_word, is_at_least
from subjit.torch._sizes import memory_order

Formula = Callable[..., Any]


@dataclass(frozen=True)
class _Result:
    shape: Sequence[Any]
    dtype: torch.dtype
    device: torch.device

    def bits(self) -> Tensor:
        return draw_bits(self.shape, self.device)

    def scalar(self, value: Any, dtype: torch.dtype) -> Tensor:
        return torch.full((), value, dtype=dtype, device=self.device)


def _digits(dtype: torch.dtype) -> int:
    return 1 - round(math.log2(torch.finfo(dtype).eps))


def _fraction(bits: Tensor, dtype: torch.dtype) -> Tensor:
    """In [0, 1), from the lowest bits. AVX2 converts only int32."""
    count = 2 ** _digits(dtype)
    whole = (bits if dtype == torch.float64 else bits.to(torch.int32)) & (count - 1)
    return whole.to(dtype) * (1 / count)


def _uniform(result: _Result, to: float = 1.0, **given: Any) -> Tensor | None:
    start, dtype = given.get("from", 0.0), result.dtype
    if not dtype.is_floating_point:
        return None
    if start > to or not all(abs(x) <= torch.finfo(dtype).max for x in (start, to, to - start)):
        return None
    x = _fraction(result.bits(), wide(dtype))
    if (start, to, dtype) == (0, 1, x.dtype):
        return x
    x = (x * (to - start) + start).to(dtype)
    # Rounding may reach the end of the range.
    return torch.where(x < result.scalar(to, dtype), x, result.scalar(start, dtype))


def _normal(result: _Result, mean: float = 0.0, std: float = 1.0, **_: Any) -> Tensor | None:
    """By Box and Muller's transform."""
    if not result.dtype.is_floating_point or not std >= 0:
        return None
    bits, dtype = result.bits(), wide(result.dtype)
    more = result.bits() if dtype == torch.float64 else high_word(bits)
    radius = (-2 * (1 - _fraction(bits, dtype)).log()).sqrt()
    x = radius * (_fraction(more, dtype) * math.tau).cos()
    return x if (mean, std) == (0, 1) else x * std + mean


def _bernoulli(result: _Result, p: Tensor | float | None = None, **given: Any) -> Tensor | None:
    p = given["self"] if p is None else p
    if isinstance(p, Tensor):
        if not p.is_floating_point() or p.device != result.device:
            return None
        return _fraction(result.bits(), wide(p.dtype)) < p
    if not 0 <= p <= 1:
        return None
    words = result.bits().to(torch.int32)
    return is_at_least(words, 1 - p) if p > 0 else torch.zeros_like(words)


def _dropout(result: _Result, input: Tensor, p: float, train: bool | None) -> Any:
    if train is False or not result.dtype.is_floating_point or not 0 <= p <= 1:
        return None
    keep, dtype = _bernoulli(result, 1 - p), wide(result.dtype)
    assert keep is not None
    return input.to(dtype) * (keep.to(dtype) * (1 / (1 - p) if p < 1 else 0)), keep


def _exact_integers(dtype: torch.dtype) -> tuple[int, int]:
    if dtype.is_floating_point:
        return -(2 ** _digits(dtype)), 2 ** _digits(dtype)
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def _integers(result: _Result, high: Any, low: Any = 0, **_: Any) -> Tensor | None:
    """The high half of the bits times the count, both without sign. It needs no division."""
    lowest, highest = _exact_integers(result.dtype)
    is_draw = isinstance(low, int) and low == DRAW_BOUNDS[0] and high == DRAW_BOUNDS[1]
    if is_draw or not lowest <= low < high <= highest + 1:
        return None
    bits, start = result.bits(), result.scalar(low, torch.int64)
    count = result.scalar(high, torch.int64) - start
    (a, b), (c, d) = ((high_word(x), x & LOW_WORD) for x in (bits, count))
    middle = a * d + high_word(b * d)
    return a * c + high_word(middle) + high_word(b * c + (middle & LOW_WORD)) + start


_FORMULAS: dict[str, Formula] = {
    "rand.default rand.generator rand_like.default uniform.default": _uniform,
    "randn.default randn.generator randn_like.default normal_functional.default": _normal,
    "bernoulli.default bernoulli.p bernoulli.Tensor": _bernoulli,
    "native_dropout.default": _dropout,
    "randint.default randint.low randint.generator randint.low_generator": _integers,
    "randint_like.default randint_like.low_dtype": _integers,
}


def _is_plain(x: Tensor) -> bool:
    is_dense = x.layout == torch.strided and not x.is_nested and memory_order(x) is not None
    return is_dense and x.dtype in DTYPES and (x.is_cpu or x.is_cuda)


def _as_promised(x: Tensor, promised: Tensor) -> Tensor:
    x, order = x.to(promised.dtype), memory_order(promised)
    return x if memory_order(x) == order else arrange(x, order)


def _rule(op: Any, formula: Formula, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    if given.get("generator") is not None or given.get("pin_memory"):
        return NotImplemented
    # PyTorch's own op tells the results' dtypes and layouts. Nothing traced may use their sizes.
    with disable_proxy_modes_tracing():
        promised = op(*args, **kwargs)
    first, *_ = examples = pytree.tree_leaves(promised)
    numbers = [x for x in given.values() if isinstance(x, torch.SymInt | torch.SymFloat)]
    if not all(map(_is_plain, examples)) or free_unbacked_symbols([first, *numbers]):
        return NotImplemented
    shape = given["size"] if "size" in given else args[0].shape
    results = formula(_Result(shape, first.dtype, first.device), **given)
    return NotImplemented if results is None else pytree.tree_map(_as_promised, results, promised)


@functools.cache
def random_rules() -> dict[Any, Formula]:
    return {
        op: functools.partial(_rule, op, formula)
        for names, formula in _FORMULAS.items()
        for name in names.split()
        for op in [functools.reduce(getattr, name.split("."), torch.ops.aten)]
    }
