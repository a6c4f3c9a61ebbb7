"""SUBJIT_TEST_DEVICE=cuda runs these tests on a GPU."""

import os
from pathlib import Path

import pytest
import subjit
import torch

DEVICE = os.environ.get("SUBJIT_TEST_DEVICE", "cpu")
torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(autouse=True)
def device(clean_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "torch"))
    monkeypatch.setenv("PYTHONPATH", str(Path(subjit.__file__).parents[1]), prepend=os.pathsep)
    torch.compiler.reset()
    torch.manual_seed(0)
    if DEVICE != "cpu":
        torch.set_default_device(DEVICE)
    yield DEVICE
    torch.set_default_device(None)


@pytest.fixture
def flex_trains_on_a_cpu(monkeypatch):
    """PyTorch refuses that before any backend sees it."""
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
