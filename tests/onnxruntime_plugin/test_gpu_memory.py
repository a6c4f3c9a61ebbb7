"""Tensors stay on the GPU. That is the emulator, whose memory the host cannot touch, unless
SUBJIT_TEST_DEVICE names a real one."""

import contextlib
import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from ort_models import DENSE, MINOR_VERSION, ROOT, assert_matches, model, normal, run
from subjit.onnxruntime import PROVIDER, create_session, library_path

EMULATOR = str(ROOT / "build/lib/libsubjit_emulator.so")
IS_EMULATED = os.environ.get("SUBJIT_TEST_DEVICE", "cpu") == "cpu"
GPU = "hip" if IS_EMULATED else os.environ["SUBJIT_TEST_DEVICE"]
VENDOR = {"cuda": 0x10DE, "hip": 0x1002}[GPU]

STEP = model("g (float[n, 64] x) => (float[n, 64] y) { t = Tanh(x)  y = Add(t, x) }")
BYPASS = model("""g (float[n, 3, 3] x) => (float[n, 3, 3] y) <int64[1] first = {0}> {
    a = Exp(x)  m = ReduceMax<keepdims = 0>(a, first)
    i = com.microsoft.Inverse(m)  y = Mul(a, i) }""")


@pytest.fixture(autouse=True)
def emulator(monkeypatch):
    for variable in ("SUBJIT_HIP_LIBRARY", "SUBJIT_HIPRTC_LIBRARY") if IS_EMULATED else ():
        monkeypatch.setenv(variable, EMULATOR)


@contextlib.contextmanager
def copying(*, to_gpu, to_host):
    """The emulator must copy so many bytes meanwhile."""
    if not IS_EMULATED:
        yield
        return
    copied = ctypes.CDLL(EMULATOR).subjit_emulator_bytes_copied
    copied.restype = ctypes.c_uint64
    before = copied(1), copied(2)
    yield
    assert (copied(1) - before[0], copied(2) - before[1]) == (to_gpu, to_host)


def on_gpu(array, index=0):
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "gpu", index, VENDOR)


def session_on(ep_device, source, **options):
    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices([ep_device], options)
    return onnxruntime.InferenceSession(source, settings, enable_fallback=False)


def offered(gpu):
    (ep_device,) = (
        each
        for each in onnxruntime.get_ep_devices()
        if each.ep_name == PROVIDER and each.ep_options.get("device") == gpu
    )
    return ep_device


@pytest.mark.parametrize("rows", [5, 0])
def test_a_run_takes_and_gives_host_tensors(rows):
    assert run(DENSE, {"x": normal(rows, 64)}, device=GPU) == ["Launch"]


def test_the_environment_may_name_the_gpu(monkeypatch):
    monkeypatch.setenv("SUBJIT_DEVICE", GPU)
    assert "MemcpyToHost" in run(BYPASS, {"x": normal(4, 3, 3)})


def test_only_what_a_cpu_node_touches_is_copied():
    x = normal(500, 3, 3)
    ran = run(BYPASS, {"x": x}, device=GPU)
    assert ran == ["Inverse", "Launch", "Launch", "MemcpyFromHost", "MemcpyToHost"]
    session = create_session(BYPASS, device=GPU)
    session.run(None, {"x": x})
    with copying(to_gpu=x.nbytes + x[0].nbytes, to_host=x.nbytes + x[0].nbytes):
        session.run(None, {"x": x})


def test_bound_tensors_go_from_run_to_run_with_no_copy():
    session, want = create_session(STEP, device=GPU), normal(7, 64)
    values, binding = [on_gpu(want), on_gpu(np.zeros_like(want))], session.io_binding()
    with copying(to_gpu=0, to_host=0):
        for _ in range(3):
            binding.bind_ortvalue_input("x", values[0])
            binding.bind_ortvalue_output("y", values[1])
            session.run_with_iobinding(binding)
            values.reverse()
            want = np.tanh(want) + want
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], want, atol=1e-5)


def test_an_output_may_be_bound_to_the_input():
    session, x = create_session(STEP, device=GPU), normal(7, 64)
    state, binding = on_gpu(x), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(state.numpy(), np.tanh(x) + x, atol=1e-5)


def test_a_value_on_the_gpu_outlives_its_session():
    session, x = create_session(STEP, device=GPU), normal(7, 64)
    value = on_gpu(x)
    del session
    gc.collect()
    (y,) = create_session(STEP, device=GPU).run_with_ort_values(None, {"x": value})
    np.testing.assert_allclose(y.numpy(), np.tanh(x) + x, atol=1e-5)


def test_a_shape_that_one_launch_computes_is_read_back_for_the_next():
    source = model("""g (float[n] x) => (float[m] y) <int64[1] zero = {0}> {
        e = Exp(x)  end = ArgMax(x)  y = Slice(e, zero, end) }""")
    session = create_session(source, device=GPU)
    for peak in (5, 0, 300):
        x = np.eye(400, dtype=np.float32)[peak]
        assert_matches(session, source, {"x": x})
        with copying(to_gpu=x.nbytes, to_host=8 + x[:peak].nbytes):
            session.run(None, {"x": x})


def test_an_input_may_give_a_shape():
    source = model("g (float[6] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
    session = create_session(source, device=GPU)
    for shape in [2, 3], [6, 1]:
        assert_matches(session, source, {"x": normal(6), "s": np.array(shape)})


def test_an_initializer_that_is_also_an_input_can_be_overridden():
    source = model("g (float[4] x, float[4] b) => (float[4] y) { y = Mul(x, b) }", b=normal(4))
    session = create_session(source, device=GPU)
    assert_matches(session, source, {"x": normal(4)})
    assert_matches(session, source, {"x": normal(4), "b": np.arange(4, dtype=np.float32)})


def test_strings_and_sequences_stay_on_the_host():
    source = model("""g (string[2] s, float[2] x) => (float[4] y, string[4] t) {
        t = Concat<axis = 0>(s, s)  f = Cast<to = 1>(s)  a = Add(f, x)
        q = SequenceConstruct(a, x)  c = ConcatFromSequence<axis = 0>(q)  y = Neg(c) }""")
    feeds = {"s": np.array(["1.5", "-2"], object), "x": normal(2)}
    assert run(source, feeds, device=GPU).count("Launch") == 2


@pytest.mark.skipif(MINOR_VERSION < 25, reason="bodies stay with ONNX Runtime")
@pytest.mark.parametrize("count", [0, 1, 6])
def test_a_loop_on_the_cpu_runs_its_body_on_the_gpu(count):
    source = model("""g (float[4] x, int64 count) => (float[4] y, float[n, 4] all)
        <bool go = {1}, int64 last = {3}> {
        captured = Sin(x)
        y, all = Loop(count, go, x) <body = step (int64 i, bool on, float[4] state)
                                        => (bool still, float[4] next, float[4] seen) {
            still = Less(i, last)  next = Add(state, captured)  seen = Tanh(state) }> }""")
    ran = run(source, {"x": normal(4), "count": np.array(count)}, device=GPU)
    assert ran.count("Launch") >= min(count, 4)


@pytest.mark.skipif(MINOR_VERSION < 25, reason="bodies stay with ONNX Runtime")
@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_and_a_scan_on_the_cpu_run_their_bodies_on_the_gpu(sign):
    source = model("""g (float[3, 4] x, float[4] start) => (float[4] end, float[3, 4] y)
        <float zero = {0}> {
        e = Exp(x)  total = ReduceSum<keepdims = 0>(x)  up = Greater(total, zero)
        b = If(up) <then_branch = a () => (float[3, 4] p) { p = Sin(e) },
                    else_branch = b () => (float[3, 4] q) { q = Cos(x) }>
        end, y = Scan(start, b) <num_scan_inputs = 1,
            body = step (float[4] state, float[4] row) => (float[4] next, float[4] seen) {
                next = Add(state, row)  seen = Tanh(next) }> }""")
    assert "Launch" in run(source, {"x": sign * normal(3, 4), "start": normal(4)}, device=GPU)


def test_many_threads_run_one_session():
    session = create_session(BYPASS, device=GPU)
    with ThreadPoolExecutor(4) as pool:
        sizes = [20, 3, 70, 20] * 3
        list(pool.map(lambda n: assert_matches(session, BYPASS, {"x": normal(n, 3, 3)}), sizes))


@pytest.mark.skipif(not IS_EMULATED, reason="it takes two GPUs")
def test_a_tensor_on_another_gpu_is_brought_over():
    sessions, x = [create_session(STEP, device=f"{GPU}:{i}") for i in (0, 1)], normal(7, 64)
    for session in sessions:
        (y,) = session.run_with_ort_values(None, {"x": on_gpu(x, 1)})
        np.testing.assert_allclose(y.numpy(), np.tanh(x) + x, atol=1e-5)


def test_too_large_an_output_is_an_error_and_leaves_the_session_usable():
    source = model("g (float[1] x, int64[1] s) => (float[n] y) { y = Expand(x, s) }")
    session = create_session(source, device=GPU)
    with pytest.raises(Exception, match="no memory"):
        session.run(None, {"x": normal(1), "s": np.array([1 << 37])})
    assert_matches(session, source, {"x": normal(1), "s": np.array([9])})


def test_a_missing_gpu_is_an_error_that_names_it():
    with pytest.raises(Exception, match="there is no GPU 99"):
        create_session(DENSE, device=f"{GPU}:99")


def test_the_plain_registration_runs_on_a_gpu_with_host_tensors():
    create_session(DENSE, device="cpu")
    session = session_on(offered(None), BYPASS, device=GPU)
    assert_matches(session, BYPASS, {"x": normal(5, 3, 3)})


def test_a_gpus_registration_refuses_another_device():
    create_session(DENSE, device=GPU)
    assert_matches(session_on(offered(f"{GPU}:0"), DENSE), DENSE, {"x": normal(5, 64)})
    with pytest.raises(Exception, match=f"registered for {GPU}:0"):
        session_on(offered(f"{GPU}:0"), DENSE, device="cpu")


def test_a_registration_can_be_undone():
    name, before = f"mine.{GPU}:7", len(onnxruntime.get_ep_devices())
    onnxruntime.register_execution_provider_library(name, library_path())
    assert offered(f"{GPU}:7").ep_name == PROVIDER
    onnxruntime.unregister_execution_provider_library(name)
    assert len(onnxruntime.get_ep_devices()) == before
