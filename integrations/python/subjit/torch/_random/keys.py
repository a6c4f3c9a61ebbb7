"""Gives the draws of a graph one key, and each its own stream."""

from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from subjit.torch._attention import sdpa
from subjit.torch._ops.random import DRAW, DRAW_BOUNDS, random_bits
from subjit.torch._translate import _device_of

aten = torch.ops.aten

# Between the keys of two streams. It is odd, so their low words, Philox's keys, never repeat.
_STEP = 0x9E3779B97F4A7C15 - 2**64


def share_key(graph: fx.Graph, is_joint: bool = False) -> None:
    """The key is drawn before all else, so that it ends no launch.

    In a joint graph it is saved, so that a checkpoint gets the same bits again. What the backward
    pass draws by itself is left for that graph's key.
    """
    device = _device_of(graph)
    draws = [
        node
        for node in graph.find_nodes(op="call_function", target=DRAW)
        if node.args[:2] == DRAW_BOUNDS
        and _is_plain(node, device)
        and (not is_joint or node.meta.get("partitioner_tag") == "is_forward")
    ]
    if not draws:
        return
    like = draws[0].meta["val"]

    def add_scalar(op: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = graph.call_function(op, args, kwargs)
        with like.fake_mode:
            node.meta["val"] = like.new_empty((), dtype=kwargs.get("dtype"))
        if is_joint:
            node.meta["partitioner_tag"] = "is_forward"
        return node

    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        key = add_scalar(aten.randint.default, DRAW_BOUNDS[1], [], device=device)
    key.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    for number, draw in enumerate(sorted(draws), 1):
        with graph.inserting_before(draw):
            # An int64 would be baked into its kernel, which equal layers could then not share.
            count = add_scalar(aten.scalar_tensor.default, number, dtype=torch.int32, device=device)
            stream = add_scalar(aten.add.Tensor, key, count, alpha=_STEP)
            count.meta["recompute"] = stream.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            # Attention takes a key, and makes its own bits.
            if not all(user.target in sdpa.FORMULAS for user in draw.users):
                stream = graph.call_function(random_bits, (stream, draw.args[2]))
                stream.meta = draw.meta
        draw.replace_all_uses_with(stream)
        graph.erase_node(draw)


def _is_plain(draw: fx.Node, device: torch.device) -> bool:
    example = draw.meta["val"]
    is_pinned = draw.kwargs.get("pin_memory")
    return bool(example.device == device and example.dtype == torch.int64 and not is_pinned)
