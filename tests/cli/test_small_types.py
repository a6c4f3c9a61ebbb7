"""float8, float4, and integers of 2 and 4 bits, against ml_dtypes and ONNX Runtime."""

import re
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import subjit as library
from command import BUILD, RefusedError, assert_close, run_onnxruntime
from onnx import helper, numpy_helper
from random_nodes import FORMS, Node, Random
from shipped_cases import microsoft, scale

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
DEVICES = ["cpu", "reference", "emulator32"]


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name))


def every(name):
    bits = int(re.search(r"\d", name)[0])
    return np.arange(1 << bits, dtype=np.uint8).view(dtype_of(name))


def any_of(r, name, *shape):
    return r.rng.choice(every(name)[np.isfinite(every(name).astype(float))], shape)


def cast(x, dtype, opset=25, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return Node("Cast", opset, [x], {"to": to, **attributes}).model("dynamic")


def assert_same(got, want):
    assert got.dtype == want.dtype
    got, want = got.astype(float), want.astype(float)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu", *INTEGERS])
def test_every_code_is_read(subjit, name, device):
    (y,) = subjit(*cast(every(name), np.float32), device=device).outputs
    assert_same(y, every(name).astype(np.float32))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_nearest_even(subjit, name, device):
    numbers = np.unique(every(name).astype(np.float32))
    numbers = numbers[np.isfinite(numbers)]
    ties = np.float32([*(numbers[1:] + numbers[:-1]) / 2, *numbers[[0, -1]] * 1.03, 1e-30, -0.0])
    x = np.concatenate([numbers, ties, np.nextafter(ties, 9e9), np.nextafter(ties, -9e9), ties * 2])
    x = np.float32([*x, np.inf, -np.inf, np.nan])
    (y,) = subjit(*cast(x, dtype_of(name), saturate=0), device=device).outputs
    assert_same(y, x.astype(dtype_of(name)))
    (y,) = subjit(*cast(x, dtype_of(name)), device=device).outputs
    assert_same(y, x.clip(numbers[0], numbers[-1]).astype(dtype_of(name)))


def test_a_float64_is_rounded_once(subjit):
    (y,) = subjit(*cast(np.float64([1.0625 + 1e-12, 1.0625]), ml_dtypes.float8_e4m3fn)).outputs
    assert y.astype(float).tolist() == [1.125, 1]


@pytest.mark.parametrize(("opset", "want"), [(23, np.nan), (24, 240)])
def test_infinity_saturates_as_its_opset_says(subjit, opset, want):
    (y,) = subjit(*cast(np.float32([np.inf]), ml_dtypes.float8_e4m3fnuz, opset)).outputs
    np.testing.assert_array_equal(y.astype(float), [want])


@pytest.mark.parametrize(
    ("mode", "saturate", "want"),
    [
        ("up", 1, [2.0**-127, 2, 2, 2, 2.0**127]),
        ("down", 1, [2.0**-127, 1, 1, 2, 2.0**127]),
        ("nearest", 0, [np.nan, 1, 2, 2, np.nan]),
    ],
)
def test_powers_of_2(subjit, mode, saturate, want):
    x = np.float32([0, 1.25, 1.5, 2, np.inf])
    (y,) = subjit(*cast(x, ml_dtypes.float8_e8m0fnu, round_mode=mode, saturate=saturate)).outputs
    np.testing.assert_array_equal(y.astype(float), want)


def quantized_layer(r, name, rows, k, n, block):
    weights = [any_of(r, name, k, n), scale(r, -(-k // block), n)]
    if name in INTEGERS and r.int(0, 1):
        weights.append(any_of(r, name, *weights[1].shape))
    names = ["w", "s", "z"][: len(weights)]
    nodes = [
        helper.make_node("DequantizeLinear", names, ["d"], axis=0, block_size=block),
        helper.make_node("MatMul", ["x", "d"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [rows, k])
    constants = [*map(numpy_helper.from_array, weights, names)]
    graph = helper.make_graph(
        nodes, "g", [x], [helper.make_empty_tensor_value_info("y")], constants
    )
    w, s, z = (
        each.astype(float).repeat(n, 0)[:k]
        for each, n in zip([*weights, 0 * weights[1]][:3], (1, block, block), strict=True)
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]), (w - z) * s


@pytest.mark.parametrize("seed", range(36))
def test_products_with_small_weights(subjit, seed):
    r, name = Random(seed), (FLOATS + INTEGERS)[seed % 9]
    rows, k, n = r.pick(1, 3, 40), r.pick(64, 96, r.int(1, 99)), r.pick(64, 130, r.int(1, 70))
    model, w = quantized_layer(r, name, rows, k, n, r.pick(16, 32))
    x = r.floats(rows, k)
    (y,) = subjit(model, [x], "--candidate", str(r.pick(0, seed))).outputs
    assert np.linalg.norm(y - x @ w) <= 1e-6 * np.linalg.norm(x @ w)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn"])
def test_a_weight_stays_packed_also_in_a_saved_partition(tmp_path, subjit, name, rows):
    r, k, n = Random(rows), 256, 192
    model, w = quantized_layer(r, name, rows, k, n, 32)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    command = [BUILD / "bin/subjit", "explain", tmp_path / "m.onnx", "--dump-after", "prologues"]
    text = subprocess.check_output([*command, "--save", tmp_path / "saved.onnx"], text=True)
    assert max(map(int, re.findall(r"#\d+: constant [^,]*, (\d+) bytes", text))) == k * n // 2
    x = r.floats(rows, k)
    (y,) = subjit(onnx.load(tmp_path / "saved.onnx"), [x]).outputs
    assert np.linalg.norm(y - x @ w) <= 1e-6 * np.linalg.norm(x @ w)


@pytest.mark.parametrize("seed", range(12))
def test_gather_block_quantized(subjit, seed):
    r, name = Random(seed), ("int4", "uint4")[seed % 2]
    shape, axes = [r.int(1, 40), r.int(1, 70)], r.ints(0, 1, 2)
    blocks = [-(-size // 16) if axis == axes[1] else size for axis, size in enumerate(shape)]
    inputs = [any_of(r, name, *shape), r.indices(shape[axes[0]], 2, 3), scale(r, *blocks)]
    inputs.append(r.maybe(any_of(r, name, *blocks)))
    node = microsoft(
        "GatherBlockQuantized", inputs, block_size=16, gather_axis=axes[0], quantize_axis=axes[1]
    )
    constants, (data,) = node.model("weights")
    constants.graph.initializer.append(
        numpy_helper.from_array(data, constants.graph.input.pop().name)
    )
    want = run_onnxruntime(constants, [])
    assert_close(subjit(*node.model(FORMS[seed % len(FORMS)])).outputs, want, 1e-6, 0)
    assert_close(subjit(constants, []).outputs, want, 1e-6, 0)


@pytest.mark.parametrize("name", ["float8_e5m2", "int4"])
def test_they_are_moved_and_pass_through_python(name, clean_environment):
    x = every(name).reshape(4, -1)
    pads = np.int64([0, 1, 0, 0])
    for node, want in [
        (Node("Transpose", 25, [x]), x.T),
        (Node("Pad", 25, [x, pads]), np.pad(x.view(np.uint8), [(0, 0), (1, 0)])),
    ]:
        model, inputs = node.model("weights")
        (y,) = library.Session(model.SerializeToString()).run({"in0": inputs[0]}).values()
        assert y.dtype == name and np.asarray(y).dtype == x.dtype
        assert np.asarray(y).tobytes() == want.tobytes()


@pytest.mark.parametrize("op", ["Neg", "NonZero", "ReduceMax"])
def test_they_have_no_arithmetic(subjit, op):
    with pytest.raises(RefusedError, match=r"float8_e5m2.*insert a Cast"):
        subjit(*Node(op, 25, [every("float8_e5m2")]).model("static"))


def test_a_cast_to_the_same_type_saturates(subjit):
    x = np.array([np.inf, -np.inf, 1.5], dtype_of("float8_e5m2"))
    (y,) = subjit(*cast(x, x.dtype)).outputs
    assert y.astype(float).tolist() == [57344, -57344, 1.5]
