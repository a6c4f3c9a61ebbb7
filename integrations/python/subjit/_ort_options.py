"""Honours ONNX Runtime's SessionOptions and RunOptions, or refuses what would change results.

Neither object tells which weights it carries. So ONNX Runtime gets them with a probe, a model with
no nodes, and any effect on that shows that they carry some.
"""

import contextlib
import functools
import struct
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from subjit._core import CancelToken
from subjit._errors import Code, Error
from subjit._onnx_file import read_constants, write_model, write_value_info
from subjit._protobuf import field

_DOUBLE = 11
_MARK = struct.pack("<d", 0.1234567890123)  # The value of each of a probe's initializers.
_POLL_SECONDS = 0.05


def check_session_options(options: Any, model: str | bytes) -> None:
    if options.optimized_model_filepath:
        raise _refusal("SessionOptions.optimized_model_filepath", "it saves no optimized model")
    if _config_entry(options, "session.set_denormal_as_zero") == "1":
        raise _refusal("the entry session.set_denormal_as_zero", "it has no such mode")
    if finding := _replaced_weights(options, read_constants(model)):
        what = "SessionOptions.add_initializer, add_external_initializers or its in-memory form"
        raise _refusal(what, f"it takes weights only from the model's files, but {finding}")


def check_no_adapter(run_options: Any) -> None:
    """An adapter's parameters are more inputs, which a probe does not have."""
    try:
        _adapter_probe().run(None, {}, run_options)
    except Exception as error:  # ONNX Runtime's exceptions have no other base in common.
        if not run_options.terminate:
            reason = f"give an adapter's parameters as inputs ({error})"
            raise _refusal("RunOptions.add_active_adapter", reason) from error


@contextlib.contextmanager
def cancel_on_terminate(run_options: Any) -> Iterator[CancelToken]:
    """A token that follows `run_options.terminate`."""
    token, done = CancelToken(), threading.Event()
    if run_options.terminate:
        raise Error("the run was cancelled by RunOptions.terminate", Code.CANCELLED)

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if run_options.terminate:
                token.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield token
    finally:
        done.set()


def stock_session(model: str | bytes, options: Any) -> Any:
    # Not onnxruntime.InferenceSession, which the caller may have replaced with subjit's class.
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

    return InferenceSession(model, options, enable_fallback=False)


def _refusal(what: str, reason: str) -> Error:
    return Error(f"subjit cannot honour {what}: {reason}", Code.FAILED_PRECONDITION)


def _config_entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def _replaced_weights(options: Any, constants: dict[str, bool]) -> str | None:
    """Says how `options` change a probe whose initializers have the names of `constants`."""
    if not constants:
        return None
    with contextlib.ExitStack() as stack:
        probe: str | bytes = _probe(constants)
        if isinstance(probe, bytes) and any(constants.values()):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (folder / "probe.data").write_bytes(_MARK)
            (folder / "probe.onnx").write_bytes(probe)
            probe = str(folder / "probe.onnx")
        if options.enable_profiling:  # The probe would leave a profile.
            options.enable_profiling = False
            stack.callback(setattr, options, "enable_profiling", True)
        try:
            values = stock_session(probe, options).run(None, {})
        except Exception as error:
            return f"with these options a model of the same initializers fails: {error}"
    changed = [name for name, v in zip(constants, values, strict=True) if v.tobytes() != _MARK]
    return f"these options replace {changed[0]!r}" if changed else None


def _probe(constants: dict[str, bool]) -> bytes:
    external = field(13, field(1, "location") + field(2, "probe.data")) + field(14, 1)
    graph = []
    for name, is_external in constants.items():
        data = external if is_external else field(9, _MARK)
        graph.append(field(5, field(8, name) + field(2, _DOUBLE) + data))
        graph.append(field(12, write_value_info(name, _DOUBLE)))
    return write_model(b"".join(graph))


@functools.cache
def _adapter_probe() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return stock_session(_probe({"mark": False}), options)
