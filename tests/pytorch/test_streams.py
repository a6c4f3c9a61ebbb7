"""On a GPU, a launch is queued on PyTorch's stream, in PyTorch's memory."""

import contextlib
import copy
import gc
import subprocess
import sys
from pathlib import Path

import pytest
import subjit
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def needs_a_gpu(device):
    if device == "cpu":
        pytest.skip("a CPU has no streams")


def compiled(function, **settings):
    return torch.compile(function, backend="subjit", **settings)


@contextlib.contextmanager
def behind_slow_work():
    """What runs meanwhile must not wait for the stream."""
    torch.cuda._sleep(1 << 32)
    slept = torch.cuda.current_stream().record_event()
    yield
    assert not slept.query()


def decode(keys, values, position, x, w):
    q, k, v = (x @ w).view(3, 1, 4, 1, 32)
    keys.index_copy_(2, position, k)
    values[:, :, position] = v
    is_past = torch.arange(keys.shape[2], device=x.device) <= position
    position += 1
    return F.scaled_dot_product_attention(q, keys, values, is_past[None]).view(1, 128)


def decoder_inputs(dtype):
    caches = (torch.zeros(1, 4, 64, 32, dtype=dtype) for _ in range(2))
    x, w = torch.randn(1, 128, dtype=dtype), torch.randn(128, 384, dtype=dtype) / 12
    return *caches, torch.tensor([0]), x, w


class Trainer:
    def __init__(self, prepare):
        torch.manual_seed(3)
        layers = nn.Embedding(50, 64), nn.Linear(64, 64), nn.BatchNorm1d(64), nn.GELU()
        self.model = nn.Sequential(*layers, nn.Linear(64, 50))
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9)
        self.loss_of = prepare(lambda x: F.cross_entropy(self.model(x), x))
        self.update = prepare(lambda: self.optimizer.step())

    def step(self, x):
        self.optimizer.zero_grad()
        self.loss_of(x).backward()
        self.update()


@pytest.mark.skipif(torch.version.hip is not None, reason="a launch that checks indices waits")
def test_a_training_step_does_not_wait():
    ours, theirs, x = Trainer(compiled), Trainer(lambda f: f), torch.randint(50, (32,))
    for _ in range(4):
        ours.step(x)
    with behind_slow_work():
        for _ in range(4):
            ours.step(x)
    for _ in range(8):
        theirs.step(x)
    assert_close(ours.model.state_dict(), theirs.model.state_dict(), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(torch.version.hip is not None, reason="a launch that checks indices waits")
def test_each_queued_call_has_its_own_numbers():
    def write(cache, i, scale):
        cache[i] = scale * i

    function, cache = compiled(write, dynamic=True), torch.zeros(40, 8)
    function(cache, 2, torch.tensor(0.0, device="cpu"))
    with behind_slow_work():
        scale = torch.tensor(0.0, device="cpu")
        for i in range(2, 40):
            function(cache, i, scale.fill_(i))
    assert cache[2:, 7].tolist() == [i * i for i in range(2, 40)]


def test_dynamic_shapes_are_not_read_back_after_a_host_node():
    def function(x, cache):
        y = torch.fmax(x.sin(), cache[0])
        y = F.pad(torch.fmax(y.cos(), x).view(-1, 2, 3), (0, 0, 0, 0, 1, x.shape[0])).exp()
        cache[1] = torch.fmax(y[1 : x.shape[0] + 1].flatten(1).tanh(), x) * 2
        return y

    fast, x, ours = compiled(function, dynamic=True), torch.randn(9, 6), torch.randn(3, 9, 6)
    theirs = ours.clone()
    fast(x, ours)
    with behind_slow_work():
        y = fast(x, ours)
    assert_close((y, ours), (function(x, theirs), theirs))


def test_work_goes_to_the_current_stream():
    function, x = compiled(lambda x: x * 2 + 1), torch.zeros(1 << 20)
    function(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1 << 27)
        assert function(x.fill_(3)).eq(7).all()


def test_two_streams_share_no_working_memory():
    def function(x):
        return (x @ x.T).softmax(1).square().sum(0) @ x

    fast, inputs = compiled(function), [torch.randn(2048, 16) / 2 for _ in range(2)]
    fast(inputs[0])
    torch.cuda.synchronize()
    streams, results = [torch.cuda.Stream() for _ in inputs], []
    for _ in range(20):
        for stream, x in zip(streams, inputs, strict=True):
            with torch.cuda.stream(stream):
                results.append(fast(x.clone()))
    torch.cuda.synchronize()
    assert_close(results, [function(x) for x in inputs] * 20)


def test_a_function_may_go_while_its_work_is_queued():
    x = torch.randn(64, 64)
    function = compiled(lambda x: (x @ x).tanh() @ x)
    function(x)
    torch.cuda._sleep(1 << 28)
    y = function(x)
    del function
    torch.compiler.reset()
    gc.collect()
    assert_close(y, (x @ x).tanh() @ x, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rows", [64, 96], ids=["seen", "new"])
def test_a_captured_launch_replays_with_new_values(rows):
    def function(x, w):
        return (x @ w).softmax(1).cummax(-1).values @ w.T + x

    fast, w = compiled(function, dynamic=True), torch.randn(48, 40) / 7
    fast(torch.randn(64, 48), w)
    x, graph = torch.zeros(rows, 48), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = fast(x, w)
    del fast
    torch.compiler.reset()
    gc.collect()
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert_close(y, function(x, w), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_a_captured_decoder_updates_its_caches(dtype, tolerance):
    fast, ours, graph = compiled(decode), decoder_inputs(dtype), torch.cuda.CUDAGraph()
    fast(*ours)
    theirs = copy.deepcopy(ours)
    with torch.cuda.graph(graph):
        y = fast(*ours)
    for _ in range(5):
        theirs[3].copy_(ours[3].normal_())
        graph.replay()
        assert_close((y, ours), (decode(*theirs), theirs), atol=tolerance, rtol=tolerance)
    assert ours[2].item() == 6


def test_a_training_step_is_captured_whole():
    ours, theirs, x = Trainer(compiled), Trainer(lambda f: f), torch.randint(50, (32,))
    for _ in range(2):
        ours.step(x)
        theirs.step(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ours.step(x)
    for _ in range(3):
        x.random_(50)
        graph.replay()
        theirs.step(x)
    assert_close(ours.model.state_dict(), theirs.model.state_dict(), atol=1e-4, rtol=1e-4)


def scores(x):
    """Its n-by-n matrix is working memory."""
    y = x @ x.T
    return (y.amax(0) + y.amax(1)) @ y


def test_working_memory_is_pytorchs():
    fast, x = compiled(scores), torch.randn(4096, 16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    fast(x)
    assert torch.cuda.max_memory_allocated() - before >= 4 * 4096 * 4096
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("function", [scores, lambda x: x @ x.T], ids=["scratch", "output"])
def test_running_out_of_memory_is_pytorchs_error(function):
    fast, small = compiled(function, dynamic=True), torch.randn(100, 16) / 4
    with pytest.raises(torch.OutOfMemoryError):
        fast(torch.randn(1 << 19, 16))
    assert_close(fast(small), function(small), atol=1e-4, rtol=1e-4)


FAULTS = {
    "last_call": "look_up(table, at.fill_(5))",
    "replay": """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    look_up(table, at)
graph.replay()
torch.cuda.synchronize()
at.fill_(5)
graph.replay()""",
}


@pytest.mark.skipif(torch.version.hip is not None, reason="a launch that checks indices waits")
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_the_stream_and_names_its_node(name):
    program = f"""
import sys
sys.path.insert(0, {str(Path(subjit.__file__).parents[1])!r})
import torch
look_up = torch.compile(lambda table, at: torch.embedding(table, at) + 1, backend="subjit")
table, at = torch.ones(5, 2, device="cuda"), torch.tensor([0, 4], device="cuda")
look_up(table, at)
{FAULTS[name]}
print("queued", flush=True)
torch.cuda.synchronize()
print("finished", flush=True)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "queued" in done.stdout and "finished" not in done.stdout, done.stderr
    assert "device-side assert" in done.stderr
    assert '"embedding"' in done.stderr and "index out of range: 5 is not in [0, 4]" in done.stderr
    assert done.returncode == 1
