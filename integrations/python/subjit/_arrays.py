"""The uncommon ways for inputs to reach the native module, which handles the common ones itself."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from subjit._errors import Code, Error

# By DLPack device type, the number that __dlpack__ takes for the default stream.
_DEFAULT_STREAMS = {2: 1, 13: 1, 10: 0}  # CUDA, CUDA managed memory, ROCm

_FROM_ML_DTYPES = {
    "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float8_e8m0fnu", "float4_e2m1fn", "int4", "uint4", "int2", "uint2",
}  # fmt: skip


def by_name(arrays: object, names: list[str]) -> dict[str, Any]:
    """Returns `arrays` as a dict, or raises unless its keys are exactly `names`."""
    if not isinstance(arrays, Mapping):
        raise TypeError(f"expected a mapping with the keys {names}, not {type(arrays).__name__}")
    problems = [f"there is no input {key!r}" for key in arrays if key not in names]
    problems += [f"input {name!r} is missing" for name in names if name not in arrays]
    if problems:
        raise Error(f"{', and '.join(problems)}; the inputs are {names}", Code.INVALID_ARGUMENT)
    return dict(arrays)


def refuse_name(role: str, name: object, names: list[str]) -> NoReturn:
    raise Error(f"there is no {role} {name!r}; the {role}s are {names}", Code.INVALID_ARGUMENT)


def refuse_writing(what: str, reason: str) -> NoReturn:
    raise Error(f"cannot write into the array for {what}: {reason}", Code.INVALID_ARGUMENT)


def export(what: str, array: Any, stream: int, writes: bool) -> tuple[object, str | None]:
    """Returns a NumPy array or a DLPack capsule whose elements are ready for work on `stream`, and
    the dtype of ml_dtypes that its unsigned integers stand for, if any. For a call that `writes`,
    it is no copy."""
    if isinstance(array, np.ndarray | np.generic):
        return _export_numpy(what, array, writes)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{what} is a {type(array).__name__}; expected a DLPack array")
    if hasattr(array, "resolve_neg"):  # PyTorch negates some views by a flag, which DLPack drops.
        if writes and array.is_neg():
            refuse_writing(what, "it is a negated view; call resolve_neg() first")
        array = array.resolve_neg()
    if getattr(array, "requires_grad", False):
        if writes:
            refuse_writing(what, "it requires a gradient; pass its detach()")
        array = array.detach()
    default = _DEFAULT_STREAMS.get(array.__dlpack_device__()[0])
    consumer = None if default is None else stream or default
    try:
        return array.__dlpack__(stream=consumer, max_version=(1, 0)), None
    except TypeError:  # The producer predates DLPack 1.0.
        return array.__dlpack__(stream=consumer), None


def _export_numpy(
    what: str, given: np.ndarray[Any, Any] | np.generic, writes: bool
) -> tuple[object, str | None]:
    if writes and (isinstance(given, np.generic) or not given.flags.writeable):
        refuse_writing(what, "it is read-only")
    array = np.asarray(given)
    meant = array.dtype.name if array.dtype.name in _FROM_ML_DTYPES else None
    if meant:
        array = array.view(f"u{array.itemsize}")
    elif array.dtype.kind not in "biuf" or array.dtype.isbuiltin == 2 or array.itemsize > 8:
        raise Error(f"{what} has the unsupported dtype {array.dtype}", Code.UNIMPLEMENTED)
    # DLPack has one byte order, and counts strides in elements.
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        if writes:
            refuse_writing(what, "its byte order or strides need a copy; use a contiguous array")
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array, meant
