"""What a BlockMask's lists add to its mask_mod: a block in no list is hidden, and one in the list
of full blocks is visible."""

import math
from typing import Any

import torch
from torch import Tensor

from subjit.torch._attention.formulas import Attention, positions

_PARTIAL, _FULL = 1, 2


class Blocks:
    def __init__(
        self,
        attention: Attention,
        counts: Tensor,
        lists: Tensor,
        full_counts: Tensor | None,
        full_lists: Tensor | None,
        height: Any,
        width: Any,
    ) -> None:
        self._attention = attention
        self._sizes = {-2: int(height), -1: int(width)}
        self._has_full = full_counts is not None
        columns = (attention.shape[-1] + self._sizes[-1] - 1) // self._sizes[-1]
        kinds = lists.new_zeros((*lists.shape[:-1], columns + 1), dtype=torch.int32)
        kinds = _mark(kinds, counts, lists, _PARTIAL)
        if full_counts is not None and full_lists is not None:
            kinds = _mark(kinds, full_counts, full_lists, _FULL)
        kinds = kinds[(None,) * (4 - kinds.ndim)][..., :columns]
        # Fewer heads than the queries have are repeated in turn, as in PyTorch's kernels.
        if kinds.shape[1] not in (1, heads := math.prod(attention.shape[1:-2])):
            kinds = kinds[:, torch.arange(heads, device=kinds.device) % int(kinds.shape[1])]
        self._kinds = attention.groups.split(kinds)

    def restrict(self, mask: Tensor) -> Tensor:
        kind = self._per_position(self._per_position(self._kinds, -1), -2)
        listed = mask & (kind != 0)
        return listed | (kind == _FULL) if self._has_full else listed

    def bounds(self, axis: int) -> Tensor:
        """Holds from the first listed block along that axis to the last."""
        other, size = -3 - axis, self._sizes[axis]
        starts = positions(self._kinds.shape, axis, self._kinds.device) * size
        is_listed = self._kinds != 0
        first = torch.where(is_listed, starts, self._attention.shape[axis]).amin(axis, keepdim=True)
        end = torch.where(is_listed, starts + size, 0).amax(axis, keepdim=True)
        first, end = (self._per_position(x, other) for x in (first, end))
        at = self._attention.positions(axis)
        return (at >= first) & (at < end)

    def _per_position(self, per_block: Tensor, axis: int) -> Tensor:
        at = self._attention.positions(axis).flatten()
        return per_block.index_select(axis, at.div(self._sizes[axis], rounding_mode="trunc"))


def _mark(table: Tensor, counts: Tensor, lists: Tensor, kind: int) -> Tensor:
    """What follows the end of a list goes to the table's last column, which is spare."""
    is_entry = positions(lists.shape, -1, lists.device) < counts.unsqueeze(-1)
    columns = torch.where(is_entry, lists.long(), table.shape[-1] - 1)
    return table.scatter(-1, columns.expand(*table.shape[:-1], -1), kind)
