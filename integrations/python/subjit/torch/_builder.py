"""Builds subjit's graph, whose ops are ONNX's, with Python's operators."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from subjit import _core
from subjit.torch._sizes import Shape, Size

_OPSET = 26
_DYNAMIC = -1

# ONNX's numbers for the dtypes that both sides have.
DTYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
    torch.bfloat16: 16,
}

FLOAT8S = {torch.float8_e4m3fn: 17, torch.float8_e5m2: 19}

Attribute = int | str | Sequence[int]


class UnsupportedError(Exception):
    """The node stays in PyTorch. The message is the reason."""


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def wide(dtype: torch.dtype) -> torch.dtype:
    """The dtype that arithmetic on `dtype` is done in."""
    if dtype in (torch.float16, torch.bfloat16):
        return torch.float32
    return torch.int32 if dtype == torch.bool else dtype


def _cast_to_float8(dtype: torch.dtype) -> dict[str, Attribute]:
    """Some releases of PyTorch saturate."""
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        largest = torch.tensor(1e9, device="cpu").to(dtype).float()
        return {"to": FLOAT8S[dtype], "saturate": bool(largest.isfinite())}


@dataclass(eq=False)
class Value:
    """A tensor. Where two meet, a scalar or a size may stand for the second."""

    builder: Builder
    id: int
    name: str
    dtype: torch.dtype
    shape: Shape = ()
    """Set only for a node's arguments."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def apply(self, op: str, *others: Value | None, **attributes: Attribute) -> Value:
        """An op whose result has the dtype of this, its first input."""
        return self.builder.add_node(op, [self, *others], [self.dtype], attributes)[0]

    def combine(self, op: str, other: Operand) -> Value:
        return self.apply(op, self.builder.cast(other, self.dtype))

    def test(self, op: str, *others: Operand) -> Value:
        inputs = [self, *(self.builder.cast(other, self.dtype) for other in others)]
        return self.builder.add_node(op, inputs, [torch.bool], {})[0]

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        if dtype in FLOAT8S:
            source, attributes = self.to(torch.float32), _cast_to_float8(dtype)
        else:
            source, attributes = self, {"to": DTYPES[dtype]}
        (result,) = self.builder.add_node("Cast", [source], [dtype], attributes)
        result.shape = self.shape
        return result

    def bitcast(self, dtype: torch.dtype) -> Value:
        return self.builder.add_node("BitCast", [self], [dtype], {"to": DTYPES[dtype]})[0]

    def widen(self) -> Value:
        return self.to(wide(self.dtype))

    def where(self, condition: Value, other: Operand) -> Value:
        inputs = [condition, self, self.builder.cast(other, self.dtype)]
        return self.builder.add_node("Where", inputs, [self.dtype], {})[0]

    def reshape(self, shape: Sequence[Size]) -> Value:
        return self.apply("Reshape", self.builder.sizes(shape), allowzero=1)

    def expand(self, shape: Sequence[Size]) -> Value:
        return self.apply("Expand", self.builder.sizes(shape))

    def permute(self, axes: Sequence[int]) -> Value:
        return self.apply("Transpose", perm=axes) if axes else self.apply("Identity")

    def slice(self, axis: int, start: Size, end: Size, step: Size = 1) -> Value:
        return self.apply("Slice", *(self.builder.sizes([x]) for x in (start, end, axis, step)))

    def reduce(self, op: str, axes: Sequence[int], keep: bool = False) -> Value:
        return self.apply(op, self.builder.sizes(axes), keepdims=keep, noop_with_empty_axes=1)

    def __add__(self, other: Operand) -> Value:
        return self.combine("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.combine("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.combine("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.combine("Div", other)

    def __matmul__(self, other: Value) -> Value:
        return self.apply("MatMul", other)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __lt__(self, other: Operand) -> Value:
        return self.test("Less", other)

    def __gt__(self, other: Operand) -> Value:
        return self.test("Greater", other)

    def __invert__(self) -> Value:
        return self.apply("Not")

    def differs(self, other: Operand) -> Value:
        return ~self.test("Equal", other)


Operand = Value | bool | float | Size


class Builder:
    """Lowers one of PyTorch's nodes after another."""

    def __init__(self, is_cpu: bool) -> None:
        self.graph = _core.Graph()
        self.is_cpu = is_cpu  # At some edges, PyTorch's kernels differ between devices.
        # The vectors of sizes, by name. A launch that takes one gets it from the host, even if an
        # earlier launch makes it, since reading a shape back from a GPU would wait for the stream.
        self.size_vectors: dict[str, tuple[Shape, torch.dtype]] = {}
        # The node at hand, whose name every op takes, its first result's dtype, and its
        # results' shapes.
        self.node = ""
        self.dtype = torch.float32
        self.shapes: list[Shape] = []
        self.one: Value | None = None  # From `one_after`, if the node has to wait.
        self._numbers = itertools.count()
        self._sources: dict[object, Value] = {}

    @property
    def shape(self) -> Shape:
        return self.shapes[0]

    def add_input(self, name: str, dtype: torch.dtype, shape: Shape) -> Value:
        declared = [size if isinstance(size, int) else _DYNAMIC for size in shape]
        return Value(self, self.graph.add_input(name, name_of(dtype), declared), name, dtype, shape)

    def add_node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        dtypes: Sequence[torch.dtype],
        attributes: dict[str, Attribute],
    ) -> list[Value]:
        """`op` may start with its domain."""
        for value in attributes.values():
            items = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(item, int | str) for item in items):
                raise UnsupportedError("one of its settings changes between calls")
        names = [self._new_name() for _ in dtypes]
        outputs = [
            Value(self, self.graph.add_value(name), name, dtype)
            for name, dtype in zip(names, dtypes, strict=True)
        ]
        domain, _, op_type = op.rpartition(".")
        self.graph.add_node(
            self.node,
            domain,
            op_type,
            1 if domain else _OPSET,
            [-1 if value is None else value.id for value in inputs],
            [value.id for value in outputs],
            {key: int(v) if isinstance(v, bool) else v for key, v in attributes.items()},
        )
        return outputs

    def gradients(
        self,
        forward: Callable[..., Value | tuple[Value, Value]],
        variables: Sequence[Value],
        dy: Value,
        saved: Value | None = None,
    ) -> list[Value]:
        """Those of what `forward` makes of the variables, by the library's rules.

        With `saved`, it returns a second value too, which is taken from that and not computed.
        """
        # A variable waits for all of these, so that no launch ends between it and its gradient.
        others = [x for x in (*variables, dy, saved, self.one) if x is not None]
        marked = [replace(x.apply("subjit.Variable", *others), shape=x.shape) for x in variables]
        shapes, self.shapes = self.shapes, [dy.shape]  # What a row reads as its result's shape.
        made = forward(*marked)
        self.shapes = shapes
        y, *taken = made if isinstance(made, tuple) else (made,)
        inputs = [y.to(dy.dtype), dy, *marked, *taken, *([saved] if saved else [])]
        return self.add_node(
            "subjit.Gradient", inputs, [x.dtype for x in variables], {"outputs": 1}
        )

    def cast(self, operand: Operand, dtype: torch.dtype) -> Value:
        if isinstance(operand, Value):
            return operand.to(dtype)
        if not isinstance(operand, int | float):
            exact = torch.int64 if operand.is_integer else torch.float64
            return self._size_input(operand, exact).reshape([]).to(dtype)
        held = torch.float32 if dtype == torch.bfloat16 else dtype
        try:
            with np.errstate(over="raise"):
                array = np.array(operand, name_of(held))
        except (ArithmeticError, ValueError):
            raise UnsupportedError(f"{operand} does not fit in {name_of(dtype)}") from None
        return self._constant(array, held).to(dtype)

    def sizes(self, sizes: Sequence[Size]) -> Value:
        """A vector of int64."""
        if all(isinstance(size, int) for size in sizes):
            return self._constant(np.array(sizes, np.int64), torch.int64)
        first, *rest = (
            self.sizes([s]) if isinstance(s, int) else self._size_input(s) for s in sizes
        )
        return self.know(first.apply("Concat", *rest, axis=0), sizes) if rest else first

    def know(self, vector: Value, sizes: Sequence[Size]) -> Value:
        """Records what `vector` holds, and returns it."""
        self.size_vectors[vector.name] = tuple(sizes), vector.dtype
        return vector

    def table(self, numbers: Sequence[float]) -> Value:
        return self._constant(np.array(numbers, np.float64), torch.float64)

    def iota(self, count: Size) -> Value:
        start, end, step = (self.cast(size, torch.int64) for size in (0, count, 1))
        return start.apply("Range", end, self.one.reshape([]) if self.one else step)

    def one_after(self, gate: Value) -> Value:
        """The vector [1], which no launch can read before the host node that makes `gate` ran."""
        return self.know(gate.apply("Shape"), [1])

    def _constant(self, array: np.ndarray[tuple[int, ...], np.dtype], dtype: torch.dtype) -> Value:
        key = (dtype, array.shape, array.tobytes())
        if key not in self._sources:
            name = self._new_name()
            self._sources[key] = Value(self, self.graph.add_constant(name, array), name, dtype)
        return self._sources[key]

    def _size_input(self, size: Size, dtype: torch.dtype = torch.int64) -> Value:
        if (size, dtype) not in self._sources:
            vector = self.add_input(self._new_name(), dtype, (1,))
            self._sources[size, dtype] = self.know(vector, [size])
        return self._sources[size, dtype]

    def _new_name(self) -> str:
        return f"{self.node}:{next(self._numbers)}"
