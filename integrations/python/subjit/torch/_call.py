"""Runs a launch on PyTorch's tensors, memory and stream."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch._C._dynamo import guards
from torch.autograd import profiler

from subjit import _core
from subjit._errors import Code, Error
from subjit.torch._builder import name_of
from subjit.torch._frozen import BoundLaunches
from subjit.torch._inspection import explainers, profiles
from subjit.torch._launches import Launches
from subjit.torch._profiling import profiled
from subjit.torch._sizes import Shape, Size, Sizes

Layout = tuple[Shape, Shape, torch.dtype]  # Sizes and strides.
Place = tuple[int, int, Shape, Shape, torch.dtype]  # A buffer's number, an offset, and a layout.

_SHAPES_REMEMBERED = 256
_log = logging.getLogger("subjit")


class SizeBinder:
    """Gives one `Sizes` for equal values of the symbols, so that what follows from it is kept."""

    def __init__(self, symbols: Sequence[Size]) -> None:
        self._symbols = symbols
        self.bind = functools.lru_cache(_SHAPES_REMEMBERED)(lambda *values: Sizes(symbols, values))

    def __reduce__(self) -> tuple[Any, ...]:
        return SizeBinder, (self._symbols,)


@dataclass
class LaunchCall:
    """`numbers` gives the arguments that are no tensors, by position. The outputs at `destinations`
    are written into inputs. Any other that has a layout gets it, and the rest are dense. Arguments
    and outputs that have a place, by position, lie in the call's buffers."""

    launches: Launches
    index: int
    name: str
    device: torch.device
    numbers: Mapping[int, tuple[Shape, torch.dtype]]
    layouts: Sequence[Layout | None]
    destinations: Sequence[int]
    argument_places: Mapping[int, Place]
    output_places: Mapping[int, Place]
    follows_torch_threads: bool
    tune_seconds: float  # For the first call. 0 for no tuning.

    def __post_init__(self) -> None:
        self._launch = self.launches.all[self.index]
        self._bound = BoundLaunches(self._launch)
        self._gpu = self.device.index if self.device.type != "cpu" else None
        # These are torch.empty_strided without its dispatch, on the current device.
        self._empty = guards._empty_strided_cpu if self._gpu is None else guards._empty_strided_cuda
        self._tensor_positions = [
            i
            for i in range(len(self._launch.arguments))
            if i not in self.numbers and i not in self.argument_places
        ]
        self._arguments = _slots(self.argument_places, len(self._launch.arguments))
        self._outputs = _slots(self.output_places, len(self.layouts))
        self._last: tuple[Sizes | None, list[Any], list[Any]] = None, [], []
        self._awaits_tuning = self.tune_seconds > 0

    def __reduce__(self) -> tuple[Any, ...]:
        return LaunchCall, tuple(getattr(self, field.name) for field in fields(self))

    def run(
        self,
        sizes: Sizes,
        tensors: list[Any],
        inputs: Sequence[Any],
        constants: Sequence[Any],
        buffers: list[Any],
    ) -> list[Any]:
        """It takes over `tensors`, which are the other arguments, and writes into `inputs`."""
        gpu = self._gpu
        if gpu is not None and gpu != torch._C._cuda_getDevice():
            with torch.cuda.device(gpu):
                return self.run(sizes, tensors, inputs, constants, buffers)
        last_sizes, arguments, layouts = self._last
        if sizes is not last_sizes:
            _, arguments, layouts = self._last = sizes, *self._evaluate(sizes)
        arguments, outputs = arguments.copy(), self._outputs.copy()
        for position in reversed(self._tensor_positions):
            arguments[position] = tensors.pop()
        for position, layout in layouts:
            outputs[position] = self._empty(*layout)
        for position, tensor in zip(self.destinations, inputs, strict=True):
            outputs[position] = tensor
        stream = None if gpu is None else torch._C._cuda_getCurrentRawStream(gpu)
        threads = torch.get_num_threads() if gpu is None and self.follows_torch_threads else 0
        launch = self._bound.find(constants, stream) if constants else self._launch
        if explainers:
            for explainer in explainers.copy():
                explainer.add(self.name, launch, sizes, (arguments, buffers, stream))
        profile = next(iter(profiles), None) if profiles else None
        call = arguments, outputs, buffers, self._allocate, stream, threads
        try:
            if self._awaits_tuning and (
                gpu is None or not torch.cuda.is_current_stream_capturing()
            ):
                self._awaits_tuning = False
                report = launch.tune(
                    arguments, buffers, stream, threads, self.tune_seconds, _log.info
                )
                _log.info("tuned %s: %s", self.name, report)
            if profiler._is_profiler_enabled:
                with profiled(self.name) as trace:
                    launch.run(*call, trace, profile)
            else:
                launch.run(*call, None, profile)
        except Error as error:
            # Code and libraries take memory too, though not from PyTorch.
            if gpu is not None and error.code == Code.RESOURCE_EXHAUSTED:
                raise torch.OutOfMemoryError(str(error)) from error
            raise
        return outputs

    def _evaluate(self, sizes: Sizes) -> tuple[list[Any], list[Any]]:
        """The arguments less the tensors, and the outputs to allocate."""
        arguments = self._arguments.copy()
        for i, (vector, dtype) in self.numbers.items():
            arguments[i] = np.array([*map(sizes, vector)], name_of(dtype))
        layouts = [
            (i, ((*map(sizes, each[0]),), (*map(sizes, each[1]),), each[2]))
            for i, each in enumerate(self.layouts)
            if each and i not in self.destinations and i not in self.output_places
        ]
        return arguments, layouts

    def _allocate(self, shape: tuple[int, ...], dtype_name: str) -> Any:
        dtype = getattr(torch, dtype_name)
        if len(shape) == 1:
            return self._empty(shape, (1,), dtype)
        return torch.empty(shape, dtype=dtype, device=self.device)


def _slots(places: Mapping[int, Place], count: int) -> list[Any]:
    slots = {i: _core.Slot(*place[:4], name_of(place[4])) for i, place in places.items()}
    return [*map(slots.get, range(count))]
