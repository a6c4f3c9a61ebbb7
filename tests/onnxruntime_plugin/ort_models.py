"""Small models, and their comparison with ONNX Runtime's own kernels."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from subjit.onnxruntime import PROVIDER, create_session

ROOT = Path(__file__).parents[2]
MINOR_VERSION = int(onnxruntime.__version__.split(".")[1])
OPSETS = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def model(text, opsets=OPSETS, **initializers):
    proto = onnx.parser.parse_model(opsets + text)
    for name, array in initializers.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto.SerializeToString()


def assert_matches(session, source, feeds):
    stock = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    for got, want in zip(session.run(None, feeds), stock.run(None, feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(got, want)


def run(source, feeds, **options):
    """Checks the results, and returns what ran: "Launch" per fused node, and the other op types."""
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling = True
    session = create_session(source, settings, **options)
    assert_matches(session, source, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return sorted(
        "Launch" if node["op_name"].startswith(PROVIDER) else node["op_name"] for node in nodes
    )


DENSE = model(
    "dense (float[n, 64] x) => (float[n, 96] y) { h = MatMul(x, w) s = Add(h, b) y = Tanh(s) }",
    w=normal(64, 96),
    b=normal(96),
)
