"""Vector-Jacobian products of a session."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from subjit import _core
from subjit._errors import Code, Error

Pullback = Callable[[Mapping[str, Any]], dict[str, Any]]


class Gradients:
    """A forward session, and a backward one for each set of outputs that has got cotangents."""

    def __init__(
        self, session: _core.Session, inputs: Mapping[str, Any], wrt: Sequence[str]
    ) -> None:
        self._forward = session._forward(inputs, wrt)
        self._outputs = [name for name, *_ in session._describe(outputs=True)]
        self._backward: dict[tuple[int, ...], _core.Session] = {}

    def run(self, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], Pullback]:
        saved = self._forward.run(inputs)
        outputs = {name: saved.pop(name) for name in dict.fromkeys(self._outputs)}
        # The caller may change its arrays before it pulls back.
        saved |= {name: self._forward._copy_input(name, inputs[name]) for name in inputs}
        return outputs, lambda cotangents: self._pull_back(saved, cotangents)

    def _pull_back(self, saved: dict[str, Any], cotangents: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(cotangents, Mapping):
            raise TypeError(f"expected cotangents by output name, not {type(cotangents).__name__}")
        for name in cotangents:
            if name not in self._outputs:
                message = f"there is no output {name!r}; the outputs are {self._outputs}"
                raise Error(message, Code.INVALID_ARGUMENT)
        positions = tuple(sorted(map(self._outputs.index, cotangents)))
        if positions not in self._backward:
            self._backward[positions] = self._forward._backward(positions)
        given = {f"{name}:cotangent": array for name, array in cotangents.items()}
        return self._backward[positions].run(saved | given)
