"""A sum has all its terms, and a window has no others."""

import platform

import numpy as np
import pytest
from command import assert_close, parse, run_onnxruntime
from onnx import numpy_helper

TARGETS = [(), ("--arch", "x86-64-v3")] if platform.machine() == "x86_64" else [()]


@pytest.mark.parametrize("flags", TARGETS)
@pytest.mark.parametrize("rows", [64, 65, 100, 101, 2048, 2049, 3136, 3200, 3201])
def test_a_sum_over_an_outer_axis(subjit, rows, flags):
    model = parse(
        f"(float[{rows},256] x) => (float[256] y) <int64[1] a = {{0}}>"
        "{ y = ReduceSum<keepdims=0>(x, a) }"
    )
    x = np.random.default_rng(0).integers(1, 64, (rows, 256)).astype(np.float32) / 8
    assert_close(subjit(model, [x], *flags, device="cpu").outputs, [x.sum(0)], 0, 0)


@pytest.mark.parametrize("flags", TARGETS)
@pytest.mark.parametrize("height", [1, 2])
@pytest.mark.parametrize(
    "node", ["AveragePool<{}>(x)", "MaxPool<{}>(x)", "Conv<{}, group=32>(x, w)"]
)
def test_the_padding_of_a_low_image(subjit, node, height, flags):
    window = "kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]"
    model = parse(
        f"(float[1,32,{height},200] x, float[32,1,3,3] w) => (float[1,32,1,100] y)"
        f"{{ y = {node.format(window)} }}"
    )
    random = np.random.default_rng(0)
    inputs = [random.random(shape, np.float32) for shape in ((1, 32, height, 200), (32, 1, 3, 3))]
    outputs = subjit(model, inputs, *flags, device="cpu").outputs
    assert_close(outputs, run_onnxruntime(model, inputs), 1e-6, 0)


def wide_convolution(subjit, x):
    model = parse(
        "(float[1,32,16,16] x) => (float[1,32,16,16] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.ones((32, 32, 3, 3), "f"), "w"))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0].sum(0, float), 1), (3, 3))
    return subjit(model, [x]).outputs[0], np.broadcast_to(windows.sum((2, 3)), x.shape)


@pytest.mark.parametrize("pixel", [np.nan, np.inf, 1e9])
def test_a_pixel_stays_in_its_window(subjit, pixel):
    x = np.ones((1, 32, 16, 16), np.float32)
    x[0, 0, 4, 4] = pixel
    np.testing.assert_allclose(*wide_convolution(subjit, x), rtol=1e-6)


def test_a_count_over_a_mask_is_exact(subjit):
    x = np.random.default_rng(0).integers(0, 2, (1, 32, 16, 16)).astype(np.float32)
    np.testing.assert_array_equal(*wide_convolution(subjit, x))


def test_a_value_that_only_padding_varies_is_kept_for_every_column(subjit):
    model = parse("""(float[200, 1] x) => (float[200, 104] y)
        <int64[2] dims = {200, 100}, int64[4] pads = {0, 2, 0, 2}> {
        wide = Expand(x, dims) padded = Pad(wide, pads) waves = Sin(padded)
        y = Softmax<axis = 0>(waves) }""")
    x = np.random.default_rng(0).standard_normal((200, 1), np.float32)
    powers = np.exp(np.sin(np.pad(np.tile(x, 100), [(0, 0), (2, 2)])))
    assert_close(subjit(model, [x], device="cpu").outputs, [powers / powers.sum(0)], 1e-5, 0)
