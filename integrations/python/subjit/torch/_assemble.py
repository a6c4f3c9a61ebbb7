"""Makes the module that runs a partition: one call per launch, among PyTorch's own nodes.

It takes its arguments as one list and empties that, so each is freed after its last use.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from subjit import _core
from subjit.torch._call import LaunchCall, SizeBinder
from subjit.torch._launches import Launches
from subjit.torch._packing import new_buffer, pack, results_of, unpack
from subjit.torch._sizes import shape_of, size_of
from subjit.torch._translate import Step, Translation


class _Assembler:
    def __init__(
        self,
        original: fx.Graph,
        translation: Translation,
        launches: Launches,
        follows_torch: bool,
        tune_seconds: float,
    ) -> None:
        self.graph = fx.Graph()
        self._translation, self._launches = translation, launches
        self._follows_torch, self._tune_seconds = follows_torch, tune_seconds
        # These are the module's attributes, since FX keeps the globals of its code for ever.
        self._held: dict[str, Any] = {}
        arguments = self.graph.placeholder("arguments")
        self._copies = {
            node: self._call(operator.getitem, arguments, position)
            for position, node in enumerate(original.find_nodes(op="placeholder"))
        }
        self.graph.call_method("clear", (arguments,))
        self._imports = translation.imports_by_name()
        self._layouts = {
            export.value.name: (shape_of(x.shape), shape_of(x.stride()), x.dtype)
            for export in translation.exports.values()
            for x in [export.example]
        }
        self._launched: dict[str, fx.Node] = {}
        symbols = [
            self._copies[node]
            if axis is None
            else self.graph.call_method("size", (self._copies[node], axis))
            for node, axis in translation.symbols.sources.values()
        ]
        binder = self._hold(SizeBinder([*translation.symbols.sources]))
        self._sizes = self.graph.call_method("bind", (binder, *symbols))
        # The buffer and the place of each argument or output that a launch finds by its address.
        self._places = {
            name: (self._copies[node.args[0]], node.args[1:])
            for name, node in self._imports.items()
            if node.target is unpack
        }
        self._unplaced: list[tuple[fx.Node, fx.Node, Sequence[Any]]] = []
        for packed in original.find_nodes(op="call_function", target=pack):
            self._allocate(packed)

    def _allocate(self, packed: fx.Node) -> None:
        size, places, members = packed.args
        buffer = self._copies[packed] = self._call(new_buffer, size, packed.meta["val"].device)
        for member, place in zip(members, places, strict=True):
            export = self._translation.exports.get(member)
            if export is None or export.value.name in self._translation.versions:
                self._unplaced.append((member, buffer, place))
            else:
                self._places[export.value.name] = buffer, place

    def fill_buffers(self) -> None:
        for member, buffer, place in self._unplaced:
            self._call(_copy, self._call(unpack, buffer, *place), self.fetch(member))

    def add_launch(self, step: Step, launch: _core.Launch, in_place: Mapping[str, fx.Node]) -> None:
        numbers = self._translation.builder.size_vectors
        destinations = {
            i: in_place[name] for i, name in enumerate(step.outputs) if name in in_place
        }
        buffers: dict[fx.Node, int] = {}

        def places_of(names: Sequence[str]) -> dict[int, Any]:
            found = {i: self._places[name] for i, name in enumerate(names) if name in self._places}
            return {
                i: (buffers.setdefault(buffer, len(buffers)), *place)
                for i, (buffer, place) in found.items()
            }

        call = LaunchCall(
            self._launches,
            self._launches.all.index(launch),
            f"launch_{step.key[:16]}",
            self._translation.device,
            {i: numbers[name] for i, name in enumerate(launch.arguments) if name in numbers},
            [self._layouts.get(name) for name in step.outputs],
            [*destinations],
            places_of(launch.arguments),
            places_of(step.outputs),
            self._follows_torch,
            self._tune_seconds,
        )
        tensors = tuple(
            self._argument(name)
            for name in launch.arguments
            if name not in numbers and name not in self._places
        )
        inputs = tuple(map(self.fetch, destinations.values()))
        constants = tuple(map(self._argument, launch.constants))
        arguments = self._call(list, tensors)  # A step of its own, which frees their variables.
        outputs = self.graph.call_method(
            "run", (self._hold(call), self._sizes, arguments, inputs, constants, [*buffers])
        )
        for index, name in enumerate(step.outputs):
            if name in self._places:
                buffer, place = self._places[name]
                self._launched[name] = self._call(unpack, buffer, *place)
            else:
                self._launched[name] = self._call(operator.getitem, outputs, index)

    def finish(self, module: fx.GraphModule) -> fx.GraphModule:
        for node in self._launched.values():
            if not node.users:
                self.graph.erase_node(node)
        names = {node.target for node in self.graph.find_nodes(op="get_attr")} - self._held.keys()
        attributes = {name: operator.attrgetter(name)(module) for name in names}
        return fx.GraphModule(attributes | self._held, self.graph)

    def fetch(self, node: fx.Node) -> fx.Node:
        """The node of the new graph that has the value of `node`."""
        if node in self._translation.exports:
            return self._launched[self._translation.exports[node].value.name]
        if node not in self._copies and self._translation.is_size(node):
            size = size_of(node.meta["val"])
            arguments = self._sizes, self._hold(size)
            self._copies[node] = self.graph.call_method("__call__", arguments)
        elif node not in self._copies:
            self._copies[node] = self.graph.node_copy(node, self.fetch)
        return self._copies[node]

    def add_copy(self, to: fx.Node, value: fx.Node) -> None:
        self._call(_copy, self.fetch(to), self.fetch(value))

    def _argument(self, name: str) -> fx.Node:
        if name in self._launched:
            return self._launched[name]
        node = self._imports[name]
        order = self._translation.mutations.orders.get(node, ()) if node.op == "placeholder" else ()
        if order == tuple(sorted(order)):
            return self.fetch(node)
        return self.graph.call_method("permute", (self.fetch(node), order))

    def _hold(self, value: object) -> fx.Node:
        name = f"subjit_{len(self._held)}"
        self._held[name] = value
        return self.graph.get_attr(name)

    def _call(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        return self.graph.call_function(function, args)


def _copy(to: torch.Tensor, value: torch.Tensor) -> None:
    """AOTAutograd has raised the version counter already, if eager mode would."""
    to.data.copy_(value)


def _find_in_place(
    translation: Translation, steps: Sequence[Step], results: Sequence[fx.Node]
) -> dict[str, fx.Node]:
    """The launches' outputs to write into inputs, and those inputs. No input may hold `results`."""
    mutations, hosts = translation.mutations, {node.name: node for node in translation.reasons}
    nodes = translation.imports_by_name() | translation.versions
    last_reads: dict[fx.Node | None, int] = {}  # The last step to read an input or a version.
    made: dict[fx.Node, tuple[int, str]] = {}  # The step that makes a version, and its output.
    for time, step in enumerate(steps):
        if step.launch:
            read = [nodes[name] for name in step.launch.arguments if name in nodes]
            made |= {
                translation.versions[n]: (time, n)
                for n in step.outputs
                if n in translation.versions
            }
        else:
            read = hosts[step.name].all_input_nodes
        last_reads |= {mutations.owners.get(node): time for node in read}
    # The copies at the end read these.
    last_reads |= {
        mutations.owners.get(each.value): len(steps) for each in mutations.all if not each.versions
    }
    kept = {mutations.owners.get(node) for node in results}

    in_place = {}
    for mutation in mutations.all:
        latest = {made[each][0]: each for each in mutation.versions if each in made}
        held = mutation.input
        for time, version in latest.items():
            if last_reads.get(held, 0) <= time and version not in kept:
                in_place[made[version][1]], held = mutation.input, version
    return in_place


def assemble(
    module: fx.GraphModule,
    graph: fx.Graph,
    translation: Translation,
    launches: Launches,
    is_inference: bool,
    follows_torch_threads: bool,
    tune_seconds: float,
) -> fx.GraphModule:
    """`module` has the attributes that `graph` reads."""
    mutations, results = translation.mutations, results_of(graph)
    if is_inference:
        # A result that is an input's new value is that input. In training, it may be saved.
        values = {each.value for each in mutations.all}
        results = [node for node in results if mutations.owners.get(node) not in values]
    nodes = {node.name: node for node in translation.reasons}
    steps = [step for step in launches.steps if step.launch or step.name in nodes]
    in_place = _find_in_place(translation, steps, results)

    assembler = _Assembler(graph, translation, launches, follows_torch_threads, tune_seconds)
    for step in steps:
        if step.launch:
            assembler.add_launch(step, step.launch, in_place)
        else:
            assembler.fetch(nodes[step.name])
    assembler.fill_buffers()
    written = {(translation.versions[name], to) for name, to in in_place.items()}
    for mutation in mutations.all:
        if (mutation.value, mutation.input) not in written:
            assembler.add_copy(mutation.input, mutation.value)
    assembler.fetch(graph.output_node())
    return assembler.finish(module)
