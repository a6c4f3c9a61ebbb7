"""Runs subjit inside ONNX Runtime, which keeps the nodes that subjit does not compile.

session = subjit.onnxruntime.create_session("model.onnx")
outputs = session.run(None, {"x": array})
"""

import os
import re
import threading
from pathlib import Path

import onnxruntime

# onnxruntime.InferenceSession may have been replaced with subjit's class, which calls this module.
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

from subjit._session import OptionValue, encode_options

__all__ = ["PROVIDER", "create_session", "library_path"]

PROVIDER = "SubjitExecutionProvider"

_registration = threading.Lock()


def library_path() -> str:
    """The plugin, as onnxruntime.register_execution_provider_library takes it."""
    path = Path(__file__).parent / "lib" / "libsubjit_onnxruntime.so"
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; build it with ./dev build subjit_onnxruntime")
    return str(path)


def create_session(
    model: str | os.PathLike[str] | bytes,
    sess_options: onnxruntime.SessionOptions | None = None,
    **options: OptionValue,
) -> InferenceSession:
    """An ONNX Runtime session in which subjit runs every node that it can.

    The keywords are subjit's options. subjit is added to `sess_options`, after any providers that
    they have already, so each session needs its own.
    """
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
    options = {"threads": sess_options.intra_op_num_threads, **options}
    encoded = {name: os.fsdecode(value) for name, value in encode_options(options).items()}
    ep_device = _ep_device(encoded.get("device", os.environ.get("SUBJIT_DEVICE", "")))
    # ONNX Runtime would warn of an option that the device sets too.
    rest = {name: value for name, value in encoded.items() if name not in ep_device.ep_options}
    sess_options.add_provider_for_devices([ep_device], rest)
    # With `providers`, or with its fallback after an error, it would drop the plugin.
    return InferenceSession(model, sess_options, enable_fallback=False)


def _ep_device(device: str) -> onnxruntime.OrtEpDevice:
    """The one whose tensors lie on `device` if that is a GPU, and otherwise on the host."""
    match = re.fullmatch(r"(cuda|hip)(?::([0-9]{1,4}))?", device)
    gpu = f"{match[1]}:{int(match[2] or 0)}" if match else None

    def offered() -> list[onnxruntime.OrtEpDevice]:
        ours = (each for each in onnxruntime.get_ep_devices() if each.ep_name == PROVIDER)
        return [each for each in ours if each.ep_options.get("device") == gpu]

    with _registration:
        if not offered():
            name = f"{PROVIDER}.{gpu}" if gpu else PROVIDER
            onnxruntime.register_execution_provider_library(name, library_path())
        return offered()[0]
