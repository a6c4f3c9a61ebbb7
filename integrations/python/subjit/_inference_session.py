"""A class that takes the place of onnxruntime.InferenceSession."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from subjit._errors import Code, Error
from subjit._io_binding import IOBinding
from subjit._onnx_file import ModelMetadata, NodeArg
from subjit._ort_fallback import through_plugin
from subjit._ort_options import check_session_options
from subjit._ort_providers import Choice, ProviderOptions, Providers, choose
from subjit._ort_runner import Runner
from subjit._session import OptionValue


class InferenceSession:
    """Takes the arguments and the calls of onnxruntime.InferenceSession, and runs on subjit.

    Other keywords are subjit's options. A model that subjit cannot run alone goes to ONNX Runtime
    with subjit's plugin, if both are installed.
    """

    __module__ = "subjit"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        enable_fallback: bool = True,
        disabled_optimizers: object = None,  # These two only tune ONNX Runtime's own engine.
        read_config_from_model: object = None,
        **options: OptionValue,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            kind = type(path_or_bytes).__name__
            raise TypeError(f"expected the path or the bytes of an ONNX file, not {kind}")
        if sess_options is not None and not hasattr(sess_options, "get_session_config_entry"):
            kind = type(sess_options).__name__
            raise TypeError(f"sess_options is a {kind}; expected onnxruntime.SessionOptions")
        self._model: str | bytes = os.fspath(path_or_bytes)
        if not isinstance(path_or_bytes, bytes):  # It may be loaded again, from another folder.
            self._model = os.path.join(os.getcwd(), os.fsdecode(self._model))
        self._file_state = _file_state(self._model)
        self._sess_options = sess_options
        self._keywords = {name: value for name, value in options.items() if value is not None}
        self._enable_fallback = bool(int(enable_fallback))
        self._switching = threading.Lock()
        self._load(providers, provider_options)

    @property
    def uses_plugin(self) -> bool:
        """Whether ONNX Runtime runs the model, with subjit as its plugin."""
        return not isinstance(self._engine, Runner)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs in that order, or with no names all of them."""
        return self._call(lambda engine: engine.run(output_names, input_feed, run_options))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        feeds = input_dict_ort_values
        return self._call(lambda each: each.run_with_ort_values(output_names, feeds, run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error_message)`."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> Any:
        return self._engine.io_binding()

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        if self.uses_plugin and isinstance(iobinding, IOBinding):
            raise ValueError("the session now runs through the plugin; call io_binding() again")
        self._engine.run_with_iobinding(iobinding, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._engine.get_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return list(self._engine.get_outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._engine.get_overridable_initializers())

    def get_modelmeta(self) -> ModelMetadata:
        metadata: ModelMetadata = self._engine.get_modelmeta()
        return metadata

    def get_providers(self) -> list[str]:
        """The provider that subjit stands in for, and then the CPU's."""
        return list(self._choice.providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._choice.providers.items()}

    def get_session_options(self) -> Any:
        """Those that were given, or else ONNX Runtime's defaults if it is installed."""
        if self._sess_options is not None:
            return self._sess_options
        try:
            import onnxruntime
        except ImportError:
            return None
        return onnxruntime.SessionOptions()

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Loads the model again, if that means another device."""
        self._load(providers, provider_options)

    def disable_fallback(self) -> None:
        """From now on, a provider that cannot be used is an error, and is not skipped."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def end_profiling(self) -> str:
        """The profile's file, or "" without SessionOptions.enable_profiling."""
        return str(self._engine.end_profiling())

    def _load(self, providers: Providers, provider_options: ProviderOptions) -> None:
        choice = choose(providers, provider_options, fall_back=self._enable_fallback)
        old: Choice | None = getattr(self, "_choice", None)
        if old is None or (old.options, old.stream) != (choice.options, choice.stream):
            self._engine: Any = self._open(choice)
        self._choice = choice

    def _open(self, choice: Choice) -> Any:
        self._check_file()
        settings = self._sess_options
        runner, reason = None, "SessionOptions.enable_profiling needs ONNX Runtime's profiler"
        if settings is None or not settings.enable_profiling:
            try:
                runner = Runner(self._model, self._options(choice), choice.stream)
            except Error as error:
                if error.code != Code.UNIMPLEMENTED:
                    raise
                reason = str(error)
        if settings is not None:
            check_session_options(settings, self._model)
        return runner or self._open_plugin(choice, reason)

    def _open_plugin(self, choice: Choice, reason: str) -> Any:
        options = self._options(choice)
        return through_plugin(self._model, self._sess_options, options, choice.stream, reason)

    def _options(self, choice: Choice) -> dict[str, OptionValue]:
        threads = self._sess_options and self._sess_options.intra_op_num_threads
        return {**({"threads": threads} if threads else {}), **choice.options, **self._keywords}

    def _call(self, run: Callable[[Any], list[Any]]) -> list[Any]:
        """Some gaps, such as a Cast to strings, show only when subjit first compiles."""
        engine = self._engine
        try:
            return run(engine)
        except Error as error:
            if error.code != Code.UNIMPLEMENTED:
                raise
            with self._switching:
                if self._engine is engine:
                    self._check_file()
                    self._engine = self._open_plugin(self._choice, str(error))
        return run(self._engine)

    def _check_file(self) -> None:
        if _file_state(self._model) != self._file_state:
            message = f"{self._model!r} must be loaded again, but has changed; make a new session"
            raise Error(message, Code.FAILED_PRECONDITION)


def _file_state(model: str | bytes) -> tuple[int, int, int] | None:
    if isinstance(model, bytes) or not os.path.exists(model):
        return None
    status = os.stat(model)
    return status.st_ino, status.st_size, status.st_mtime_ns
