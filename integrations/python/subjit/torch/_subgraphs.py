"""The bodies of control flow and of nested compile regions.

A region is inlined, so that it shares the launch of the ops around it. PyTorch runs the branches
and loops, and each of their bodies is compiled as a graph of its own.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._ops import HigherOrderOperator
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from subjit.torch._mutations import is_mutation
from subjit.torch._sizes import shape_of, size_of

_REGION = "invoke_subgraph"
_WITH_BODIES = (_REGION, "cond", "map_impl", "scan", "while_loop", "while_loop_stack_output")


def has_bodies(node: fx.Node) -> bool:
    return isinstance(node.target, HigherOrderOperator) and node.target.name() in _WITH_BODIES


def lower_bodies(
    module: fx.GraphModule,
    graph: fx.Graph,
    compile_body: Callable[[fx.GraphModule], fx.GraphModule],
) -> fx.GraphModule:
    """Changes `graph`, which reads attributes of `module`. The result has those that it now reads.

    A compiled body takes its arguments as one list.
    """
    if not any(map(has_bodies, graph.nodes)):
        return module
    root = fx.GraphModule(module, graph)
    # Which values are views of a changed input is told by examples, and a body has its own.
    if not any(map(is_mutation, graph.nodes)):
        for node in [*filter(has_bodies, graph.nodes)]:
            if node.target.name() == _REGION:
                _inline(root, node)
    names = {
        source.target
        for node in filter(has_bodies, graph.nodes)
        for source in node.all_input_nodes
        if source.op == "get_attr"
    }
    for name in sorted(names):
        if isinstance(body := getattr(root, name), fx.GraphModule) and _has_examples(body):
            setattr(root, name, _called_like(body, compile_body(body)))
    return root


def _called_like(body: fx.GraphModule, compiled: fx.GraphModule) -> fx.GraphModule:
    graph = fx.Graph()
    arguments = [graph.placeholder(node.name) for node in body.graph.find_nodes(op="placeholder")]
    graph.output(graph.call_module("compiled", (arguments,)))
    return fx.GraphModule({"compiled": compiled}, graph)


def _has_examples(body: fx.GraphModule) -> bool:
    values = (node for node in body.graph.nodes if node.op in ("placeholder", "call_function"))
    return all("val" in node.meta for node in values if node.users)


def _layout(x: Any) -> Any:
    x = x.meta.get("val") if isinstance(x, fx.Node) else x
    if isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested:
        return x.device, x.dtype, shape_of([*x.shape, *x.stride(), x.storage_offset()])
    return size_of(x) if isinstance(x, int | torch.SymInt) else object()


def _suits(body: fx.GraphModule, operands: list[Any]) -> bool:
    """Whether its examples, which are those of one call, hold for these operands too."""
    examples = pytree.tree_leaves([node.meta.get("val") for node in body.graph.nodes])
    pairs = zip(body.graph.find_nodes(op="placeholder"), operands, strict=True)
    return (
        _has_examples(body)
        and not any(map(is_mutation, body.graph.nodes))
        and not any(free_unbacked_symbols(x) for x in examples if x is not None)
        and all(_layout(own) == _layout(given) for own, given in pairs if own.users)
    )


def _inline(root: fx.GraphModule, call: fx.Node) -> None:
    graph, (attribute, _, *operands) = call.graph, call.args
    body = getattr(root, attribute.target)
    results = body.graph.output_node().args[0]
    are_items = all(user.target is operator.getitem for user in call.users)
    if not are_items or not _suits(body, operands):
        return
    copies = dict(zip(body.graph.find_nodes(op="placeholder"), operands, strict=True))
    with graph.inserting_before(call):
        for node in body.graph.nodes:
            if node.op not in ("placeholder", "output"):
                copies[node] = graph.node_copy(node, copies.__getitem__)
            if node.op == "get_attr":
                copies[node].target = f"{attribute.target}_{node.target}"
                setattr(root, copies[node].target, getattr(body, node.target))
    for item in [*call.users]:
        result = fx.map_arg(results[item.args[1]], copies.__getitem__)
        for user in [*item.users]:
            user.args, user.kwargs = fx.map_arg(
                (user.args, user.kwargs), lambda x, old=item, new=result: new if x is old else x
            )
        graph.erase_node(item)
    graph.erase_node(call)
