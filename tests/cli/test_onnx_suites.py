"""The operator tests that come with the onnx package."""

import os
import re
from pathlib import Path

import onnx
import pytest
from command import RefusedError, assert_close, read_tensor, run_onnxruntime
from onnx import TensorProto

DATA = Path(os.environ.get("ONNX_TEST_DATA", Path(onnx.__file__).parent / "backend/test/data"))
SUITES = ("node", "pytorch-converted", "pytorch-operator")

LACKING = {TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128}
DTYPES = set(TensorProto.DataType.values()) - LACKING

# Their expected outputs come from one random number generator.
RANDOM = re.compile("test_bernoulli.*|test_training_dropout(?!_zero).*")

# A model with one of these may leave nodes to the host.
HOST_OPS = {"Compress", "Dropout", "If", "Loop", "NonMaxSuppression", "NonZero", "Scan", "Unique"}

# A pattern of case names, and what their refusal must say.
KNOWN_REFUSALS = {
    "test_image_decoder_.*": "ImageDecoder",
}

# The data of these cases contradicts the spec's text, and ONNX Runtime gives what the text says.
AGAINST_THE_SPEC = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


def is_in_scope(folder):
    """Whether the case is deterministic, and has ONNX's own ops between tensors of numbers."""
    graph = onnx.load(folder / "model.onnx").graph
    return (
        not RANDOM.fullmatch(folder.name)
        and all(end.type.tensor_type.elem_type in DTYPES for end in [*graph.input, *graph.output])
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
    )


CASES = [case for suite in SUITES for case in sorted((DATA / suite).iterdir()) if is_in_scope(case)]


def tensors(folder, kind):
    data = folder / "test_data_set_0"
    return [read_tensor(data / f"{kind}_{i}.pb") for i in range(len(list(data.glob(f"{kind}_*"))))]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_case(subjit, folder):
    model = onnx.load(folder / "model.onnx")
    for pattern, message in KNOWN_REFUSALS.items():
        if re.fullmatch(pattern, folder.name):
            with pytest.raises(RefusedError, match=message):
                subjit(model, tensors(folder, "input"))
            return
    result = subjit(model, tensors(folder, "input"))
    expected = tensors(folder, "output")
    if folder.name in AGAINST_THE_SPEC:
        expected = run_onnxruntime(model, tensors(folder, "input"))
    cancels = "dft" in folder.name or "stft" in folder.name  # Large sums that should be zero.
    assert_close(result.outputs, expected, 1e-3, 1e-3 if cancels else 1e-6)
    if not any(node.op_type in HOST_OPS for node in model.graph.node):
        assert result.stats["host_ops"] == 0


def test_every_known_refusal_names_a_case():
    for pattern in KNOWN_REFUSALS:
        assert any(re.fullmatch(pattern, case.name) for case in CASES), pattern
