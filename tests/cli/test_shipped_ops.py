"""The ops that ONNX Runtime's optimizers and quantizers write, against ONNX Runtime.

SUBJIT_TEST_SEEDS sets how many nodes of each there are.
"""

import math
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest
from command import BUILD, RefusedError, assert_close, run_onnxruntime
from random_nodes import FORMS, Node, Random
from shipped_cases import CASES, microsoft, nbits, scale, weights

SEEDS = int(os.environ.get("SUBJIT_TEST_SEEDS", "12"))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", CASES)
def test_node(subjit, name, seed):
    node = CASES[name](Random(seed))
    print(node)
    result = subjit(*node.model(FORMS[seed % len(FORMS)]))
    for got, want in zip(result.outputs, run_onnxruntime(*node.model("weights")), strict=True):
        if "QLinear" in node.op or ("QGemm" in node.op and got.itemsize == 1):
            # Each rounds a float of its own, which may lie on the other side of a half.
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            distance = np.abs(got.astype(int) - want)
            assert distance.max() <= 1 and distance.sum() <= 2 + distance.size // 50
        else:
            assert_close([got], [want], 1e-4, 1e-4)
    assert (result.stats["launch_ops"], result.stats["host_ops"]) == (1, 0)


def unpacked(packed, bits):
    fields = packed[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    return fields.reshape(len(packed), -1)


def at_level_4(node):
    """In float64, from rows that are rounded to 8 bits block by block."""
    a, b, scales, zeros, _, bias = [*node.inputs, None, None, None][:6]
    k, bits, block = (node.attributes[name] for name in ("K", "bits", "block_size"))
    blocks = scales.shape[1]
    rows = np.pad(a.reshape(-1, k), [(0, 0), (0, blocks * block - k)]).reshape(-1, blocks, block)
    step = np.abs(rows).max(2, keepdims=True) / np.float32(127)
    rows = np.round(rows / step).astype(float) * step
    zeros = 1 << bits - 1 if zeros is None else unpacked(zeros, bits)[:, :blocks, None]
    w = (unpacked(b, bits).reshape(-1, blocks, block) - zeros) * scales[..., None].astype(float)
    y = np.einsum("mbk,nbk->mn", rows, w) + (0 if bias is None else bias)
    return np.float32(y.reshape(*a.shape[:-1], -1))


@pytest.mark.parametrize("seed", range(3 * SEEDS))
def test_accuracy_level_4(subjit, seed):
    node = nbits(Random(seed), 4)
    print(node)
    flags = ["--candidate", str(seed)] if seed % 2 else []
    flags += ["--arch", "x86-64-v3"] if seed % 4 > 1 else []
    (got,) = subjit(*node.model(FORMS[seed % len(FORMS)]), *flags).outputs
    assert_close([got], [at_level_4(node)], 1e-5, 1e-6)
    (theirs,) = run_onnxruntime(*node.model("weights"))
    assert np.linalg.norm(got - theirs) <= 0.01 * np.linalg.norm(theirs)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_float16_weights_of_few_bits(subjit, seed):
    node = nbits(Random(seed), 4)
    floats = [x is not None and x.dtype == np.float32 for x in node.inputs]
    halves = [x.astype(np.float16) if f else x for x, f in zip(node.inputs, floats, strict=True)]
    wide = [x.astype(np.float32) if f else x for x, f in zip(halves, floats, strict=True)]
    exact = replace(node, inputs=wide, attributes=node.attributes | {"accuracy_level": 1})
    (want,) = run_onnxruntime(*exact.model("weights"))
    (got,) = subjit(*replace(node, inputs=halves).model(FORMS[seed % len(FORMS)])).outputs
    assert got.dtype == np.float16 and np.linalg.norm(got - want) <= 2**-9 * np.linalg.norm(want)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("rows", [1, 50])
def test_weights_of_4_bits_are_never_widened(tmp_path, level, rows):
    r, n, k = Random(0), 192, 288
    inputs = [r.floats(rows, k), r.bytes(np.uint8, n, k // 32, 16), scale(r, n, k // 32)]
    inputs.append(r.bytes(np.uint8, n, 5))
    node = microsoft("MatMulNBits", inputs, K=k, N=n, block_size=32, accuracy_level=level)
    onnx.save(node.model("weights")[0], tmp_path / "m.onnx")
    command = [BUILD / "bin/subjit", "explain", tmp_path / "m.onnx", "--arch", "x86-64-v4"]
    text = subprocess.check_output([*command, "--dump-after", "prologues"], text=True)
    sizes = [int(size) for size in re.findall(r"#\d+: constant [^,]*, (\d+) bytes", text)]
    assert max(sizes) == n * k // 2
    assert ("in words of 8" in text) == (level == 4)


def test_zero_points_of_0_need_no_sums_of_rows(subjit):
    r = Random(0)
    a, b = r.bytes(np.uint8, 5, 40), weights(r, 40, 24)
    calls = []
    for zeros in (np.zeros(24, np.int8), weights(r, 24)):
        result = subjit(*Node("MatMulInteger", 10, [a, b, np.uint8(7), zeros]).model("weights"))
        assert_close(result.outputs, [(np.int32(a) - 7) @ (np.int32(b) - zeros)], 0, 0)
        calls.append(result.stats["kernels"])
    assert calls[0] < calls[1]


def test_bnb4_without_transposing(subjit):
    """ONNX Runtime's CPU kernel does not follow the schema there, so it only gives the weights."""
    r = Random(0)
    node = CASES["matmul_bnb4"](r)
    k, n = node.attributes["K"], node.attributes["N"]
    identity = replace(node, inputs=[np.eye(k, dtype=np.float32), *node.inputs[1:]])
    (transposed,) = run_onnxruntime(*identity.model("weights"))
    x = r.floats(3, n)
    node = replace(node, inputs=[x, *node.inputs[1:]], attributes=node.attributes | {"transB": 0})
    assert_close(subjit(*node.model("weights")).outputs, [x @ transposed.T], 1e-5, 1e-6)


def test_dynamic_quantize_lstm(subjit):
    """ONNX Runtime also rounds the activations, so it is further from the float layer."""
    r, directions, size, width = Random(0), 2, 6, 5
    x, bias = r.floats(7, 2, size), r.floats(directions, 8 * width)
    w, u = (weights(r, directions, rows, 4 * width) for rows in (size, width))
    scales = [scale(r, directions) / 4, scale(r, directions, 4 * width) / 4]
    zeros = [weights(r, directions), np.zeros((directions, 4 * width), np.int8)]
    attributes = {"direction": "bidirectional", "hidden_size": width}
    inputs = [x, w, u, bias, *[None] * 4, scales[0], zeros[0], scales[1], zeros[1]]
    node = microsoft("DynamicQuantizeLSTM", inputs, 3, **attributes)
    floats = [
        np.float32((np.int32(q) - z.reshape(2, 1, -1)) * s.reshape(2, 1, -1)).swapaxes(1, 2).copy()
        for q, s, z in zip((w, u), scales, zeros, strict=True)
    ]
    outputs = subjit(*node.model("weights")).outputs
    layer = Node("LSTM", 14, [x, *floats, bias], attributes, 3)
    assert_close(outputs, run_onnxruntime(*layer.model("weights")), 1e-4, 1e-5)
    assert_close(outputs, run_onnxruntime(*node.model("weights")), 1e-2, 2e-2)


def gelu(x, approximate=False):
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return x / 2 * (1 + (np.tanh(inner) if approximate else np.vectorize(math.erf)(x / 2**0.5)))


def test_ops_that_onnxruntime_has_only_on_gpus(subjit):
    r = Random(0)
    x, skip, bias, w = r.floats(2, 3, 8), r.floats(2, 3, 8), r.floats(8), r.floats(8, 8)
    biased = x + bias
    mean = np.round((np.float32(r.bytes(np.uint8, 1)) + 1) / 2)
    data = np.uint8([[mean[0] - 1, mean[0] + 1]])
    for node, want in [
        (microsoft("BiasAdd", [x, bias, skip]), biased + skip),
        (microsoft("BiasSplitGelu", [x, bias]), biased[..., :4] * gelu(biased[..., 4:])),
        (microsoft("GemmFastGelu", [x, w, bias]), gelu(x @ w + bias, approximate=True)),
    ]:
        assert_close(subjit(*node.model("static")).outputs, [np.float32(want)], 1e-5, 1e-6)
    inputs = [data, np.float32(0.5), np.uint8(0), np.float32(0.5), np.uint8(0)]
    node = microsoft("QLinearReduceMean", inputs, axes=[1], keepdims=0)
    assert_close(subjit(*node.model("static")).outputs, [np.uint8(mean)], 0, 0)


def test_skip_layer_norm_gives_its_sum(subjit):
    r = Random(0)
    x, skip, gamma, bias = r.floats(2, 3, 8), r.floats(2, 3, 8), r.floats(8), r.floats(8)
    node = microsoft("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], 4)
    y, _, scales, total = subjit(*node.model("dynamic")).outputs
    assert_close([total, y], [x + skip + bias, total * scales * gamma], 1e-6, 1e-7)


def test_a_row_that_is_not_there_is_gathered_as_zeros(subjit):
    inputs = [np.full((2, 8), 0x99, np.uint8), np.int64([1, 2, -3]), np.ones((2, 1), np.float32)]
    (y,) = subjit(*microsoft("GatherBlockQuantized", inputs, block_size=16).model("static")).outputs
    assert y.tolist() == [[1] * 16, [0] * 16, [0] * 16]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"bits": 3}, "bits is 3; expected 2, 4 or 8"),
        ({"block_size": 24}, "block_size is 24; expected a power of 2"),
        ({"N": 1000}, "B has shape"),
        ({"weight_prepacked": 1}, "weight_prepacked is not supported"),
    ],
)
def test_bad_weights_of_few_bits(subjit, attributes, message):
    node = nbits(Random(0), 0)
    with pytest.raises(RefusedError, match=message):
        subjit(*replace(node, attributes=node.attributes | attributes).model("weights"))
