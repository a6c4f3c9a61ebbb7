"""The arrays that go in and come out, on the host."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import subjit

MATRIX = np.arange(24, dtype=np.float32).reshape(4, 6)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def field(array):
    """Its strides are no multiples of its elements' size."""
    records = np.zeros(array.shape, [("tag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class Producer:
    """An array of another library, which has nothing but DLPack's two methods."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = array.__dlpack__


class OldProducer(Producer):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.fixture
def negate(model):
    session = subjit.Session(model("(float[M, N] x) => (float[M, N] y) { y = Neg(x) }"))
    return lambda x: session.run({"x": x})["y"]


@pytest.mark.parametrize(
    "x",
    [
        MATRIX.T,
        MATRIX[1:, ::2],
        MATRIX[::-1, ::-1],
        MATRIX[:0],
        np.broadcast_to(MATRIX[1], (3, 6)),
        read_only(MATRIX),
        field(MATRIX),
        misaligned(MATRIX),
        MATRIX.astype(">f4"),
        MATRIX.view(np.memmap),
    ],
)
def test_any_layout_is_read(negate, x):
    np.testing.assert_array_equal(negate(x), -np.asarray(x), strict=x.dtype.isnative)


@pytest.mark.parametrize(
    "x", [Producer(MATRIX.T), Producer(read_only(MATRIX.T)), OldProducer(MATRIX.T)]
)
def test_any_dlpack_array_is_read(negate, x):
    np.testing.assert_array_equal(negate(x), -MATRIX.T, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, np.transpose, read_only, Producer])
def test_numpy_allocates_nothing_for_inputs_or_outputs(negate, wrap):
    x = wrap(np.ones((1024, 1024), np.float32))
    negate(x)
    tracemalloc.start()
    y = negate(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y.nbytes / 100


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "float16",
        "float",
        "double",
        *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
    ],
)
def test_every_dtype_comes_back_in_memory_of_its_own(model, dtype):
    session = subjit.Session(model(f"({dtype}[3] x, {dtype} s) => ({dtype}[3] x, {dtype} s) {{}}"))
    x = np.array([1, 0, 100]).astype(session.inputs[0].dtype)
    outputs = session.run({"x": x, "s": x[2]})
    np.testing.assert_array_equal(outputs["x"], x, strict=True)
    np.testing.assert_array_equal(outputs["s"], np.asarray(x[2]), strict=True)
    assert not np.shares_memory(outputs["x"], x)


def test_both_of_numpys_64_bit_integers_are_read(model):
    session = subjit.Session(model("(int64[2] x) => (int64[2] y) { y = Neg(x) }"))
    assert [session.run({"x": np.ones(2, code)})["y"].tolist() for code in "lq"] == [[-1, -1]] * 2


def test_bfloat16_comes_back_as_a_dlpack_array(model):
    session = subjit.Session(model("(bfloat16[2] x) => (bfloat16[2] y) { y = Add(x, x) }"))
    y = session.run({"x": np.array([1.5, -3], ml_dtypes.bfloat16)})["y"]
    assert repr(y) == "subjit.Array(shape=(2,), dtype='bfloat16', device='cpu')"
    again = np.asarray(session.run({"x": y})["y"])
    np.testing.assert_array_equal(again, np.array([6, -12], ml_dtypes.bfloat16), strict=True)
    assert np.asarray(y, np.float32).tolist() == [3, -6]
