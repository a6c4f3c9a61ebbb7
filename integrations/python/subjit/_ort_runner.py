"""Runs a subjit.Session by ONNX Runtime's rules for names, feeds and run options."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from subjit._arrays import refuse_name
from subjit._errors import Code, Error
from subjit._io_binding import IOBinding
from subjit._onnx_file import ELEMENT_TYPES, ModelMetadata, NodeArg, numpy_dtype, read_outline
from subjit._ort_options import cancel_on_terminate, check_no_adapter
from subjit._ort_values import OrtValue, is_on_gpu, to_host, unwrap
from subjit._session import OptionValue, Session

# By declared type, the dtype that a list is converted to.
_LIST_DTYPES = {
    form.format(onnx_name): numpy_name
    for onnx_name, numpy_name in ELEMENT_TYPES.values()
    for form in ("tensor({})", "optional(tensor({}))")
}


class Runner:
    """Its public methods are those of onnxruntime.InferenceSession."""

    def __init__(
        self, model: str | bytes, options: Mapping[str, OptionValue], stream: int | None
    ) -> None:
        keywords: dict[str, Any] = dict(options)
        self._session = Session(model, **keywords)
        self._device = str(options.get("device") or os.environ.get("SUBJIT_DEVICE") or "cpu")
        self._stream = stream
        self._outline = outline = read_outline(model)
        required = {value.name for value in self._session.inputs}
        self._inputs = [arg for arg in outline.inputs if arg.name in required]
        # Before IR version 4, every initializer had to be listed as an input.
        listed = outline.inputs if outline.ir_version >= 4 else []
        self._overridable = [arg for arg in listed if arg.name not in required]
        self._types = {arg.name: arg.type or "" for arg in self._inputs + self._overridable}
        self._output_names = [arg.name for arg in outline.outputs]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outline.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._outline.metadata

    def end_profiling(self) -> str:
        """No file, as in ONNX Runtime without enable_profiling. With it, the plugin runs."""
        return ""

    def run(
        self, output_names: Sequence[str] | None, feeds: Mapping[str, Any], run_options: Any
    ) -> list[Any]:
        return [to_host(value) for value in self._run(output_names, feeds, run_options)]

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, feeds: Mapping[str, Any], run_options: Any
    ) -> list[OrtValue]:
        return [OrtValue(value) for value in self.run(output_names, feeds, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self, self._device, list(self._types), self._output_names)

    def run_with_iobinding(self, binding: IOBinding, run_options: Any) -> None:
        if not isinstance(binding, IOBinding) or binding.owner is not self:
            raise ValueError("the binding must come from this session's io_binding()")
        outputs = binding.outputs
        if not outputs:
            raise Error("no output is bound; call bind_output first", Code.FAILED_PRECONDITION)
        out = {name: each.buffer for name, each in outputs.items() if each.buffer is not None}
        # With all inputs on the host, only a queued run leaves its results on the GPU.
        queued = any(each.on_gpu and each.buffer is None for each in outputs.values())
        queued = queued and not any(map(is_on_gpu, binding.inputs.values()))
        results = self._run(list(outputs), binding.inputs, run_options, out, queued)
        for each, result in zip(outputs.values(), results, strict=True):
            if each.buffer is None:
                each.value = OrtValue(result if each.on_gpu else to_host(result))

    def _run(
        self,
        output_names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        run_options: Any,
        out: Mapping[str, Any] | None = None,
        queued: bool = False,
    ) -> list[Any]:
        if isinstance(output_names, str):
            raise TypeError(f"expected a list of output names, not the string {output_names!r}")
        names = output_names or self._output_names
        for name in names:
            if name not in self._output_names:
                refuse_name("output", name, self._output_names)
        inputs = self._convert(feeds)
        watch: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        if run_options is not None:
            watch = cancel_on_terminate(run_options)
            if self._overridable:
                check_no_adapter(run_options)
        with watch as token:
            results = self._session.run(
                inputs, stream=self._stream, out=out, queued=queued, cancel=token
            )
        if queued:
            self._session.wait(stream=self._stream)
        return [results[name] for name in names]

    def _convert(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            raise TypeError(f"expected a dict of inputs by name, not {type(feeds).__name__}")
        # None stands for an input that is left out, whatever its name.
        inputs = {name: self._value(name, x) for name, x in feeds.items() if x is not None}
        missing = []
        for arg in self._inputs:
            if self._types[arg.name].startswith("optional"):
                inputs.setdefault(arg.name, None)
            elif arg.name not in inputs:
                missing.append(arg.name)
        if missing:
            raise ValueError(f"the inputs {missing} are missing; only {list(inputs)} were given")
        return inputs

    def _value(self, name: str, value: Any) -> Any:
        if name not in self._types:
            refuse_name("input", name, list(self._types))
        declared = self._types[name]
        if isinstance(value, np.ndarray):
            # The session would call it unimplemented, as if the model needed the plugin.
            if value.dtype.kind in "cmMOSU":
                message = f"input {name!r} has the dtype {value.dtype}; expected {declared}"
                raise Error(message, Code.INVALID_ARGUMENT)
            return value
        if isinstance(value, list) and declared in _LIST_DTYPES:
            try:
                return np.array(value, numpy_dtype(_LIST_DTYPES[declared]))
            except (OverflowError, TypeError, ValueError) as error:
                message = f"the list for input {name!r} makes no {declared}: {error}"
                raise Error(message, Code.INVALID_ARGUMENT) from error
        return unwrap(value, self._device)
