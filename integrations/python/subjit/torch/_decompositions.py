"""The ops that PyTorch breaks up before subjit sees a graph."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from subjit.torch._ops import TABLE, is_random

aten = torch.ops.aten

# Core ATen keeps these whole. In pieces, the backward graph can choose what to recompute.
_ALSO = [
    aten._adaptive_avg_pool2d,
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._native_batch_norm_legit_no_training,
    aten.batch_norm_backward,
    aten.cudnn_batch_norm,
    aten.cudnn_batch_norm_backward,
    aten.elu,
    aten.hardtanh,
    aten.leaky_relu,
    aten.miopen_batch_norm_backward,
    aten.native_batch_norm,
    aten.native_batch_norm_backward,
    aten.native_group_norm,
    aten.native_group_norm_backward,
    aten.native_layer_norm,
    aten.native_layer_norm_backward,
]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Random ops stay whole, so that they draw what they do in eager mode."""
    return {
        op: rule
        for op, rule in {**core_aten_decompositions(), **get_decompositions(_ALSO)}.items()
        if op not in TABLE and not is_random(op)
    }
