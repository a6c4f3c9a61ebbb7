"""Ten times the length takes at most twelve times the memory, forward and backward."""

import ctypes

import pytest
import subjit
import torch
import torch.nn.functional as F
from compiling import peak_bytes
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

pytestmark = pytest.mark.usefixtures("flex_trains_on_a_cpu")


def attend(*x, **options):
    return F.scaled_dot_product_attention(*x, **options, enable_gqa=True)


def window(x):
    at = torch.arange(x.shape[-2], device=x.device)
    return (at <= at[:, None]) & (at[:, None] - at < 100)


def between_host_nodes(q, k, v, row):
    """The mask, and the second's queries and keys, are there a launch before its values."""
    mask = window(q)
    y = attend(q, k, v, mask)
    values = y[:, :1] + torch.poisson(y[:, :1].detach().abs())
    return attend(q, k, values, mask, dropout_p=0.1).cummax(-1).values


def with_alibi(q, k, v, row):
    at = torch.arange(q.shape[-2], device=q.device)
    return attend(q, k, v, (at - at[:, None]).abs() * -(at[:2, None, None] + 1) / 8)


def flex(q, k, v, row, blocks=None):
    def score_mod(s, b, h, i, j):
        return 5 * torch.tanh(s / 5) + row.detach()[(i - j).abs()]

    return flex_attention(q, k, v, score_mod, blocks, enable_gqa=True)


def flex_with_a_learned_bias(q, k, v, row):
    return flex_attention(q, k, v, lambda s, b, h, i, j: s + row[j] * row[h], enable_gqa=True)


def returning_the_weights(q, k, v, row):
    weights = (q @ k.mT).softmax(-1)
    return weights @ v + weights.square().sum(-1, keepdim=True)


CASES = {
    "causal": lambda q, k, v, row: attend(q, k, v, is_causal=True),
    "dropout": lambda q, k, v, row: attend(q, k, v, dropout_p=0.1, is_causal=True),
    "window": lambda q, k, v, row: attend(q, k, v, window(q) & (row > -1)),
    "two axes": lambda q, k, v, row: F.scaled_dot_product_attention(q[0, 0], k[0, 0], v[0, 0]),
    "shared keys": lambda q, k, v, row: attend(q.transpose(0, 1), k, v),
    "narrow values": lambda q, k, v, row: attend(q[0], k[0], v[0, :, :, :8]),
    "learned bias": lambda q, k, v, row: attend(q, k, v, row[None]),
    "alibi": with_alibi,
    "host nodes": between_host_nodes,
    "flex": flex,
    "flex blocks": flex,
    "flex learned bias": flex_with_a_learned_bias,
}


class MallocCounts(ctypes.Structure):
    """glibc's mallinfo2."""

    names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in names.split())


@pytest.fixture(autouse=True)
def exact_counts():
    """A block that malloc maps would count with the padding that aligns it."""
    most_mappings, default = -4, 65536  # M_MMAP_MAX
    ctypes.CDLL(None).mallopt(most_mappings, 0)
    yield
    ctypes.CDLL(None).mallopt(most_mappings, default)


def allocated_bytes():
    count = ctypes.CDLL(None).mallinfo2
    count.restype = MallocCounts
    counts = count()
    return counts.uordblks + counts.hblkhd


def memory_of(function, length, dtype, has_blocks=False):
    """The inputs, the results, what is saved, and subjit's working memory, in bytes."""
    shapes = [(1, heads, length, 32) for heads in (2, 1, 1)] + [(length,)]
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    more = []
    if has_blocks:
        more = [
            create_block_mask(lambda b, h, i, j: i >= j, 1, 1, length, length, inputs[0].device)
        ]
    function(*inputs, *more).sum().backward()
    subjit.trim_memory()
    tensors = [*inputs, *(x.grad for x in inputs if x.grad is not None)]
    peak = peak_bytes(lambda: function(*inputs, *more).sum().backward())
    working = allocated_bytes()  # subjit keeps what its threads used until it is trimmed.
    subjit.trim_memory()
    return sum(x.nbytes for x in tensors) + peak + working - allocated_bytes()


def growth(function, dynamic, dtype=torch.float32, **settings):
    ours = torch.compile(function, backend="subjit", fullgraph=True, dynamic=dynamic)
    short, long = (memory_of(ours, length, dtype, **settings) for length in (300, 3000))
    return long / short


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_memory_is_linear(name, dynamic):
    assert growth(CASES[name], dynamic, has_blocks="blocks" in name) <= 12


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_memory_is_linear_in_16_bits(dtype):
    assert growth(CASES["dropout"], True, dtype) <= 12


def test_stored_scores_would_show():
    assert growth(returning_the_weights, True) > 30
