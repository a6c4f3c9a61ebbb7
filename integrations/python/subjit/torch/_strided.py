"""Spells as_strided with permutations and reshapes, where it only rearranges a whole tensor.

PyTorch traces it so after each global pool of a channels-last image, and in that pool's gradient.
"""

import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher

from subjit.torch._mutations import is_view
from subjit.torch._ops import TABLE
from subjit.torch._ops.indexing import inverse
from subjit.torch._sizes import memory_order, shape_of

aten = torch.ops.aten


def resolve_strided(graph: fx.Graph) -> None:
    """A reader that may see the strides of axes of 1 keeps the op."""
    for node in [*graph.nodes]:
        rule = _RULES.get(node.target)
        if rule is None or node.kwargs or not _is_whole_result(node.args[0]):
            continue
        with graph.inserting_before(node):
            plain = rule(*node.args)
        if plain is not None:
            node.replace_all_uses_with(plain, lambda user: _ignores_strides(user.target))
            if not node.users:
                graph.erase_node(node)


def _ignores_strides(op: Any) -> bool:
    return op in TABLE or op in _RULES


def _is_whole_result(node: fx.Node) -> bool:
    """An input's place in its memory may change between calls."""
    example = node.meta.get("val")
    while is_view(node):
        node = node.args[0]
    return node.target in TABLE and example is not None and memory_order(example) is not None


def _order(x: fx.Node, *geometry: Any) -> Sequence[int] | None:
    """Of the axes of that view in memory, if it has each element of `x` once."""
    whole, view = x.meta["val"], _example(aten.as_strided.default, x, *geometry)
    counts = [sympy.expand(math.prod(shape_of(each.shape))) for each in (whole, view)]
    return memory_order(view) if counts[0] == counts[1] != 0 else None


def _read(x: fx.Node, shape: Sequence[Any], *rest: Any) -> fx.Node | None:
    if (order := _order(x, shape, *rest)) is None:
        return None
    memory = _add(aten.permute.default, x, memory_order(x.meta["val"]))
    dense = _add(aten.view.default, memory, [shape[axis] for axis in order])
    return _add(aten.permute.default, dense, inverse(order))


def _write(x: fx.Node, values: fx.Node, *geometry: Any) -> fx.Node | None:
    old, new = x.meta["val"], values.meta["val"]
    if old.ndim != 1 or old.dtype != new.dtype or (order := _order(x, *geometry)) is None:
        return None
    memory = _add(aten.permute.default, values, order)
    dense = _add(aten.clone.default, memory, memory_format=torch.contiguous_format)
    return _add(aten.view.default, dense, [-1])


def _example(op: Any, x: fx.Node, *args: Any, **kwargs: Any) -> Any:
    with x.meta["val"].fake_mode, enable_python_dispatcher():
        return op(*fx.map_arg((x, *args), lambda node: node.meta["val"]), **kwargs)


def _add(op: Any, x: fx.Node, *args: Any, **kwargs: Any) -> fx.Node:
    node = x.graph.call_function(op, (x, *args), kwargs)
    node.meta["val"] = _example(op, x, *args, **kwargs)
    return node


_RULES: dict[Any, Any] = {aten.as_strided.default: _read, aten.as_strided_scatter.default: _write}
