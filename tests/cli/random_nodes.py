"""What the generators of seeded one-node models share."""

from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper

# Functions from a Random to a Node, by name.
GENERATORS = {}

# Inputs have declared shapes, or dynamic ones, or all but the first are constants.
FORMS = ("static", "dynamic", "weights")


def lists_sizes(x):
    """ONNX Runtime needs the length of such an input to be declared."""
    return x.dtype == np.int64 and x.ndim == 1


@dataclass
class Node:
    op: str  # After its domain and a dot, unless that is ONNX's own.
    opset: int
    inputs: list  # Arrays, or None for an input that is left out.
    attributes: dict = field(default_factory=dict)
    outputs: int = 1

    def __str__(self):
        shapes = [None if x is None else x.shape for x in self.inputs]
        return f"{self.op} {self.opset} {self.attributes} {shapes}"

    def model(self, form):
        """The model and its inputs, in one of FORMS."""
        arrays = {f"in{i}": np.asarray(x) for i, x in enumerate(self.inputs) if x is not None}
        names = ["" if x is None else f"in{i}" for i, x in enumerate(self.inputs)]
        constants = list(arrays)[1:] if form == "weights" else []
        weights = [numpy_helper.from_array(arrays.pop(name), name) for name in constants]
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if form == "dynamic" and not lists_sizes(x) else x.shape,
            )
            for name, x in arrays.items()
        ]
        results = [f"out{i}" for i in range(self.outputs)]
        domain, _, op = self.op.rpartition(".")
        node = helper.make_node(op, names, results, domain=domain, **self.attributes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        opsets = {"": 21, domain: self.opset}
        model = helper.make_model(
            helper.make_graph([node], "g", inputs, outputs, weights),
            opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
            ir_version=10,
        )
        return model, list(arrays.values())


class Random:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def maybe(self, value):
        return self.pick(value, None)

    def floats(self, *shape, low=-1.0, high=1.0):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def indices(self, extent, *shape):
        """Counted from either end."""
        return self.rng.integers(-extent, extent, shape)

    def axes(self, rank, count):
        """Distinct, in any order."""
        return self.rng.permutation(rank)[:count].tolist()

    def bytes(self, dtype, *shape):
        return self.rng.integers(0, 256, shape).astype(np.uint8).view(dtype)


def generator(function):
    GENERATORS[function.__name__] = function
    return function
