"""The plugin under stock ONNX Runtime, against ONNX Runtime's own kernels."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import subjit
from ort_models import DENSE, MINOR_VERSION, ROOT, assert_matches, model, normal, run
from subjit.onnxruntime import PROVIDER, create_session


def test_a_model_runs_whole_with_cpu_fallback_disabled_at_any_size():
    path = ROOT / "examples/models/encoder_layer.onnx"
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = create_session(path, settings)
    assert session.get_providers()[0] == PROVIDER
    for length in (7, 40, 1):
        assert_matches(session, path, {session.get_inputs()[0].name: normal(1, length, 16)})


def test_an_empty_batch_gives_an_empty_result():
    assert run(DENSE, {"x": normal(0, 64)}) == ["Launch"]


def test_arguments_and_results_go_by_name():
    source = model("""g (float[4] z, float[4] m, float[4] a)
        => (float[4] q, float[4] d, float[4] p) {
        d = Sub(a, z)  p = Sub(m, d)  q = Div(p, a) }""")
    feeds = {name: normal(3, 4)[i] for i, name in enumerate("amz")}
    assert run(source, feeds) == ["Launch"]


def test_an_op_that_only_onnx_runtime_has_stays_with_it():
    source = model("""g (float[3, 3] x) => (float[3, 3] y) {
        a = Sin(x)  b = com.microsoft.Inverse(a)  y = Add(a, b) }""")
    assert run(source, {"x": normal(3, 3)}) == ["Inverse", "Launch", "Launch"]


def test_clusters_never_wait_for_each_other():
    source = model("""g (float[3, 3] x) => (float[3, 3] c, float[3, 3] d) {
        a = Sin(x)  ia = com.microsoft.Inverse(a)
        b = Cos(x)  ib = com.microsoft.Inverse(b)
        c = Add(ia, b)  d = Mul(ib, a) }""")
    assert run(source, {"x": normal(3, 3)}) == ["Inverse", "Inverse", "Launch", "Launch"]


def test_a_shape_that_depends_on_data_cuts_the_cluster():
    source = model("""g (float[9] x) => (int64[n] y) <int64 zero = {0}, int64 one = {1}> {
        n = ArgMax<keepdims = 0>(x)  r = Range(zero, n, one)  y = Mul(r, n) }""")
    for peak in (5, 0):
        assert run(source, {"x": np.eye(9, dtype=np.float32)[peak]}) == ["Launch", "Launch"]


def test_strings_and_sequences_stay_with_onnx_runtime():
    source = model("""g (string[2] s, float[2] x) => (float[4] y, string[4] t) {
        t = Concat<axis = 0>(s, s)  f = Cast<to = 1>(s)  a = Add(f, x)
        q = SequenceConstruct(a, x)  c = ConcatFromSequence<axis = 0>(q)  y = Neg(c) }""")
    ran = run(source, {"s": np.array(["1.5", "-2"], object), "x": normal(2)})
    assert ran == ["Cast", "Concat", "ConcatFromSequence", "Launch", "Launch", "SequenceConstruct"]


@pytest.mark.skipif(MINOR_VERSION < 24, reason="1.23 does not tell which graphs are nested")
def test_a_loop_body_is_launched_with_what_it_captures_as_its_shapes_change():
    source = model(
        """g (float[2, 40] x, int64 count) => (float[n, 40] y) {
        captured = Sin(x)
        y = Loop(count, "", x) <body = step (int64 i, bool on, float[n, 40] rows)
                                        => (bool still, float[m, 40] more) {
            still = Identity(on)  p = MatMul(rows, w)  t = Tanh(p)
            more = Concat<axis = 0>(t, captured) }> }""",
        w=normal(40, 40) / 8,
    )
    ran = run(source, {"x": normal(2, 40), "count": np.array(3)})
    assert ran.count("Launch") == (4 if MINOR_VERSION >= 25 else 1)


@pytest.mark.parametrize("dead", ["u = Cos(a)", "u = com.microsoft.Inverse(a)  v = Cos(u)"])
def test_nodes_that_nothing_reads_do_no_harm(dead):
    source = model(f"g (float[3, 3] x) => (float[3, 3] y) {{ a = Sin(x)  y = Exp(a)  {dead} }}")
    assert set(run(source, {"x": normal(3, 3)})) <= {"Launch", "Inverse"}


def test_every_kind_of_attribute_and_left_out_operands_arrive():
    source = model(
        """g (float[n, 1, 2] x) => (float[1, 1, 3] h, float[1, 2, n] y, int32[n, 1, 2] k)
        <float top = {0.5}> {
        "", h = RNN<hidden_size = 3, direction = "reverse", activations = ["LeakyRelu"],
                    activation_alpha = [0.25]>(x, w, r)
        t = Transpose<perm = [1, 2, 0]>(x)  e = Elu<alpha = 0.3>(t)  y = Clip(e, "", top)
        s = Shape(x)  k = ConstantOfShape<value = int32[1] {7}>(s) }""",
        w=normal(1, 3, 2),
        r=normal(1, 3, 3),
    )
    assert run(source, {"x": normal(5, 1, 2)}) == ["Launch"]


def test_the_models_opset_gives_each_op_its_meaning():
    text = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }"
    for version in (11, 13):
        source = model(text, f'<ir_version: 7, opset_import: ["": {version}]>')
        assert run(source, {"x": normal(2, 3, 4)}) == ["Launch"]


@pytest.mark.parametrize(
    "dtype",
    ["bool", "float16", "double", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))],
)
def test_every_dtype_passes_through(dtype):
    source = model(f"g ({dtype}[2, 3] x) => ({dtype}[3, 2] y) {{ y = Transpose(x) }}")
    assert run(source, {"x": np.arange(6).reshape(2, 3).astype(dtype)}) == ["Launch"]


def test_an_initializer_that_is_also_an_input_can_be_overridden():
    source = model("g (float[4] x, float[4] b) => (float[4] y) { y = Mul(x, b) }", b=normal(4))
    session = create_session(source)
    assert_matches(session, source, {"x": normal(4)})
    assert_matches(session, source, {"x": normal(4), "b": np.arange(4, dtype=np.float32)})


def test_external_weights_are_read_once(tmp_path):
    path = tmp_path / "dense.onnx"
    onnx.save(onnx.load_from_string(DENSE), path, save_as_external_data=True, location="weights")
    session = create_session(path)
    os.remove(tmp_path / "weights")
    assert_matches(session, DENSE, {"x": normal(5, 64)})


def test_two_checkpoints_share_code_and_keep_their_own_weights():
    other = onnx.load_from_string(DENSE)
    other.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(-normal(64, 96), "w"))
    sources, feeds = [DENSE, other.SerializeToString()], {"x": normal(5, 64)}
    first, second = map(create_session, sources)
    assert_matches(first, sources[0], feeds)
    compiled = subjit.counters()["kernels_compiled"]
    del first
    gc.collect()
    assert_matches(second, sources[1], feeds)
    assert subjit.counters()["kernels_compiled"] == compiled


def test_results_land_in_bound_memory():
    session, x, y = create_session(DENSE), normal(5, 64), np.zeros((5, 96), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y, np.tanh(x @ normal(64, 96) + normal(96)), atol=1e-4)


def test_many_threads_run_one_session():
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 3
    session = create_session(DENSE, settings)
    with ThreadPoolExecutor(4) as pool:
        sizes = [2048, 3, 700, 2048] * 3
        list(pool.map(lambda n: assert_matches(session, DENSE, {"x": normal(n, 64)}), sizes))


def test_a_run_starts_no_pool_of_its_own():
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 11
    session = create_session(DENSE, settings)
    before = set(os.listdir("/proc/self/task"))
    session.run(None, {"x": normal(8192, 64)})
    # Such a pool would have 10 workers. A thread that compiled may still be on its way out.
    assert len(set(os.listdir("/proc/self/task")) - before) < 10


def test_options_reach_the_partitioner():
    assert run(DENSE, {"x": normal(5, 64)}, deny_ops=["Tanh"]) == ["Launch", "Tanh"]


def test_a_wrong_option_is_an_error_that_names_it():
    with pytest.raises(Exception, match='unknown option "treads"'):
        create_session(DENSE, treads=2)


def test_a_failed_run_names_the_node_and_leaves_the_session_usable():
    graph = "g (float[4] x, int64[1] i) => (float[1] y) { [lookup] y = Gather(x, i) }"
    session = create_session(model(graph))
    with pytest.raises(Exception, match=r"lookup.*range"):
        session.run(None, {"x": normal(4), "i": np.array([4])})
    assert session.get_providers()[0] == PROVIDER
    assert_matches(session, model(graph), {"x": normal(4), "i": np.array([3])})


def test_the_log_says_why_a_node_stays(capfd):
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 1
    create_session(DENSE, settings, deny_ops="Tanh")
    assert "(Tanh): its op is denied by deny_ops" in capfd.readouterr().err
