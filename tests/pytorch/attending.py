"""What the tests of attention share."""

import torch
from compiling import reasons

# Of a tensor's norm. 16-bit results, weights and gradients are each rounded once.
BOUNDS = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def scattered(generator, *shape, dtype=torch.float32):
    """Random numbers with their axes in any order in memory, and perhaps with gaps."""
    order = generator.sample(range(len(shape)), len(shape))
    if generator.random() < 0.7:
        order.sort(key=lambda axis: axis == len(shape) - 1)
    gap = generator.choice([0, 0, 8])
    whole = torch.randn([shape[axis] + gap * (axis == order[-1]) for axis in order]).to(dtype)
    x = whole[..., : shape[order[-1]]]
    return x.permute([order.index(axis) for axis in range(len(shape))])


def exactly(x):
    return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x


def with_gradients(function, tensors):
    """The results, and then the gradients of a fixed sum of them."""
    results = function(*tensors)
    results = list(results) if isinstance(results, tuple) else [results]
    leaves = [x for x in tensors if x.requires_grad]
    if not leaves:
        return results
    seeds = [(torch.arange(y.numel()) * 7 % 11 - 5).view(y.shape).to(y) / 4 for y in results]
    return [*results, *torch.autograd.grad(results, leaves, seeds)]


def assert_near(gots, wants, dtype=torch.float32):
    for position, (got, want) in enumerate(zip(gots, wants, strict=True)):
        assert got.shape == want.shape
        is_finite = want.isfinite()
        assert torch.equal(got[~is_finite].double(), want[~is_finite].double())
        error, norm = (got.double() - want)[is_finite].norm(), want[is_finite].norm()
        # A gradient may cancel to nothing, as it does with one key. Its terms are about 1.
        assert error <= BOUNDS[dtype] * max(norm, want.numel() ** 0.5 * (norm < 1e-9)), position


def assert_one_launch_each(partitions, but=()):
    assert set(reasons(partitions)) == {*but}
    assert {len(partition.compilation_keys) for partition in partitions} == {1}
