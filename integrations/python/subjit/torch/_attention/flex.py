"""flex_attention and its gradient. The mods get int64 positions, as in eager mode."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._higher_order_ops.flex_attention import flex_attention, flex_attention_backward
from torch.nn.attention.flex_attention import _LARGE_SPARSE_BLOCK_SIZE

from subjit.torch._attention.blocks import Blocks
from subjit.torch._attention.formulas import Attention, Formula, widen
from subjit.torch._attention.mods import spread
from subjit.torch._sizes import hints

_POSITION_OF_BLOCK_MASK = {flex_attention: 4, flex_attention_backward: 9}
_KEY_LISTS = slice(2, 6)  # In a block mask. Its last items are two block sizes and the mask_mod.
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class _Flex(Attention):
    def __init__(
        self,
        tensors: Sequence[Tensor],
        score_mod: fx.GraphModule,
        block_mask: Sequence[Any],
        scale: Any,
        captured: Sequence[Any],
        captured_by_mask: Sequence[Any],
        score_mod_backward: fx.GraphModule | None = None,
    ) -> None:
        q, k, v = tensors
        super().__init__(q, k, v, q.shape[1] // k.shape[1], scale)
        self._score_mod, self._score_mod_backward = score_mod, score_mod_backward
        self._captured = captured
        heads = torch.arange(q.shape[1], device=q.device).view(1, -1, 1, 1)
        front = (None,) * (len(self.shape) - 2)
        self._at = [
            self.positions(-len(self.shape)),
            self.groups.split(heads),
            self.positions(-2)[front],
            self.positions(-1)[None][front],
        ]
        mask = spread(block_mask[-1], self._at, captured_by_mask)
        if _has_blocks(block_mask):
            blocks = Blocks(self, *block_mask[_KEY_LISTS], *block_mask[-3:-1])
            self.visible = [blocks.restrict(mask)]
            self.bounds = {axis: blocks.bounds(axis) for axis in (-2, -1)}
        elif not _is_constant_true(block_mask[-1]):
            self.visible = [mask]

    def modify(self, products: Tensor) -> Tensor:
        scores = spread(self._score_mod, [products, *self._at], self._captured)
        return scores.to(products.dtype).expand(self.shape)

    def modify_backward(self, products: Tensor, dscores: Tensor) -> Tensor:
        return widen(self.gradients(products, dscores)[0])

    def gradients(self, products: Tensor, dscores: Tensor) -> Any:
        """By the score, by the four positions, and by each captured value."""
        return spread(self._score_mod_backward, [products, *self._at, dscores], self._captured)


def _has_blocks(block_mask: Sequence[Any]) -> bool:
    return not all(
        isinstance(size, int) and size == _LARGE_SPARSE_BLOCK_SIZE for size in block_mask[-3:-1]
    )


def _is_constant_true(mask_mod: fx.GraphModule) -> bool:
    (result,) = mask_mod.graph.output_node().all_input_nodes
    return result.target is torch.ops.aten.full.default and bool(result.args[1] == 1)


def _unit(options: Mapping[str, Any]) -> float:
    """The ops' logsumexp and largest score are counted in this."""
    return 1.0 if options.get("BACKEND") == "FLASH" else math.log(2)


def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score_mod: fx.GraphModule,
    block_mask: Sequence[Any],
    scale: Any,
    options: Mapping[str, Any],
    captured: Sequence[Any] = (),
    captured_by_mask: Sequence[Any] = (),
) -> list[Tensor]:
    y, *rows = _Flex((q, k, v), score_mod, block_mask, scale, captured, captured_by_mask).forward()
    return [y, *(x / _unit(options) for x in rows)]


def _backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    logsumexp: Tensor,
    dy: Tensor | None,
    dlogsumexp: Tensor | None,
    score_mod: fx.GraphModule,
    score_mod_backward: fx.GraphModule,
    block_mask: Sequence[Any],
    scale: Any,
    options: Mapping[str, Any],
    captured: Sequence[Any] = (),
    captured_by_mask: Sequence[Any] = (),
) -> list[Any]:
    flex = _Flex(
        (q, k, v), score_mod, block_mask, scale, captured, captured_by_mask, score_mod_backward
    )
    unit = _unit(options)
    gradients, products, dscores = flex.backward(
        torch.zeros_like(y) if dy is None else dy,
        y,
        logsumexp * unit,
        None if dlogsumexp is None else dlogsumexp / unit,
    )
    return [*gradients, flex.gradients(products, dscores)[5:] if captured else []]


def is_compiled(node: fx.Node) -> bool:
    """Not if it is empty, or its sizes depend on data."""
    if node.target not in FORMULAS:
        return False
    dtypes = {x.meta["val"].dtype for x in node.args[:3]}
    shapes = [hints(x.meta["val"].shape) for x in node.args[:3]]
    is_sized = all(size for shape in shapes for size in shape)
    return len(dtypes) == 1 and dtypes <= {*_DTYPES} and is_sized


def drop_unread_lists(node: fx.Node) -> None:
    """Making the lists of query blocks takes a sort, which would stay in PyTorch."""
    position = _POSITION_OF_BLOCK_MASK[node.target]
    block_mask = node.args[position]
    kept = [None] * (len(block_mask) - 3) + [*block_mask[-3:]]
    if _has_blocks(block_mask):
        kept[_KEY_LISTS] = block_mask[_KEY_LISTS]
    node.update_arg(position, tuple(kept))


FORMULAS: dict[Any, Formula] = {flex_attention: _forward, flex_attention_backward: _backward}
