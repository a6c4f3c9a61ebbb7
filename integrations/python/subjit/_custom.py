"""Custom ops: a kernel in the CUDA dialect, which runs on NVIDIA and AMD GPUs."""

import numbers
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from subjit import _core
from subjit._session import c_string

_Type = tuple[str, list[int]]
_Attributes = dict[str, Any]


@dataclass(frozen=True)
class TensorType:
    dtype: str
    """Such as "float32" or "bfloat16"."""
    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class OpPlan:
    """The kernel takes a pointer per input, a pointer per output, and then the scalars."""

    outputs: Sequence[TensorType]
    kernel: str
    """Such as "scale" or "scale<float, 4>"."""
    grid: int | Sequence[int]
    block: int | Sequence[int]
    shared_bytes: int = 0
    scalars: Sequence[int | float] = ()
    zero_outputs: bool = False


def register_op(
    domain: str,
    name: str,
    *,
    source: str | bytes,
    plan: Callable[[list[TensorType], _Attributes], OpPlan],
    host: Callable[[list[npt.NDArray[Any]], _Attributes], Sequence[npt.ArrayLike]] | None = None,
    file: str | os.PathLike[str] | None = None,
) -> None:
    """Registers an op for the sessions that are made from now on.

    `plan` and `host` each take the node's inputs and attributes. `host` returns the outputs, for
    runs on the CPU. `file` is what the compiler's messages call the source.
    """

    def ask_for_plan(inputs: list[_Type], attributes: _Attributes) -> tuple[object, ...]:
        answer = plan([TensorType(dtype, tuple(shape)) for dtype, shape in inputs], attributes)
        if not isinstance(answer, OpPlan):
            raise TypeError(f"the plan function returned {answer!r}; expected a subjit.OpPlan")
        return (
            [(_dtype_name(x.dtype), [*map(_int64, x.shape)]) for x in answer.outputs],
            c_string(answer.kernel).decode(),
            _extents(answer.grid),
            _extents(answer.block),
            _int64(answer.shared_bytes),
            [_int64(x) if isinstance(x, numbers.Integral) else float(x) for x in answer.scalars],
            bool(answer.zero_outputs),
        )

    def run_on_host(inputs: list[Any], attributes: _Attributes, types: list[_Type]) -> list[Any]:
        assert host is not None
        results = host([np.asarray(x) for x in inputs], attributes)
        if not isinstance(results, list | tuple) or len(results) != len(types):
            raise TypeError(f"the host function must return a list of {len(types)} arrays")
        return [_as_bits(np.asarray(x), *type_) for x, type_ in zip(results, types, strict=True)]

    if not callable(plan) or not (host is None or callable(host)):
        raise TypeError("plan and host must be functions")
    text = source if isinstance(source, bytes) else source.encode()
    if b"\0" in text:
        raise ValueError("the source has a null character; if it is in UTF-16, decode it first")
    _core.register_op(domain, name, text, c_string(file or ""), ask_for_plan, host and run_on_host)


def _int64(number: Any) -> int:
    return int(np.int64(operator.index(number)))


def _extents(extents: int | Sequence[int]) -> list[int]:
    given = [*map(_int64, extents if isinstance(extents, Sequence) else [extents])]
    if not 1 <= len(given) <= 3:
        raise ValueError(f"a grid or a block has one to three extents, not {given}")
    return [*given, 1, 1][:3]


def _dtype_name(dtype: Any) -> str:
    return "bfloat16" if dtype == "bfloat16" else str(np.dtype(dtype).name)


def _as_bits(result: npt.NDArray[Any], dtype: str, shape: list[int]) -> npt.NDArray[Any]:
    if (result.dtype.name, list(result.shape)) != (dtype, shape):
        raise ValueError(
            f"the host function returned {result.dtype.name}{list(result.shape)},"
            f" but the plan has {dtype}{shape}"
        )
    dense = result.astype(result.dtype.newbyteorder("="), order="C", copy=False)
    return dense.view(f"u{result.itemsize}")
