"""PyTorch's compile cache holds subjit's graphs, under a key with all that changes them."""

import json
import subprocess
import sys

import pytest
import subjit
import subjit.torch
import torch
import torch.nn.functional as F
from compiling import run
from subjit.torch import _cache, _launches
from torch import nn
from torch._dynamo.utils import counters
from torch.testing import assert_close

PROGRAM = """
import json, sys, subjit.torch, torch
from subjit.torch import _backend

if sys.argv[2] == "again":
    _backend.split_joint_graph = _backend.compile_graph = None
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh()).to(sys.argv[1])
ours = torch.compile(model, backend="subjit", dynamic=True)
for rows in 3, 5:
    ours(torch.randn(rows, 4, device=sys.argv[1])).sum().backward()
print(json.dumps([model[0].weight.grad.tolist(), subjit.counters()["kernels_compiled"]]))
"""


def test_a_second_process_neither_traces_nor_compiles(device):
    first, second = (
        json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, device, turn]))
        for turn in ("first", "again")
    )
    assert first[1] > 0 and second == [first[0], 0]


def afresh(function, *inputs, **settings):
    """The results with their gradients, the partitions, and whether the cache had them."""
    torch.compiler.reset()
    counters.clear()
    inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
    torch.manual_seed(1)
    y, partitions = run(function, *inputs, **settings)
    if y.requires_grad:
        y.sum().backward()
    results = y, inputs, [x.grad for x in inputs]
    return results, partitions, counters["aot_autograd"]["autograd_cache_hit"] > 0


def with_host_nodes(x):
    y = torch.fft.fft(x[1:] * torch.tensor([1.0, 2, 3, 4])).abs()
    return F.dropout(y, 0.5).reshape(x.shape[0] * 4 - 4) * x.shape[0]


def with_attention(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)


@torch.compiler.nested_compile_region
def region(x):
    return x.sin()


def with_regions(x):
    return region(region(x))


def with_a_write(x):
    x[1] += 1
    return x.sum()


@pytest.mark.parametrize(
    ("function", "trains", "dynamic"),
    [
        (with_host_nodes, True, True),
        (with_attention, True, False),
        (with_regions, False, False),
        (with_a_write, False, True),
    ],
)
def test_a_cached_graph_does_the_same(function, trains, dynamic):
    x = torch.randn(6, 4, requires_grad=trains)
    first, second = (afresh(function, x, dynamic=dynamic) for _ in range(2))
    assert (first[2], second[2]) == (False, True)
    assert first[1] == second[1]
    assert_close(second[0], first[0], rtol=0, atol=0)


def test_the_key_covers_what_changes_a_graph(monkeypatch):
    def is_cached(x=None, **options):
        return afresh(torch.neg, torch.ones(2) if x is None else x, options=options)[2]

    assert not is_cached() and is_cached()
    assert not is_cached(deny_ops=["Neg"]) and is_cached(deny_ops=["Neg"])
    for change in (
        lambda patch: patch.setattr(subjit._core, "version", "0.0.0"),
        lambda patch: patch.setattr(_cache, "_source_digest", lambda: "other"),
        lambda patch: patch.setenv("SUBJIT_DENY_OPS", "Neg"),
        lambda patch: patch.setattr(torch._C, "_get_flash_sdp_enabled", lambda: False),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            assert not is_cached()
    with torch.compiler.config.patch(cache_key_tag="mine"):
        assert not is_cached()
    assert is_cached()


def test_frozen_parameters_are_not_in_an_entry():
    x, options = torch.randn(8, 4), {"frozen_parameters": True}
    for is_cached in False, True:
        model = nn.Linear(4, 4).requires_grad_(False)
        results, _, hit = afresh(model, x, options=options)
        assert hit == is_cached
        assert_close(results[0], model(x))
    assert not afresh(model, x)[2]


def test_a_constant_tensor_is_never_taken_from_the_cache():
    @torch.compiler.assume_constant_result
    def constant():
        return torch.full([2], value)

    for value in 1.0, 2.0:
        assert afresh(lambda x: x * constant(), torch.ones(2))[0][0].tolist() == [value] * 2


def test_an_entry_that_the_library_partitions_otherwise_is_not_used(monkeypatch):
    afresh(torch.neg, torch.ones(2))
    monkeypatch.setattr(_launches.Launches, "outline", lambda _: [])
    results, _, hit = afresh(torch.neg, torch.ones(2))
    assert not hit and results[0].tolist() == [-1, -1]
