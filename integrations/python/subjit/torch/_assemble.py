"""Makes the module that runs a partition: one call per launch, among PyTorch's own nodes."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx

from subjit import _core
from subjit.torch._builder import name_of
from subjit.torch._sizes import Shape, Sizes, shape_of, size_of
from subjit.torch._translate import Step, Translation

_Layout = tuple[Shape, Shape]  # Sizes and strides.


class _LaunchCall:
    """PyTorch allocates the outputs, and those that it reads get the strides of eager mode."""

    def __init__(
        self, step: Step, launch: _core.Launch, device: torch.device, layouts: Mapping[str, _Layout]
    ) -> None:
        self.__name__ = f"launch_{step.key[:16]}"
        self._launch = launch
        self._device = device
        self._layouts = [layouts.get(name) for name in step.outputs]
        self._last: tuple[Sizes | None, list[Any]] = None, []

    def __call__(self, sizes: Sizes, *arguments: Any) -> list[Any]:
        last_sizes, layouts = self._last
        if sizes is not last_sizes:
            layouts = [layout and [[*map(sizes, x)] for x in layout] for layout in self._layouts]
            self._last = sizes, layouts
        outputs: list[Any] = [None] * len(layouts)

        def allocate(index: int, shape: tuple[int, ...], dtype_name: str) -> int:
            make, form = (
                (torch.empty_strided, layouts[index]) if layouts[index] else (torch.empty, [shape])
            )
            outputs[index] = make(*form, dtype=getattr(torch, dtype_name), device=self._device)
            return int(outputs[index].data_ptr())

        on_gpu = self._device.type != "cpu"
        stream = torch.cuda.current_stream(self._device).cuda_stream if on_gpu else None
        self._launch.run(list(arguments), allocate, stream)
        return outputs


class _Assembler:
    def __init__(self, original: fx.Graph, translation: Translation) -> None:
        self.graph = fx.Graph()
        self._translation = translation
        self._copies = {
            node: self.graph.node_copy(node) for node in original.find_nodes(op="placeholder")
        }
        self._imports = {value.name: node for node, value in translation.imports.items()}
        self._layouts = {
            export.value.name: (shape_of(export.example.shape), shape_of(export.example.stride()))
            for export in translation.exports.values()
        }
        self._launched: dict[str, fx.Node] = {}
        symbols = [
            self._copies[node]
            if axis is None
            else self.graph.call_method("size", (self._copies[node], axis))
            for node, axis in translation.symbols.sources.values()
        ]
        bind = translation.symbols.bind
        self._sizes = self._call(lambda *values: bind(*values), *symbols)

    def add_launch(self, step: Step, launch: _core.Launch) -> None:
        call = _LaunchCall(step, launch, self._translation.device, self._layouts)
        outputs = self._call(call, self._sizes, *map(self._argument, launch.arguments))
        for index, name in enumerate(step.outputs):
            self._launched[name] = self._call(operator.getitem, outputs, index)

    def fetch(self, node: fx.Node) -> fx.Node:
        """The node of the new graph that has the value of `node`."""
        if node in self._translation.exports:
            return self._launched[self._translation.exports[node].value.name]
        if node not in self._copies and self._translation.is_size(node):
            size = size_of(node.meta["val"])
            self._copies[node] = self._call(lambda sizes: sizes(size), self._sizes)
        elif node not in self._copies:
            self._copies[node] = self.graph.node_copy(node, self.fetch)
        return self._copies[node]

    def _argument(self, name: str) -> fx.Node:
        if name in self._translation.builder.size_inputs:
            size, dtype = self._translation.builder.size_inputs[name]
            return self._call(lambda sizes: np.array([sizes(size)], name_of(dtype)), self._sizes)
        return self._launched.get(name) or self.fetch(self._imports[name])

    def _call(self, function: Callable[..., Any], *args: Any) -> fx.Node:
        return self.graph.call_function(function, args)


def assemble(
    module: fx.GraphModule, translation: Translation, steps: Sequence[Step]
) -> fx.GraphModule:
    assembler = _Assembler(module.graph, translation)
    nodes = {node.name: node for node in translation.reasons}
    for step in steps:
        if step.launch:
            assembler.add_launch(step, step.launch)
        else:
            assembler.fetch(nodes[step.name])
    assembler.fetch(module.graph.output_node())
    return fx.GraphModule(module, assembler.graph)
