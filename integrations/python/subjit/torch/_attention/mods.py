"""Runs a score_mod or a mask_mod, which is a graph on scalars, for all the scores at once."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo import _trace_wrapped_higher_order_op  # noqa: F401  It defines flex_lib's op.

from subjit.torch._attention.formulas import sum_to, widen
from subjit.torch._ops import is_elementwise

aten = torch.ops.aten


def spread(mod: fx.GraphModule, varying: Sequence[Tensor], captured: Sequence[Any]) -> Any:
    """`varying` stand for the mod's scalars. They have the scores' rank, and broadcast."""
    return _Spread(mod, varying).run(*varying, *captured)


class _Spread(fx.Interpreter):  # type: ignore[misc]
    """A value that varies has the scores' axes in front of its own."""

    def __init__(self, mod: fx.GraphModule, varying: Sequence[Tensor]) -> None:
        super().__init__(mod, garbage_collect_values=False)
        self._rank = varying[0].ndim
        self._varying = {*mod.graph.find_nodes(op="placeholder")[: len(varying)]}

    def run_node(self, node: fx.Node) -> Any:
        sources = [source for source in node.all_input_nodes if source in self._varying]
        if node.op != "call_function" or not sources:
            return super().run_node(node)
        if node.target is torch.ops.flex_lib.zeros_and_scatter.default:
            return self._scatter(node)
        self._varying.add(node)
        return super().run_node(node) if self._broadcasts(node) else self._map(node, sources)

    def _own_shape(self, node: fx.Node) -> Sequence[Any]:
        shape: Sequence[Any] = getattr(self.env[node], "shape", ())
        return shape[self._rank :] if node in self._varying else shape

    def _broadcasts(self, node: fx.Node) -> bool:
        if node.target is aten.index.Tensor:
            table, indices = node.args
            return table not in self._varying and all(i and not self._own_shape(i) for i in indices)
        if is_elementwise(node.target) or node.target in (aten.alias.default, aten.detach.default):
            return not any(map(self._own_shape, node.all_input_nodes))
        return node.target is operator.getitem

    def _map(self, node: fx.Node, sources: Sequence[fx.Node]) -> Any:
        def call(*values: Tensor) -> Any:
            known = self.env | dict(zip(sources, values, strict=True))
            args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
            return node.target(*args, **kwargs)

        for _ in range(self._rank):
            call = torch.vmap(call)
        front = torch.broadcast_shapes(*(self.env[each].shape[: self._rank] for each in sources))
        return call(*(self.env[each].expand(*front, *self._own_shape(each)) for each in sources))

    def _scatter(self, node: fx.Node) -> Tensor:
        """The gradient of a captured tensor. Axes that no index varies along are summed first."""
        (shape, _, values), _ = self.fetch_args_kwargs_from_env(node)
        ones = (1,) * self._rank
        rank = max((len(self._own_shape(index)) for index in node.args[1]), default=0)
        indices = []
        for index in node.args[1]:
            x, own = self.env[index], self._own_shape(index)
            front = x.shape[: self._rank] if index in self._varying else ones
            indices.append(x.view(*front, *[1] * (rank - len(own)), *own))
        places = torch.broadcast_shapes(*(index.shape for index in indices)) or ones
        if values.ndim == self._rank:
            values = sum_to(widen(values), places)
        else:
            values = widen(values).sum_to_size(*places, *values.shape[len(places) :])
        if not indices:
            return values.sum()
        return values.new_zeros(shape).index_put(tuple(indices), values, accumulate=True)
