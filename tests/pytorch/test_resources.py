"""Compiled functions take threads and memory as PyTorch does, and its profiler sees them."""

import gc
import os
import weakref

import pytest
import subjit.torch
import torch
from compiling import allocations, peak_bytes, reasons, run
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def on_a_cpu(device):
    if device != "cpu":
        pytest.skip("it concerns the CPU")


def events_of(function):
    with torch.profiler.profile() as profile:
        function()
    return profile.events()


def test_a_launch_and_its_kernels_show_in_the_profiler(device):
    x = torch.randn(64, 64)
    function = torch.compile(lambda x: (x @ x).relu().softmax(1), backend="subjit")
    with subjit.torch.record() as partitions:
        function(x)
    events = events_of(lambda: function(x))
    name = f"subjit launch_{partitions[0].compilation_keys[0][:16]}"
    launch = next(event for event in events if event.name == name)
    if device == "cpu":
        kernels = [e.name for e in launch.cpu_children if e.name.startswith("subjit")]
        assert kernels[-2:] == ["subjit kernel mm, relu", "subjit kernel _softmax"]
    else:
        assert any(e.device_type.name == "CUDA" and e.name != name for e in events)


def threads_started_by(function):
    before = {*os.listdir("/proc/self/task")}
    function()
    return len({*os.listdir("/proc/self/task")} - before)


def test_threads_follow_pytorch_unless_an_option_sets_them(on_a_cpu, monkeypatch):
    """Each count has one pool, whose workers start with its first kernel."""
    x, own_count = torch.ones(1 << 20), torch.get_num_threads()
    follows = torch.compile(lambda x: x.sin(), backend="subjit")
    fixed = torch.compile(lambda x: x.cos(), backend="subjit", options={"threads": 1})
    by_variable = torch.compile(lambda x: x.exp(), backend="subjit")
    try:
        torch.set_num_threads(13)
        x.add_(1)  # PyTorch starts its own.
        assert threads_started_by(lambda: fixed(x)) < 12
        with monkeypatch.context() as patch:
            patch.setenv("SUBJIT_THREADS", "1")
            assert threads_started_by(lambda: by_variable(x)) < 12
        assert threads_started_by(lambda: follows(x)) >= 12
        torch.set_num_threads(1)
        assert threads_started_by(lambda: follows(x)) == 0
    finally:
        torch.set_num_threads(own_count)


def test_working_memory_is_returned_after_each_call(on_a_cpu):
    function = torch.compile(lambda x: (x @ x.T).cumsum(1) @ x, backend="subjit")
    x = torch.randn(512, 16)
    function(x)
    changes = allocations(lambda: function(x))
    assert max(changes) >= 512 * 512 * 4 and sum(changes) == 0


def test_launches_go_with_their_function():
    def launches():
        return {id(x): x for x in gc.get_objects() if type(x).__name__ == "LaunchCall"}

    others = launches()
    run(torch.neg, torch.ones(2))
    alive = [weakref.ref(x) for key, x in launches().items() if key not in others]
    torch.compiler.reset()
    gc.collect()
    assert alive and not any(each() for each in alive)


@pytest.mark.parametrize("stays_in_pytorch", [False, True])
def test_saved_activations_are_freed_layer_by_layer(on_a_cpu, stays_in_pytorch):
    layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(6))

    def loss(x):
        for layer in layers:
            x = layer(x).tanh()
        return x.sum()

    options = {"deny_ops": ["MatMul", "Gemm"]} if stays_in_pytorch else {}
    function, x = torch.compile(loss, backend="subjit", options=options), torch.randn(2048, 64)
    function(x).backward()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        y = function(x)
        with torch.profiler.record_function("backward"):
            y.backward()
    events = sorted(profile.kineto_results.events(), key=lambda e: e.start_ns())
    events = events[[e.name() for e in events].index("backward") :]
    if stays_in_pytorch:
        held = [e.nbytes() for e in events if e.name() == "[memory]"]
        last = max(i for i, size in enumerate(held) if size == x.nbytes)
        assert sum(held[:last]) <= -2 * x.nbytes
    else:
        last = max(i for i, e in enumerate(events) if e.name().startswith("subjit kernel mm"))
        assert sum(e.nbytes() == -x.nbytes for e in events[:last]) >= 4


def test_checkpointing_saves_memory():
    blocks = [nn.Sequential(nn.Linear(8, 512), nn.GELU(), nn.Linear(512, 8)) for _ in range(8)]

    def loss(x):
        for block in blocks:
            x = x + checkpoint(block, x, use_reentrant=False)
        return x.square().mean()

    function, x = torch.compile(loss, backend="subjit"), torch.randn(1024, 8)
    function(x).backward()
    assert peak_bytes(lambda: function(x).backward()) <= 1.25 * peak_bytes(
        lambda: loss(x).backward()
    )


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(("kind", "settings"), [("AdamW", {}), ("SGD", {"momentum": 0.9})])
def test_an_optimizer_is_one_launch_in_place(kind, settings, foreach):
    def train(prepare):
        parameters = [torch.linspace(-1, 1, 1 << 16, requires_grad=True) for _ in range(3)]
        for parameter in parameters:
            parameter.grad = parameter.detach().cos()
        optimizer = getattr(torch.optim, kind)(parameters, 0.1, foreach=foreach, **settings)
        step = prepare(lambda: optimizer.step())
        step()
        step()
        return parameters, peak_bytes(step), [event.name for event in events_of(step)]

    with subjit.torch.record() as partitions:
        ours, peak, names = train(torch.compile(backend="subjit"))
    assert_close(ours, train(lambda function: function)[0])
    assert reasons(partitions) == {}
    assert sum(name.startswith("subjit launch") for name in names) == 1
    assert peak < ours[0].nbytes / 4 and "aten::copy_" not in names


def test_cross_entropy_saves_only_its_logits():
    weight, x = torch.randn(8, 500, requires_grad=True), torch.randn(40, 8)
    target = torch.randint(500, (40,))
    saved = []

    def loss(x):
        return torch.nn.functional.cross_entropy((x.bfloat16() @ weight.bfloat16()).float(), target)

    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        torch.compile(loss, backend="subjit")(x)
    assert [t.dtype for t in saved if t.numel() >= 40 * 500] == [torch.bfloat16]
