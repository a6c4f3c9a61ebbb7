"""Parameters that the user has declared frozen, which a launch prepares once."""

import weakref
from collections.abc import Iterable, Sequence, Set
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import PlainAOTInput

from subjit import _core
from subjit.torch._mutations import Mutations


def frozen_positions(inputs: Sequence[Any]) -> dict[str, list[int]]:
    """For each kind of graph, the parameters that it does not train."""
    parameters = [i for i, x in enumerate(inputs) if type(x) is torch.nn.Parameter]
    untrained = [i for i in parameters if not inputs[i].requires_grad]
    return {"inference": parameters, "forward": untrained}


def frozen_inputs(graph: fx.Graph, positions: Iterable[int], mutations: Mutations) -> Set[str]:
    """The names of the inputs at Dynamo's `positions` that the graph does not change."""
    declared = {PlainAOTInput(position) for position in positions}
    changed = {each.input for each in mutations.all}
    return {
        node.name
        for node in graph.find_nodes(op="placeholder")
        if node.meta.get("desc") in declared and node not in changed
    }


class _Binding(NamedTuple):
    launch: _core.Launch
    stamps: list[tuple[int, int]]
    memory: list[torch.UntypedStorage]  # No other data can take the address that a stamp has.
    watchers: list[weakref.ref[torch.Tensor]]


class BoundLaunches:
    """One per set of parameters, for as long as those live: modules of one class share a graph."""

    def __init__(self, unbound: _core.Launch) -> None:
        self._unbound = unbound
        self._bindings: dict[tuple[int, ...], _Binding] = {}

    def find(self, tensors: Sequence[torch.Tensor], stream: int | None) -> _core.Launch:
        key = (*map(id, tensors),)
        stamps = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in tensors]
        binding = self._bindings.get(key)
        if binding is None or binding.stamps != stamps:
            owner = weakref.ref(self)

            def forget(_: object) -> None:
                if alive := owner():
                    alive._bindings.pop(key, None)

            binding = self._bindings[key] = _Binding(
                self._unbound.bound([*tensors], stream),
                stamps,
                [x.untyped_storage() for x in tensors],
                [weakref.ref(x, forget) for x in tensors],
            )
        return binding.launch
