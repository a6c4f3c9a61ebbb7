"""Updates in place and queued runs on an NVIDIA GPU, with PyTorch's arrays and streams."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import subjit
import torch

pytestmark = pytest.mark.skipif(os.environ.get("SUBJIT_TEST_DEVICE") != "cuda", reason="no GPU")

UPDATE = """(float[N, 64] cache, int64[1, 1] at, float[1, 64] row) => (float[N, 64] next) {
    next = ScatterND(cache, at, row)
}"""
BUSY_CYCLES = 500_000_000


@pytest.fixture
def session(model):
    return subjit.Session(model(UPDATE), device="cuda")


def step(at, value):
    return {"at": torch.tensor([[at]]).cuda(), "row": torch.full((1, 64), float(value)).cuda()}


@pytest.mark.parametrize("how", ["donate", "out"])
def test_a_queued_update_returns_while_pytorchs_stream_is_busy(session, how):
    cache = torch.zeros(4, 64).cuda()
    keywords = {"donate": ["cache"]} if how == "donate" else {"out": {"next": cache}}
    session.run({"cache": cache, **step(0, 1)}, queued=True, **keywords)
    inputs = {"cache": cache, **step(2, 3)}
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        cache += 0  # Loading a kernel may wait for the GPU.
        torch.cuda._sleep(BUSY_CYCLES)
        cache += 10
        assert session.run(inputs, queued=True, **keywords)["next"] is cache
        assert not stream.query()
        assert cache[:, 0].tolist() == [11, 10, 3, 10]


def test_a_queued_array_raises_its_fault_and_the_gpu_stays_usable(session):
    cache = torch.zeros(4, 64).cuda()
    bad = session.run({"cache": cache, **step(4, 1)}, queued=True)["next"]
    with pytest.raises(subjit.Error, match=r"\(ScatterND\): index out of range"):
        torch.from_dlpack(bad)
    good = session.run({"cache": cache, **step(3, 1)}, queued=True)["next"]
    assert torch.from_dlpack(good)[:, 0].tolist() == [0, 0, 0, 1]


def test_a_fault_in_pytorchs_own_array_fails_its_stream(model, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model(UPDATE))
    program = """if True:
        import subjit, sys, torch
        cache, at, row = torch.zeros(4, 64).cuda(), torch.tensor([[4]]), torch.ones(1, 64).cuda()
        session = subjit.Session(sys.argv[1], device="cuda")
        session.run({"cache": cache, "at": at, "row": row}, donate=["cache"], queued=True)
        print("queued", flush=True)
        print("read", cache.sum().item())
    """
    result = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "model.onnx"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode != 0
    assert "queued" in result.stdout
    assert "read " not in result.stdout
    assert re.search(r"\(ScatterND\).*Assertion `index out of range: 4 is not in", result.stderr)


def test_a_captured_state_replays_with_new_values(session):
    state = subjit.State(session, {"cache": "next"}, {"cache": np.zeros((4, 64), np.float32)})
    inputs = step(0, 1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        state.run(inputs, queued=True)
    for at in (1, 3):
        inputs["at"].fill_(at)
        inputs["row"].fill_(10 * at)
        graph.replay()
    torch.cuda.synchronize()
    assert state.get("cache")[:, 0].tolist() == [0, 10, 0, 30]
