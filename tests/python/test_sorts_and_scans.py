"""Sorts, scans and large pools at the sizes where their kernels change, against NumPy."""

import numpy as np
import pytest
import subjit

TYPES = {np.float32: "float", np.float16: "float16", np.float64: "double", np.int64: "int64"}
TYPES |= {np.int8: "int8", np.uint16: "uint16", np.uint32: "uint32"}


def run(source, device, x):
    return [np.asarray(y) for y in subjit.Session(source, device=device).run({"x": x}).values()]


def awkward(dtype, shape):
    """Many ties, and each end of the type's range."""
    random = np.random.default_rng(shape)
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, 500, dtype, endpoint=True)
        values[:2] = limits.min, limits.max
    else:
        values = random.standard_normal(500).astype(dtype)
        values[:7] = np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal
    return random.choice(values, shape)


def check_top_k(model, device, dtype, length, k, largest):
    source = model(f"""({TYPES[dtype]}[2, {length}] x) => (int64[2, {k}] at)
        <int64[1] k = {{{k}}}> {{ y, at = TopK<largest = {largest}>(x, k) }}""")
    x = awkward(dtype, (2, length))
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    want = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
    np.testing.assert_array_equal(run(source, device, x)[0], want)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("length", "k"), [(65, 9), (5001, 5001), (65536, 65536), (65537, 4000), (70001, 33)]
)
def test_a_sort_is_stable_and_nan_is_largest(model, dtype, length, k):
    for largest in 0, 1:
        check_top_k(model, "cpu", dtype, length, k, largest)


@pytest.mark.parametrize(
    ("dtype", "length", "k"),
    [(np.float16, 4608, 4608), (np.float32, 18433, 18433), (np.int8, 9001, 20)],
)
def test_a_gpu_merges_runs_of_any_length(model, dtype, length, k):
    check_top_k(model, "hip", dtype, length, k, 1)


@pytest.mark.parametrize("device", ["cpu", "hip"])
@pytest.mark.parametrize("shape", [(1, 2049, 1), (1, 4500, 3)])
def test_a_long_scan_has_every_term(model, device, shape):
    source = model(
        f"(float{list(shape)} x) => (float{list(shape)} y) <int64 a = {{1}}> {{ y = CumSum(x, a) }}"
    )
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    np.testing.assert_array_equal(run(source, device, x)[0], x.cumsum(1))


@pytest.mark.parametrize("device", ["cpu", "hip"])
def test_a_running_product_stays_at_zero(model, device):
    source = model("(float[3000] x) => (float[3000] y) <int64 a = {0}> { y = CumProd(x, a) }", 26)
    x = np.full(3000, 1e38, np.float32)
    x[0] = 0
    assert not run(source, device, x)[0].any()


def test_a_large_max_pool_keeps_nan_to_its_window(model):
    source = model("""(float[1, 2, 9, 30] x) => (float[1, 2, 8, 22] y) {
        y = MaxPool<kernel_shape = [5, 7], pads = [2, 3, 1, 1], dilations = [1, 2]>(x) }""")
    x = awkward(np.float32, (1, 2, 9, 30))
    x[0, 0, 4, 11] = np.nan
    padded = np.pad(x, [(0, 0), (0, 0), (2, 1), (3, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 13), (2, 3))[..., ::2]
    np.testing.assert_array_equal(run(source, "cpu", x)[0], windows.max((4, 5)))
