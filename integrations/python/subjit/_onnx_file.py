"""Reads what an ONNX file says about itself, seeking past its weights, and writes tiny models.

The field numbers are those of onnx.proto.
"""

import contextlib
import importlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from subjit._errors import Code, Error
from subjit._protobuf import Fields, Message, field

# By the number of an element type: its name in ONNX, and in NumPy or ml_dtypes.
ELEMENT_TYPES = {
    1: ("float", "float32"), 2: ("uint8", "uint8"), 3: ("int8", "int8"), 4: ("uint16", "uint16"),
    5: ("int16", "int16"), 6: ("int32", "int32"), 7: ("int64", "int64"), 8: ("string", "object"),
    9: ("bool", "bool"), 10: ("float16", "float16"), 11: ("double", "float64"),
    12: ("uint32", "uint32"), 13: ("uint64", "uint64"), 16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"), 18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"), 20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"), 22: ("int4", "int4"), 23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"), 25: ("uint2", "uint2"), 26: ("int2", "int2"),
}  # fmt: skip


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it, in ONNX Runtime's spelling."""

    name: str
    type: str | None
    shape: list[int | str | None]
    """Empty for a scalar, a sequence, or an unknown rank."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Outline:
    ir_version: int
    metadata: ModelMetadata
    inputs: list[NodeArg]
    """With those that are initializers too."""
    outputs: list[NodeArg]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # It teaches NumPy its names.
    return np.dtype(name)


def read_outline(model: str | bytes) -> Outline:
    with _opened(model) as proto:
        graph = proto.child(7)
        metadata = ModelMetadata(
            producer_name=proto.text(2),
            graph_name=graph.text(2),
            domain=proto.text(4),
            description=proto.text(6),
            graph_description=graph.text(10),
            version=proto.integer(5, default=2**63 - 1),  # As ONNX Runtime says "none".
            custom_metadata_map={entry.text(1): entry.text(2) for entry in proto.children(14)},
        )
        inputs, outputs = ([_node_arg(value) for value in graph.children(n)] for n in (11, 12))
        return Outline(proto.integer(1), metadata, inputs, outputs)


def read_constants(model: str | bytes) -> dict[str, bool]:
    """For the name of each initializer and Constant node, whether its data is external."""
    with _opened(model) as proto:
        return dict(_constants(proto.child(7)))


def with_outputs(path: str, names: list[str]) -> tuple[bytes, list[str]]:
    """The model with these values as outputs too, and those of them that its main graph has."""
    with _opened(path) as proto:
        graph = proto.child(7)
        computed = {name for node in graph.children(1) for name in node.texts(2)}
        outputs = {value.text(1) for value in graph.children(12)}
    found = [name for name in names if name in computed]
    added = b"".join(field(12, field(1, name)) for name in found if name not in outputs)
    return Path(path).read_bytes() + field(7, added), found  # A reader merges the two graphs.


def write_model(graph: bytes) -> bytes:
    """A model of IR version 10 and opset 21, from the encoded fields of its graph."""
    return field(1, 10) + field(8, field(2, 21)) + field(7, field(2, "subjit") + graph)


def write_value_info(name: str, element_type: int) -> bytes:
    """Declares a tensor of any shape."""
    return field(1, name) + field(2, field(1, field(1, element_type)))


@contextlib.contextmanager
def _opened(model: str | bytes) -> Iterator[Fields]:
    try:
        with io.BytesIO(model) if isinstance(model, bytes) else open(model, "rb") as file:
            yield Fields(Message(file, 0, file.seek(0, io.SEEK_END)))
    except OSError as error:
        raise Error(f"cannot read the model's metadata: {error}", Code.NOT_FOUND) from error


def _constants(graph: Fields) -> Iterator[tuple[str, bool]]:
    for tensor in (*graph.children(5), *(sparse.child(1) for sparse in graph.children(15))):
        yield tensor.text(8), tensor.integer(14) == 1
    for node in graph.children(1):
        op_type = node.text(4)
        if op_type == "Constant":
            yield node.text(2), node.child(5).child(5).integer(14) == 1
        elif op_type in ("If", "Loop", "Scan", "SequenceMap"):
            for attribute in node.children(5):
                yield from _constants(attribute.child(6))


def _node_arg(value_info: Fields) -> NodeArg:
    declared = value_info.child(2)
    given = declared.child(9).child(1) if 9 in declared else declared
    shape: list[int | str | None] = []
    for dim in given.child(1).child(2).children(1):
        size = dim.integer(1, default=-1)
        shape.append(size if size >= 0 else dim.text(2) or None)
    return NodeArg(value_info.text(1), _type_name(declared), shape)


def _type_name(declared: Fields) -> str | None:
    for number, container in ((4, "seq"), (9, "optional")):
        if number in declared:
            element = _type_name(declared.child(number).child(1))
            return element and f"{container}({element})"
    names = ELEMENT_TYPES.get(declared.child(1).integer(1))
    return f"tensor({names[0]})" if names else None
