"""Runs subjit inside ONNX Runtime, which keeps the nodes that subjit does not compile.

session = subjit.onnxruntime.create_session("model.onnx")
outputs = session.run(None, {"x": array})
"""

import os
import threading
from pathlib import Path

import onnxruntime

from subjit._session import OptionValue, encode_options

__all__ = ["PROVIDER", "create_session", "library_path"]

PROVIDER = "SubjitExecutionProvider"

_registration = threading.Lock()


def library_path() -> str:
    """The plugin, as onnxruntime.register_execution_provider_library takes it."""
    path = Path(__file__).parent / "lib" / "libsubjit_onnxruntime.so"
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing, since subjit was built without ONNX Runtime's headers; "
            "docs/onnxruntime.md says how to supply them"
        )
    return str(path)


def create_session(
    model: str | os.PathLike[str] | bytes,
    sess_options: onnxruntime.SessionOptions | None = None,
    **options: OptionValue,
) -> onnxruntime.InferenceSession:
    """An ONNX Runtime session in which subjit runs every node that it can.

    The keywords are subjit's options. subjit is added to `sess_options`, after any providers that
    they have already, so each session needs its own.
    """
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
    options = {"threads": sess_options.intra_op_num_threads, **options}
    encoded = {name: os.fsdecode(value) for name, value in encode_options(options).items()}
    sess_options.add_provider_for_devices([_device()], encoded)
    # With `providers`, or with its fallback after an error, it would drop the plugin.
    return onnxruntime.InferenceSession(model, sess_options, enable_fallback=False)


def _device() -> onnxruntime.OrtEpDevice:
    def offered() -> list[onnxruntime.OrtEpDevice]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]

    with _registration:
        if not offered():
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
        return offered()[0]
