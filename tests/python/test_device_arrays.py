"""Arrays on a GPU, and their streams.

The emulator runs a stream's work only when that stream is waited for, so a run that does not
respect the producer's stream reads poison.
"""

import ctypes
import gc
from pathlib import Path

import numpy as np
import pytest
import subjit

EMULATOR = Path(__file__).parents[2] / "build/lib/libsubjit_emulator.so"
ROCM = 10
X = np.arange(6, dtype=np.float32)
Pointer = ctypes.c_void_p

hip = ctypes.CDLL(EMULATOR)
capsule_pointer = ctypes.PYFUNCTYPE(Pointer, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, Pointer, ctypes.c_char_p, Pointer)(
    ("PyCapsule_New", ctypes.pythonapi)
)
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


class VersionedTensor(ctypes.Structure):
    _fields_ = (("header", Pointer * 4), ("data", Pointer), ("device_type", ctypes.c_int))

    @classmethod
    def of(cls, capsule):
        return cls.from_address(capsule_pointer(capsule, b"dltensor_versioned"))


def new_stream():
    stream = Pointer()
    assert hip.hipStreamCreate(ctypes.byref(stream)) == 0
    return stream.value


class Pending:
    """A device array whose upload is still queued on a stream of its own."""

    def __init__(self, values):
        self.values, self.stream, self.data, self.consumers = values, new_stream(), Pointer(), []
        size = ctypes.c_size_t(values.nbytes)
        assert hip.hipMalloc(ctypes.byref(self.data), size) == 0
        source = Pointer(values.ctypes.data)
        assert hip.hipMemcpyHtoDAsync(self.data, source, size, Pointer(self.stream)) == 0

    def capsule(self):
        capsule = self.values.__dlpack__(max_version=(1, 0))
        tensor = VersionedTensor.of(capsule)
        tensor.data, tensor.device_type = self.data, ROCM
        return capsule

    def __dlpack_device__(self):
        return ROCM, 0

    def __dlpack__(self, *, stream, max_version):
        self.consumers.append(stream)
        if stream != self.stream:
            assert hip.hipStreamSynchronize(Pointer(self.stream)) == 0
        return self.capsule()


class Exchanged(Pending):
    """One that also has DLPack's table of C functions."""

    last = None

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(Pointer))
    def to_tensor(self, result):
        Exchanged.last, capsule = self, self.capsule()
        result[0] = ctypes.addressof(VersionedTensor.of(capsule))
        return rename_capsule(capsule, b"used_dltensor_versioned")

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(Pointer))
    def current_stream(_device_type, _index, result):
        result[0] = Exchanged.last.stream
        return 0

    table = (Pointer * 7)(
        1, 0, 0, ctypes.cast(to_tensor, Pointer), 0, 0, ctypes.cast(current_stream, Pointer)
    )
    table_name = b"dlpack_exchange_api"  # A capsule only borrows its name.
    __dlpack_c_exchange_api__ = new_capsule(table, table_name, None)


@pytest.fixture
def add(model):
    graph = model("(float[6] a, float[6] b) => (float[6] y) { y = Add(a, b) }")
    session = subjit.Session(graph, device="hip", disk_cache=False)
    return lambda a, b, **options: session.run({"a": a, "b": b}, **options)["y"]


def test_outputs_are_where_the_inputs_were(add):
    np.testing.assert_array_equal(add(X, X), 2 * X, strict=True)
    assert type(add(X, X)) is np.ndarray
    y = add(Pending(X), X)
    assert (type(y), y.shape, y.dtype, y.device) == (subjit.Array, (6,), "float32", "hip:0")
    assert y.__dlpack_device__() == (ROCM, 0)
    np.testing.assert_array_equal(np.asarray(add(y, y)), 4 * X, strict=True)


def test_a_device_output_is_shared_unless_a_copy_is_asked_for(add):
    y = add(Pending(X), X)
    capsules = [y.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, False, True)]
    first, second, copied = (VersionedTensor.of(capsule).data for capsule in capsules)
    assert first == second != copied
    np.testing.assert_array_equal(np.from_dlpack(y, device="cpu"), 2 * X, strict=True)
    with pytest.raises(BufferError):
        np.from_dlpack(y, device="cpu", copy=False)


def test_a_consumer_keeps_a_device_output_alive(add):
    capsule = add(Pending(X), X).__dlpack__(max_version=(1, 0))
    gc.collect()
    add(Pending(-X), X)
    held = Pending(X)
    held.capsule = lambda: capsule
    np.testing.assert_array_equal(np.asarray(add(held, X)), 3 * X)


@pytest.mark.parametrize("first", [Pending, Exchanged])
@pytest.mark.parametrize("second", [Pending, Exchanged])
@pytest.mark.parametrize("own_stream", [False, True])
def test_work_queued_by_producers_comes_first(add, first, second, own_stream):
    a, b = first(X), second(10 * X)
    stream = new_stream() if own_stream else None
    np.testing.assert_array_equal(np.asarray(add(a, b, stream=stream)), 11 * X)
    if first is Exchanged and not own_stream:
        assert (a.consumers, b.consumers) == ([], [a.stream])
    else:
        assert a.consumers == b.consumers == [stream or 0]


def test_a_view_that_is_negated_by_a_flag_is_resolved(add):
    negated = Exchanged(X)
    negated.is_neg, negated.resolve_neg = lambda: True, lambda: Pending(-X)
    np.testing.assert_array_equal(np.asarray(add(negated, 3 * X)), 2 * X)


def test_a_cpu_session_refuses_device_arrays(model):
    session = subjit.Session(model("(float[6] x) => (float[6] y) { y = Neg(x) }"))
    with pytest.raises(subjit.Error, match="hip:0"):
        session.run({"x": Pending(X)})
