"""Runs a launch on PyTorch's tensors, memory and stream."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._C._dynamo import guards
from torch.autograd import profiler

from subjit import _core
from subjit._errors import Code, Error
from subjit.torch._builder import name_of
from subjit.torch._sizes import Shape, Sizes

Layout = tuple[Shape, Shape, torch.dtype]  # Sizes and strides.


class LaunchCall:
    """It is called with the sizes, the tensors among the arguments, and the inputs to write into.

    `numbers` gives the other arguments, by position. The outputs at `destinations` are written into
    those inputs. Any other that has a layout gets it, and the rest are dense.
    """

    def __init__(
        self,
        name: str,
        launch: _core.Launch,
        device: torch.device,
        numbers: Mapping[int, tuple[Shape, torch.dtype]],
        layouts: Sequence[Layout | None],
        destinations: Sequence[int],
    ) -> None:
        self.__name__ = name
        self._launch = launch
        self._device = device
        self._gpu = device.index if device.type != "cpu" else None
        # These are torch.empty_strided without its dispatch, on the current device.
        self._empty = guards._empty_strided_cpu if self._gpu is None else guards._empty_strided_cuda
        self._numbers = [
            (i, vector, name_of(dtype)) for i, (vector, dtype) in sorted(numbers.items())
        ]
        self._layouts = [None if i in destinations else each for i, each in enumerate(layouts)]
        self._destinations = destinations
        self._last: tuple[Sizes | None, list[Any], list[Any]] = None, [], []

    def __call__(self, sizes: Sizes, tensors: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
        gpu = self._gpu
        if gpu is not None and gpu != torch._C._cuda_getDevice():
            with torch.cuda.device(gpu):
                return self(sizes, tensors, inputs)
        last_sizes, numbers, layouts = self._last
        if sizes is not last_sizes:
            _, numbers, layouts = self._last = sizes, *self._evaluate(sizes)
        arguments = [*tensors]
        for position, number in numbers:
            arguments.insert(position, number)
        outputs = [layout and self._empty(*layout) for layout in layouts]
        for position, tensor in zip(self._destinations, inputs, strict=True):
            outputs[position] = tensor
        stream = None if gpu is None else torch._C._cuda_getCurrentRawStream(gpu)
        try:
            if profiler._is_profiler_enabled:
                with profiler.record_function(f"subjit {self.__name__}"):
                    self._launch.run(arguments, outputs, self._allocate, stream)
            else:
                self._launch.run(arguments, outputs, self._allocate, stream)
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
        return torch.empty(shape, dtype=dtype, device=self._device)
