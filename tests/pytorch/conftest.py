import pytest
import torch


@pytest.fixture(autouse=True)
def _isolate(clean_environment):
    torch.compiler.reset()
    torch.manual_seed(0)
