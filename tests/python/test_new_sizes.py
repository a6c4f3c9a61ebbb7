"""One program serves a range of sizes, and one bundle serves them all."""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import subjit

CLI = Path(__file__).parents[2] / "build/bin/subjit"

# Attention over a past that grows, with a mask as long as both.
DECODER = """
(float[batch,new,8] x, float[batch,past,8] cache, float[batch,total] mask)
  => (float[batch,new,8] y, float[batch,total,8] present) {
  present = Concat<axis=1>(cache, x)
  keys = Transpose<perm=[0,2,1]>(present)
  scores = MatMul(x, keys)
  one = Constant<value_ints=[1]>()
  row = Unsqueeze(mask, one)
  masked = Add(scores, row)
  weights = Softmax(masked)
  y = MatMul(weights, present)
}"""

# A count and a length that only a run can tell, with the first used as data too.
FROM_DATA = """
(float[n] x) => (float[k] y, float[m] z) {
  positive = Relu(x)
  places = NonZero(positive)
  first = Constant<value_ints=[0]>()
  flat = Squeeze(places, first)
  chosen = Gather(x, flat)
  count = Size(chosen)
  real = Cast<to=1>(count)
  y = Mul(chosen, real)
  noise = RandomUniformLike<low=1.0, high=1.0>(x)
  noisy = Mul(positive, noise)
  total = ReduceSum<keepdims=0>(noisy)
  length = Cast<to=7>(total)
  zero = Constant<value_int=0>()
  step = Constant<value_int=1>()
  ramp = Range(zero, length, step)
  z = Cast<to=1>(ramp)
}"""

SHAPE_ARITHMETIC = """
(float[a,b] x) => (float[?,2] y, int64[2] shape, int32[2] small, float root) {
  shape = Shape(x)
  small = Cast<to=6>(shape)
  size = ReduceProd(shape)
  two = Constant<value_ints=[2]>()
  half = Div(size, two)
  even = Mul(half, two)
  all = Constant<value_ints=[-1]>()
  flat = Reshape(x, all)
  zero = Constant<value_ints=[0]>()
  cut = Slice(flat, zero, even)
  pairs = Concat<axis=0>(half, two)
  y = Reshape(cut, pairs)
  scalar = Squeeze(size)
  real = Cast<to=1>(scalar)
  root = Sqrt(real)
}"""


def decoder_inputs(batch, new, past):
    random = np.random.default_rng(past)
    shapes = {"x": (batch, new, 8), "cache": (batch, past, 8), "mask": (batch, past + new)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def check(session, source, inputs):
    expected = onnxruntime.InferenceSession(source).run(None, inputs)
    for got, want in zip(session.run(inputs).values(), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def planned():
    return subjit.counters()["programs_planned"]


def bundled(source, tmp_path, *shapes):
    (tmp_path / "model.onnx").write_bytes(source)
    flags = [flag for shape in shapes for flag in ("--shape", shape)]
    command = [CLI, "warm", tmp_path / "model.onnx", *flags, "--bundle", tmp_path / "bundle"]
    subprocess.run(command, check=True, capture_output=True)
    return subjit.Session(
        source, bundle=tmp_path / "bundle", compile_mode="never", disk_cache=False
    )


def test_a_new_length_plans_nothing_and_writes_no_file(model, tmp_path):
    source = model(DECODER)
    session = subjit.Session(source, cache_dir=tmp_path)
    check(session, source, decoder_inputs(1, 1, 70))
    before, files = planned(), set(tmp_path.iterdir())
    for past in range(71, 127):
        check(session, source, decoder_inputs(1, 1, past))
    another = subjit.Session(source, cache_dir=tmp_path, memory_cache_bytes=1 << 20)
    check(another, source, decoder_inputs(1, 1, 65))
    assert planned() == before
    assert set(tmp_path.iterdir()) == files


def test_a_result_does_not_depend_on_the_sizes_that_came_before(model):
    source = model(DECODER)
    sessions = [
        subjit.Session(source, disk_cache=False, memory_cache_bytes=n << 20) for n in (2, 3)
    ]
    sizes = [(2, 8, 8), (2, 7, 6), (2, 5, 40), (2, 8, 64), (2, 8, 33), (2, 6, 5)]
    forward = [sessions[0].run(decoder_inputs(*size))["y"] for size in sizes]
    backward = [sessions[1].run(decoder_inputs(*size))["y"] for size in reversed(sizes)]
    for first, second in zip(forward, reversed(backward), strict=True):
        np.testing.assert_array_equal(first, second)


def test_sizes_that_break_a_relation_are_still_refused(model):
    session = subjit.Session(model(DECODER), disk_cache=False)
    session.run(decoder_inputs(1, 3, 70))
    with pytest.raises(subjit.Error, match="do not broadcast"):
        session.run(decoder_inputs(1, 3, 71) | {"mask": np.zeros((1, 75), np.float32)})


@pytest.mark.parametrize("batch, new, past", [(1, 1, 0), (8, 8, 8)])
def test_a_bundle_of_one_shape_serves_related_sizes(model, tmp_path, batch, new, past):
    source = model(DECODER)
    sizes = {"batch": batch, "new": new, "past": past, "total": past + new}
    session = bundled(source, tmp_path, *(f"{name}={size}" for name, size in sizes.items()))
    before = planned()
    for size in [(1, 1, 0), (1, 1, 1), (1, 9, 0), (3, 1, 8), (2, 5, 77), (1, 300, 5000)]:
        check(session, source, decoder_inputs(*size))
    assert planned() == before


def test_a_bundle_serves_sizes_that_depend_on_data(model, tmp_path):
    source = model(FROM_DATA)
    session = bundled(source, tmp_path, "n=10")
    for x in ([-1], [1], [1, -1, -1], [2, 5, -1, 7], [3, -3] * 700):
        check(session, source, {"x": np.array(x, np.float32)})


def test_shape_arithmetic_follows_the_sizes(model):
    source = model(SHAPE_ARITHMETIC)
    session = subjit.Session(source, disk_cache=False)
    before = planned()
    sizes = [(a, b) for a in range(17, 33, 3) for b in range(33, 65, 5)]
    for size in sizes:
        check(session, source, {"x": np.arange(np.prod(size), dtype=np.float32).reshape(size)})
    assert planned() - before <= 2  # For an even and an odd number of elements.


def test_a_range_of_floats_follows_a_size_until_its_cast_rounds(model):
    source = model("""
    (uint8[n] x) => (float[?] y) {
      size = Size(x)
      limit = Cast<to=1>(size)
      start = Constant<value_float=16777200.0>()
      step = Constant<value_float=2.0>()
      y = Range(start, limit, step)
    }""")
    session = subjit.Session(source, disk_cache=False)
    before = planned()
    for size in (2**24 - 6, 2**24 - 3, 2**24):
        check(session, source, {"x": np.zeros(size, np.uint8)})
    assert planned() - before == 1
    for size in (2**24 + 1, 2**24 + 3, 5):
        check(session, source, {"x": np.zeros(size, np.uint8)})


def test_size_arithmetic_wraps_as_int64_does(model):
    source = model("""
    (float[n] x) => (bool[1] y) {
      shape = Shape(x)
      large = Constant<value_ints=[9223372036854775800]>()
      zero = Constant<value_ints=[0]>()
      sum = Add(shape, large)
      y = Less(sum, zero)
    }""")
    session = subjit.Session(source, disk_cache=False)
    for size in (5, 6, 7, 8):
        assert session.run({"x": np.zeros(size, np.float32)})["y"].tolist() == [size == 8]


def test_a_bundle_serves_odd_and_even_images_through_strides_and_back(model, tmp_path):
    window = "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"
    source = model(f"""
    (float[n,2,h,w] x, float[2,2,3,3] k) => (float[n,2,h,w] y) {{
      a = Conv<{window}>(x, k)
      b = MaxPool<{window}>(a)
      c = Conv<{window}>(b, k)
      d = Conv<{window}>(c, k)
      shape = Shape(x)
      y = Resize<mode="linear">(d, , , shape)
    }}""")
    session = bundled(source, tmp_path, "x=1x2x64x96")
    random = np.random.default_rng(0)
    for n, h, w in [(1, 65, 97), (2, 50, 75), (3, 101, 38), (1, 17, 200)]:
        shapes = {"x": (n, 2, h, w), "k": (2, 2, 3, 3)}
        check(session, source, {k: random.random(shape, np.float32) for k, shape in shapes.items()})


def test_a_bundle_serves_other_values_of_an_input_that_was_0_or_1(model, tmp_path):
    source = model("""
    (float[40] x, int64[1] n) => (float[?] y) {
      zero = Constant<value_ints=[0]>()
      y = Slice(x, zero, n)
    }""")
    session = bundled(source, tmp_path)
    for n in (0, 1, 2, 17, 40, 90):
        check(session, source, {"x": np.arange(40, dtype=np.float32), "n": np.array([n])})
