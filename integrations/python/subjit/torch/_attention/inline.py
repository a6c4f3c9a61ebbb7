"""Puts formulas in the place of the nodes of attention, and keeps their masks from being stored."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointPolicy

from subjit.torch._attention import flex, sdpa
from subjit.torch._attention.formulas import Formula
from subjit.torch._mutations import is_view
from subjit.torch._ops import is_elementwise
from subjit.torch._ops.own import arrange
from subjit.torch._sizes import hints, stride_order

aten = torch.ops.aten

# With views and elementwise ops, these cost less to compute again than to store.
_CHEAP = aten.arange.start_step, aten.full.default, aten.index.Tensor, aten.scalar_tensor.default


def plan_saving(joint: fx.Graph) -> None:
    """The backward graph computes a mask again, and positions too, which PyTorch may merge with a
    mask's."""
    positions: set[fx.Node] = set()
    for node in joint.nodes:
        if node.op == "call_function" and positions >= {*node.all_input_nodes} and _is_cheap(node):
            positions.add(node)
        if flex.is_compiled(node):
            flex.drop_unread_lists(node)
        elif node.target is sdpa.attention and (steps := _steps_of_mask(node)):
            for step in *steps, *positions:
                step.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE


def inline_attention(
    module: fx.GraphModule, graph: fx.Graph, rules: Mapping[Any, Formula]
) -> list[list[fx.Node]]:
    """Returns the nodes that each attention became. They must share a launch, or it would store the
    scores for the next. `module` has the attributes that `graph` reads."""
    units: list[list[fx.Node]] = []
    for node in [*graph.nodes]:
        if node.target in sdpa.FORMULAS or flex.is_compiled(node):
            previous = node.prev
            with graph.inserting_before(node):
                _inline(module, node, rules)
            units.append([])
            while (previous := previous.next) is not node:
                units[-1].append(previous)
    if units:
        graph.eliminate_dead_code()
    return [[node for node in unit if not node._erased] for unit in units]


def _steps_of_mask(attention: fx.Node) -> list[fx.Node]:
    """The cheap nodes that make the mask, in order, unless they start from as much as they give."""
    mask = attention.args[sdpa.MASK]
    if mask is None:
        return []
    steps, sources, pending = set(), set(), [mask]
    while pending:
        node = pending.pop()
        if node in steps or node.op != "call_function":
            continue
        if _is_cheap(node):
            steps.add(node)
            pending += node.all_input_nodes
        elif isinstance(node.meta.get("val"), torch.Tensor):
            sources.add(node)
    return sorted(steps) if sum(map(_count, sources)) < _count(mask) else []


def _is_cheap(node: fx.Node) -> bool:
    is_simple = is_elementwise(node.target) or is_view(node) or node.target in _CHEAP
    return is_simple and _count(node) < math.inf


def _count(node: fx.Node) -> float:
    """Of its elements in the call that was traced, or infinity if that is not known."""
    example = node.meta.get("val")
    shape: list[Any] = hints(example.shape) if isinstance(example, torch.Tensor) else [None]
    return math.inf if None in shape else math.prod(shape)


def _inline(module: fx.GraphModule, node: fx.Node, rules: Mapping[Any, Formula]) -> None:
    graph = node.graph
    copies: dict[fx.Node, fx.Node] = {}
    if node.target in sdpa.FORMULAS:
        for step in _steps_of_mask(node):
            copies[step] = graph.node_copy(step, lambda source: copies.get(source, source))
        if mask := copies.get(node.args[sdpa.MASK]):
            node.update_arg(sdpa.MASK, mask)

    traced, sources = _trace(module, node, rules)
    copies = dict(zip(traced.graph.find_nodes(op="placeholder"), sources, strict=True))
    for step in traced.graph.nodes:
        if step.op == "get_attr":
            name = f"{node.name}{step.target}"
            setattr(module, name, getattr(traced, step.target))
            step.target = name
        if step.op not in ("placeholder", "output"):
            step.name = f"{node.name}_{step.name}"
            copies[step] = graph.node_copy(step, copies.__getitem__)
    _redirect(node, fx.map_arg(traced.graph.output_node().args[0], copies.__getitem__))


def _trace(
    module: fx.GraphModule, node: fx.Node, rules: Mapping[Any, Formula]
) -> tuple[fx.GraphModule, list[fx.Node]]:
    """The node's formula, and the nodes that its placeholders stand for."""
    mods = {
        source: attribute
        for source in node.all_input_nodes
        if source.op == "get_attr"
        and isinstance(attribute := getattr(module, source.target), fx.GraphModule)
    }
    sources = [source for source in node.all_input_nodes if source not in mods]

    def formula(*values: Any) -> Any:
        known = mods | dict(zip(sources, values, strict=True))
        args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
        results = (sdpa.FORMULAS | flex.FORMULAS)[node.target](*args, **kwargs)
        return _as_promised(results, node.meta["val"])

    examples = [source.meta["val"] for source in sources]
    mode = examples[0].fake_mode
    with mode, enable_python_dispatcher(), torch.no_grad(), torch._C._DisableAutocast():
        # Two nodes may have one example, and the tracer tells tensors apart by identity.
        examples = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, examples)
        traced = make_fx(formula, rules)(*examples)
    traced.graph.eliminate_dead_code()
    return traced, sources


def _as_promised(result: Any, example: Any) -> Any:
    if isinstance(example, tuple | list):
        return [_as_promised(*pair) for pair in zip(result, example, strict=False)]
    if example is None:
        return None
    if result is None:
        result = torch.zeros(example.shape, device=example.device)
    return arrange(result.to(example.dtype), stride_order(example))


def _redirect(node: fx.Node, result: Any) -> None:
    if isinstance(result, tuple | list):
        for user in [*node.users]:
            assert user.target is operator.getitem
            _redirect(user, result[user.args[1]])
    elif result is not None:
        result.meta["val"] = node.meta["val"]
        node.replace_all_uses_with(result)
