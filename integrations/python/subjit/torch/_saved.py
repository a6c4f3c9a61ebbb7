"""What the forward graph saves for the backward one, and in which layout."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from subjit.torch._attention import plan_saving
from subjit.torch._mutations import is_mutation, views_of
from subjit.torch._ops import TABLE
from subjit.torch._packing import pack_saved
from subjit.torch._random import share_key
from subjit.torch._sizes import memory_order
from subjit.torch._translate import computes

aten = torch.ops.aten

# The ops that add terms in an order of subjit's choosing, which another graph need not share.
_SUMS = """
_softmax addmm avg_pool2d bmm convolution cumsum dot mean mm mv prod sum var var_mean
"""
_SUM_OPS = {getattr(aten, name) for name in _SUMS.split()} | {
    torch.ops.subjit.attention,
    torch.ops.higher_order.flex_attention,
}


def split_joint_graph(
    joint: fx.GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **settings: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """subjit computes images channels-last, so it saves them that way too.

    A copy on each side changes the layout and changes it back. Compiled, both cost nothing.
    """
    _drop_detaches(joint.graph)
    share_key(joint.graph, is_joint=True)
    plan_saving(joint.graph)
    _save_sums(joint.graph)
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, compiler="subjit", **settings
    )
    output = forward.graph.output_node()
    results = list(output.args[0])
    placeholders = backward.graph.find_nodes(op="placeholder")
    received = {node.name: node for node in placeholders}
    receivers = {
        position: received[saved.name]
        for position, saved in enumerate(results[num_fwd_outputs:], num_fwd_outputs)
        if saved.name in received
    }
    _save_old_values(forward.graph, backward.graph, results, num_fwd_outputs)
    images = _images(forward.graph) - set(results[:num_fwd_outputs])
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
    if not any(map(is_mutation, backward.graph.nodes)):
        pack_saved(forward.graph, num_fwd_outputs, receivers)
    forward.recompile()
    backward.recompile()
    return forward, backward


def _drop_detaches(joint: fx.Graph) -> None:
    """Autograd detaches each result that it saves, and the partitioner would not compute that
    again from something smaller."""
    for node in joint.find_nodes(op="call_function", target=aten.detach.default):
        if node.args[0].op != "placeholder" and all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            joint.erase_node(node)


def _save_old_values(
    forward: fx.Graph, backward: fx.Graph, results: list[Any], first_saved: int
) -> None:
    """PyTorch's partitioner may save an input that the forward graph then overwrites, and the
    backward graph would read the new value. This saves a copy in its place.

    An input that the backward graph changes too must reach it as itself.
    """
    copy_ = aten.copy_.default
    changed_again = {
        node.args[0].name for node in backward.find_nodes(op="call_function", target=copy_)
    }
    for copy in forward.find_nodes(op="call_function", target=copy_):
        old = {view for view in views_of(copy.args[0]) if view < copy}
        for position, saved in enumerate(results[first_saved:], first_saved):
            if saved in old and saved.name not in changed_again:
                with forward.inserting_before(copy):
                    results[position] = _copy(saved, torch.preserve_format)


def _save_sums(graph: fx.Graph) -> None:
    """A sum that the backward graph computed again could come out with other last bits.

    Checkpointing may still ask for that, unless the sum is compared for equality: the gradient of a
    maximum looks for the elements that equal it, and is NaN if there is none.
    """
    compared: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if getattr(node.target, "overloadpacket", node.target) in _SUM_OPS:
            if node in compared or "recompute" not in node.meta:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        elif node in compared or node.target in (aten.eq.Tensor, aten.ne.Tensor):
            compared.update(node.all_input_nodes)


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
