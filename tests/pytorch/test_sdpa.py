"""scaled_dot_product_attention against eager mode in float64.

SUBJIT_TEST_SEEDS=N runs that many random cases.
"""

import copy
import functools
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
from compiling import reasons, run
from subjit.torch._attention.dropout import keep_mask
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint

aten = torch.ops.aten
SEEDS = int(os.environ.get("SUBJIT_TEST_SEEDS", 24))
MASKS = ["none", "causal", "bool", "bias", "learned bias", "window", "lengths", "causal"]
RANDINT = "aten.randint.default"


def compiled(function, **settings):
    return torch.compile(function, backend="subjit", fullgraph=True, **settings)


def check(function, tensors, exact=None, **settings):
    with subjit.torch.record() as partitions:
        gots = with_gradients(compiled(function, **settings), tensors)
    wants = with_gradients(exact or function, [*map(exactly, tensors)])
    assert_near(gots, wants, tensors[0].dtype)
    return gots, partitions


def heads(*shapes, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def moving_strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_options(seed):
    generator, kind, dtype = random.Random(seed), MASKS[seed % 8], [*BOUNDS][seed % 3]
    choose = generator.choice
    batch, shared, group = choose([(), (2,), (1,), (3,), (2, 2)]), choose([1, 2]), choose([1, 1, 3])
    queries, keys = (choose([1, 7, 33, 70, 150]) for _ in range(2))
    depth = choose([8, 20, 64])
    scale, columns = choose([None, 0.2]), choose([depth, depth, 24])
    shapes = (shared * group, queries, depth), (shared, keys, depth), (shared, keys, columns)
    tensors = [scattered(generator, *batch, *shape, dtype=dtype) for shape in shapes]
    trains = kind == "learned bias" or generator.random() < 0.75
    for x in tensors:
        x.requires_grad_(trains)
    scores, shares = (*batch, shared * group, queries, keys), group > 1
    shape = [choose([1, size, size]) for size in scores][generator.randrange(len(scores) - 1) :]
    if kind == "bool":
        tensors.append(scattered(generator, *shape) > -0.5)
    elif kind.endswith("bias"):
        bias = scattered(generator, *shape, dtype=dtype)
        tensors.append(bias.masked_fill_(bias < -1, -math.inf).requires_grad_(kind != "bias"))
    elif kind == "lengths":
        tensors.append(torch.randint(keys + 1, (*batch, 1, 1, 1)))

    def function(q, k, v, mask=None):
        rows, columns = (torch.arange(x.shape[-2], device=x.device) for x in (q, k))
        if kind == "window":
            mask = (columns <= rows[:, None] + 2) & (rows[:, None] - columns < 9)
        elif kind == "lengths":
            mask = columns < mask
        return attend(q, k, v, mask, 0.0, kind == "causal", scale=scale, enable_gqa=shares)

    gots, partitions = check(function, tensors, dynamic=generator.random() < 0.25)
    assert_one_launch_each(partitions)
    assert moving_strides(gots[0]) == moving_strides(function(*tensors))


@pytest.mark.parametrize(
    ("shapes", "shares"),
    [
        ([(5, 8), (9, 8), (9, 4)], False),
        ([(2, 3, 5, 8), (1, 3, 9, 8), (2, 1, 9, 8)], False),
        ([(1, 3, 5, 8), (9, 8), (2, 3, 9, 8)], False),
        ([(2, 6, 5, 8), (2, 2, 9, 8), (2, 3, 9, 8)], True),
        ([(1, 2, 5, 300), (1, 2, 9, 300), (1, 2, 9, 300)], False),
    ],
)
def test_unusual_shapes(shapes, shares):
    _, partitions = check(lambda *x: attend(*x, enable_gqa=shares), heads(*shapes))
    assert_one_launch_each(partitions)


@pytest.mark.parametrize("shape", [(2, 1, 1, 40), (4, 30, 1), (4, 1, 1), (4, 30, 40)])
def test_gradient_of_a_shared_bias(shape):
    def function(q, k, v, bias):
        return attend(q, k, v, bias, enable_gqa=True)

    check(function, heads((2, 4, 30, 8), (2, 2, 40, 8), (2, 2, 40, 8), shape))


@pytest.mark.parametrize("as_bias", [False, True])
def test_a_row_with_no_key_gives_zeros(as_bias):
    mask = torch.rand(6, 9) < 0.7
    mask[2] = False
    mask = torch.where(mask, 0, -math.inf) if as_bias else mask
    (y, dq, *_), _ = check(attend, [*heads((1, 2, 6, 8), (1, 2, 9, 8), (1, 2, 9, 8)), mask])
    assert not y[:, :, 2].any() and not dq[:, :, 2].any()


def test_bad_arguments_get_pytorchs_error():
    with pytest.raises(RuntimeError, match="same dtype"):
        run(attend, torch.ones(1, 2, 8), torch.ones(1, 2, 8).half(), torch.ones(1, 2, 8))


def test_the_result_may_be_changed_in_place():
    x = heads((2, 5, 3, 8))[0].transpose(1, 2)
    y, _ = run(attend, x, x, x)
    assert_near([y.add_(1)], [attend(x, x, x) + 1])


def test_a_module_of_pytorchs_with_dropout_takes_one_launch():
    model, (x,) = nn.MultiheadAttention(16, 2, dropout=1e-9, batch_first=True), heads((2, 9, 16))
    exact = copy.deepcopy(model).double()
    functions = [lambda x, m=m: m(x, x, x, need_weights=False)[0] for m in (model, exact)]
    assert_one_launch_each(check(functions[0], [x], functions[1])[1], but=[RANDINT])


@pytest.mark.parametrize("context", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_autocast_in_each_mode(context, device):
    tensors = heads(*[(1, 2, 9, 8)] * 3)
    with context(), torch.autocast(device, torch.bfloat16):
        y, partitions = run(lambda *x: attend(*x, dropout_p=1e-9), *tensors)
    assert y.dtype == torch.bfloat16
    assert_near([y], [attend(*(x.bfloat16().double() for x in tensors))], y.dtype)
    assert_one_launch_each(partitions, but=[RANDINT])


@pytest.mark.parametrize(
    "backend", ["MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"]
)
def test_each_of_pytorchs_kernels(backend, device):
    if device == "cpu" and backend in ("EFFICIENT_ATTENTION", "CUDNN_ATTENTION"):
        pytest.skip("it is for GPUs")
    depth = 20 if backend == "FLASH_ATTENTION" else 32  # Flash attention pads its heads.
    tensors = [x.transpose(1, 2) for x in heads(*[(2, 40, 2, depth)] * 3, dtype=torch.float16)]

    def function(*x):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return attend(*x, is_causal=True)

    (y, *_), partitions = check(function, tensors, functools.partial(attend, is_causal=True))
    assert y.stride() == function(*tensors).stride()
    assert_one_launch_each(partitions)


# Compiled, a GPU's ops run on a CPU too.
FUSED_OPS = {
    "cpu": lambda *x: aten._scaled_dot_product_flash_attention_for_cpu(*x, 0.0, True),
    "flash": lambda *x: aten._scaled_dot_product_flash_attention(*x, 0.0, True),
    "efficient": lambda *x: aten._scaled_dot_product_efficient_attention(*x, None, True, 0.0, True),
    "cudnn": lambda *x: aten._scaled_dot_product_cudnn_attention(*x, None, True, 0.0, True),
}


@pytest.mark.parametrize("name", FUSED_OPS)
def test_direct_calls_of_fused_ops(name, device):
    if name == "cpu" and device != "cpu":
        pytest.skip("it is for CPUs")
    tensors = heads((2, 3, 21, 16), (2, 3, 37, 16), (2, 3, 37, 16), dtype=torch.float16)
    mask = torch.ones(21, 37, dtype=torch.bool).tril(16 if name == "flash" else 0)
    op = FUSED_OPS[name]
    _, partitions = check(lambda *x: op(*x)[0], tensors, lambda *x: attend(*x, mask))
    assert_one_launch_each(partitions)
    q, k, _ = map(exactly, tensors)
    logsumexp, _ = run(lambda *x: op(*x)[1], *tensors)
    want = (q @ k.mT / 4).masked_fill(~mask, -math.inf).logsumexp(-1)
    assert_near([logsumexp.flatten(2)[..., :21]], [want])
    if device != "cpu":
        assert_near([logsumexp.flatten(2)[..., :21]], [op(*tensors)[1].flatten(2)[..., :21]])


def test_a_direct_call_with_a_learned_bias():
    def function(*x):
        return aten._scaled_dot_product_efficient_attention(*x, True)[0]

    tensors = heads((2, 3, 37, 8), (2, 3, 16, 8), (2, 3, 16, 8), (2, 3, 37, 16))
    assert_one_launch_each(check(function, tensors, attend, dynamic=True)[1])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_and_control_flow_still_work():
    def mapped(x):
        return torch.func.grad(lambda x: attend(x, x, x).sum())(x)

    def branching(x):
        return torch.cond(x.sum() > 0, lambda x: attend(x, x, x), lambda x: attend(x, x, -x), (x,))

    for function in mapped, branching:
        check(function, [torch.rand(2, 3, 5, 8)])


def test_long_attention_that_has_no_kernel_stays_in_pytorch(device):
    x = torch.randn(1, 1, 1100, 264)
    _, partitions = run(attend, x, x, x)
    assert any("scaled_dot_product" in op for op in reasons(partitions))


def test_new_lengths_take_one_graph():
    def function(q, k, v):
        return attend(q, k, v, is_causal=True, enable_gqa=True)

    ours = compiled(function, dynamic=True)
    with subjit.torch.record() as partitions:
        for queries, keys in (11, 19), (40, 23), (70, 1100):
            tensors = heads((3, 4, queries, 8), (3, 2, keys, 8), (3, 2, keys, 8))
            wants = with_gradients(function, [*map(exactly, tensors)])
            assert_near(with_gradients(ours, tensors), wants)
    assert [partition.kind for partition in partitions] == ["forward", "backward"]


def dropping(q, k, v, is_causal=False):
    return attend(q, k, v, dropout_p=0.25, is_causal=is_causal, enable_gqa=True)


def mask_drawn_by(function, q, k):
    """With these values the result is the weights."""
    identity = torch.eye(k.shape[-2]).expand(*k.shape[:-1], -1)
    torch.manual_seed(1)
    return function(q.detach(), k.detach(), identity) != 0


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        (dropping, {}),
        (dropping, {"dynamic": True}),
        (lambda *x: checkpoint(dropping, *x, use_reentrant=False), {}),
        (dropping, {"options": {"deny_ops": ["Softmax", "BitShift"]}}),
        (dropping, {"options": {"deny_ops": ["MatMul"]}}),
    ],
)
def test_both_passes_drop_the_same_weights(function, settings):
    tensors = heads((2, 4, 19, 8), (2, 2, 35, 8), (2, 2, 35, 5))
    keep = mask_drawn_by(compiled(dropping), *tensors[:2])
    assert 0.7 < keep.float().mean() < 0.8

    def exact(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        return ((q @ k.mT / 8**0.5).softmax(-1) * keep / 0.75) @ v

    torch.compiler.reset()
    torch.manual_seed(1)
    _, partitions = check(function, tensors, exact, **settings)
    if "options" not in settings:
        assert_one_launch_each(partitions, but=[RANDINT])


def test_each_call_draws_anew_unless_it_is_seeded():
    twice, x = compiled(lambda x: (dropping(x, x, x), dropping(x, x, x))), torch.randn(2, 9, 8)
    torch.manual_seed(1)
    first, second = twice(x), twice(x)
    torch.manual_seed(1)
    assert all(map(torch.equal, twice(x), first))
    assert not torch.equal(*first) and not torch.equal(first[0], second[0])


def test_dropping_everything_gives_zeros():
    results = with_gradients(compiled(lambda x: attend(x, x, x, dropout_p=1.0)), heads((2, 9, 8)))
    assert not any(x.any() for x in results)


@pytest.mark.parametrize("probability", [0.01, 0.1, 0.5, 0.9])
def test_dropouts_mask_is_like_independent_draws(probability):
    """Each statistic is in standard deviations."""
    size, draw = 1024, compiled(keep_mask, dynamic=False)
    masks = [draw(torch.tensor(seed), (2, size, size), probability) for seed in (0, 1)]
    assert torch.equal(masks[0], keep_mask(torch.tensor(0), (2, size, size), probability))
    x, other = (
        (m.double() - 1 + probability) / (probability - probability**2) ** 0.5 for m in masks
    )
    corners = x[:, :-1, :-1] * x[:, 1:, :-1] * x[:, :-1, 1:] * x[:, 1:, 1:]
    pairs = [x * other, x[0] * x[1], x[0].triu(1) * x[0].T * 2**0.5, corners]
    pairs += [x * x.roll(shift, axis) for shift in (1, 2, 32) for axis in (1, 2)]
    assert all(abs(each.sum()) / each.numel() ** 0.5 < 4.5 for each in [x, *pairs])
    # The spread of the sums of rows and of columns, and of the products of each two.
    for lines in x[0], x[0].T:
        assert abs((lines.sum(1) ** 2).mean() / size - 1) / (2 / size) ** 0.5 < 4.5
        assert abs((lines @ lines.T).fill_diagonal_(0).square().mean() / size - 1) < 0.05


@pytest.mark.parametrize("dynamic", [False, True])
def test_nothing_as_large_as_the_scores_is_saved(dynamic):
    def function(x, lengths):
        at = torch.arange(x.shape[-2], device=x.device)
        mask = (at <= at[:, None]) & (at < lengths)
        return attend(attend(x, x, x, mask, 0.1), x, x, mask + (at - at[:, None]) / 64)

    (x,), saved = heads((2, 3, 100, 8)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        run(function, x, torch.tensor([70, 100]).view(2, 1, 1, 1), dynamic=dynamic)
    # The input, the lengths, a seed, and two results with their logsumexps.
    assert sorted(t.numel() for t in saved) == [1, 2, 600, 600, 4800, 4800, 4800]
