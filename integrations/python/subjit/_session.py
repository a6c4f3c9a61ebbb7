"""Sessions, their states, and the descriptions of their inputs and outputs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from subjit import _core
from subjit._gradients import Gradients, Pullback
from subjit._profile import Profile

OptionValue = bool | int | str | os.PathLike[str] | Iterable[str] | Mapping[str, int] | None


@dataclass(frozen=True)
class ValueInfo:
    """An input or output as the model declares it. What it leaves open is None."""

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    """Per dimension its size, or the name of a dynamic one."""


class Session(_core.Session):
    """A model that is ready to run, from any number of threads at once.

    `model` is the path or the bytes of an ONNX file. Each keyword is one of the library's options.
    One that is left out or None has its default, or the value of its SUBJIT_* variable.
    """

    __module__ = "subjit"

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        *,
        device: str | None = None,
        threads: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        communicator: _core.Communicator | None = None,
        **options: OptionValue,
    ) -> None:
        options.update(device=device, threads=threads, cache_dir=cache_dir)
        source = model if isinstance(model, bytes) else c_string(model)
        super().__init__(
            source, not isinstance(model, bytes), encode_options(options), communicator
        )
        self._gradients: dict[object, Gradients] = {}

    def profile(self, inputs: Mapping[str, Any], *, runs: int = 10) -> Profile:
        """Runs the model once, and then times each kernel of so many runs. Gives one run's."""
        if runs < 1:
            raise ValueError(f"runs is {runs}; expected 1 or more")
        totals = _core.Profile(False)
        self._profile(inputs, runs, totals)
        return Profile(totals, runs)

    def vjp(self, inputs: Mapping[str, Any], wrt: Iterable[str]) -> tuple[dict[str, Any], Pullback]:
        """Runs the model, and returns its outputs and a function that takes gradients.

        That takes cotangents by output name, and returns the gradient of each input or weight in
        `wrt` by name. An output that it is not given counts as unused.
        """
        names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
        key = names, frozenset(inputs)
        if key not in self._gradients:
            self._gradients[key] = Gradients(self, inputs, names)
        return self._gradients[key].run(inputs)

    def with_weights_as_inputs(self, names: Iterable[str]) -> "Session":
        """A session of the same model, whose runs must be given these weights too."""
        session = Session.__new__(Session)
        _core.Session.__init__(session, self, list(names))
        session._gradients = {}
        return session

    @property
    def rank(self) -> int:
        """Which of the processes that share the model this is."""
        return self._rank()[0]

    @property
    def ranks(self) -> int:
        return self._rank()[1]

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        return tuple(ValueInfo(*value) for value in self._describe(outputs=False))

    @property
    def optional_inputs(self) -> tuple[ValueInfo, ...]:
        """The initializers that a call may override, each with the type of its default."""
        return tuple(ValueInfo(*value) for value in self._describe_optional_inputs())

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        return tuple(ValueInfo(*value) for value in self._describe(outputs=True))


class State(_core.State):
    """Tensors that stay on a session's device from one run to the next.

    `pairs` maps the name of each such input to the output that it becomes. `values` has their first
    values, which are copied. One call may use a state at a time.
    """

    __module__ = "subjit"

    def __init__(
        self, session: Session, pairs: Mapping[str, str], values: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(session, dict(pairs))
        for name, array in (values or {}).items():
            self.set(name, array)


def encode_options(options: Mapping[str, OptionValue]) -> dict[str, bytes]:
    """Spells the options that are set as the library takes them."""
    return {name: c_string(_spell(value)) for name, value in options.items() if value is not None}


def _spell(value: object) -> str | os.PathLike[str]:
    if isinstance(value, str | os.PathLike):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Mapping):
        return ",".join(f"{name}={axis}" for name, axis in value.items())
    return ",".join(value) if isinstance(value, Iterable) else str(value)


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded
