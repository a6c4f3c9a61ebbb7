"""Random ops inside kernels. Every test is seeded, so a statistic that passes once always does."""

import itertools
import math

import pytest
import subjit.torch
import torch
import torch.nn.functional as F
from compiling import reasons, run
from subjit.torch._ops.random import random_bits
from subjit.torch._random import random_rules
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

COUNT = 1 << 16
SIGMAS = 4.5
KEY = "aten.randint.default"


def compiled(function, **settings):
    return torch.compile(function, backend="subjit", fullgraph=True, **settings)


def assert_one_launch(partitions, keys=1):
    assert [len(each.compilation_keys) for each in partitions] == [1] * len(partitions)
    assert [node.op for each in partitions for node in each.host_nodes] == [KEY] * keys


def drawn(function, *inputs, **settings):
    results, partitions = run(function, *inputs, fullgraph=True, **settings)
    assert_one_launch(partitions)
    return results


def seeded(function, *inputs):
    torch.manual_seed(1)
    return function(*inputs)


def assert_uniform(fractions, slack=0.0):
    """Kolmogorov and Smirnov's test, at a level of 1e-5."""
    ordered = fractions.double().flatten().sort().values
    even = (torch.arange(len(ordered)) + 0.5) / len(ordered)
    assert (ordered - even).abs().max() < 2.5 / len(ordered) ** 0.5 + slack


def assert_rate(events, probability):
    spread = (probability * (1 - probability) / events.numel()) ** 0.5
    assert abs(events.double().mean() - probability) <= SIGMAS * spread


def test_bits_are_philox_in_a_kernel_and_in_pytorch():
    """The first is Random123's known answer for a key and a counter of 0."""
    bits = compiled(lambda key: random_bits(key, [7, 11]))
    assert bits(torch.tensor(0))[0, 0] == 0x6CD10DF2FF1DAE59
    for key in torch.tensor([0, -1, 0x13198A2E, -0x123456789ABCDEF]):
        assert torch.equal(bits(key), random_bits(key, [7, 11]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_uniform_and_normal_numbers(dtype):
    def function(x):
        like = {"dtype": dtype, "device": x.device}
        fractions = torch.rand(COUNT, **like), torch.rand_like(x), x.clone().uniform_(-3, 5)
        normals = torch.randn(COUNT, **like), torch.randn_like(x), x.clone().normal_(2, 4)
        return fractions, normals

    (a, b, c), (d, e, f) = drawn(function, torch.zeros(COUNT, dtype=dtype))
    assert {x.dtype for x in (a, b, c, d, e, f)} == {dtype}
    for x in a, b, (c.double() + 3) / 8:
        assert x.min() >= 0 and x.max() < 1
        assert_uniform(x, torch.finfo(dtype).eps / 2)
    for x in d.double(), e.double(), (f.double() - 2) / 4:
        assert_uniform(torch.special.ndtr(x), torch.finfo(dtype).eps / 2)
        assert_rate(x.abs() > 3, math.erfc(3 / 2**0.5))
    if dtype == torch.float64:
        assert_rate(a * 2**53 % 2, 0.5)


def test_integers():
    ranges = [(0, 1), (-3, 4), (0, 3 * 2**30), (-(2**63), 2**62), (5, 2**63 - 1)]

    def function(x):
        wide = [torch.randint(*each, (COUNT,), device=x.device) for each in ranges]
        flags = torch.randint(2, (COUNT,), dtype=torch.bool, device=x.device)
        return wide, flags, torch.randint_like(x, 256), torch.randint_like(x.half(), -3, 4)

    wide, flags, octets, halves = drawn(function, torch.zeros(COUNT, dtype=torch.uint8))
    assert_rate(flags, 0.5)
    assert (octets.dtype, halves.dtype) == (torch.uint8, torch.float16)
    for x, (low, high) in zip([*wide, octets, halves], [*ranges, (0, 256), (-3, 4)], strict=True):
        assert low <= x.min().item() and x.max().item() < high
        assert_uniform((x.double() - low + torch.rand(COUNT)) / float(high - low))
        if high - low > 100:
            assert_rate(x & 1, 0.5)


def test_bernoulli():
    rates = [0.0, 0.01, 0.7, 1.0]

    def function(p):
        scalars = torch.stack([torch.empty_like(p[0]).bernoulli_(rate) for rate in rates])
        return scalars, torch.bernoulli(p), p.bool().bernoulli_(p[:, :1]), torch.bernoulli(p.half())

    for x in drawn(function, torch.tensor(rates)[:, None].repeat(1, COUNT)):
        assert x.unique().tolist() == [0, 1]
        for row, rate in zip(x, rates, strict=True):
            assert_rate(row, rate)


@pytest.mark.parametrize(
    ("layer", "shape", "shared"),
    [
        (nn.Dropout(0.3), (64, 64), 1),
        (nn.Dropout(0.3, inplace=True), (64, 64), 1),
        (nn.Dropout(1.0), (8, 8), 1),
        (nn.Dropout1d(0.3), (64, 64, 3), 3),
        (nn.Dropout2d(0.3), (64, 64, 2, 3), 6),
        (nn.Dropout3d(0.3), (64, 64, 2, 1, 3), 6),
        (nn.AlphaDropout(0.3), (64, 64), 1),
        (nn.FeatureAlphaDropout(0.3), (64, 64, 3), 3),
    ],
    ids=str,
)
def test_both_passes_of_each_dropout_use_one_mask(layer, shape, shared):
    def step(function):
        x = torch.full(shape, 2.0, requires_grad=True)
        y = function(x)
        return y.detach(), torch.autograd.grad(y.sum(), x)[0]

    def function(x):
        return layer(x + 1)

    (y, gradient), (eager_y, eager_gradient) = step(lambda x: drawn(function, x)), step(function)
    assert_close(y.unique(), eager_y.unique())
    assert_close(gradient.unique(), eager_gradient.unique())
    assert torch.equal(y > 0, gradient > 0)
    dropped = (gradient == 0).view(-1, shared)
    assert (dropped == dropped[:, :1]).all()
    assert_rate(dropped[:, 0], layer.p)


def test_dropout_keeps_nan_as_eager_mode_does():
    assert drawn(lambda x: F.dropout(x, 0.5), torch.full((64,), math.nan)).isnan().all()


def test_elements_ops_and_calls_are_independent():
    def function(x):
        masks = [F.dropout(x, 0.5) - 1 for _ in range(3)]
        return *masks, torch.randn_like(x), (torch.rand_like(x) - 0.5) * 12**0.5

    ours, x = compiled(function), torch.ones(256, 256)
    draws = [*ours(x), *ours(x)]
    products = [a * b for a, b in itertools.combinations(draws, 2)]
    for shift, axis in itertools.product((1, 2, 8, 32), (0, 1)):
        products += [a * b.roll(shift, axis) for a in draws[2:5] for b in draws[2:5]]
    assert max(abs(each.sum()) for each in products) / x.numel() ** 0.5 < SIGMAS


def test_a_seed_gives_the_same_numbers_in_any_layout_and_wherever_the_ops_run():
    def function(x):
        return F.dropout(x, 0.4), torch.rand_like(x), torch.randint_like(x, 1000), x.bernoulli()

    x = torch.rand(2, 5, 9, 7)
    first = seeded(compiled(function), x)
    assert not torch.equal(compiled(function)(x)[0], first[0])
    last = x.contiguous(memory_format=torch.channels_last)
    for settings in {}, {"dynamic": True}, {"options": {"deny_ops": ["RandomBits"]}}:
        torch.compiler.reset()
        results = seeded(compiled(function, **settings), last)
        assert all(map(torch.equal, results, first))
        assert [y.stride() for y in results] == [y.stride() for y in function(last)]


def test_sizes_and_bounds_may_change_between_calls():
    def function(x):
        return F.dropout2d(x, 0.5), torch.randint(len(x), (len(x) * 500,), device=x.device)

    ours = compiled(function, dynamic=True)
    with subjit.torch.record() as partitions:
        for size in 3, 7, 40:
            y, indices = ours(torch.ones(size, 50, 2, 4, requires_grad=True))
            y.sum().backward()
            assert_rate(y[:, :, 0, 0] == 0, 0.5)
            assert indices.unique().tolist() == [*range(size)]
    assert [each.kind for each in partitions] == ["forward", "backward"]
    assert_one_launch(partitions)


def block(x):
    return F.dropout(x.sin(), 0.5) * torch.randn_like(x) * x


def test_a_checkpoint_saves_only_the_key_and_draws_the_same_again():
    def twice(x):
        return checkpoint(block, checkpoint(block, x, use_reentrant=False), use_reentrant=False)

    def step(function):
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            y = seeded(compiled(function), x)
        return (y, *torch.autograd.grad(y.sum(), x)), saved

    x = torch.randn(30, 40, requires_grad=True)
    with subjit.torch.record() as partitions:
        results, saved = step(twice)
    assert_one_launch(partitions)
    assert sorted(t.nbytes for t in saved) == [8, x.nbytes, x.nbytes]
    assert_close(results, step(lambda x: block(block(x)))[0])


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_a_compiled_function(reentrant):
    ours, x = compiled(block), torch.randn(30, 40)
    plain, again = x.clone().requires_grad_(), x.clone().requires_grad_()
    seeded(ours, plain).sum().backward()
    seeded(lambda: checkpoint(ours, again, use_reentrant=reentrant)).sum().backward()
    assert_close(again.grad, plain.grad)


def test_a_backward_pass_that_draws_has_its_own_key():
    class Noisy(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x + torch.rand_like(x)

        @staticmethod
        def backward(context, dy):
            return dy * (torch.rand_like(dy) - torch.rand_like(dy))

    x = torch.zeros(COUNT, requires_grad=True)
    with subjit.torch.record() as partitions:
        (gradient,) = torch.autograd.grad(compiled(lambda x: Noisy.apply(x))(x).sum(), x)
    assert_one_launch(partitions, keys=2)
    assert_rate(gradient > 0.5, 0.125)


def test_a_transformer_layer_is_one_launch_with_one_key():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
    with subjit.torch.record() as partitions:
        compiled(layer)(torch.randn(2, 9, 16)).square().sum().backward()
    assert len(partitions) == 2
    assert_one_launch(partitions)


def test_fallback_random_gives_eager_modes_numbers():
    def function(x):
        return F.scaled_dot_product_attention(x, x, F.dropout(x, 0.5), dropout_p=0.5)

    x = torch.randn(2, 2, 9, 8)
    ours = compiled(function, options={"fallback_random": True})
    assert_close(seeded(ours, x), seeded(function, x))
    with pytest.raises(Exception, match=r"fallback_random.*expected True or False"):
        compiled(block, options={"fallback_random": "no"})(x)


@pytest.mark.skipif(torch.__version__ < "2.12", reason="PyTorch cannot trace a Generator")
def test_an_explicit_generator_stays_in_pytorch(device):
    def function(x):
        return x + torch.rand(9, generator=generator, device=x.device)

    generator, x = torch.Generator(device).manual_seed(3), torch.zeros(9)
    got, _ = run(function, x)
    generator.manual_seed(3)
    assert torch.equal(got, function(x))
    traced = make_fx(function, random_rules())(x)
    assert traced.graph.find_nodes(op="call_function", target=torch.ops.aten.rand.generator)


def test_other_random_ops_stay_in_pytorch():
    y, partitions = run(lambda x: F.dropout(torch.poisson(x + 1), 0.5), torch.ones(COUNT))
    assert reasons(partitions).keys() == {KEY, "aten.poisson.default"}
    assert_rate(y == 0, 0.5 + 0.5 * math.exp(-2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.clone().bernoulli_(1.5), "p to be in"),
        (lambda x: x.clone().uniform_(2, 1), "from"),
        (lambda x: torch.randint_like(x, 4, 4), "from"),
        (lambda x: torch.randint_like(x, 300, dtype=torch.uint8), "out of bounds"),
        (lambda x: x.clone().normal_(0, -1), "std"),
    ],
)
def test_bad_arguments_raise_pytorchs_errors(function, message):
    with pytest.raises(RuntimeError, match=message):
        run(function, torch.ones(4))


def test_each_replay_of_a_cuda_graph_draws_anew(device):
    if device == "cpu":
        pytest.skip("it needs a GPU")
    ours, x, graph = compiled(block), torch.ones(COUNT), torch.cuda.CUDAGraph()
    ours(x)
    with torch.cuda.graph(graph):
        y = ours(x)

    def replay():
        graph.replay()
        return y.clone()

    first, second = seeded(replay), replay()
    assert_rate(first < second, 0.375)  # A quarter are 0 in both.
    assert torch.equal(seeded(replay), first)
