"""Launches and their kernels as events of torch.profiler."""

import contextlib
import re
from collections.abc import Callable, Iterator

from torch.autograd.profiler import record_function

_MOST_OPS = 8


@contextlib.contextmanager
def profiled(launch: str) -> Iterator[Callable[[str | None], None]]:
    """Gives the launch's `trace`. On a GPU, the profiler sees the kernels by itself."""
    with record_function(f"subjit {launch}"), contextlib.ExitStack() as kernel:

        def trace(nodes: str | None) -> None:
            kernel.close()
            if nodes is not None:
                kernel.enter_context(record_function(_kernel_name(nodes)))

        yield trace


def _kernel_name(nodes: str) -> str:
    """A node's name is its op and a number. Without those, the profiler adds up equal kernels."""
    ops = [*dict.fromkeys(re.sub(r"(_\d+)+$", "", node) for node in nodes.split(", "))]
    if len(ops) > _MOST_OPS:
        ops[_MOST_OPS:] = ["..."]
    return f"subjit kernel {', '.join(ops)}".rstrip()
