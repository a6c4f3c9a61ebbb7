"""Long recurrences against ONNX Runtime, on the CPU, the evaluator and emulated GPUs."""

import subprocess

import numpy as np
import onnx
import pytest
from command import BUILD, DEVICE, EMULATOR, assert_close, environment, parse, run, run_onnxruntime

NEEDS_EMULATOR = pytest.mark.skipif(not EMULATOR.exists(), reason="there is no emulator")
DEVICES = [
    DEVICE,
    "reference",
    pytest.param("emulator32", marks=NEEDS_EMULATOR),
    pytest.param("emulator64", marks=NEEDS_EMULATOR),
]
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [
    ("RNN", 'direction = "bidirectional", activations = ["Tanh", "Softsign"]'),
    ("GRU", 'direction = "reverse"'),
    ("GRU", 'direction = "bidirectional", linear_before_reset = 1'),
    ("LSTM", 'direction = "bidirectional", clip = 2.0'),
]


def layer(op, attributes, steps, batch=3, size=5, width=7, kind="float", layout=0):
    """A model and its inputs, in float32 and with time first whatever the model takes."""
    count = 2 if "bidirectional" in attributes else 1
    sums = GATES[op] * width
    shapes = {
        "x": (steps, batch, size),
        "w": (count, sums, size),
        "r": (count, sums, width),
        "b": (count, 2 * sums),
        "lens": (batch,),
        "h": (count, batch, width),
    }
    outputs = ["y", "last_h"]
    if op == "LSTM":
        shapes |= {"c": shapes["h"], "p": (count, 3 * width)}
        outputs.append("last_c")
    rng = np.random.default_rng(0)
    inputs = {
        name: (rng.uniform(-1, 1, shape) / np.sqrt(width)).astype(np.float16).astype(np.float32)
        for name, shape in shapes.items()
    }
    inputs["lens"] = np.int32([steps, *rng.integers(0, steps + 1, batch - 1)])
    declared = ", ".join(f"{'int32' if name == 'lens' else kind}[] {name}" for name in shapes)
    text = f"""({declared}) => ({", ".join(f"{kind}[] {name}" for name in outputs)}) {{
        {", ".join(outputs)} = {op}<hidden_size = {width}, layout = {layout}, {attributes}>(
            {", ".join(shapes)})
    }}"""
    return parse(text), list(inputs.values())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("op", "attributes"), LAYERS)
def test_a_layer_runs_across_a_gpus_graphs(subjit, op, attributes, device):
    model, inputs = layer(op, attributes, steps=139)
    outputs = subjit(model, inputs, device=device).outputs
    assert_close(outputs, run_onnxruntime(model, inputs), rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("op", "attributes"), LAYERS[2:])
def test_a_layer_in_float16(subjit, op, attributes, device):
    sizes = {"steps": 5, "batch": 16, "size": 16, "width": 32}
    model, inputs = layer(op, attributes, **sizes)
    narrow = [x.astype(np.float16) if x.dtype == np.float32 else x for x in inputs]
    outputs = subjit(
        layer(op, attributes, kind="float16", **sizes)[0], narrow, device=device
    ).outputs
    for got, want in zip(outputs, run_onnxruntime(model, inputs), strict=True):
        assert got.dtype == np.float16
        np.testing.assert_allclose(got, want, rtol=0, atol=np.abs(want).max() * 2**-9)


@pytest.mark.parametrize(("op", "attributes"), LAYERS)
def test_the_batch_may_come_first(subjit, op, attributes):
    model, inputs = layer(op, attributes, steps=4)
    y, *states = run_onnxruntime(model, inputs)
    swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    outputs = subjit(layer(op, attributes, steps=4, layout=1)[0], swapped).outputs
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_close(outputs, expected, rtol=1e-4, atol=2e-6)


def test_no_steps_leave_the_state(subjit):
    model = parse("""(float[T,2,3] x, float[1,4,3] w, float[1,4,4] r, float[1,2,4] h)
        => (float[] y, float[] last) { y, last = RNN(x, w, r, , , h) }""")
    h = np.arange(8, dtype=np.float32).reshape(1, 2, 4)
    inputs = [np.ones(shape, np.float32) for shape in ((0, 2, 3), (1, 4, 3), (1, 4, 4))]
    assert_close(subjit(model, [*inputs, h]).outputs, [np.zeros((0, 1, 2, 4), h.dtype), h], 0, 0)


def test_there_is_no_limit_on_steps(subjit):
    model, inputs = layer(*LAYERS[3], steps=100_001, batch=2)
    assert_close(subjit(model, inputs).outputs, run_onnxruntime(model, inputs), 1e-4, 2e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_a_scan_with_axes_directions_and_a_convolution(subjit, device):
    model = parse("""(float[1,2,6] h, float[1,2,T,6] x, float[T] gain, float[2,2,3] w)
        => (float[] last, float[] y, float[] peaks) {
      last, y, peaks = Scan(h, x, gain) <num_scan_inputs = 2, scan_input_axes = [2, 0],
          scan_input_directions = [0, 1], scan_output_axes = [-1, 0],
          scan_output_directions = [1, 0],
          body = b (float[1,2,6] s, float[1,2,6] v, float g) => (float[] t, float[] u, float m) {
        c = Conv<pads = [1, 1]>(s, w)
        a = Add(c, v)
        t = Softmax(a)
        u = Mul(t, g)
        m = ReduceMax<keepdims = 0>(u)
      }>
    }""")
    rng = np.random.default_rng(0)
    shapes = ((1, 2, 6), (1, 2, 11, 6), (11,), (2, 2, 3))
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    result = subjit(model, inputs, device=device)
    assert_close(result.outputs, run_onnxruntime(model, inputs), rtol=1e-4, atol=2e-6)
    assert result.stats["host_ops"] == 0


def test_a_bundle_serves_a_scan_with_weights_in_its_body(tmp_path):
    model = parse("""(float[2] h, float[T,2] x) => (float[2] last, float[T,2] y) {
      last, y = Scan(h, x) <num_scan_inputs = 1,
          body = b (float[2] s, float[2] v) => (float[2] t, float[2] u)
                   <float[2,2] w = {0.8125, -0.4375, 0.3125, 0.5625}> {
        p = MatMul(s, w)
        t = Add(p, v)
        u = Tanh(t)
      }>
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    bundle = tmp_path / "bundle"
    warm = ["warm", tmp_path / "model.onnx", "--shape", "T=40", "--bundle", bundle]
    command = [BUILD / "bin/subjit", *warm, "--cache-dir", tmp_path / "warmed"]
    subprocess.run(command, env=environment(DEVICE), check=True)
    assert np.float32([0.8125, -0.4375, 0.3125, 0.5625]).tobytes() not in bundle.read_bytes()

    inputs = [np.float32([1, 2]), np.random.default_rng(0).standard_normal((40, 2), np.float32)]
    flags = ("--bundle", bundle, "--compile-mode", "never")
    outputs = run(model, inputs, *flags, cache=tmp_path / "empty").outputs
    assert_close(outputs, run_onnxruntime(model, inputs), rtol=1e-5, atol=1e-6)
