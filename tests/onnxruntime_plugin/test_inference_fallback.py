"""subjit.InferenceSession with models that need ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import subjit
from ort_models import DENSE, ROOT, assert_matches, model, normal
from subjit.onnxruntime import PROVIDER

ML = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'
CLASSIFIER = model(
    """g (float[n, 2] x) => (seq(map(int64, float)) y) {
    a = Neg(x)  y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 7]>(a) }""",
    ML,
)


def test_ml_ops_run_through_the_plugin_when_the_class_is_swapped(monkeypatch):
    stock = onnxruntime.InferenceSession(CLASSIFIER)
    monkeypatch.setattr(onnxruntime, "InferenceSession", subjit.InferenceSession)
    session = onnxruntime.InferenceSession(CLASSIFIER, providers=["CPUExecutionProvider"])
    assert session.uses_plugin
    assert session.get_outputs()[0].type == stock.get_outputs()[0].type
    assert session.run(None, {"x": [[1, 2]]}) == stock.run(None, {"x": [[1, 2]]})


def test_strings_run_through_the_plugin_with_a_binding_too():
    source = model("g (string[2] s) => (float[2] y) { f = Cast<to = 1>(s)  y = Neg(f) }")
    assert_matches(subjit.InferenceSession(source), source, {"s": ["1.5", "-2"]})
    session = subjit.InferenceSession(
        model("g (float[2] x) => (float[2] y) { y = ai.onnx.ml.Binarizer(x) }", ML)
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", np.float32([-3, 3]))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [0, 1]


def test_a_gap_that_shows_in_the_first_run_moves_the_session_to_the_plugin():
    source = model("g (float[2] x) => (float[2] y) { s = Cast<to = 8>(x)  y = Cast<to = 1>(s) }")
    session = subjit.InferenceSession(source)
    binding = session.io_binding()
    assert_matches(session, source, {"x": normal(2)})
    assert session.uses_plugin
    with pytest.raises(ValueError, match=r"call io_binding\(\) again"):
        session.run_with_iobinding(binding)


def test_sessions_share_their_options_unless_subjits_differ():
    settings = onnxruntime.SessionOptions()
    for source, plugin in ((CLASSIFIER, True), (CLASSIFIER, True), (DENSE, False)):
        assert subjit.InferenceSession(source, settings).uses_plugin == plugin
    with pytest.raises(subjit.Error, match="give this session its own"):
        subjit.InferenceSession(CLASSIFIER, settings, deny_ops=["Neg"])


def test_a_profile_shows_subjits_node_beside_onnx_runtimes(tmp_path):
    for source, x, others in ((CLASSIFIER, normal(1, 2), 1), (DENSE, normal(1, 64), 0)):
        settings = onnxruntime.SessionOptions()
        settings.enable_profiling = True
        session = subjit.InferenceSession(source, settings)
        session.run(None, {"x": x})
        profile = Path(session.end_profiling())
        events = [e for e in json.loads(profile.read_text()) if e["name"].endswith("_kernel_time")]
        providers = [event["args"]["provider"] for event in events]
        assert providers == [PROVIDER] + ["CPUExecutionProvider"] * others
        profile.unlink()
    assert not list(tmp_path.glob("*.json"))


def test_a_gpu_provider_reaches_the_plugin_whose_values_subjit_reads_and_writes(monkeypatch):
    if os.environ.get("SUBJIT_TEST_DEVICE", "cpu") != "cpu":
        pytest.skip("it needs the emulator, and a process loads one driver")
    for variable in ("SUBJIT_HIP_LIBRARY", "SUBJIT_HIPRTC_LIBRARY"):
        monkeypatch.setenv(variable, str(ROOT / "build/lib/libsubjit_emulator.so"))
    rocm, x = ["ROCMExecutionProvider"], np.float32([[1, -2]])
    mixed = subjit.InferenceSession(CLASSIFIER, providers=rocm)
    assert mixed.run(None, {"x": x}) == [[{4: -1, 7: 2}]]

    source = model("g (float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }")
    alone = subjit.InferenceSession(source, providers=rocm)
    given, result = (onnxruntime.OrtValue.ortvalue_from_numpy(x, "gpu", 0, 0x1002) for _ in "xy")
    binding = alone.io_binding()
    binding.bind_ortvalue_input("x", given)
    binding.bind_ortvalue_output("y", result)
    alone.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [[-1, 2]]


def test_an_op_that_neither_has_gives_both_reasons():
    with pytest.raises(subjit.Error, match=r"(?s)op Foo is not supported.*refuses the model too"):
        subjit.InferenceSession(model("g (float x) => (float y) { y = Foo(x) }"))
