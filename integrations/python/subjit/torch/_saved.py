"""What the forward graph saves for the backward one, and in which layout."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition

from subjit.torch._ops import TABLE
from subjit.torch._sizes import memory_order
from subjit.torch._translate import computes

aten = torch.ops.aten


def split_joint_graph(
    joint: fx.GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **settings: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """subjit computes images channels-last, so it saves them that way too.

    A copy on each side changes the layout and changes it back. Compiled, both cost nothing.
    """
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, compiler="subjit", **settings
    )
    output = forward.graph.output_node()
    results = list(output.args[0])
    images = _images(forward.graph) - set(results[:num_fwd_outputs])
    placeholders = backward.graph.find_nodes(op="placeholder")
    received = {node.name: node for node in placeholders}
    for position, saved in enumerate(results):
        if saved not in images or saved.name not in received:
            continue
        with forward.graph.inserting_before(output):
            results[position] = _copy(saved, torch.channels_last)
        placeholder = received[saved.name]
        with backward.graph.inserting_after(placeholders[-1]):
            restored = _copy(placeholder, torch.contiguous_format)
        placeholder.replace_all_uses_with(restored, lambda user, copy=restored: user is not copy)
    output.args = (tuple(results),)
    forward.recompile()
    backward.recompile()
    return forward, backward


def _images(graph: fx.Graph) -> set[fx.Node]:
    """The contiguous values of four axes that follow from a convolution, through compiled ops."""
    reached: set[fx.Node] = set()
    for node in graph.nodes:
        passes_on = node.target is operator.getitem or (node.target in TABLE and computes(node))
        follows = passes_on and not reached.isdisjoint(node.all_input_nodes)
        if follows or node.target is aten.convolution.default:
            reached.add(node)
    return {
        node
        for node in reached
        if isinstance(example := node.meta["val"], torch.Tensor)
        and memory_order(example) == (0, 1, 2, 3)
    }


def _copy(source: fx.Node, layout: torch.memory_format) -> fx.Node:
    copy = source.graph.call_function(aten.clone.default, (source,), {"memory_format": layout})
    copy.meta["val"] = source.meta["val"].clone(memory_format=layout)
    return copy
