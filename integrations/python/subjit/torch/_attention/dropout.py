"""Dropout as a function of a seed and the position, so that no pass has to store its mask.

Each column gets a random word, and each row a random hash function, which takes two instructions.
Within a row or a column the elements are independent. Across them the odd factors make them nearly
so, as in multiply-shift hashing, since only the high bits count.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from subjit.torch._ops.random import high_word, is_at_least, random_bits


def keep_mask(seed: Tensor, shape: Sequence[Any], probability: float) -> Tensor:
    """False with that probability."""
    rows = random_bits(seed, [*shape[:-1], 1])
    columns = random_bits(~seed, shape[-1:]).to(torch.int32)
    factors = high_word(rows).to(torch.int32) | 1
    return is_at_least((rows.to(torch.int32) ^ columns) * factors, probability)
