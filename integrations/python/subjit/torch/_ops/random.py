"""Random bits as a function of a key and each element's position."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from subjit.torch._builder import Builder, Value
from subjit.torch._ops.table import TABLE

LOW_WORD = 2**32 - 1

# `draw_bits` is randint with these bounds. PyTorch's passes know that this op is random.
DRAW = torch.ops.aten.randint.low
DRAW_BOUNDS = -(2**63), 2**63 - 1


def draw_bits(shape: Sequence[Any], device: torch.device) -> Tensor:
    """New int64 at each call. `subjit.torch._random` makes it a call of `random_bits`."""
    return DRAW(*DRAW_BOUNDS, shape, dtype=torch.int64, device=device)


def high_word(x: Tensor) -> Tensor:
    return torch.bitwise_right_shift(x, 32) & LOW_WORD


def is_at_least(words: Tensor, probability: float) -> Tensor:
    """Of random int32: false with that probability, to within 2 ** -32."""
    return words >= min(round(probability * 2**32), LOW_WORD) - 2**31


def _philox(key: Tensor, shape: Sequence[int]) -> Tensor:
    """RandomBits of compiler/ir/elementwise.h, for a node that stays in PyTorch."""
    counter = torch.arange(math.prod(shape), device=key.device).view(shape)
    first, second = counter & LOW_WORD, high_word(counter ^ key)
    for round_ in range(10):
        product = first * 0xD256D193
        first = (high_word(product) ^ second ^ (key + round_ * 0x9E3779B9)) & LOW_WORD
        second = product
    return second << 32 | first


def _lower(b: Builder, key: Value, _: object) -> Value:
    return key.apply("subjit.RandomBits", b.iota(math.prod(b.shape)).reshape(b.shape))


torch.library.custom_op("subjit::random_bits", _philox, mutates_args=()).register_fake(
    lambda key, shape: key.new_empty(shape)
)
random_bits = torch.ops.subjit.random_bits.default
TABLE[random_bits] = _lower
