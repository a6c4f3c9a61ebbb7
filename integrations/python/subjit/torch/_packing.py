"""Keeps what the forward graph saves in a few buffers.

PyTorch spends some microseconds on each saved tensor, to allocate, save, load and free it. Over the
hundreds of a model that is more than a GPU takes for the step. A launch reads and writes the places
in a buffer by their addresses, so `pack` and `unpack` run only for PyTorch's own nodes.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from subjit.torch._attention import sdpa
from subjit.torch._builder import DTYPES
from subjit.torch._mutations import is_view
from subjit.torch._ops import TABLE
from subjit.torch._sizes import memory_order, shape_of

_FEWEST_TENSORS = 16
_ALIGNMENT = 256
# A CPU frees larger tensors one by one, as they are read. A buffer is freed whole.
_LARGEST_TENSOR = {"cpu": (256 << 10) - 1, "cuda": 32 << 20}
_TENSORS_OF_THAT_SIZE = 4  # That fill a buffer.


def new_buffer(size: int, device: torch.device) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device=device)


def pack(size: int, places: Sequence[Sequence[Any]], tensors: Sequence[Tensor]) -> Tensor:
    buffer = new_buffer(size, tensors[0].device)
    for place, tensor in zip(places, tensors, strict=True):
        unpack(buffer, *place).copy_(tensor)
    return buffer


def unpack(
    buffer: Tensor, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """The arguments after `buffer` are a place. Its offset is in bytes."""
    return buffer[offset:].view(dtype).as_strided(shape, strides)


def results_of(graph: fx.Graph) -> list[fx.Node]:
    """With the tensors of each pack in its place."""
    results = graph.output_node().all_input_nodes
    return [x for node in results for x in (node.args[2] if node.target is pack else [node])]


def pack_saved(forward: fx.Graph, first_saved: int, receivers: Mapping[int, fx.Node]) -> None:
    """`receivers` has the backward graph's placeholders, by their positions as results."""
    output = forward.output_node()
    results = list(output.args[0])
    seen = {_base(x) for x in results[:first_saved] if isinstance(x, fx.Node)}
    positions: dict[fx.Node, list[int]] = {}
    for position in receivers:
        if _has_fixed_place(saved := results[position]) and _may_move(base := _base(saved)):
            positions.setdefault(base, []).append(position)
    bases = sorted(positions.keys() - seen)
    if len(bases) < _FEWEST_TENSORS:
        return
    dropped = set()
    for size, offsets in _fill_buffers(bases):
        members = sorted(position for base in offsets for position in positions[base])
        places = [_place(base, offset) for base, offset in offsets.items()]
        with forward.inserting_before(output):
            packed = forward.call_function(pack, (size, places, [*offsets]))
        backward = receivers[members[0]].graph
        with backward.inserting_before(receivers[members[0]]):
            buffer = backward.placeholder(packed.name)
        example = results[members[0]].meta["val"]
        with example.fake_mode:
            packed.meta["val"] = buffer.meta["val"] = new_buffer(size, example.device)
        for position in members:
            saved = results[position]
            _receive(receivers[position], buffer, _place(saved, offsets[_base(saved)]))
        results[members[0]] = packed
        dropped.update(members[1:])
    output.args = (tuple(x for position, x in enumerate(results) if position not in dropped),)
    _drop_unread_views(forward)


def _base(node: fx.Node) -> fx.Node:
    while is_view(node) or (node.target is operator.getitem and is_view(node.args[0])):
        node = node.args[0]
    return node


def _has_fixed_place(node: fx.Node) -> bool:
    x = node.meta.get("val")
    if not isinstance(x, Tensor) or x.layout != torch.strided or x.is_nested or x.is_neg():
        return False
    sizes = shape_of([*x.shape, *x.stride(), x.storage_offset()])
    is_plain = x.dtype in DTYPES and not node.meta.get("saved_tensor_with_no_vc_check")
    return is_plain and all(isinstance(size, int) for size in sizes) and x.numel() > 0


def _may_move(base: fx.Node) -> bool:
    producer = base.args[0] if base.target is operator.getitem else base
    if (producer.target not in TABLE and producer.target not in sdpa.FORMULAS) or (
        not _has_fixed_place(base)
    ):
        return False
    x = base.meta["val"]
    return memory_order(x) is not None and _bytes(x) <= _LARGEST_TENSOR.get(x.device.type, 0)


def _bytes(x: Tensor) -> int:
    return int(x.numel() * x.itemsize)


def _fill_buffers(bases: Sequence[fx.Node]) -> list[tuple[int, dict[fx.Node, int]]]:
    """Each buffer's size, and the offsets in it. Neighbours in the graph share one."""
    buffers: list[tuple[int, dict[fx.Node, int]]] = []
    device = None
    for base in bases:
        x = base.meta["val"]
        most = _TENSORS_OF_THAT_SIZE * _LARGEST_TENSOR[x.device.type]
        size, offsets = buffers.pop() if x.device == device and buffers[-1][0] < most else (0, {})
        offsets[base], device = size, x.device
        buffers.append((size - (-_bytes(x) // _ALIGNMENT) * _ALIGNMENT, offsets))
    return buffers


def _place(node: fx.Node, start: int) -> tuple[Any, ...]:
    x = node.meta["val"]
    offset = start + int(x.storage_offset()) * x.itemsize
    return offset, shape_of(x.shape), shape_of(x.stride()), x.dtype


def _receive(placeholder: fx.Node, buffer: fx.Node, place: Sequence[Any]) -> None:
    graph = placeholder.graph
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        view = graph.create_node("call_function", unpack, (buffer, *place), name=placeholder.name)
    view.meta["val"] = placeholder.meta["val"]
    placeholder.replace_all_uses_with(view)
    graph.erase_node(placeholder)


def _drop_unread_views(graph: fx.Graph) -> None:
    for node in reversed(graph.nodes):
        if not node.users and _base(node) is not node:
            graph.erase_node(node)
