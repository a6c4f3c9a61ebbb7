"""Dropout as a function of a seed and the position, so that no pass has to store its mask.

Each row and each column gets random bits. An element mixes those in 32 bits, which costs less than
bits of its own.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from subjit.torch._ops.random import high_word, is_at_least, random_bits

_MURMUR = 0x85EBCA6B - 2**32, 0xC2B2AE35 - 2**32  # The multipliers of MurmurHash3's last step.


def keep_mask(seed: Tensor, shape: Sequence[Any], probability: float) -> Tensor:
    """False with that probability."""
    rows = random_bits(seed, [*shape[:-1], 1])
    columns = random_bits(~seed, shape[-1:]).to(torch.int32)
    x = (rows.to(torch.int32) ^ columns) * _MURMUR[0]
    x = (_fold(x, 15) + high_word(rows).to(torch.int32)) * _MURMUR[1]
    return is_at_least(_fold(x, 16) * _MURMUR[0], probability)


def _fold(x: Tensor, amount: int) -> Tensor:
    """It shifts as if `x` had no sign."""
    return x ^ (torch.bitwise_right_shift(x, amount) & (2 ** (32 - amount) - 1))
