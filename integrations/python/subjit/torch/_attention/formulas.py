"""The mathematics that all kinds of attention share, on tensors of [..., position, feature].

The compiler recognizes these steps in this order. The tests of memory fail if it no longer does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from subjit.torch._builder import wide
from subjit.torch._ops.own import matmul


def widen(x: Tensor) -> Tensor:
    return x.to(wide(x.dtype))


def positions(shape: Sequence[Any], axis: int, device: torch.device) -> Tensor:
    """Counts along one axis of `shape`, which is negative, and broadcasts along the others."""
    return torch.arange(shape[axis], device=device).view(-1, *[1] * (-1 - axis))


def sum_to(w: Tensor, shape: Sequence[Any]) -> Tensor:
    """Sums something as large as the scores. A sum over keys or queries is written as a product, so
    that `w` is not stored. With one column, the compiler would not take that for attention."""
    if shape[-1] == 1:
        w = matmul(w, w.new_ones(*w.shape[:-2], w.shape[-1], 2))[..., :1]
    elif shape[-2] == 1:
        w = sum_to(w.mT, [*shape[:-2], shape[-1], 1]).mT
    return w.sum_to_size(shape)


@dataclass(frozen=True)
class Groups:
    """`size` heads of queries share a head of keys, and get an axis of their own."""

    size: int

    def split(self, x: Tensor) -> Tensor:
        """For a tensor with the queries' heads, or with one."""
        if self.size == 1 or x.shape[-3] == 1:
            return self.share(x)
        return x.unflatten(-3, (-1, self.size))

    def share(self, x: Tensor) -> Tensor:
        return x.unsqueeze(-3)

    def merge(self, x: Tensor) -> Tensor:
        return x.squeeze(-3) if self.size == 1 else x.flatten(-4, -3)


class Attention:
    """Subclasses change the scores and the weights. `q`, `k`, `v` and `visible` have the groups'
    axis, and the arguments and results of `forward` and `backward` do not."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, groups: int, scale: Any) -> None:
        self.groups = Groups(groups)
        self.q, self.k, self.v = self.groups.split(q), self.groups.share(k), self.groups.share(v)
        self.shape = (*self.q.shape[:-1], k.shape[-2])  # Of the scores.
        self.visible: list[Tensor] = []  # A key counts where all of these hold.
        # For a sum over keys (-1) or queries (-2), a wider mask that tells the kernel what to skip.
        self.bounds: dict[int, Tensor] = {}
        self._shapes = q.shape, k.shape, v.shape
        self._scale = _default_scale(q) if scale is None else scale

    def modify(self, products: Tensor) -> Tensor:
        """From the scaled products to the scores."""
        return products

    def modify_backward(self, products: Tensor, dscores: Tensor) -> Tensor:
        return dscores

    def drop(self, weights: Tensor) -> Tensor:
        return weights

    def positions(self, axis: int) -> Tensor:
        return positions(self.shape, axis, self.q.device)

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """The result, and each row's logsumexp and largest score. A row with no key has zeros, and
        -inf for both."""
        k, v = (x.expand(*self.shape[:-3], 1, -1, -1) for x in (self.k, self.v))
        scores = self._bound(self._hide(self.modify(self._products(k)), -math.inf), -1, -math.inf)
        weights = scores.softmax(-1)
        largest = scores.amax(-1, keepdim=True)
        weights = self.drop(torch.where(largest == -math.inf, 0, weights))
        y = matmul(weights.to(v.dtype), v)
        logsumexp = largest + (scores - largest).exp().sum(-1, keepdim=True).log()
        # Asking `largest` again would make the compiler store the scores.
        logsumexp = torch.where(logsumexp.isnan() & ~y[..., :1].isnan(), -math.inf, logsumexp)
        merge = self.groups.merge
        return merge(y), merge(logsumexp).squeeze(-1), merge(largest).squeeze(-1)

    def backward(
        self, dy: Tensor, y: Tensor, logsumexp: Tensor, dlogsumexp: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """The gradients of q, k and v. Then, for those of biases, the scaled products and the
        scores' gradient."""
        split, dtype = self.groups.split, self.q.dtype
        delta = (widen(dy) * widen(y)).sum(-1, keepdim=True)
        delta = split(delta if dlogsumexp is None else delta - dlogsumexp.unsqueeze(-1))
        logsumexp = split(torch.where(logsumexp == -math.inf, 0, logsumexp).unsqueeze(-1))
        # The kernels that sum over queries take each head of a group by itself.
        k, v = (x.expand(*self.shape[:-2], -1, -1) for x in (self.k, self.v))
        dy, products = split(dy), self._products(k)
        weights = (self.modify(products) - logsumexp).exp()
        dscores = weights * (self.drop(matmul(widen(dy), widen(v).mT)) - delta)
        dproducts = self._hide(self.modify_backward(products, dscores) * self._scale, 0)
        dq = matmul(self._bound(dproducts, -1, 0).to(dtype), k)
        dk = matmul(self._bound(dproducts, -2, 0).to(dtype).mT, self.q)
        dv = matmul(self._bound(self._hide(self.drop(weights), 0), -2, 0).to(dtype).mT, dy)
        gradients = [
            gradient.sum_to_size(x.shape).reshape(shape)
            for gradient, x, shape in zip(
                (dq, dk, dv), (self.q, self.k, self.v), self._shapes, strict=True
            )
        ]
        return gradients, products, self._hide(dscores, 0)

    def _products(self, k: Tensor) -> Tensor:
        return matmul(widen(self.q), widen(k).mT) * self._scale

    def _hide(self, x: Tensor, filler: float) -> Tensor:
        for visible in self.visible:
            x = torch.where(visible, x, filler)
        return x

    def _bound(self, x: Tensor, axis: int, filler: float) -> Tensor:
        return torch.where(self.bounds[axis], x, filler) if self.bounds else x


def _default_scale(q: Tensor) -> Any:
    if isinstance(size := q.shape[-1], int):
        return size**-0.5
    return q.new_full((), size, dtype=wide(q.dtype)).rsqrt()


Formula = Callable[..., Any]
