"""Runs a launch on PyTorch's tensors, memory and stream."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch._C._dynamo import guards
from torch.autograd import profiler

from subjit._errors import Code, Error
from subjit.torch._builder import name_of
from subjit.torch._frozen import BoundLaunches
from subjit.torch._launches import Launches
from subjit.torch._profiling import profiled
from subjit.torch._sizes import Shape, Size, Sizes

Layout = tuple[Shape, Shape, torch.dtype]  # Sizes and strides.

_SHAPES_REMEMBERED = 256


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
    are written into inputs. Any other that has a layout gets it, and the rest are dense."""

    launches: Launches
    index: int
    name: str
    device: torch.device
    numbers: Mapping[int, tuple[Shape, torch.dtype]]
    layouts: Sequence[Layout | None]
    destinations: Sequence[int]
    follows_torch_threads: bool

    def __post_init__(self) -> None:
        self._launch = self.launches.all[self.index]
        self._bound = BoundLaunches(self._launch)
        self._gpu = self.device.index if self.device.type != "cpu" else None
        # These are torch.empty_strided without its dispatch, on the current device.
        self._empty = guards._empty_strided_cpu if self._gpu is None else guards._empty_strided_cuda
        self._numbers = [
            (i, vector, name_of(dtype)) for i, (vector, dtype) in sorted(self.numbers.items())
        ]
        self._layouts = [None if i in self.destinations else x for i, x in enumerate(self.layouts)]
        self._last: tuple[Sizes | None, list[Any], list[Any]] = None, [], []

    def __reduce__(self) -> tuple[Any, ...]:
        return LaunchCall, tuple(getattr(self, field.name) for field in fields(self))

    def run(
        self, sizes: Sizes, arguments: list[Any], inputs: Sequence[Any], constants: Sequence[Any]
    ) -> list[Any]:
        """It takes over `arguments`, the tensors among them, and writes into `inputs`."""
        gpu = self._gpu
        if gpu is not None and gpu != torch._C._cuda_getDevice():
            with torch.cuda.device(gpu):
                return self.run(sizes, arguments, inputs, constants)
        last_sizes, numbers, layouts = self._last
        if sizes is not last_sizes:
            _, numbers, layouts = self._last = sizes, *self._evaluate(sizes)
        for position, number in numbers:
            arguments.insert(position, number)
        outputs = [layout and self._empty(*layout) for layout in layouts]
        for position, tensor in zip(self.destinations, inputs, strict=True):
            outputs[position] = tensor
        stream = None if gpu is None else torch._C._cuda_getCurrentRawStream(gpu)
        threads = torch.get_num_threads() if gpu is None and self.follows_torch_threads else 0
        launch = self._bound.find(constants, stream) if constants else self._launch
        try:
            if profiler._is_profiler_enabled:
                with profiled(self.name) as trace:
                    launch.run(arguments, outputs, self._allocate, stream, threads, trace)
            else:
                launch.run(arguments, outputs, self._allocate, stream, threads, None)
        except Error as error:
            # Code and libraries take memory too, though not from PyTorch.
            if gpu is not None and error.code == Code.RESOURCE_EXHAUSTED:
                raise torch.OutOfMemoryError(str(error)) from error
            raise
        return outputs

    def _evaluate(self, sizes: Sizes) -> tuple[list[Any], list[Any]]:
        numbers = [
            (i, np.array([*map(sizes, vector)], dtype)) for i, vector, dtype in self._numbers
        ]
        layouts = [
            each and ((*map(sizes, each[0]),), (*map(sizes, each[1]),), each[2])
            for each in self._layouts
        ]
        return numbers, layouts

    def _allocate(self, shape: tuple[int, ...], dtype_name: str) -> Any:
        dtype = getattr(torch, dtype_name)
        if len(shape) == 1:
            return self._empty(shape, (1,), dtype)
        return torch.empty(shape, dtype=dtype, device=self.device)
