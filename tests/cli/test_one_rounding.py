"""However often a value is computed, all its readers see the same bits."""

import ml_dtypes
import numpy as np
import pytest
from command import assert_close, parse

DTYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def normal(dtype, *shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype(DTYPES[dtype])


def test_arg_max_of_a_multiply_add_whose_product_is_kept(subjit):
    model = parse(
        "(float[8,20] x, float[20] b) => (int64[1,20] y, float[8,20] p)"
        "{ p = Mul(x, x) q = Add(p, b) y = ArgMax<axis=0>(q) }"
    )
    x, b = normal("float", 8, 20), normal("float", 20)
    assert_close(subjit(model, [x, b]).outputs, [(x * x + b).argmax(0, keepdims=True), x * x], 0, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arg_max_of_a_product_in_a_long_row(subjit, dtype):
    model = parse(
        f"({dtype}[1,151936] x, {dtype} s) => (int64[1,1] y)"
        "{ p = Mul(x, s) y = ArgMax<axis=1>(p) }"
    )
    x = normal(dtype, 1, 151936)
    x[0, 7] = 9.25
    assert subjit(model, [x, DTYPES[dtype](0.3)]).outputs[0].item() == 7


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [7, 3000])
def test_nothing_is_below_the_minimum(subjit, dtype, rows):
    model = parse(
        f"({dtype}[{rows},50] x, {dtype} s) => ({dtype}[1,50] y) <int64[1] a = {{0}}> {{"
        "p = Mul(x, s) m = ReduceMin(p, a) d = Sub(p, m) r = Sqrt(d) y = ReduceMin(r, a) }"
    )
    (y,) = subjit(model, [normal(dtype, rows, 50), DTYPES[dtype](0.3)]).outputs
    assert_close([y], [np.zeros((1, 50), DTYPES[dtype])], 0, 0)


def test_softmax_of_a_scaled_row_that_is_all_masked(subjit):
    model = parse(
        "(float[1,64] x) => (float[1,64] y) <float s = {0.1118034}>{ p = Mul(x, s) y = Softmax(p) }"
    )
    outputs = subjit(model, [np.full((1, 64), np.finfo(np.float32).min)]).outputs
    assert_close(outputs, [np.full((1, 64), 1 / 64, np.float32)], 0, 0)


def test_a_multiply_is_rounded_before_another_op_adds_it(subjit):
    model = parse("(float[40] x, float[40] b) => (float[40] y) { p = Mul(x, x) y = Add(p, b) }")
    x = normal("float", 40)
    assert_close(subjit(model, [x, -(x * x)]).outputs, [np.zeros(40, np.float32)], 0, 0)


@pytest.mark.parametrize(
    "body",
    ["w = Cast<to=1>(p) y = Identity(w)", "w = Cast<to=1>(p) h = Cast<to=10>(w) y = Cast<to=1>(h)"],
)
def test_a_cast_shows_a_value_that_its_source_dtype_holds(subjit, body):
    model = parse(f"(float16[99] x) => (float[99] y) {{ p = Mul(x, x) {body} }}")
    x = normal("float16", 99)
    assert_close(subjit(model, [x]).outputs, [(x * x).astype(np.float32)], 0, 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_stored_value_is_the_same_in_its_own_kernel(subjit, dtype):
    model = parse(
        f"({dtype}[200,1] s, {dtype}[200,200] x) => ({dtype}[200,1] rows, {dtype}[1,200] columns)"
        "<int64[1] first = {0}, int64[1] last = {1}> {"
        "e = Exp(s) p = Mul(x, e) rows = ReduceMax(p, last) columns = ReduceMax(p, first) }"
    )
    diagonal = np.diag(abs(normal(dtype, 200, 2)[:, 0]))
    rows, columns = subjit(model, [normal(dtype, 200, 1), diagonal]).outputs
    assert_close([rows], [columns.T], 0, 0)


def test_a_float_remainder_is_exact(subjit):
    random = np.random.default_rng(0)
    y = random.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        x = y * np.exp2(random.uniform(-3, 26, y.size)).astype(np.float32)
        x[::2] = y[::2] * np.round(x[::2] / y[::2] * 2) / 2  # Near multiples, and halfway between.
        x *= random.choice(np.float32([-1, 1]), y.size)
        want = np.fmod(x, y)
    model = parse("(float[N] a, float[N] b) => (float[N] y) { y = Mod<fmod = 1>(a, b) }")
    [got] = subjit(model, [x, y], device="cpu").outputs
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()
