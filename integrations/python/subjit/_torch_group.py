"""A torch.distributed process group as the engine of subjit.h."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

_ALL_REDUCE, _ALL_GATHER, _REDUCE_SCATTER = range(3)

# The work under way, and what is left to do after it.
_Request = tuple[Any, Callable[[], object]]


class TorchGroup:
    """It uses only the two collectives that take uneven pieces in every back end."""

    def __init__(self, group: Any, is_on_gpu: bool) -> None:
        self._group, self._is_on_gpu = group, is_on_gpu

    def start(
        self,
        kind: int,
        send: Any,
        receive: Any,
        to_each: list[int],
        from_each: list[int],
        stream: int,
    ) -> _Request:
        with self._on(stream):
            sent, received = torch.from_dlpack(send), torch.from_dlpack(receive)
            if kind == _ALL_REDUCE:
                work = dist.all_reduce(received.copy_(sent), group=self._group, async_op=True)
                return work, lambda: None
            if kind == _ALL_GATHER:
                sent = sent.repeat(len(to_each))
            sums = kind == _REDUCE_SCATTER
            pieces = received.new_empty(len(from_each), len(received)) if sums else received
            work = dist.all_to_all_single(
                pieces.view(-1), sent, from_each, to_each, group=self._group, async_op=True
            )
            return work, lambda: torch.sum(pieces, 0, out=received) if sums else sent

    def wait(self, request: _Request, stream: int) -> None:
        work, finish = request
        with self._on(stream):
            work.wait()
            finish()

    def _on(self, stream: int) -> contextlib.AbstractContextManager[Any]:
        if not self._is_on_gpu:
            return contextlib.nullcontext()
        own = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
        return torch.cuda.stream(own)  # type: ignore[no-any-return]
