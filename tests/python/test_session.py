"""Making and running sessions: options, errors, lifetimes and threads."""

import gc
import os
import pickle
import re
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import subjit

ROOT = Path(__file__).parents[2]
TWO_OUTPUTS = """(float[N, 2] a, float[?, 2] b) => (float[N, 2] z, float[N, 2] s) {
    s = Add(a, b)
    z = Floor(s)
}"""
X = np.array([[0.75, -1]], np.float32)
FEED = {"a": X, "b": X}


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(subjit.__file__).parents[1])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def test_outputs_are_writable_numpy_arrays_in_the_graphs_order(model, tmp_path):
    path = tmp_path / "modèle.onnx"
    path.write_bytes(model(TWO_OUTPUTS))
    for source in (path, str(path), path.read_bytes()):
        session = subjit.Session(source, device="cpu", threads=2, cache_dir=tmp_path / "c")
        outputs = session.run(types.MappingProxyType(FEED))
        assert [(k, v.tolist()) for k, v in outputs.items()] == [
            ("z", [[1, -2]]),
            ("s", [[1.5, -2]]),
        ]
        assert all(type(v) is np.ndarray and v.flags.writeable for v in outputs.values())
    assert any((tmp_path / "c").iterdir())


def test_a_session_describes_its_model(model):
    session = subjit.Session(model(TWO_OUTPUTS))
    assert session.inputs == (
        subjit.ValueInfo("a", "float32", ("N", 2)),
        subjit.ValueInfo("b", "float32", (None, 2)),
    )
    assert [value.name for value in session.outputs] == ["z", "s"]
    assert "Floor" in session.explain(FEED)
    assert "define" in session.explain(FEED, code=True)


def test_options_take_python_values_and_win_over_variables(model, monkeypatch, tmp_path):
    monkeypatch.setenv("SUBJIT_DENY_OPS", "Floor")

    def host_ops(**options):
        session = subjit.Session(model(TWO_OUTPUTS), disk_cache=False, **options)
        session.run(FEED)
        return session.stats()["host_ops"]

    assert host_ops() == host_ops(deny_ops=None) == 1
    assert host_ops(deny_ops=["Add", "Floor"]) == host_ops(deny_ops="Add,Floor") == 2
    assert host_ops(deny_ops=[]) == 0
    assert not (tmp_path / "cache").exists()


def test_a_run_after_warming_compiles_nothing(model):
    session = subjit.Session(model("(float[1, 2] x) => (float[1, 2] y) { y = Ceil(x) }"))
    before = subjit.counters()["kernels_compiled"]
    session.warm({"x": X})
    assert subjit.counters()["kernels_compiled"] == before + 1
    assert session.run({"x": X})["y"].tolist() == [[1, -1]]
    assert subjit.counters()["kernels_compiled"] == before + 1


def test_the_librarys_warnings_are_pythons(model, tmp_path):
    (tmp_path / "file").touch()
    session = subjit.Session(model(TWO_OUTPUTS), cache_dir=tmp_path / "file/cache")
    with pytest.warns(RuntimeWarning, match="file/cache"):
        assert session.run(FEED)["z"].tolist() == [[1, -2]]


def test_devices_include_the_cpu():
    assert [device.error for device in subjit.devices() if device.id == "cpu"] == [None]


@pytest.mark.parametrize(
    "inputs, error, message",
    [
        ({"a": X}, subjit.Error, "input 'b' is missing"),
        ({"a": X, "c": X}, subjit.Error, "no input 'c'.*'b' is missing"),
        (FEED | {"c": X}, subjit.Error, "no input 'c'"),
        ([X, X], TypeError, "mapping"),
        ({"a": X, "b": [[1, 2]]}, TypeError, "'b' is a list"),
        ({"a": X, "b": None}, TypeError, "'b' is a NoneType"),
        ({"a": X, "b": X.astype(np.float64)}, subjit.Error, '"b".*float64'),
        ({"a": X, "b": X.astype(np.complex64)}, subjit.Error, "'b'.*complex64"),
        ({"a": X, "b": X.astype(str)}, subjit.Error, "'b'.*U32"),
        ({"a": X.T, "b": X}, subjit.Error, r'"a".*\[2,1\]'),
    ],
)
def test_bad_inputs_raise_and_leave_the_session_usable(model, inputs, error, message):
    session = subjit.Session(model(TWO_OUTPUTS))
    with pytest.raises(error, match=message):
        session.run(inputs)
    assert session.run(FEED)["z"].tolist() == [[1, -2]]


def test_bad_models_and_options_raise(model):
    with pytest.raises(subjit.Error, match=r"absent\\xff") as caught:
        subjit.Session(os.fsdecode(b"absent\xff.onnx"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == (subjit.Code.NOT_FOUND, str(caught.value))
    with pytest.raises(subjit.Error):
        subjit.Session(model(TWO_OUTPUTS)[:-9])
    with pytest.raises(subjit.Error, match="thread"):
        subjit.Session(model(TWO_OUTPUTS), thread=2)
    with pytest.raises(ValueError, match="null"):
        subjit.Session("model.onnx\0.txt")


def test_an_output_outlives_later_runs_and_the_session(model):
    session = subjit.Session(model(TWO_OUTPUTS))
    row = session.run(FEED)["s"][0]
    for scale in range(2, 10):
        session.run({"a": X * scale, "b": X})
    del session
    gc.collect()
    assert row.tolist() == [1.5, -2]


def test_threads_share_a_session(model):
    session = subjit.Session(model(TWO_OUTPUTS))

    def double(rows):
        x = np.full((rows, 2), rows, np.float32)
        return np.array_equal(session.run({"a": x, "b": x})["s"], 2 * x)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(double, list(range(20)) * 10))


def test_other_threads_run_during_a_run(model):
    session = subjit.Session(model("(float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }"))
    feed = {"x": np.ones((256, 256), np.float32)}
    session.run(feed)
    go, woke = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), woke.set()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The interpreter now switches only where the GIL is released.
    try:
        go.set()
        assert any(session.run(feed) and woke.is_set() for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_runs_and_exit_is_quiet(model, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    script = """if True:
        import os, numpy as np, subjit
        session = subjit.Session("m.onnx", threads=2)
        feed = {"x": np.ones(1 << 21, np.float32)}
        kept = session.run(feed)
        if os.fork():
            os.wait()
        print(session.run(feed)["y"].max())
    """
    done = python("-W", "ignore", "-c", script, cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "-1.0\n-1.0\n", "")


@pytest.mark.parametrize("modules", ["subjit, onnx, onnxruntime", "onnxruntime, onnx, subjit"])
def test_it_shares_a_process_with_onnx_and_onnxruntime(modules):
    script = f"""if True:
        import {modules}, numpy as np
        model = onnx.load("examples/models/encoder_layer.onnx").SerializeToString()
        feed = {{"x": np.random.default_rng(0).random((1, 5, 16), np.float32)}}
        want = onnxruntime.InferenceSession(model).run(None, feed)[0]
        np.testing.assert_allclose(subjit.Session(model).run(feed)["y"], want, atol=1e-5)
    """
    done = python("-c", script, cwd=ROOT)
    assert done.returncode == 0, done.stderr


def test_the_package_has_the_command():
    assert python("-m", "subjit", "--version").stdout == f"subjit {subjit.__version__}\n"
    assert python("-m", "subjit", "fly").returncode == 2


def test_the_manuals_example_runs():
    (example,) = re.findall(
        r"^```python\n(import.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S
    )
    assert python("-c", example, cwd=ROOT).stdout == "(1, 128, 16)\n"
