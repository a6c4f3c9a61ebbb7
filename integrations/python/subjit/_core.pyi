from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, final, overload, type_check_only

import numpy as np

version: str

@type_check_only
class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...

_Array = SupportsDLPack | np.generic
_Inputs = Mapping[str, _Array | Sequence[_Array] | None]
_Value = tuple[str, str | None, tuple[int | str | None, ...] | None]

@final
class Array:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...

@final
class CancelToken:
    def cancel(self) -> None: ...
    @property
    def cancelled(self) -> bool: ...

@final
class Communicator: ...

@final
class Profile:
    def __init__(self, ops_by_name: bool, /) -> None: ...
    def format(self, runs: int, columns: int, /) -> str: ...
    def rows(
        self, by_op_type: bool, runs: int, /
    ) -> list[tuple[str, str, float, float, float, float, float]]: ...

class Session:
    @overload
    def __init__(
        self,
        model: bytes,
        is_path: bool,
        settings: dict[str, bytes],
        communicator: Communicator | None,
    ) -> None: ...
    @overload
    def __init__(self, other: Session, weights: list[str], /) -> None: ...
    # Each output is a NumPy array or an Array, which depends on the inputs and the model.
    def run(
        self,
        inputs: _Inputs,
        *,
        stream: int | None = None,
        out: Mapping[str, SupportsDLPack] | None = None,
        donate: Iterable[str] | None = None,
        queued: bool = False,
        cancel: CancelToken | None = None,
    ) -> dict[str, Any]: ...
    def wait(self, *, stream: int | None = None) -> None: ...
    def warm(self, inputs: _Inputs) -> None: ...
    def tune(
        self,
        inputs: _Inputs,
        *,
        seconds: float = 20.0,
        progress: Callable[[str], object] | None = None,
    ) -> dict[str, float]: ...
    def explain(
        self,
        inputs: _Inputs,
        *,
        ir: bool = False,
        code: bool = False,
        asm: bool = False,
        times: bool = False,
        dump_after: str = "",
        svg: bool = False,
    ) -> str: ...
    def _profile(self, inputs: _Inputs, runs: int, profile: Profile, /) -> None: ...
    def stats(self) -> dict[str, float]: ...
    def _forward(self, inputs: _Inputs, wrt: Sequence[str], /) -> Session: ...
    def _backward(self, outputs: Sequence[int], /) -> Session: ...
    def _copy_input(self, name: str, array: Any) -> Any: ...
    def _rank(self) -> tuple[int, int]: ...
    def _describe(self, outputs: bool) -> list[_Value]: ...
    def _describe_optional_inputs(self) -> list[_Value]: ...

class State:
    def __init__(self, session: Session, pairs: dict[str, str], /) -> None: ...
    def run(
        self,
        inputs: _Inputs,
        *,
        stream: int | None = None,
        out: Mapping[str, SupportsDLPack] | None = None,
        donate: Iterable[str] | None = None,
        queued: bool = False,
        cancel: CancelToken | None = None,
    ) -> dict[str, Any]: ...
    def set(self, name: str, array: SupportsDLPack | np.generic) -> None: ...
    def get(self, name: str, *, on_device: bool = False) -> Any: ...

@final
class Slot:
    def __init__(
        self, buffer: int, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: str, /
    ) -> None: ...

class Launch:
    @property
    def arguments(self) -> list[str]: ...
    @property
    def constants(self) -> list[str]: ...
    def bound(self, tensors: list[Any], stream: int | None, /) -> Launch: ...
    def tune(
        self,
        arguments: list[Any],
        buffers: list[Any],
        stream: int | None,
        threads: int,
        seconds: float,
        progress: Callable[[str], object] | None,
        /,
    ) -> dict[str, float]: ...
    def run(
        self,
        arguments: list[Any],
        outputs: list[Any],
        buffers: list[Any],
        allocate: Callable[[tuple[int, ...], str], Any],
        stream: int | None,
        threads: int,
        trace: Callable[[str | None], None] | None,
        profile: Profile | None,
    ) -> None: ...
    def explain(
        self,
        arguments: list[Any],
        buffers: list[Any],
        stream: int | None,
        /,
        svg: bool,
        ir: bool = False,
        code: bool = False,
        asm: bool = False,
        times: bool = False,
        dump_after: str = "",
    ) -> str: ...

# A node's name, outputs, compilation key and reason, and its launch if it has a key.
_Step = tuple[str, list[str], str, str, Launch | None]

@final
class Graph:
    # Each call so far: a method's name, and its arguments.
    @property
    def history(self) -> list[tuple[Any, ...]]: ...
    def add_input(
        self, name: str, dtype: str, shape: Sequence[int], is_constant: bool = False
    ) -> int: ...
    def add_constant(self, name: str, array: np.ndarray[Any, Any]) -> int: ...
    def add_value(self, name: str) -> int: ...
    def add_node(
        self,
        name: str,
        domain: str,
        op_type: str,
        opset: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        attributes: Mapping[str, int | str | Sequence[int]],
    ) -> None: ...
    def add_output(self, value: int) -> None: ...
    def partition(self, options: dict[str, bytes]) -> list[_Step]: ...

def communicator_of_engine(
    engine: object, rank: int, ranks: int, device_type: int, device_id: int, /
) -> Communicator: ...
def communicator_of_mpi(address: int, settings: dict[str, bytes], /) -> Communicator: ...
def communicator_of_nccl(host: Communicator, settings: dict[str, bytes], /) -> Communicator: ...
def counters() -> dict[str, float]: ...
def trim_memory() -> None: ...
def devices() -> list[tuple[str, str, str, str]]: ...
def register_op(
    domain: str,
    name: str,
    source: bytes,
    file: bytes,
    plan: Callable[..., tuple[object, ...]],
    host: Callable[..., list[Any]] | None,
    /,
) -> None: ...
