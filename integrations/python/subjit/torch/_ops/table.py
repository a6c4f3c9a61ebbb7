"""One row per overload of an op.

A row takes a Builder and then the op's arguments, with Values for tensors. It may return any dtype,
since its result is cast to the op's. It raises UnsupportedError for a case that it leaves out.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

Lowering = Callable[..., Any]
_Function = TypeVar("_Function", bound=Lowering)

TABLE: dict[Any, Lowering] = {}


def lowers(names: str) -> Callable[[_Function], _Function]:
    """`names` lists overloads, such as "neg add.Tensor"."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            op, _, overload = name.partition(".")
            TABLE[getattr(getattr(torch.ops.aten, op), overload or "default")] = function
        return function

    return register


def is_random(op: object) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def is_elementwise(op: Any) -> bool:
    if torch.Tag.pointwise in getattr(op, "tags", ()):
        return not is_random(op) and not op._schema.is_mutable
    return op in (torch.ops.aten._to_copy.default, torch.ops.aten.full_like.default)


def axis_of(dim: int, rank: int) -> int:
    """A scalar counts as having one axis."""
    return dim % max(rank, 1)
