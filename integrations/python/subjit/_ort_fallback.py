"""Hands a model that subjit cannot run alone to ONNX Runtime, with subjit as its plugin."""

import weakref
from collections.abc import Mapping
from typing import Any

from subjit._errors import Code, Error
from subjit._ort_options import stock_session
from subjit._session import OptionValue, encode_options

# Libraries share one SessionOptions between models, and subjit can be added to it only once.
_added: weakref.WeakKeyDictionary[Any, dict[str, bytes]] = weakref.WeakKeyDictionary()


def through_plugin(
    model: str | bytes,
    sess_options: Any,
    options: Mapping[str, OptionValue],
    stream: int | None,
    reason: str,
) -> Any:
    """ONNX Runtime's session. `reason` says why one is needed, and starts each error."""
    try:
        from subjit.onnxruntime import create_session, library_path

        library_path()
    except (ImportError, FileNotFoundError) as missing:
        message = f"{reason}\nONNX Runtime could run the rest, with subjit's plugin, but: {missing}"
        raise Error(message, Code.UNIMPLEMENTED) from None
    if stream is not None:
        message = f"{reason}\nThat takes the plugin, which cannot honour user_compute_stream"
        raise Error(message, Code.FAILED_PRECONDITION)

    encoded = encode_options(options)
    earlier = None if sess_options is None else _added.get(sess_options)
    if earlier not in (None, encoded):
        raise Error(
            f"{reason}\nThat takes the plugin, but these SessionOptions have it already, with "
            "another device or other options; give this session its own",
            Code.FAILED_PRECONDITION,
        )
    had_providers = sess_options is None or sess_options.has_providers()
    try:
        if earlier is not None:
            return stock_session(model, sess_options)
        return create_session(model, sess_options, **options)
    except Exception as error:  # ONNX Runtime's exceptions have no other base in common.
        message = f"{reason}\nONNX Runtime refuses the model too: {error}"
        raise Error(message, Code.UNIMPLEMENTED) from error
    finally:
        if not had_providers and sess_options.has_providers():
            _added[sess_options] = encoded
