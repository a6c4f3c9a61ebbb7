"""Dropout as a function of a seed and the position, so that no pass has to store its mask.

Each row and each column gets random bits from SplitMix64. An element mixes those in 32 bits.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_GAMMA = 0x9E3779B97F4A7C15
_SPLIT_MIX = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_MURMUR = 0x85EBCA6B, 0xC2B2AE35  # The multipliers of MurmurHash3's last step.


def draw_seed(device: torch.device) -> Tensor:
    return torch.randint(2**63 - 1, (), device=device)


def keep_mask(seed: Tensor, shape: Sequence[Any], probability: float) -> Tensor:
    """False with that probability, to within 2 ** -32."""
    rows = _random_words(seed, math.prod(shape[:-1])).view(*shape[:-1], 1)
    columns = _random_words(~seed, shape[-1]).to(torch.int32)
    x = _times(rows.to(torch.int32) ^ columns, _MURMUR[0])
    x = _times(_fold(x, 15) + _shift_right(rows, 32).to(torch.int32), _MURMUR[1])
    x = _times(_fold(x, 16), _MURMUR[0])
    return x >= min(round(probability * 2**32), 2**32 - 1) - 2**31


def _random_words(seed: Tensor, count: Any) -> Tensor:
    x = _times(torch.arange(count, device=seed.device), _GAMMA) + seed
    for amount, multiplier in _SPLIT_MIX:
        x = _times(_fold(x, amount), multiplier)
    return _fold(x, 31)


def _times(x: Tensor, unsigned: int) -> Tensor:
    bits = 8 * x.element_size()
    return x * (unsigned - 2**bits if unsigned >> (bits - 1) else unsigned)


def _shift_right(x: Tensor, amount: int) -> Tensor:
    """As if `x` had no sign."""
    return torch.bitwise_right_shift(x, amount) & (2 ** (8 * x.element_size() - amount) - 1)


def _fold(x: Tensor, amount: int) -> Tensor:
    return x ^ _shift_right(x, amount)
