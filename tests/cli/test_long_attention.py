"""The attention ops at lengths of many blocks of keys: their results, and their memory."""

import re

import numpy as np
import pytest
import subjit as library
from command import assert_close
from microsoft_cases import ATTENTION, GQA, MHA, Case, reference, with_inputs
from random_nodes import Node, Random


def grouped(r, queries, keys, lengths, **attributes):
    batch = len(lengths)
    inputs = [r.floats(batch, queries, width) for width in (128, 64, 64)]
    inputs += [r.floats(batch, 2, keys + 50, 32) for _ in "kv"]
    inputs += [np.int32(lengths) - 1, np.int32(keys)]
    return Node(GQA, 1, inputs, {"num_heads": 4, "kv_num_heads": 2} | attributes, 3)


def rotated_with_a_sink(r, n):
    node = grouped(r, n, n, [n], do_rotary=1, softcap=2.0)
    return with_inputs(node, {7: r.floats(n, 16), 8: r.floats(n, 16), 11: r.floats(4)})


def padded_chunk(r, n):
    node = grouped(r, n // 2, n, [n, n // 3], local_window_size=n // 5)
    return with_inputs(node, {16: np.int32([n // 2, n // 4])})


def multi_head(r, n):
    inputs = [r.floats(2, n, 64) for _ in "qkv"] + [r.floats(192), np.int32([n, n // 3])]
    inputs += [None] + [r.floats(2, 2, 40, 32) for _ in "kv"]
    return Node(MHA, 1, inputs, {"num_heads": 2, "unidirectional": 1}, 3)


def projected(r, n):
    mask = r.rng.integers(0, 2, (2, n), np.int32)
    inputs = [r.floats(2, n, 8), r.floats(8, 192), r.floats(192), mask]
    return Node(ATTENTION, 1, inputs, {"num_heads": 2})


def standard(r, n):
    inputs = [r.floats(2, heads, n, 32) for heads in (4, 2, 2)]
    inputs.append(np.broadcast_to(r.floats(n) > -0.9, (n, n)))
    return Node("Attention", 23, inputs, {"is_causal": 1, "softcap": 2.0})


NODES = {
    "prompts": lambda r, n: grouped(r, n, n, [n, n // 3], local_window_size=n // 4),
    "tokens": lambda r, n: grouped(r, 1, n, [n // 3, n, 1]),
    "chunk": lambda r, n: grouped(r, n // 2, n, [n]),
    "bidirectional": lambda r, n: grouped(r, n, n, [n // 2, n], causal=0),
} | {f.__name__: f for f in (rotated_with_a_sink, padded_chunk, multi_head, projected, standard)}


@pytest.mark.parametrize("name", NODES)
def test_results(subjit, name):
    node = NODES[name](Random(0), 301)
    case = Case(node, reference(node))
    if node.op == GQA:
        case.cache_lengths = node.inputs[5] + 1
        case.query_lengths = node.inputs[16] if name == "padded_chunk" else case.cache_lengths
    outputs = subjit(*node.model("dynamic")).outputs
    assert_close(case.specified(outputs), case.specified(case.expected), 1e-4, 2e-5)


@pytest.mark.parametrize("arch", ["x86-64-v3", "sm_90", "gfx942"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", NODES)
def test_memory_is_linear_in_the_length(name, dtype, arch, clean_environment):
    def scratch(length):
        node = NODES[name](Random(0), length)
        floats = enumerate(node.inputs)
        cast = {i: x.astype(dtype) for i, x in floats if x is not None and x.dtype == np.float32}
        model, inputs = with_inputs(node, cast).model("dynamic")
        device = {"x": "cpu", "s": "cuda", "g": "hip"}[arch[0]]
        session = library.Session(model.SerializeToString(), device=device, arch=arch)
        names = [value.name for value in session.inputs]
        text = session.explain(dict(zip(names, inputs, strict=True)))
        return int(re.search(r"(\d+) bytes of scratch", text)[1])

    # Only for long rows does a GPU keep the range of keys that each sees.
    for length in (200 if arch == "x86-64-v3" else 2000, 4000):
        assert scratch(10 * length) <= 12 * scratch(length)
