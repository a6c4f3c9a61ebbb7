"""Models split between real MPI ranks: from the command line, from Python, and when ranks fail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import BINARY, ROOT, array, model, subjit

MPICH = ["mpiexec.mpich"]
OPEN_MPI = ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe"]
MLP = """(float[N, 6] x) => (float[N, 6] y) {
    h = MatMul(x, w1)
    a = Relu(h)
    y = MatMul(a, w2)
}"""
LAYER = """(float[B, S, 64] x) => (float[B, S, 64] y)
    <int64[4] heads = {0, 0, 8, 8}, int64[3] joined = {0, 0, 64}> {
    n = LayerNormalization(x, gain)
    q1 = MatMul(n, wq)  q2 = Reshape(q1, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q2)
    k1 = MatMul(n, wk)  k2 = Reshape(k1, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k2)
    v1 = MatMul(n, wv)  v2 = Reshape(v1, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v2)
    s = MatMul(q, k)  p = Softmax(s)  c = MatMul(p, v)
    c1 = Transpose<perm = [0, 2, 1, 3]>(c)  c2 = Reshape(c1, joined)
    o = MatMul(c2, wo)  r = Add(x, o)
    m = LayerNormalization(r, gain)
    h = MatMul(m, w1)  a = Gelu(h)  f = MatMul(a, w2)  g = Add(f, gain)
    y = Add(r, g)
}"""
MEGATRON = ["--shard", "wq=1,wk=1,wv=1,wo=0", "--shard", "w1=1", "--shard", "w2=0"]
SPLIT = ["--shard", "w1=1", "--shard", "w2=0"]
PRELUDE = """
import numpy as np, subjit, sys
whole = subjit.Session("m.onnx")
x = np.linspace(-1, 1, 30, dtype=np.float32).reshape(5, 6)
def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
"""
BOTH_WAYS = """
want, pull_whole = whole.vjp({"x": x}, wrt=["w1", "x"])
for rules in {"w1": 1, "w2": 0}, {"x": 0}, {"x": 0, "w1": 1, "y": 1}:
    session = subjit.Session("m.onnx", shard=rules, communicator=communicator)
    assert session.ranks == 2
    def part(name, x):
        return np.array_split(x, 2, rules[name])[session.rank] if name in rules else x
    got, pull = session.vjp({"x": part("x", x)}, wrt=["w1", "x"])
    close(got["y"], part("y", want["y"]))
    gradients = pull({"y": part("y", x)})
    for name, gradient in pull_whole({"y": x}).items():
        close(gradients[name], part(name, gradient))
"""


def with_weights(graph, path="m.onnx", seed=0, **shapes):
    proto, random = onnx.load(model(graph, path)), np.random.default_rng(seed)
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / 4
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(proto, path)
    return path


def mlp(**options):
    return with_weights(MLP, w1=(6, 7), w2=(7, 6), **options)


def layer():
    square = dict.fromkeys(["wq", "wk", "wv", "wo"], (64, 64))
    return with_weights(LAYER, gain=(64,), w1=(64, 200), w2=(200, 64), **square)


def ranks(*commands, launcher=MPICH, succeeds=True):
    """Runs one rank for each command, and gives what they print."""
    words = [word for command in commands for word in (":", "-n", "1", *command)]
    done = subprocess.run(
        [*launcher, *words[1:]],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "SUBJIT_THREADS": "1"},
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def python_ranks(script, **options):
    return ranks(*[[sys.executable, "-c", PRELUDE + script]] * 2, **options)


@pytest.mark.parametrize(("launcher", "count"), [(MPICH, 2), (MPICH, 3), (OPEN_MPI, 2)])
def test_rank_0_gives_the_whole_outputs(launcher, count):
    x = array(np.random.default_rng(1).standard_normal((2, 9, 64)))
    run = ["run", layer(), "--input", f"x={x}", "--output-dir"]
    subjit(*run, "whole")
    printed = ranks(*[[BINARY, *run, "split", "--verify", *MEGATRON]] * count, launcher=launcher)
    assert printed.count("float32[2,9,64]") == 1
    np.testing.assert_allclose(
        np.load("split/output_0.npy"), np.load("whole/output_0.npy"), atol=1e-4
    )


@pytest.mark.parametrize("count", [2, 4, 8])
def test_a_layer_split_in_megatrons_way_has_two_all_reduces_and_nothing_else(count):
    shapes = ["--shape", "B=2", "--shape", "S=9"]
    printed = subjit("explain", layer(), *shapes, *MEGATRON, "--ranks", str(count)).stdout
    assert f"2 collectives per run, of {2 * 2 * 9 * 64 * 4} bytes" in printed
    assert set(re.findall(r"all.reduce|all.gather|reduce.scatter|all.to.all", printed)) == {
        "all-reduce"
    }


@pytest.mark.parametrize(
    ("rule", "cause"), [("w3=0", "w3"), ("w1=2", "axis 2"), ("w1", "such as w1=1")]
)
def test_a_wrong_rule_is_refused_even_on_one_rank(rule, cause):
    done = subprocess.run([BINARY, "run", mlp(), "--shard", rule], capture_output=True, text=True)
    assert done.returncode > 0
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (["other.onnx", *SPLIT, "--shape", "N=3"], "disagree on the model"),
        (["m.onnx", "--shard", "w1=0", "--shape", "N=3"], "disagree on the model"),
        (["m.onnx", *SPLIT, "--shape", "N=4"], "disagree on the inputs' dtypes or shapes"),
        (["m.onnx", *SPLIT, "--shape", "N=3", "--deny-ops", "Relu"], "disagree on"),
        (["missing.onnx", *SPLIT], "missing.onnx"),
    ],
)
def test_ranks_that_disagree_get_an_error(other, cause):
    mlp(path="other.onnx", seed=1)
    first = [BINARY, "run", mlp(), *SPLIT, "--shape", "N=3"]
    assert cause in ranks(first, [BINARY, "run", *other], succeeds=False)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.exit()", "rank 1 has exited"),
        ("x = x[:, :5]", "rank 1 failed"),
        ("import time; time.sleep(600)", "rank_timeout"),
    ],
)
def test_a_rank_that_fails_leaves_none_hanging(fault, cause):
    mlp()
    script = f"""
session = subjit.Session("m.onnx", shard={{"w1": 1}}, rank_timeout={5 if "sleep" in fault else 100})
if session.rank == 1:
    {fault}
session.run({{"x": x}})"""
    assert cause in python_ranks(script, succeeds=False)


def test_an_index_into_a_split_axis_is_reported_for_the_whole_axis():
    with_weights("(int64[N] i) => (float[N, 6] y) { y = Gather(table, i) }", table=(9, 6))
    python_ranks("""
session = subjit.Session("m.onnx", shard={"table": 0})
good = {"i": np.array([8, -9, 4, 5])}
close(session.run(good)["y"], whole.run(good)["y"])
for bad in 9, -10:
    try:
        session.run({"i": np.array([0, bad, 8, 1])})
        sys.exit("it ran")
    except subjit.Error as error:
        assert f"{bad} is not in [-9, 8]" in str(error), error""")


def test_more_collectives_than_may_be_in_flight():
    names = range(12)
    outputs = ", ".join(f"float[N, 3] y{i}" for i in names)
    nodes = " ".join(f"y{i} = MatMul(x, w{i})" for i in names)
    with_weights(
        f"(float[N, 6] x) => ({outputs}) {{ {nodes} }}", **{f"w{i}": (6, 3) for i in names}
    )
    python_ranks("""
session = subjit.Session("m.onnx", shard={"w*": 0})
steps = [line.split()[0] for line in session.explain({"x": x}).splitlines() if line[:2] == "  "]
in_flight = np.cumsum([(step == "all-reduce") - (step == "wait") for step in steps])
assert in_flight.max() == 8, steps
got = session.run({"x": x})
for name, want in whole.run({"x": x}).items():
    close(got[name], want)""")


def test_both_passes_over_mpi():
    mlp()
    python_ranks("import subjit.distributed as d; communicator = d.from_mpi()" + BOTH_WAYS)


def test_both_passes_over_a_torch_group():
    mlp()
    group = """
import os, subjit.distributed, torch.distributed as dist
rank = int(os.environ["PMI_RANK"])
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
communicator = subjit.distributed.from_torch()"""
    python_ranks(group + BOTH_WAYS + "dist.destroy_process_group()")


@pytest.mark.parametrize("count", [2, 3])
def test_each_collective_through_a_mock_of_nccl(count, monkeypatch):
    """Six rows and columns give even pieces, and five or seven do not."""
    for library in "CUDA", "NVRTC":
        monkeypatch.setenv(
            f"SUBJIT_{library}_LIBRARY", str(ROOT / "build/lib/libsubjit_emulator.so")
        )
    monkeypatch.setenv("SUBJIT_NCCL_LIBRARY", str(ROOT / "build/lib/libsubjit_mock_nccl.so"))
    monkeypatch.setenv("SUBJIT_EMULATOR_WAVE_SIZE", "32")
    mlp()
    script = """
x = np.concatenate([x, x[:1]])[: RANKS + 3]
for kind, rules in (
    ("all-reduce", {"w1": 1, "w2": 0}),
    ("reduce-scatter", {"w1": 1, "w2": 0, "y": 0}),
    ("all-gather", {"x": 0}),
    ("all-to-all", {"x": 0, "y": 1}),
):
    session = subjit.Session("m.onnx", shard=rules, device="cuda")
    def part(name, x):
        return np.array_split(x, RANKS, rules[name])[session.rank] if name in rules else x
    close(np.asarray(session.run({"x": part("x", x)})["y"]), part("y", whole.run({"x": x})["y"]))
    assert kind in session.explain({"x": part("x", x)})
""".replace("RANKS", str(count))
    ranks(*[[sys.executable, "-c", PRELUDE + script]] * count)
    assert any(Path().glob("nccl-*/1-0-*"))


def test_an_engine_may_be_called_before_any_array_is_seen():
    script = """
import subjit.distributed, torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
subjit.distributed.with_nccl(subjit.distributed.from_torch(), "cpu")"""
    assert "NCCL needs a GPU" in ranks([sys.executable, "-c", script], succeeds=False)
