"""Two ops of subjit's own, for what ATen would spell with copies and views."""

from collections.abc import Sequence

import torch
from torch import Tensor

from subjit.torch._ops.table import TABLE


def _empty_product(x: Tensor, y: Tensor) -> Tensor:
    batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return x.new_empty((*batch, x.shape[-2], y.shape[-1]))


def _product(x: Tensor, y: Tensor) -> Tensor:
    return (x @ y).contiguous()


def empty_in_order(x: Tensor, order: Sequence[int]) -> Tensor:
    """`order` lists the axes from the outermost inwards."""
    return torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device)


def _copy_in_order(x: Tensor, order: Sequence[int]) -> Tensor:
    return empty_in_order(x, order).copy_(x)


# Unlike torch.matmul, it is traced with its batch axes as they are.
matmul = torch.library.custom_op("subjit::matmul", _product, mutates_args=())
matmul.register_fake(_empty_product)
TABLE[torch.ops.subjit.matmul.default] = lambda b, x, y: x @ y

arrange = torch.library.custom_op("subjit::arrange", _copy_in_order, mutates_args=())
arrange.register_fake(empty_in_order)
TABLE[torch.ops.subjit.arrange.default] = lambda b, x, order: x
