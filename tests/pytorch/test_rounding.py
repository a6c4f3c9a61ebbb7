"""The backward graph sees the bits that the forward graph computed."""

import pytest
import torch
from subjit.torch import _backend
from torch import nn
from torch.utils.checkpoint import checkpoint

LAYERS = {
    "linear": lambda linear, x: linear(x),
    "scaled": lambda linear, x: linear(x) * 0.3 + x,
    "short_sum": lambda linear, x: (x.unsqueeze(2) * linear.weight[:, :4]).sum(2),
    "checkpoint": lambda linear, x: checkpoint(linear, x, use_reentrant=False),
    "checkpointed_softmax": lambda linear, x: checkpoint(
        lambda x: linear(x).softmax(0), x, use_reentrant=False
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_the_gradient_of_a_maximum_finds_its_element(device, name, dtype):
    linear = nn.Linear(64, 64)
    x = torch.randn(48, 64)
    offset = torch.zeros(48, 64, dtype=dtype, requires_grad=True)

    def largest(x):
        with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16):
            y = LAYERS[name](linear, x)
        return (y - offset).amax(1)

    torch.compile(largest, backend="subjit")(x).sum().backward()
    # Elements that tie share their row's gradient.
    torch.testing.assert_close(offset.grad.sum(1), -torch.ones(48, dtype=dtype))
    assert all(p.grad is None or p.grad.isfinite().all() for p in linear.parameters())


def test_the_maximum_of_a_layer_under_autocast_has_gradients(device):
    linear = nn.Linear(64, 64)
    x = torch.randn(32, 64)

    def largest(x):
        with torch.autocast(device, torch.bfloat16):
            return linear(x).amax(1)

    torch.compile(largest, backend="subjit")(x).sum().backward()
    assert linear.bias.grad.sum().item() == pytest.approx(32, rel=2**-7)


@pytest.mark.parametrize(("head", "again"), [(torch.amax, False), (torch.logsumexp, True)])
def test_a_checkpointed_product_is_saved_only_for_a_comparison(monkeypatch, head, again):
    ops, compile_graph = {}, _backend.compile_graph

    def note(module, kind, *settings):
        ops[kind] = [node.target for node in module.graph.nodes]
        return compile_graph(module, kind, *settings)

    monkeypatch.setattr(_backend, "compile_graph", note)
    linear = nn.Linear(8, 8)
    function = torch.compile(lambda x: head(LAYERS["checkpoint"](linear, x), 1), backend="subjit")
    function(torch.randn(4, 8)).sum().backward()
    assert (torch.ops.aten.addmm.default in ops["backward"]) == again
