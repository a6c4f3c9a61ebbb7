"""Explains and times the launches that run within a `with` block."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from subjit import _core
from subjit._profile import Profile


@dataclass(frozen=True)
class Explanation:
    """What one launch ran for arguments of certain types."""

    name: str
    """As in torch.profiler: "launch_" and the start of its key."""
    text: str = field(repr=False)
    svg: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class _Explainer:
    def __init__(self, **details: Any) -> None:
        self.found: list[Explanation] = []
        self._details = details
        self._seen: set[object] = set()

    def add(
        self,
        name: str,
        launch: _core.Launch,
        sizes: object,
        call: tuple[list[Any], list[Any], int | None],
    ) -> None:
        """`call` has the arguments, the buffers and the stream."""
        if (launch, sizes) in self._seen:
            return
        self._seen.add((launch, sizes))
        text = launch.explain(*call, svg=False, **self._details)
        self.found.append(Explanation(name, text, launch.explain(*call, svg=True)))


# Autograd runs a backward pass on threads of its own, so these are the whole process's.
explainers: list[_Explainer] = []
profiles: list[_core.Profile] = []
_profiling = threading.Lock()


@contextlib.contextmanager
def explain(
    *,
    ir: bool = False,
    code: bool = False,
    asm: bool = False,
    times: bool = False,
    dump_after: str = "",
) -> Iterator[list[Explanation]]:
    """Collects the launches that any thread runs meanwhile, each once for each set of sizes."""
    explainer = _Explainer(ir=ir, code=code, asm=asm, times=times, dump_after=dump_after)
    explainers.append(explainer)
    try:
        yield explainer.found
    finally:
        explainers.remove(explainer)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Times the kernels of the launches that any thread runs meanwhile, and waits for each."""
    if not _profiling.acquire(blocking=False):
        raise RuntimeError("subjit.torch.profile() is active already; end that one first")
    profiles.append(_core.Profile(True))
    try:
        yield Profile(profiles[0], runs=1)
    finally:
        profiles.clear()
        _profiling.release()
