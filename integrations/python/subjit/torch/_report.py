"""What became of each graph, for people."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from subjit.torch._translate import Step, Translation, computes


@dataclass(frozen=True)
class HostNode:
    """A node that stays in PyTorch."""

    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Partition:
    """One graph of AOTAutograd's. Views, sizes and the items of tuples do not count as nodes."""

    kind: str
    """It is "forward", "backward" or "inference"."""
    compilation_keys: tuple[str, ...]
    """One per launch."""
    compiled_nodes: int
    host_nodes: tuple[HostNode, ...]

    def __str__(self) -> str:
        nodes = self.compiled_nodes + len(self.host_nodes)
        lines = [f"{self.kind} graph: {self.compiled_nodes} of {nodes} nodes are compiled"]
        lines += [f"  launch {key}" for key in self.compilation_keys]
        lines += [f"  {n.name} ({n.op}) stays in PyTorch: {n.reason}" for n in self.host_nodes]
        return "\n".join(lines)


_records: dict[object, list[Partition]] = {}


@contextlib.contextmanager
def record() -> Iterator[list[Partition]]:
    """Collects the graphs that any thread compiles meanwhile, or takes from PyTorch's cache."""
    key = object()
    try:
        yield _records.setdefault(key, [])
    finally:
        del _records[key]


def describe(kind: str, translation: Translation, steps: Sequence[Step]) -> Partition:
    return Partition(
        kind,
        tuple(step.key for step in steps if step.launch),
        sum(map(computes, translation.compiled)),
        tuple(
            HostNode(node.name, str(node.target), reason)
            for node, reason in translation.reasons.items()
            if computes(node)
        ),
    )


def publish(partition: Partition) -> None:
    for partitions in list(_records.values()):
        partitions.append(partition)
