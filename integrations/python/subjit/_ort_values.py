"""Stands in for ONNX Runtime's OrtValue, and lends memory at a raw address through DLPack."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from subjit._core import Array
from subjit._errors import Code, Error
from subjit._onnx_file import ELEMENT_TYPES, numpy_dtype, write_model, write_value_info
from subjit._protobuf import field
from subjit._session import Session

_NUMBERS = {names[1]: number for number, names in ELEMENT_TYPES.items()}
_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "hip": 10}
# DLPack's type code and bits.
_DLPACK_DTYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
}

_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_CAPSULE_NAME = b"dltensor_versioned"


class _ManagedTensor(ctypes.Structure):
    """DLManagedTensorVersioned, flattened."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class Borrowed:
    """A dense tensor in someone else's memory, on a device such as "cpu" or "cuda:0".

    Its capsules own nothing, so it must outlive the run that it is given to.
    """

    def __init__(
        self, address: int, element_type: Any, shape: Sequence[int], device: str, owner: Any = None
    ) -> None:
        if isinstance(element_type, int):
            self.dtype = ELEMENT_TYPES.get(element_type, ("", f"number {element_type}"))[1]
        else:
            self.dtype = np.dtype(element_type).name
        self.address, self.device, self._owner = address, device, owner
        self.shape = tuple(int(size) for size in shape)
        if self.dtype not in _DLPACK_DTYPES:
            message = f"a buffer cannot have the element type {self.dtype}"
            raise Error(f"{message}; expected one of {list(_DLPACK_DTYPES)}", Code.INVALID_ARGUMENT)
        if min(self.shape, default=0) < 0 or (not address and 0 not in self.shape):
            message = f"there is no buffer of shape {list(self.shape)} at the address {address}"
            raise Error(message, Code.INVALID_ARGUMENT)
        tensor = self._tensor = _ManagedTensor(major=1, data=address, rank=len(shape), lanes=1)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code, tensor.bits = _DLPACK_DTYPES[self.dtype]
        tensor.shape = (ctypes.c_int64 * len(shape))(*self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        platform, _, index = self.device.partition(":")
        return _DLPACK_DEVICES[platform], int(index or 0)

    def __dlpack__(self, **_: Any) -> Any:
        return _new_capsule(ctypes.addressof(self._tensor), _CAPSULE_NAME, None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self.device != "cpu":
            return np.asarray(_copier(self.device, self.dtype).run({"x": self})["y"], dtype)
        data = ctypes.string_at(self.address, math.prod(self.shape) * self._tensor.bits // 8)
        return np.frombuffer(bytearray(data), numpy_dtype(self.dtype)).reshape(self.shape)


class OrtValue:
    """A result, which may lie on a GPU. `value` is an array, a sequence's list, or None."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def has_value(self) -> bool:
        return self.value is not None

    def is_tensor(self) -> bool:
        return self.has_value() and not self.is_tensor_sequence()

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        return _NUMBERS[str(self._tensor().dtype)]

    def data_type(self) -> str:
        return f"tensor({ELEMENT_TYPES[self.element_type()][0]})"

    def device_name(self) -> str:
        tensor = self._tensor()
        return str(tensor.device).partition(":")[0] if is_on_gpu(tensor) else "cpu"

    def data_ptr(self) -> int:
        tensor = self._tensor()
        if isinstance(tensor, Borrowed):
            return tensor.address
        if not isinstance(tensor, Array):
            return int(tensor.ctypes.data)
        capsule = tensor.__dlpack__(max_version=(1, 0))
        managed = _ManagedTensor.from_address(_capsule_pointer(capsule, _CAPSULE_NAME))
        return int((managed.data or 0) + managed.byte_offset)

    def numpy(self) -> np.ndarray[Any, Any]:
        return np.asarray(self._tensor())

    def _tensor(self) -> Any:
        if not self.is_tensor():
            what = "a sequence" if self.has_value() else "empty"
            raise Error(f"the OrtValue is {what}, and no tensor", Code.FAILED_PRECONDITION)
        return self.value


def name_device(device_type: str, device_id: int, session_device: str) -> str:
    """subjit's name for a device of ONNX Runtime's, which must be the host or the session's GPU."""
    if device_type == "cpu":
        return "cpu"
    platform, _, index = session_device.partition(":")
    # Code for ROCm says "cuda" too, as PyTorch does.
    is_gpu = device_type in ("cuda", "gpu", platform) and platform in ("cuda", "hip")
    if not is_gpu or device_id != int(index or 0):
        message = f"a value is on {device_type}:{device_id}, but the session on {session_device}"
        raise Error(message, Code.INVALID_ARGUMENT)
    return f"{platform}:{device_id}"


def unwrap(value: Any, session_device: str) -> Any:
    """What subjit takes for an OrtValue of either kind, without a copy. Other values stay."""
    if isinstance(value, OrtValue):
        return value.value
    if not hasattr(value, "is_tensor_sequence"):
        return value
    if not value.is_tensor():
        raise Error("an OrtValue of ONNX Runtime's must hold a tensor", Code.INVALID_ARGUMENT)
    index = 0 if value.device_name() == "cpu" else _gpu_index(value, session_device)
    device = name_device(value.device_name(), index, session_device)
    return Borrowed(value.data_ptr(), value.element_type(), value.shape(), device, owner=value)


def is_on_gpu(value: Any) -> bool:
    return isinstance(value, Array | Borrowed) and value.device != "cpu"


def to_host(value: Any) -> Any:
    if isinstance(value, list):
        return [np.asarray(each) for each in value]
    return None if value is None else np.asarray(value)


def _gpu_index(value: Any, session_device: str) -> int:
    if hasattr(value, "__dlpack_device__"):
        return int(value.__dlpack_device__()[1])
    return int(session_device.partition(":")[2] or 0)  # Older releases do not say.


@functools.cache
def _copier(device: str, dtype: str) -> Session:
    """Copies x to y, an array of subjit's own, which can be read back."""
    node = field(1, field(1, "x") + field(2, "y") + field(4, "Identity"))
    x, y = (write_value_info(name, _NUMBERS[dtype]) for name in "xy")
    return Session(write_model(node + field(11, x) + field(12, y)), device=device, disk_cache=False)
