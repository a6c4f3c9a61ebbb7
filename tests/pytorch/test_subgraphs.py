"""The bodies of branches, loops and nested regions are compiled, with their gradients."""

import pytest
import subjit.torch
import torch
from compiling import reasons, run
from opinfo import outcome
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.testing import assert_close


@torch.compiler.nested_compile_region
def block(x):
    return (attend(x, x, x, is_causal=True) * torch.tensor(2.0)).tanh() + x


def regions(x):
    return block(block(x.sin())).cos()


def branches(x):
    return torch.cond(x.sum() > 0, lambda y: attend(y, x, x), lambda y: y.exp(), (x.sin(),))


def loop(x):
    def step(i, y):
        return i + 1, (y * x).sin()

    return torch.while_loop(lambda i, y: i < 3, step, (torch.tensor(0), x * 2))[1]


def unrolled(x):
    y = x * 2
    for _ in range(3):
        y = (y * x).sin()
    return y


def branches_in_eager(x):
    return attend(x.sin(), x, x) if x.sum() > 0 else x.sin().exp()


def check(function, plain, inputs, **settings):
    fast = torch.compile(function, backend="subjit", fullgraph=True, **settings)
    with subjit.torch.record() as partitions:
        for x in inputs:
            x.requires_grad_()
            assert_close(outcome(fast, [x]), outcome(plain, [x]), rtol=1e-4, atol=1e-4)
    return partitions


def test_regions_share_one_launch():
    partitions = check(regions, regions, [torch.randn(2, 3, 5, 8)])
    assert reasons(partitions) == {}
    assert [len(each.compilation_keys) for each in partitions] == [1, 1]


def test_only_the_choice_of_a_branch_stays_in_pytorch():
    inputs = [torch.rand(2, 3, 5, 8), -torch.rand(2, 3, 6, 8), torch.rand(2, 3, 7, 8)]
    partitions = check(branches, branches_in_eager, inputs, dynamic=True)
    assert set(reasons(partitions)) == {"cond"}
    assert len(partitions) == 6  # Each pass, and its two branches.


def test_a_loops_bodies_are_compiled():
    if torch.__version__ < "2.10":
        pytest.skip("while_loop has no gradient")
    partitions = check(loop, unrolled, [torch.randn(2, 3, 5, 8)])
    assert not any("sin" in op or "cos" in op for op in reasons(partitions))
    assert len(partitions) == 6


def test_a_region_reads_an_input_before_it_changes():
    @torch.compiler.nested_compile_region
    def double(x):
        return x[1:] * 2

    def function(x):
        y = double(x)
        x.add_(1)
        return y + double(x)

    x = torch.arange(4.0)
    got, partitions = run(function, x, fullgraph=True)
    assert (got.tolist(), x.tolist()) == ([6, 10, 14], [1, 2, 3, 4])
    assert set(reasons(partitions)) <= {"invoke_subgraph"}


def test_a_float_that_changes_is_an_argument():
    def function(x, scale):
        return x * scale + scale / (scale * scale + 1)

    fast, x = torch.compile(function, backend="subjit"), torch.randn(4)
    with subjit.torch.record() as partitions:
        for scale in 0.5, 0.7, -3.25:
            assert_close(fast(x, scale), function(x, scale))
    assert (len(partitions), reasons(partitions)) == (2, {})
