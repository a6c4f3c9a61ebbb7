"""What fused attention skips, keeps in memory and gives for rows with no key."""

import re
import subprocess

import numpy as np
import onnx
import pytest
from command import BUILD, DEVICE, EMULATOR, parse, run

DEVICES = [DEVICE, "emulator32", "emulator64"] if EMULATOR.exists() else [DEVICE]
LOWEST = -65504.0

CAUSAL = """
    size = Shape<start=2>(s)
    all = Expand(one, size)
    below = Trilu<upper=0>(all)
    hidden = Equal(below, zero)
"""
MASKS = {
    "none": "x = Identity(s)",
    "causal": CAUSAL + "x = Where(hidden, infinite, s)",
    "finite": CAUSAL + "bias = Where(hidden, lowest, zero) x = Add(s, bias)",
    "given": "x = Add(s, mask)",
    "nothing": """
        size = Shape(s)
        last = Constant<value_int=3>()
        count = Gather(size, last)
        start = Constant<value_int=0>()
        step = Constant<value_int=1>()
        keys = Range(start, count, step)
        near = LessOrEqual(keys, last)
        never = Constant<value = bool {0}>()
        seen = And(near, never)
        x = Where(seen, s, infinite)""",
}


def attention(mask, dtype="float", heads=2, rows="M", keys="N", size=16):
    """With the scale on both operands, as PyTorch's exporter writes it."""
    shape = f"{dtype}[1,{heads},{{}},{size}]"
    given = f", {dtype}[{rows},{keys}] mask" if mask == "given" else ""
    numbers = {"one": 1, "zero": 0, "half": 0.5, "lowest": LOWEST, "infinite": -np.inf}
    model = parse(f"""
        ({shape.format(rows)} q, {shape.format(keys)} k, {shape.format(keys)} v{given}) => (y) {{
            t = Transpose<perm=[0,1,3,2]>(k)
            a = Mul(q, half)
            b = Mul(t, half)
            s = MatMul(a, b)
            {MASKS[mask]}
            p = Softmax(x)
            y = MatMul(p, v)
        }}""")
    for name, number in numbers.items():
        value = np.array(number, "float32" if dtype == "float" else dtype)
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def expected(q, k, v, bias):
    q, k, v = (x.astype(float) for x in (q, k, v))
    with np.errstate(invalid="ignore"):
        s = q @ k.swapaxes(-1, -2) / 4 + bias
        e = np.exp(s - s.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True) @ v


def operands(rows, keys, dtype="float32"):
    random = np.random.default_rng(0)
    return [random.normal(size=(1, 2, n, 16)).astype(dtype) for n in (rows, keys, keys)]


def causal(rows, keys, hidden):
    return np.where(np.tri(rows, keys), 0, hidden)


def explain(model, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    command = [BUILD / "bin/subjit", "explain", folder / "model.onnx", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("mask", ["none", "causal", "finite"])
@pytest.mark.parametrize(
    ("device", "arch", "dtype"),
    [("cpu", "x86-64-v3", "float"), ("cuda", "sm_90", "float16"), ("hip", "gfx942", "float16")],
)
def test_memory_is_linear_in_the_length(tmp_path, device, arch, dtype, mask):
    for length in (10_000, 70_000):
        flags = ("--device", device, "--arch", arch, "--shape", f"N={length}")
        text = explain(attention(mask, dtype, heads=8, rows="N", size=64), tmp_path, *flags)
        scratch = int(re.search(r"(\d+) bytes of scratch", text)[1])
        assert scratch <= 8 * length * 8, "more than two floats for each row"


@pytest.mark.parametrize(
    ("rows", "keys", "mask", "kernels"),
    [
        (40, 60, "finite", 1),
        (40, 200, "finite", 3),
        (16, 200, "finite", 1),
        (1, 500, "none", 1),
        (1, 3000, "none", 2),
        (3000, 3000, "none", 1),
    ],
)
def test_only_long_rows_get_more_kernels(tmp_path, rows, keys, mask, kernels):
    text = explain(attention(mask, rows=rows, keys=keys), tmp_path, "--arch", "x86-64-v3")
    assert re.search(r"(\d+) calls? per run", text)[1] == str(kernels)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mask", ["causal", "given"])
def test_keys_that_no_row_sees_are_not_read(tmp_path, device, mask):
    q, k, v = operands(5, 1100)
    want = expected(q, k[:, :, :5], v[:, :, :5], causal(5, 5, -np.inf))
    k[:, :, 5:] = v[:, :, 5:] = np.nan
    given = [causal(5, 1100, -np.inf).astype("float32")] if mask == "given" else []
    got = run(attention(mask), [q, k, v, *given], cache=tmp_path, device=device).outputs[0]
    np.testing.assert_allclose(got, want, atol=1e-5)


# Candidate 1 looks for keys to skip however few they are, and 3 also splits them.
@pytest.mark.parametrize("candidate", ["0", "1", "3"])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mask", ["finite", "given"])
def test_a_finite_mask_is_only_a_bias(tmp_path, device, mask, candidate):
    def check(q, k, v, bias):
        given = [bias.astype("float16")] if mask == "given" else []
        flags = ("--candidate", candidate)
        model = attention(mask, "float16")
        got = run(model, [q, k, v, *given], *flags, cache=tmp_path, device=device).outputs[0]
        np.testing.assert_allclose(got, expected(q, k, v, bias), atol=5e-3)
        return got

    q, k, v = operands(40, 200, "float16")
    bias = causal(40, 200, LOWEST)
    check(q, k, v, bias)

    q[0, 1, 3] = k[0, 1, 190] = 160
    assert np.array_equal(check(q, k, v, bias)[0, 1, 3], v[0, 1, 190])

    q, k, v = operands(40, 200, "float16")
    if mask == "given":
        bias[7] = -1e4
        check(q, k, v, bias)
    v[0, 0, 199, 2] = np.nan
    assert np.isnan(check(q, k, v, bias)[0, 0, :, 2]).all()


@pytest.mark.parametrize("candidate", ["0", "3"])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_plain_softmax_of_no_key_is_nan(tmp_path, dtype, device, candidate):
    q, k, v = operands(20, 70, "float32" if dtype == "float" else dtype)
    bias = causal(20, 70, -np.inf).astype(q.dtype)
    bias[4] = -np.inf
    model, flags = attention("given", dtype), ("--candidate", candidate)
    got = run(model, [q, k, v, bias], *flags, cache=tmp_path, device=device).outputs[0]
    assert np.isnan(got[:, :, 4]).all()
    np.testing.assert_allclose(got, expected(q, k, v, bias), atol=5e-3)


def test_two_products_that_are_one_but_for_their_scale(tmp_path):
    model = parse("""
        (float[20,16] q, float[16,20] k, float[20,16] v) => (y) <float half = {0.5}> {
            a = Mul(q, half) b = Mul(k, half)
            s = MatMul(a, k) r = MatMul(q, b) t = Transpose(r)
            x = Add(s, t) p = Softmax(x) y = MatMul(p, v)
        }""")
    q, k, v = (x[0, 0] for x in operands(20, 20))
    got = run(model, [q, k.T, v], cache=tmp_path).outputs[0]
    np.testing.assert_allclose(got, expected(2 * q, k, v, k @ q.T / 2), atol=1e-5)


@pytest.mark.parametrize(
    ("key_offset", "query_offset"), [(2**62, 2**62), (-(2**63), 2**62), (2**62, -(2**63))]
)
def test_positions_far_from_zero_keep_their_order(tmp_path, key_offset, query_offset):
    model = parse("""
        (float[20,16] q, float[16,20] k, float[20,16] v, int64 a, int64 b) => (y)
        <int64 zero = {0}, int64 one = {1}, int64 n = {20}, int64[1] axes = {1}, float low = {0}> {
            i = Range(zero, n, one) key = Add(i, a) j = Add(i, b) query = Unsqueeze(j, axes)
            seen = LessOrEqual(key, query)
            s = MatMul(q, k) x = Where(seen, s, low) p = Softmax(x) y = MatMul(p, v)
        }""")
    model.graph.initializer[-1].float_data[0] = -np.inf
    q, k, v = (x[0, 0] for x in operands(20, 20))
    got = run(model, [q, k.T, v, key_offset, query_offset], cache=tmp_path).outputs[0]
    seen = np.arange(20) + key_offset <= np.arange(20)[:, None] + query_offset
    np.testing.assert_allclose(got, expected(4 * q, k, v, np.where(seen, 0, -np.inf)), atol=1e-5)


def test_warming_tries_lengths_whose_scores_could_not_be_stored(tmp_path):
    onnx.save(attention("causal", rows="N"), tmp_path / "model.onnx")
    command = [BUILD / "bin/subjit", "warm", "model.onnx", "--shape", "N=9", "--bundle", "all"]
    subprocess.run(command, cwd=tmp_path, check=True)
    q, k, v = operands(333, 333)
    flags = ("--bundle", tmp_path / "all", "--compile-mode", "never")
    got = run(attention("causal", rows="N"), [q, k, v], *flags, cache=tmp_path, device="cpu")
    want = expected(q, k, v, causal(333, 333, -np.inf))
    np.testing.assert_allclose(got.outputs[0], want, atol=1e-5)


def test_scores_that_are_stored_keep_their_limit(tmp_path):
    model = attention("none", rows=10**6, keys=10**6)
    model.graph.output.add().name = "p"
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        explain(model, tmp_path)
    assert re.search(r"MatMul.*limit is 1 TiB", refusal.value.stderr)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [1, 40])
def test_a_constant_mask_may_hide_every_key(subjit, rows, device):
    (y,) = subjit(attention("nothing"), operands(rows, 84), device=device).outputs
    assert y.shape == (1, 2, rows, 16) and np.isnan(y).all()
