"""scaled_dot_product_attention as one op, and its gradient as another.

`q` has all the batch axes of the result, and a mask has the rank of `q`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from subjit.torch._attention.dropout import keep_mask
from subjit.torch._attention.formulas import Attention, Formula, sum_to
from subjit.torch._builder import wide
from subjit.torch._ops.own import empty_in_order

_ARGUMENTS = """Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? seed, float dropout,
bool is_causal, int groups, float? scale"""
MASK, SEED = 3, 4  # Their positions.

FORMULAS: dict[Any, Formula] = {}


class _Plain(Attention):
    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        seed: Tensor | None,
        dropout: float,
        is_causal: bool,
        groups: int,
        scale: float | None,
    ) -> None:
        super().__init__(q, k, v, groups, scale)
        self.bias = None
        if mask is not None and mask.dtype == torch.bool:
            self.visible.append(self.groups.split(mask))
        elif mask is not None:
            self.bias = self.groups.split(mask)
        if is_causal:
            self.visible.append(self.positions(-1) <= self.positions(-2))
        self._factors = None
        if seed is not None:
            factor = q.new_full((), 1 / (1 - dropout) if dropout < 1 else 0, dtype=wide(q.dtype))
            self._factors = torch.where(keep_mask(seed, self.shape, dropout), factor, 0)

    def modify(self, products: Tensor) -> Tensor:
        return products if self.bias is None else products + self.bias.to(products.dtype)

    def drop(self, weights: Tensor) -> Tensor:
        return weights if self._factors is None else weights * self._factors


def _forward(*arguments: Any) -> list[Tensor]:
    y, logsumexp, _ = _Plain(*arguments[:-1]).forward()
    return [y, logsumexp]


def _empty_results(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> list[Tensor]:
    y = empty_in_order(q.new_empty(()).expand(*q.shape[:-1], v.shape[-1]), rest[-1])
    return [y, q.new_empty(q.shape[:-1], dtype=wide(q.dtype))]


def _backward(*arguments: Any) -> list[Tensor]:
    *arguments_of_forward, dy, y, logsumexp, mask_needs_gradient = arguments
    plain = _Plain(*arguments_of_forward)
    gradients, _, dscores = plain.backward(dy, y, logsumexp)
    if plain.bias is not None and mask_needs_gradient:
        gradients.append(plain.groups.merge(sum_to(dscores, plain.bias.shape)))
    return gradients


def _empty_gradients(*arguments: Any) -> list[Tensor]:
    return [torch.empty_like(x) for x in arguments[: MASK + arguments[-1]]]


def _define(name: str, more: str, formula: Formula, allocate: Formula) -> Any:
    def run(*arguments: Any) -> list[Tensor]:
        pairs = zip(allocate(*arguments), formula(*arguments), strict=True)
        return [result.copy_(value) for result, value in pairs]

    schema = f"({_ARGUMENTS}, {more}) -> Tensor[]"
    op = torch.library.custom_op(f"subjit::{name}", run, mutates_args=(), schema=schema)
    op.register_fake(allocate)
    overload = getattr(torch.ops.subjit, name).default
    FORMULAS[overload] = formula
    return overload


# It gives the result, with its axes in memory in `order`, and the logsumexp.
attention = _define("attention", "int[] order", _forward, _empty_results)
attention_backward = _define(
    "attention_backward",
    "Tensor dy, Tensor y, Tensor logsumexp, bool mask_needs_gradient",
    _backward,
    _empty_gradients,
)


class Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """Takes the arguments of `attention`, and gives its first result."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        y, logsumexp = attention(*arguments)
        context.save_for_backward(*arguments[: SEED + 1], y, logsumexp)
        context.settings = arguments[SEED + 1 : -1]
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> Sequence[Tensor | None]:
        *tensors, y, logsumexp = context.saved_tensors
        needed = context.needs_input_grad
        gradients = attention_backward(*tensors, *context.settings, dy, y, logsumexp, needed[MASK])
        return (*gradients, *[None] * (len(needed) - len(gradients)))
