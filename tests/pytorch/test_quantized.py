"""Products of int8 tensors, and of floats with int8 weights."""

import pytest
import torch
from compiling import reasons, run


def random_bytes(*shape, device):
    return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)


@pytest.mark.parametrize("shape", [(24, 40, 16), (100, 264, 72)])
def test_int_mm_is_exact(shape, device):
    m, k, n = shape
    x, y = random_bytes(m, k, device=device), random_bytes(n, k, device=device).T
    got, partitions = run(torch._int_mm, x, y)
    assert torch.equal(got.cpu(), x.cpu().int() @ y.cpu().int())
    assert bool(reasons(partitions)) == (device != "cpu")


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weights(rows, dtype, device):
    x, weight = torch.randn(rows, 96, device=device).to(dtype), random_bytes(40, 96, device=device)
    scales = torch.rand(40, device=device).to(dtype)
    got, partitions = run(torch._weight_int8pack_mm, x, weight, scales)
    want = x.double() @ weight.double().T * scales.double()
    torch.testing.assert_close(got, want.to(dtype), atol=1e-3, rtol=2 * torch.finfo(dtype).eps)
    assert bool(reasons(partitions)) == (device != "cpu")
