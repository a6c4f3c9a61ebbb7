"""Products on the CPU, at sizes that change how their operands are laid out and summed."""

import platform

import numpy as np
import pytest
from command import assert_close, parse

DTYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "int32": np.int32}
TARGETS = [(), ("--arch", "x86-64-v3")] if platform.machine() == "x86_64" else [()]


def check_exactly(subjit, body, function, *shapes, dtype="float"):
    """Elements are -1, 0 and 1, so no sum rounds in any order."""
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-1, 2, shape) for shape in shapes]
    want = function(*inputs)
    declared = ", ".join(
        f"{dtype}{list(shape)} {name}" for name, shape in zip("ab", shapes, strict=False)
    )
    model = parse(f"({declared}) => ({dtype}{list(want.shape)} y) {body}")
    inputs = [x.astype(DTYPES[dtype]) for x in inputs]
    for flags in TARGETS:
        result = subjit(model, inputs, *flags, device="cpu")
        assert_close(result.outputs, [want.astype(DTYPES[dtype])], 0, 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(67, 45, 259), (263, 33, 320), (64, 1031, 21), (70, 2100, 5), (67, 259, 90), (65, 130, 1030)],
)
def test_a_transposed_operand(subjit, rows, depth, columns, dtype):
    check_exactly(
        subjit,
        "{ t = Transpose<perm=[0,2,1]>(a) y = MatMul(t, b) }",
        lambda a, b: a.transpose(0, 2, 1) @ b,
        (2, depth, rows),
        (2, depth, columns),
        dtype=dtype,
    )


@pytest.mark.parametrize("depth", [4, 36, 100, 102, 2100, 4100])
@pytest.mark.parametrize("rows", [13, 24])
def test_blocks_and_chains_cover_the_depth(subjit, rows, depth):
    check_exactly(subjit, "{ y = MatMul(a, b) }", np.matmul, (rows, depth), (depth, 40))


@pytest.mark.parametrize("depth", [0, 1, 64, 65, 128, 333])
def test_the_epilogue_runs_once_after_any_number_of_blocks(subjit, depth):
    model = parse(
        "(float[271,K] a, float[K,170] b, float[271,170] c) => (float[271,170] y)"
        "{ p = MatMul(a, b) y = Sub(c, p) }"
    )
    rng = np.random.default_rng(0)
    shapes = (271, depth), (depth, 170), (271, 170)
    a, b, c = (rng.integers(-1, 2, shape).astype(np.float32) for shape in shapes)
    assert_close(subjit(model, [a, b, c], device="cpu").outputs, [c - a @ b], 0, 0)


def test_both_operands_and_the_epilogue_read_one_tensor(subjit):
    body = "{ t = Transpose(a) p = MatMul(t, a) y = Add(p, a) }"
    check_exactly(subjit, body, lambda a: a.T @ a + a, (320, 320))


def test_both_operands_are_the_same_elements(subjit):
    body = """<int64[2] shape = {40, 300}>
        { e = Expand(a, shape) t = Transpose(e) y = MatMul(t, e) }"""
    check_exactly(subjit, body, lambda a: np.full((300, 300), (a * a).sum()), (40, 1))


@pytest.mark.parametrize(
    "body",
    ["y = MatMul(ones, x)", "s = ReduceSum(x, axes) o = ReduceMax(ones, last) y = Mul(s, o)"],
)
def test_the_cpu_adds_in_short_chains(subjit, body):
    """One by one, 250 tenths come to 25.00006."""
    model = parse(
        "(float[8,250] ones, float[250,64] x) => (float[8,64] y)"
        f"<int64[1] axes = {{0}}, int64[1] last = {{1}}> {{ {body} }}"
    )
    inputs = [np.ones((8, 250), np.float32), np.full((250, 64), 0.1, np.float32)]
    result = subjit(model, inputs, device="cpu")
    assert_close(result.outputs, [np.full((8, 64), 25, np.float32)], 6e-7, 0)
