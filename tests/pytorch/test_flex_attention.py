"""flex_attention against the same mods on whole matrices in float64."""

import math
import os
import random

import pytest
import subjit.torch
import torch
from attending import (
    BOUNDS,
    assert_near,
    assert_one_launch_each,
    exactly,
    scattered,
    with_gradients,
)
from torch.nn.attention import flex_attention as flex

SEEDS = int(os.environ.get("SUBJIT_TEST_SEEDS", 10))
pytestmark = pytest.mark.usefixtures("flex_trains_on_a_cpu")

# Each takes the score, four positions, and a table of [head, 256].
SCORE_MODS = [
    lambda s, b, h, i, j, table: s,
    lambda s, b, h, i, j, table: 3 * torch.tanh(s / 3) + table[h, 0] * (j - i) / 32,
    lambda s, b, h, i, j, table: s + table[h, (i - j).abs()],
    lambda s, b, h, i, j, table: s * table[0, i].sigmoid() + table[h, j] + b * (j % 2),
    lambda s, b, h, i, j, table: torch.where(i + 3 >= j, s, -math.inf),
]
# Each takes four positions, and the document of each position.
MASK_MODS = [
    None,
    lambda b, h, i, j, documents: i >= j,
    lambda b, h, i, j, documents: (i > j) & (i - j < 20 + h),
    lambda b, h, i, j, documents: (documents[i] == documents[j]) | (j < b),
]


def dense(q, k, v, score_mod, mask):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    at = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    scores = score_mod(scores, *at).masked_fill(~mask(*at), -math.inf)
    is_empty = scores.isneginf().all(-1, keepdim=True)
    scores = scores.masked_fill(is_empty, 0)
    logsumexp = scores.logsumexp(-1).masked_fill(is_empty[..., 0], -math.inf)
    return scores.softmax(-1).masked_fill(is_empty, 0) @ v, logsumexp


def check(function, exact, tensors, **settings):
    with subjit.torch.record() as partitions:
        ours = torch.compile(function, backend="subjit", fullgraph=True, **settings)
        gots = with_gradients(ours, tensors)
    assert_near(gots, with_gradients(exact, [*map(exactly, tensors)]), tensors[0].dtype)
    assert_one_launch_each(partitions)
    return gots


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_options(seed):
    generator, dtype = random.Random(seed), [*BOUNDS][seed % 3]
    score_mod, mask_mod, choose = SCORE_MODS[seed % 5], MASK_MODS[seed % 4], generator.choice
    batch, shared, group = choose([1, 2]), choose([1, 2]), choose([1, 2])
    queries, keys, heads = choose([1, 50, 140]), choose([37, 64, 200]), shared * group
    shapes = (heads, queries, 16), (shared, keys, 16), (shared, keys, choose([16, 32]))
    tensors = [scattered(generator, batch, *shape, dtype=dtype) for shape in shapes]
    learns, trains = seed % 5 in (1, 2, 3), seed % 7 != 6
    tensors = [x.requires_grad_(trains) for x in tensors]
    tensors.append(torch.randn(heads, 256, requires_grad=learns and trains))
    documents = torch.randint(4, (256,)).sort().values

    def mask(b, h, i, j):
        return mask_mod(b, h, i, j, documents) if mask_mod else b >= 0

    size = choose([16, 128, (32, 16)])
    blocks = mask_mod and flex.create_block_mask(
        mask, batch, heads, queries, keys, documents.device, size
    )

    def function(q, k, v, table):
        y, extras = flex.flex_attention(
            *(q, k, v, lambda s, b, h, i, j: score_mod(s, b, h, i, j, table), blocks),
            enable_gqa=group > 1,
            return_aux=flex.AuxRequest(lse=True),
        )
        return y, extras.lse

    def exact(q, k, v, table):
        return dense(q, k, v, lambda *x: score_mod(*x, table), mask)

    check(function, exact, tensors, dynamic=seed % 4 == 1)


@pytest.mark.filterwarnings("ignore:return_lse is deprecated")
def test_blocks_hide_and_show_whatever_the_mask_mod_says():
    """Each row lists one partial block, and the last a full one too. The middle row lists none."""

    def ints(x):
        return torch.tensor([[x]], dtype=torch.int32)

    blocks = flex.BlockMask.from_kv_blocks(
        *(ints([1, 0, 1]), ints([[2, 0, 1], [0, 1, 2], [0, 1, 2]])),
        *(ints([0, 0, 1]), ints([[0, 1, 2], [0, 1, 2], [2, 0, 1]])),
        BLOCK_SIZE=16,
        mask_mod=lambda b, h, i, j: j % 2 == 0,
    )
    kinds = torch.tensor([[0, 0, 1], [0, 0, 0], [1, 0, 2]])

    def mask(b, h, i, j):
        return kinds[i // 16, j // 16] > j % 2

    tensors = [torch.randn(2, 2, 48, 16, requires_grad=True) for _ in range(3)]
    y, _, dq, dk, _ = check(
        lambda *x: flex.flex_attention(*x, block_mask=blocks, return_lse=True),
        lambda *x: dense(*x, lambda s, *_: s, mask),
        tensors,
    )
    assert not any(x[:, :, 16:32].any() for x in (y, dq, dk))


def test_keys_shared_by_a_batch_and_a_mod_on_vectors():
    places = torch.randn(40, 3, requires_grad=True)

    def by_distance(places):
        return lambda s, b, h, i, j: s - (places[i] - places[j]).square().sum(-1)

    def mask(b, h, i, j):
        return i >= j

    blocks = flex.create_block_mask(mask, 3, None, 40, 40, places.device, 16)
    tensors = [torch.randn(n, 40, 2, 16).transpose(1, 2).requires_grad_() for n in (3, 1, 1)]
    y, *_ = check(
        lambda *x: flex.flex_attention(*x[:3], by_distance(x[3]), blocks),
        lambda *x: dense(*x[:3], by_distance(x[3]), mask)[0],
        [*tensors, places],
    )
    assert y.stride() == tensors[0].stride()
