"""subjit.InferenceSession against the class that it stands in for."""

import builtins
import io
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import subjit
from onnxruntime import OrtValue

BOTH = (subjit.InferenceSession, onnxruntime.InferenceSession)
X = np.array([1, -2, 3], np.float32)
PAIR = "(float[n] x) => (float[n] neg, float[n] abs) { neg = Neg(x)  abs = Abs(x) }"
SHIFT = "(float[3] x, float[k] w) => (float[3] y) <float[3] w = {10, 20, 30}> { y = Add(x, w) }"
CPU, ROCM = "CPUExecutionProvider", "ROCMExecutionProvider"


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif want is not None:
        np.testing.assert_array_equal(got, want, strict=True)


def assert_agree(source, call):
    assert_same(*(call(kind(source)) for kind in BOTH))


def described(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape) for arg in group] for group in groups]


def with_external_data(source, path):
    proto = onnx.load_from_string(source)
    for tensor in proto.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), "w"))
    onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_values_are_described_alike(model):
    source = model("""(float[n, ?, 3] x, float[k] w, double scalar, int64[] unranked,
        seq(float[2]) list, optional(float[2]) maybe, optional(seq(int32[1])) both, bool[-1] unused)
        => (float[n, ?, 3] y, seq(float[2]) same, bool has) <float[1] w = {1}> {
        y = Add(x, w)  same = Identity(list)  has = OptionalHasElement(maybe) }""")
    ours, theirs = (described(kind(source)) for kind in BOTH)
    assert ours == theirs
    assert [len(group) for group in ours] == [7, 3, 1]


def test_element_types_are_spelled_alike(model):
    types = "float double float16 bfloat16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    types += " float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz int4 uint4"
    inputs = ", ".join(f"{name}[2] a_{name}" for name in types.split())
    source = model(f"({inputs}) => (float[2] y) {{ y = Neg(a_float) }}")
    assert described(BOTH[0](source)) == described(BOTH[1](source))


def test_initializers_of_an_old_model_cannot_be_overridden():
    text = f'<ir_version: 3, opset_import: ["": 8]> g {SHIFT.replace("[k]", "[3]")}'
    for kind in BOTH:
        session = kind(onnx.parser.parse_model(text).SerializeToString())
        assert session.get_overridable_initializers() == []
        with pytest.raises(Exception, match=r"input.* '?w"):
            session.run(None, {"x": X, "w": X})


@pytest.mark.parametrize("filled", [False, True])
def test_metadata_is_the_same_from_bytes_and_paths(model, tmp_path, filled):
    proto = onnx.load_from_string(model(PAIR))
    if filled:
        proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", -300
        proto.doc_string, proto.graph.doc_string = "a model", "a gräph"
        onnx.helper.set_model_props(proto, {"labels": "a\nb" * 200, "empty": ""})
    onnx.save(proto, tmp_path / "m.onnx")
    want = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta()
    names = [name for name in dir(want) if not name.startswith("_")]
    assert len(names) >= 7
    for source in (proto.SerializeToString(), tmp_path / "m.onnx", str(tmp_path / "m.onnx")):
        got = subjit.InferenceSession(source).get_modelmeta()
        assert [getattr(got, name) for name in names] == [getattr(want, name) for name in names]


def test_weights_are_not_read_a_second_time(model, tmp_path, monkeypatch):
    proto = onnx.load_from_string(model("(float[1] x) => (float[n] y) { y = Add(x, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1 << 20, "f"), "w"))
    onnx.save(proto, tmp_path / "m.onnx")
    counts = []

    class Counting(io.FileIO):
        def readinto(self, buffer):
            counts.append(super().readinto(buffer))
            return counts[-1]

    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", lambda path, _: io.BufferedReader(Counting(path)))
        subjit.InferenceSession(tmp_path / "m.onnx", onnxruntime.SessionOptions())
    assert 0 < sum(counts) < 200_000


def test_outputs_come_in_the_order_asked_for(model):
    asked = (None, [], ["abs"], ("abs", "neg"), ["neg", "neg"])
    assert_agree(model(PAIR), lambda session: [session.run(names, {"x": X}) for names in asked])


@pytest.mark.parametrize("element", ["float", "float16", "int64", "uint8", "bool"])
def test_a_list_takes_the_declared_type(model, element):
    source = model(f"({element}[] x) => ({element}[] y) {{ y = Identity(x) }}")
    lists = ([1, 2], [1.5, 2.5], [], [[1], [0]], [np.ones(1), np.zeros(1)])
    assert_agree(source, lambda session: [session.run(None, {"x": each}) for each in lists])


def test_sequences_optionals_and_overrides(model):
    source = model("""(seq(float[3]) s, optional(float[3]) o, float[3] w, float[3] idle)
        => (seq(float[3]) t, bool has) <float[3] w = {7, 8, 9}, float[3] idle = {0, 0, 0}> {
        t = SequenceInsert(s, w)  has = OptionalHasElement(o) }""")
    more = ({}, {"o": None, "w": None, "other": None}, {"o": [1, 2, 3]}, {"w": X}, {"idle": X})
    assert_agree(source, lambda session: [session.run(None, {"s": [X]} | each) for each in more])


@pytest.mark.parametrize(
    ("names", "feeds", "error", "message"),
    [
        (None, {}, ValueError, r"\['x'\] are missing"),
        (None, {"x": None}, ValueError, r"\['x'\] are missing"),
        (None, {"x": X, "z": X}, subjit.Error, "no input 'z'"),
        (["z"], {"x": X}, subjit.Error, "no output 'z'"),
        ("neg", {"x": X}, TypeError, "list of output names"),
        (None, [X], TypeError, "dict of inputs"),
        (None, {"x": X.astype(np.float64)}, subjit.Error, "float64"),
        (None, {"x": X.astype(str)}, subjit.Error, r"expected tensor\(float\)"),
        (None, {"x": X[None]}, subjit.Error, "x"),
        (None, {"x": [[1], [1, 2]]}, subjit.Error, "list for input 'x'"),
        (None, {"x": (1.0, 2.0)}, TypeError, "tuple"),
    ],
)
def test_both_refuse_a_bad_call(model, names, feeds, error, message):
    ours, theirs = (kind(model(PAIR)) for kind in BOTH)
    with pytest.raises(Exception, match=r"(?i)input|output|argument|keys"):
        theirs.run(names, feeds)
    with pytest.raises(error, match=message):
        ours.run(names, feeds)
    assert not ours.uses_plugin


def test_bad_arguments_are_named(model, tmp_path):
    source = model(PAIR)
    for arguments, error, message in [
        ((3,), TypeError, "path or the bytes"),
        ((tmp_path / "none.onnx",), subjit.Error, "none.onnx"),
        ((source[:-9],), subjit.Error, "ONNX"),
        ((source, [CPU]), TypeError, "sess_options is a list"),
        ((source, None, CPU), ValueError, "expected a list"),
        ((source, None, [CPU], [{}, {}]), ValueError, "provider_options"),
        ((source, None, [(CPU, 1)]), ValueError, "a name and a dict"),
        ((source, None, [(ROCM, {"device_id": "a"})]), ValueError, "device_id"),
        ((source, None, [("SubjitExecutionProvider", {"typo": 1})]), subjit.Error, "typo"),
    ]:
        with pytest.raises(error, match=message):
            subjit.InferenceSession(*arguments)


def test_providers_are_reported_alike(model):
    for providers in (None, [CPU], [(CPU, {})]):
        ours, theirs = (kind(model(PAIR), providers=providers) for kind in BOTH)
        assert ours.get_providers() == theirs.get_providers()
        assert ours.get_provider_options() == theirs.get_provider_options()
        assert type(ours.get_session_options()) is type(theirs.get_session_options())
        assert ours.end_profiling() == theirs.end_profiling()


def test_a_provider_without_a_device_is_skipped_unless_fallback_is_off(model):
    absent = ["CoreMLExecutionProvider", (ROCM, {"device_id": 99})]
    with pytest.warns(RuntimeWarning, match="skipping") as warned:
        session = subjit.InferenceSession(model(PAIR), providers=[*absent, ROCM, CPU])
    assert [each.filename for each in warned] == [__file__] * 2
    assert session.get_provider_options() == {ROCM: {"device_id": "0"}, CPU: {}}
    session.disable_fallback()
    with pytest.raises(subjit.Error, match="there is no hip:99"):
        session.set_providers(absent[1:])
    session.set_providers([CPU])
    assert session.get_providers() == [CPU]
    with pytest.raises(subjit.Error, match="the session on cpu"):
        session.io_binding().bind_output("neg", "cuda")


def test_a_file_that_has_changed_is_not_loaded_again(model, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model(PAIR))
    session = subjit.InferenceSession(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(model(SHIFT))
    with pytest.raises(subjit.Error, match="has changed"):
        session.set_providers([ROCM])
    assert_same(session.run(["neg"], {"x": X}), [-X])


def test_ordinary_session_options_are_taken(model, tmp_path):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = subjit.InferenceSession(with_external_data(model(SHIFT), tmp_path / "m"), settings)
    assert session.get_session_options() is settings
    assert not settings.has_providers()
    assert_same(session.run(None, {"x": X}), [X + np.float32([10, 20, 30])])


@pytest.mark.parametrize(
    ("name", "apply"),
    [
        ("add_initializer", lambda o, w: o.add_initializer("w", w)),
        ("add_initializer", lambda o, w: o.add_initializer("c", w)),
        ("add_external_initializers", lambda o, w: o.add_external_initializers(["w"], [w])),
        (
            "add_external_initializers",
            lambda o, _: o.add_external_initializers_from_files_in_memory(["weights"], [X], [12]),
        ),
    ],
)
def test_weights_from_session_options_are_refused(model, tmp_path, name, apply):
    source = model("""(float[3] x) => (float[3] y) <float[3] w = {10, 20, 30}> {
        c = Constant<value = float[3] {4, 5, 6}>()  y = Sum(x, w, c) }""")
    path = with_external_data(source, tmp_path / "m.onnx")
    settings, weights = onnxruntime.SessionOptions(), OrtValue.ortvalue_from_numpy(X)
    apply(settings, weights)
    plain, changed = (BOTH[1](path, each).run(None, {"x": X}) for each in (None, settings))
    assert not np.array_equal(plain, changed)
    with pytest.raises(subjit.Error, match=f"cannot honour.*{name}"):
        subjit.InferenceSession(path, settings)


def test_other_session_options_with_an_effect_are_refused(model, tmp_path):
    saving, flushing = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    saving.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    flushing.add_session_config_entry("session.set_denormal_as_zero", "1")
    for settings, name in ((saving, "optimized_model_filepath"), (flushing, "denormal_as_zero")):
        with pytest.raises(subjit.Error, match=name):
            subjit.InferenceSession(model(PAIR), settings)


def test_an_adapter_is_refused_and_other_run_options_are_taken(model, tmp_path):
    ours, theirs = (kind(model(SHIFT)) for kind in BOTH)
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert_same(ours.run(None, {"x": X}, options), theirs.run(None, {"x": X}, options))

    file, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    weights = OrtValue.ortvalue_from_numpy(X)
    file.set_parameters({"w": weights})
    file.export_adapter(str(tmp_path / "adapter"))
    adapter.Load(str(tmp_path / "adapter"))
    options.add_active_adapter(adapter)
    assert_same(theirs.run(None, {"x": X}, options), [X + X])
    with pytest.raises(subjit.Error, match="add_active_adapter"):
        ours.run(None, {"x": X}, options)


def test_terminate_stops_a_run_and_later_ones(model):
    session = subjit.InferenceSession(
        model("""(int64 n, float[3] x) => (float[3] y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[3] a) => (bool d, float[3] z) {
            d = Identity(c)  z = Neg(a) }> }""")
    )
    options = onnxruntime.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for count in (10**8, 0):
        with pytest.raises(subjit.Error) as raised:
            session.run(None, {"n": np.array(count), "x": X}, options)
        assert raised.value.code == subjit.Code.CANCELLED


def test_run_async_calls_back_alike(model):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 2  # ONNX Runtime needs a pool for it.
    for kind in BOTH:
        session, calls = kind(model(PAIR), settings), queue.Queue()
        for names, want in ((["neg"], [-X]), (["z"], [])):
            session.run_async(names, {"x": X}, lambda y, to, error: to.put((y, error)), calls)
            outputs, error = calls.get(timeout=60)
            assert_same(outputs, want)
            assert bool(error) == (not want)


def test_ort_values_go_in_and_out(model):
    def facts(session):
        feeds = {"x": OrtValue.ortvalue_from_numpy(X)}
        (y,) = session.run_with_ort_values(["neg"], feeds)
        asked = "shape data_type element_type device_name is_tensor is_sparse_tensor has_value"
        again = session.run(None, feeds) + session.run(None, {"x": y})
        return [getattr(y, name)() for name in asked.split()], np.array(
            [y.numpy(), *again]
        ).tolist()

    assert facts(BOTH[0](model(PAIR))) == facts(BOTH[1](model(PAIR)))


def test_a_binding_reads_and_writes_in_place(model):
    def steps(session):
        x, y, z = X.copy(), np.zeros(3, np.float32), np.zeros(3, np.float32)
        binding, seen = session.io_binding(), []
        binding.bind_cpu_input("x", x)
        binding.bind_output("abs")
        binding.bind_output("neg", "cpu", 0, np.float32, [3], y.ctypes.data)
        for _ in range(2):
            session.run_with_iobinding(binding)
            seen += [binding.copy_outputs_to_cpu(), y.copy()]
            x += 5
        assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
        binding.clear_binding_inputs()
        binding.clear_binding_outputs()
        binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, (3,), y.ctypes.data)
        binding.bind_ortvalue_output("abs", OrtValue.ortvalue_from_numpy(z))
        session.run_with_iobinding(binding)
        return [seen, z, [value.numpy() for value in binding.get_outputs()]]

    assert_agree(model(PAIR), steps)


def test_a_binding_keeps_values_on_the_gpu(model):
    session = subjit.InferenceSession(model(PAIR), providers=[ROCM])
    first = session.io_binding()
    first.bind_cpu_input("x", X)
    first.bind_output("neg", "cuda")
    first.bind_output("abs", "cuda")
    session.run_with_iobinding(first)
    neg, spare = first.get_outputs()
    assert (neg.device_name(), spare.device_name()) == ("hip", "hip")
    assert_same(session.run(["neg"], {"x": neg}), [X])

    second = session.io_binding()
    second.bind_input("x", neg.device_name(), 0, np.float32, neg.shape(), neg.data_ptr())
    second.bind_output("neg", "cuda", 0, np.float32, [3], spare.data_ptr())
    second.bind_output("abs")
    session.run_with_iobinding(second)
    assert [value.device_name() for value in second.get_outputs()] == ["hip", "cpu"]
    assert_same([spare.numpy(), *second.copy_outputs_to_cpu()], [X, X, abs(X)])


def test_bfloat16_and_empty_buffers_can_be_bound(model):
    session = subjit.InferenceSession(model("(bfloat16[n] x) => (bfloat16[n] y) { y = Neg(x) }"))
    x = session.run(None, {"x": [-1, 2]})[0]
    y, binding = np.zeros_like(x), session.io_binding()
    for size, x_address, y_address in ((2, x.ctypes.data, y.ctypes.data), (0, 0, 0)):
        binding.bind_input("x", "cpu", 0, onnx.TensorProto.BFLOAT16, [size], x_address)
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.BFLOAT16, [size], y_address)
        session.run_with_iobinding(binding)
        (got,) = binding.copy_outputs_to_cpu()
        assert (got.dtype.name, got.tolist()) == ("bfloat16", [-1, 2][:size])


def test_a_bad_binding_is_named(model):
    session, other = (subjit.InferenceSession(model(PAIR)) for _ in range(2))
    binding, y = session.io_binding(), np.zeros(2, np.float32)
    binding.bind_cpu_input("x", X)
    for call, message in [
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
        (lambda: other.run_with_iobinding(binding), "this session's"),
        (lambda: binding.bind_cpu_input("z", X), "no input 'z'"),
        (lambda: binding.bind_output("z"), "no output 'z'"),
        (lambda: binding.bind_output("neg", buffer_ptr=y.ctypes.data), "element_type and a shape"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [3], 0), "address 0"),
        (lambda: binding.bind_input("x", "cpu", 0, np.complex64, [1], y.ctypes.data), "complex64"),
    ]:
        with pytest.raises((subjit.Error, ValueError), match=message):
            call()
    binding.bind_output("neg", "cpu", 0, np.float32, [2], y.ctypes.data)
    with pytest.raises(subjit.Error, match="neg"):
        session.run_with_iobinding(binding)


def test_it_needs_neither_onnx_nor_onnx_runtime(model, tmp_path):
    (tmp_path / "good").write_bytes(model(PAIR))
    (tmp_path / "bad").write_bytes(model("(float x) => (float y) { a = Foo(x)  y = Bar(a) }"))
    script = """
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "google", "ml_dtypes"]))
import subjit
session = subjit.InferenceSession("good", providers=["CPUExecutionProvider"])
print(session.run(["neg"], {"x": [1, 2]})[0], session.get_inputs()[0].type)
subjit.InferenceSession("bad")
"""
    environment = os.environ | {"PYTHONPATH": str(Path(subjit.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[-1. -2.] tensor(float)\n"
    assert all(word in done.stderr for word in ("subjit.Error", "op Foo", "op Bar", "onnxruntime"))
