"""Stands in for ONNX Runtime's IOBinding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from subjit._arrays import refuse_name
from subjit._errors import Code, Error
from subjit._ort_values import Borrowed, OrtValue, name_device, to_host, unwrap


@dataclass
class BoundOutput:
    value: Any
    """The OrtValue that get_outputs returns."""
    buffer: Any = None
    """The caller's memory, if a run is to write there."""
    on_gpu: bool = False
    """Where a run leaves its result otherwise."""


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. Bound memory is read and written in place."""

    def __init__(
        self, owner: object, device: str, input_names: list[str], output_names: list[str]
    ) -> None:
        self.owner = owner
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, BoundOutput] = {}
        self._device, self._input_names, self._output_names = device, input_names, output_names

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray[Any, Any]) -> None:
        if not isinstance(arr_on_cpu, np.ndarray):
            raise TypeError(f"input {name!r} is a {type(arr_on_cpu).__name__}; expected an array")
        self._bind_input(name, arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = name_device(device_type, device_id, self._device)
        self._bind_input(name, Borrowed(buffer_ptr, element_type, shape, device))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._bind_input(name, unwrap(ortvalue, self._device))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value on that device."""
        device = name_device(device_type, device_id, self._device)
        if buffer_ptr is None:
            self._bind_output(name, BoundOutput(OrtValue(None), on_gpu=device != "cpu"))
        elif element_type is None or shape is None:
            raise ValueError(f"the buffer for output {name!r} needs an element_type and a shape")
        else:
            buffer = Borrowed(buffer_ptr, element_type, shape, device)
            self._bind_output(name, BoundOutput(OrtValue(buffer), buffer))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._bind_output(name, BoundOutput(ortvalue, unwrap(ortvalue, self._device)))

    def get_outputs(self) -> list[Any]:
        """In the order in which they were first bound."""
        return [each.value for each in self.outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = [unwrap(value, self._device) for value in self.get_outputs()]
        if all(value is None for value in values) and values:
            raise Error("the outputs are empty; run the binding first", Code.FAILED_PRECONDITION)
        return [x.copy() if isinstance(x, np.ndarray) else to_host(x) for x in values]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()

    def synchronize_inputs(self) -> None:
        """Binding starts no copy, so there is none to wait for."""

    def synchronize_outputs(self) -> None:
        """A run returns only when its outputs are complete."""

    def _bind_input(self, name: str, value: Any) -> None:
        if name not in self._input_names:
            refuse_name("input", name, self._input_names)
        self.inputs[name] = value

    def _bind_output(self, name: str, output: BoundOutput) -> None:
        if name not in self._output_names:
            refuse_name("output", name, self._output_names)
        self.outputs[name] = output
