"""The changes that a graph makes to its inputs, and which of them can be made in place.

AOTAutograd computes an input's new value out of place, and ends the graph with a copy:

    first = index_put(cache, ...)
    y = attention(q, first, ...)
    second = index_put(first, ...)
    copy_(cache, second)

`first` and `second` are versions of `cache`. A launch writes a version into the input itself if no
later step reads what the input holds by then. If the last version is not written so, PyTorch copies
it after all steps.
"""

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from subjit.torch._ops.updates import INDEXED_WRITES, VIEW_WRITTEN_BY
from subjit.torch._sizes import memory_order, shape_of, size_of

aten = torch.ops.aten


@dataclass(eq=False)
class Mutation:
    input: fx.Node
    value: fx.Node
    versions: list[fx.Node] = field(default_factory=list)
    """The oldest first. They have the input's layout, and the last is `value`. It may be empty."""


class Mutations:
    """Takes the copies into inputs out of `graph`, unless it has other ops that work in place."""

    def __init__(self, graph: fx.Graph) -> None:
        self.all: list[Mutation] = []
        # The writes into small parts on the way to a value, each with those nested in it.
        self.writes: dict[fx.Node, list[fx.Node]] = {}
        # For the inputs with versions, and those: the axes in the order of memory.
        self.orders: dict[fx.Node, tuple[int, ...]] = {}
        # For the same, and their views: which of the former the node's memory is.
        self.owners: dict[fx.Node, fx.Node] = {}

        copies = [node for node in graph.nodes if is_mutation(node)]
        self.others_remain = not all(map(_is_last_copy, copies))
        for copy in [] if self.others_remain else copies:
            self.all.append(Mutation(*copy.args[:2]))
            copy.replace_all_uses_with(copy.args[0])
            graph.erase_node(copy)
        # Such an op counts from the start of a storage, so a tensor cannot stand in for an equal.
        if not any("as_strided" in str(node.target) for node in graph.nodes):
            for mutation in self.all:
                self._find_versions(mutation)
        for node in graph.nodes if self.orders else ():
            self._find_owner(node)

    def readers(self, node: fx.Node) -> list[fx.Node]:
        """Of the input or version that `node` is, or is a view of."""
        owner = self.owners.get(node)
        return [user for view, of in self.owners.items() if of is owner for user in view.users]

    def _find_versions(self, mutation: Mutation) -> None:
        layout = _layout(mutation.input)
        if layout is None or _layout(mutation.value) != layout:
            return
        spine, node = [], mutation.value
        while _is_write(node) or is_view(node):
            spine.append(node)
            node = node.args[0]
        writes = [*filter(_is_write, spine)] if node is mutation.input else []
        versions = [] if writes or node.op == "placeholder" else [mutation.value]
        is_new = False  # Whether the memory at hand is no version's yet.
        for node in reversed(spine) if writes else ():
            is_new |= _is_write(node)
            if is_new and _layout(node) == layout:
                versions.append(node)
                is_new = False
        if mutation.value in versions and self.orders.keys().isdisjoint(versions):
            mutation.versions = versions
            self.writes |= {nest[0]: nest for nest in map(_nest, writes) if not _is_most(nest)}
            self.orders |= dict.fromkeys([mutation.input, *versions], layout[-1])

    def _find_owner(self, node: fx.Node) -> None:
        if node in self.orders:
            self.owners[node] = node
            return
        for source in node.all_input_nodes:
            if source in self.owners and not _storages(node).isdisjoint(_storages(source)):
                self.owners[node] = self.owners[source]


def is_view(node: fx.Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def views_of(node: fx.Node) -> list[fx.Node]:
    """With the node itself, and the items of a list of views."""
    views = [node]
    for view in views:
        views += [user for user in view.users if is_view(user) or user.target is operator.getitem]
    return views


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _is_last_copy(node: fx.Node) -> bool:
    """Whether it copies into an input that nothing is computed from afterwards."""
    if node.target is not aten.copy_.default or node.args[0].op != "placeholder":
        return False
    views = {*views_of(node.args[0]), *views_of(node)}
    readers = {user for view in views for user in view.users} - views
    return not any(user > node and user.op != "output" for user in readers)


def _is_write(node: fx.Node) -> bool:
    return node.target in VIEW_WRITTEN_BY or node.target in INDEXED_WRITES


def _layout(node: fx.Node) -> tuple[Any, ...] | None:
    """None unless it is a plain, dense tensor. The last item is the order of its axes."""
    x = node.meta.get("val")
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.is_nested or x.is_neg():
        return None
    order = memory_order(x, at_any_offset=True)
    return None if order is None else (x.device, x.dtype, shape_of(x.shape), order)


def _storages(node: fx.Node) -> set[int]:
    leaves = pytree.tree_leaves(node.meta.get("val"))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor) and x.layout == torch.strided]
    return {x.untyped_storage()._cdata for x in tensors}


def _nest(write: fx.Node) -> list[fx.Node]:
    """`x[0, :, i] = v` takes the view x[0], writes into that, and writes all of it back into x."""
    if write.target in VIEW_WRITTEN_BY and _is_write(inner := write.args[1]):
        base, _, *place = write.args
        if _is_view_at(inner.args[0], VIEW_WRITTEN_BY[write.target], base, place):
            return [write, *_nest(inner)]
    return [write]


def _is_most(nest: list[fx.Node]) -> bool:
    """Whether it surely covers over half of the tensor. Two passes of vector code over the whole
    are then quicker than a scatter."""
    share = 1.0
    for write in nest:
        if write.target not in VIEW_WRITTEN_BY:
            return False
        whole, piece = (shape_of(x.meta["val"].shape) for x in write.args[:2])
        dim = write.args[2] if len(write.args) > 2 else 0
        size, part = whole[dim], piece[dim] if len(piece) == len(whole) else 1
        if isinstance(size, int) and isinstance(part, int):
            share *= part / max(size, 1)
        elif not (size - part).is_Integer:
            return False
    return share > 0.5


def _is_view_at(node: fx.Node, op: Any, base: fx.Node, place: list[Any]) -> bool:
    def sizes(arguments: Any) -> list[Any]:
        return [size_of(x.meta["val"]) if isinstance(x, fx.Node) else x for x in arguments]

    if node.target is not op or node.kwargs or sizes(node.args[1:]) != sizes(place):
        return False
    own = node.args[0]
    return own is base or (
        base.target in VIEW_WRITTEN_BY.values()
        and not base.kwargs
        and _is_view_at(own, base.target, base.args[0], [*base.args[1:]])
    )
