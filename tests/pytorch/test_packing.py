"""Saved tensors share buffers, and gradients are as they were."""

import pytest
import torch
import torch.nn.functional as F
from opinfo import outcome
from torch.testing import assert_close


def layers(x, weights):
    """It saves views, masks, a tuple's item and an image, and returns a tensor that it saves."""
    for weight in weights:
        first, second = (x @ weight.T).split(4, -1)
        x = torch.cat([first.sin() * second, F.leaky_relu(second).flip(0)], -1)
        x = x + x.max(0).values.cos()
    image = F.conv2d(x.view(1, 2, 3, 8), weights[:2, :2, :3, None]).sin()
    return x.tanh(), image.cos()


def with_host_nodes(x, weights):
    x, image = layers(x, weights)
    y = x @ weights[0]
    return layers(
        y.sin() * torch.linalg.solve(weights[1] + 3 * torch.eye(8), y.T).T, weights
    ), image


def inputs():
    return [torch.randn(6, 8, requires_grad=True), (torch.randn(9, 8, 8) / 3).requires_grad_()]


@pytest.mark.parametrize("function", [layers, with_host_nodes])
@pytest.mark.parametrize("options", [{}, {"deny_ops": ["MatMul"]}, {"deny_ops": ["Sin", "Mul"]}])
def test_gradients(function, options):
    tensors, saved = inputs(), []
    for _ in "traced", "cached":
        torch.compiler.reset()
        ours = torch.compile(function, backend="subjit", options=options)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, torch.clone):
            got = outcome(ours, tensors)
        assert_close(got, outcome(function, tensors), rtol=1e-3, atol=1e-4)
    assert torch.uint8 in {x.dtype for x in saved}


def test_each_call_has_its_own_buffers_and_a_graph_can_be_kept():
    ours, (x, weights) = torch.compile(layers, backend="subjit"), inputs()

    def gradients(function):
        losses = [function(x * scale, weights)[0].sum() for scale in (1, 0.5)]
        return [torch.autograd.grad(loss, x, retain_graph=True) for loss in losses * 2]

    assert_close(gradients(ours), gradients(layers), rtol=1e-3, atol=1e-4)


def test_a_hook_that_changes_a_buffer_is_an_error():
    def shorten(x):
        return x[:8] if x.dtype == torch.uint8 else x

    with torch.autograd.graph.saved_tensors_hooks(shorten, lambda x: x):
        y, _ = torch.compile(layers, backend="subjit")(*inputs())
    with pytest.raises(RuntimeError, match="saved buffer"):
        y.sum().backward()
