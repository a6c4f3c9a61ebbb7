"""The launches of one graph, in a form that another process can make again."""

from collections.abc import Sequence, Set
from typing import Any

from subjit import _core
from subjit.torch._translate import Step


class Launches:
    """It is pickled as the calls that built subjit's graph and partitioned it."""

    def __init__(self, history: list[tuple[Any, ...]], steps: Sequence[Step] | None = None) -> None:
        self._history = history
        self.steps = _replay(history) if steps is None else steps
        self.all = [step.launch for step in self.steps if step.launch]

    def with_constants(self, names: Set[str]) -> "Launches":
        """The launches for which these inputs are bound once."""
        return Launches(
            [
                (*call[:-1], call[1] in names) if call[0] == "add_input" else call
                for call in self._history
            ]
        )

    def outline(self) -> list[Any]:
        """What a caller of the launches relies on."""
        return [
            (step.key, step.outputs, step.launch.arguments, step.launch.constants)
            for step in self.steps
            if step.launch
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._history, self.outline())


class StaleError(Exception):
    """The library now partitions the graph in another way than when it was pickled."""


def _replay(history: Sequence[tuple[Any, ...]]) -> list[Step]:
    graph = _core.Graph()
    *building, (_, settings) = history
    for method, *arguments in building:
        getattr(graph, method)(*arguments)
    return [Step(*step) for step in graph.partition(settings)]


def _restore(history: list[tuple[Any, ...]], outline: list[Any]) -> Launches:
    launches = Launches(history)
    if launches.outline() != outline:
        raise StaleError
    return launches
