"""com.microsoft's attention ops, against ONNX Runtime and with bad inputs.

SUBJIT_TEST_SEEDS sets how many nodes of each there are.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import RefusedError, assert_close
from microsoft_cases import (
    ATTENTION,
    CASES,
    GQA,
    MHA,
    ROTARY,
    Case,
    reference,
    rows_before,
    with_inputs,
)
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from random_nodes import FORMS, Node, Random

SEEDS = int(os.environ.get("SUBJIT_TEST_SEEDS", "48"))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", CASES)
def test_node(subjit, name, seed):
    case = CASES[name](Random(seed))
    print(case.node)
    result = subjit(*case.node.model(FORMS[seed % len(FORMS)]))
    assert_close(case.specified(result.outputs), case.specified(case.expected), 1e-4, 2e-5)
    assert (result.stats["launch_ops"], result.stats["host_ops"]) == (1, 0)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
@pytest.mark.parametrize("name", CASES)
def test_16_bit_floats(subjit, name, seed):
    """The inputs are exact in 16 bits. Four roundings of the largest element are allowed."""

    class Coarse(Random):
        def floats(self, *shape, **limits):
            return np.round(super().floats(*shape, **limits) * 8) / 8

    dtype, tolerance = ((np.float16, 2**-9), (ml_dtypes.bfloat16, 2**-6))[seed % 2]
    case = CASES[name](Coarse(seed))
    print(case.node)
    floats = enumerate(case.node.inputs)
    narrow = {i: x.astype(dtype) for i, x in floats if x is not None and x.dtype == np.float32}
    outputs = subjit(*with_inputs(case.node, narrow).model(FORMS[seed % len(FORMS)])).outputs
    for got, want in zip(case.specified(outputs), case.specified(case.expected), strict=True):
        assert got.dtype == dtype
        want = np.where(want == np.finfo(np.float32).min, -np.inf, want)
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=largest * tolerance)


def test_the_table_has_the_attributes_of_the_schemas():
    source = (Path(__file__).parents[2] / "compiler/ops/onnx/attribute_names.cc").read_text()
    rows = re.findall(r'"(com\.microsoft\.\w+)",\s+\{1, 1\},((?:\s+"[^"]*")+)', source)
    table = {op: set(re.findall(r"\w+", names)) for op, names in rows}
    schemas = {f"{s.domain}.{s.name}": set(s.attributes) for s in get_all_operator_schema()}
    manual = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    compiled = set(re.findall(r"\n\| (com\.microsoft\.\w+) \|", manual)) & schemas.keys()
    assert {ATTENTION, GQA, MHA, ROTARY} < compiled
    for op in compiled:
        assert table.get(op, set()) == schemas[op]


def f(*shape):
    return Random(shape).floats(*shape)


def i32(*numbers):
    return np.int32(numbers)


CACHE = f(2, 1, 6, 16)
DECODE = Node(
    GQA,
    1,
    [f(2, 1, 32), f(2, 1, 16), -f(2, 1, 16), CACHE, -CACHE, i32(3, 1), i32(4)],
    {"num_heads": 2, "kv_num_heads": 1},
    3,
)
PROMPT = with_inputs(
    DECODE, {0: f(2, 4, 32), 1: f(2, 4, 16), 2: f(2, 4, 16), 3: None, 4: None, 5: i32(3, 1)}
)
CHUNK = with_inputs(PROMPT, {3: CACHE, 4: CACHE, 5: i32(4, 4), 6: i32(5)})
CROSS = Node(MHA, 1, [f(2, 3, 4), f(2, 5, 4), f(2, 5, 6)], {"num_heads": 2})
SELF = Node(ATTENTION, 1, [f(2, 3, 5), f(5, 12), f(12)], {"num_heads": 2})
TURN = Node(ROTARY, 1, [f(2, 3, 8), np.int64([0]), f(5, 2), f(5, 2)])
ROTATES = {"do_rotary": 1}

# A valid node, the inputs and attributes that change, and the message.
BAD = [
    (DECODE, {}, {"kv_num_heads": 3}, "no multiple of kv_num_heads"),
    (DECODE, {}, {"num_heads": 3}, "query has extent 32"),
    (DECODE, {2: None}, {}, "key and value come together"),
    (DECODE, {1: None, 2: None}, {"num_heads": 3}, "query, with no key, has extent 32"),
    (DECODE, {1: f(2, 1, 8)}, {}, r"key has shape \[2,1,8\]; expected \[2,1,16\]"),
    (DECODE, {1: f(2, 2, 16), 2: f(2, 2, 16)}, {}, "key has 2 tokens and query has 1"),
    (DECODE, {4: None}, {}, "past_key and past_value come together"),
    (DECODE, {4: f(2, 1, 5, 16)}, {}, "past_value has shape"),
    (DECODE, {3: CACHE.astype(np.float16)}, {}, "past_key is float16; expected float32"),
    (DECODE, {5: None}, {}, "seqlens_k is missing"),
    (DECODE, {5: i32(3)}, {}, r"seqlens_k has shape \[1\]; expected \[2\]"),
    (DECODE, {5: f(2)}, {}, "seqlens_k is float32"),
    (DECODE, {6: i32(4, 4)}, {}, "total_sequence_length must be one integer"),
    (DECODE, {6: i32(0)}, {}, "total_sequence_length is 0"),
    (DECODE, {6: i32(2**31 - 1)}, {}, "total_sequence_length is 2147483647"),
    (DECODE, {5: i32(3, -1)}, {}, "out of range"),
    (DECODE, {5: i32(4, 1)}, {}, "out of range"),
    (DECODE, {5: i32(2**31 - 1, 1)}, {}, "out of range"),
    (PROMPT, {5: i32(3, 4)}, {}, "out of range"),
    (PROMPT, {5: i32(-1, 3)}, {}, "out of range"),
    (PROMPT, {16: i32(4, 2)}, {}, "query_seqlens needs past_key"),
    (CHUNK, {5: i32(4, 2)}, {}, "out of range"),
    (CHUNK, {16: i32(4, 5)}, {}, "out of range"),
    (CHUNK, {16: i32(4, 1)}, {}, "out of range"),
    (DECODE, {}, ROTATES, "cos_cache is missing"),
    (DECODE, {7: f(6, 9), 8: f(6, 9)}, ROTATES, "a head of 16 elements"),
    (DECODE, {7: f(6, 8), 8: f(6, 4)}, ROTATES, "sin_cache has shape"),
    (DECODE, {7: f(3, 8), 8: f(3, 8)}, ROTATES, "out of range"),
    (DECODE, {7: f(6, 8), 8: f(6, 8), 9: np.int64([[0]])}, ROTATES, "position_ids has shape"),
    (DECODE, {10: f(1, 1, 1, 6)}, {}, r"attention_bias has shape .*; expected \[1,1,1,4\]"),
    (DECODE, {11: f(3)}, {}, "head_sink has shape"),
    (DECODE, {14: f(16)}, {}, "q_norm_weight and k_norm_weight come together"),
    (DECODE, {}, {"causal": 0, "local_window_size": 2}, "local_window_size must be -1"),
    (replace(DECODE, outputs=4), {}, {}, "qk_output is 0"),
    (DECODE, {}, {"sliding_window_cache": 1}, "sliding_window_cache is not supported"),
    (DECODE, {}, {"v_quant_type": "PER_TENSOR"}, "v_quant_type asks for, is not supported"),
    (DECODE, {12: f(1)}, {}, "k_scale is not supported"),
    (DECODE, {}, {"is_causal": 1}, 'no attribute "is_causal"'),
    (CROSS, {}, {"num_heads": 0}, "num_heads is 0"),
    (CROSS, {1: None}, {}, "key is missing"),
    (CROSS, {2: None}, {}, "key, with no value, has shape"),
    (CROSS, {1: None, 2: None}, {}, "query, with no key, has shape"),
    (CROSS, {2: f(2, 4, 6)}, {}, "value, split into heads, has shape"),
    (CROSS, {3: f(12)}, {}, r"bias has shape \[12\]; expected \[14\]"),
    (CROSS, {4: i32(1, 2, 3)}, {}, r"key_padding_mask has shape \[3\]"),
    (CROSS, {4: np.ones((2, 3), np.int32)}, {}, r"key_padding_mask .* expected \[2,5\]"),
    (CROSS, {4: f(2, 5)}, {}, "key_padding_mask is float32"),
    (CROSS, {6: f(2, 2, 1, 2), 7: f(2, 2, 2, 3)}, {}, "past_value has shape"),
    (CROSS, {6: f(2, 2, 6, 2), 7: f(2, 2, 6, 3), 8: i32(2)}, {}, "has room for 6"),
    (CROSS, {6: f(2, 2, 6, 2), 7: f(2, 2, 6, 3), 8: i32(-1)}, {}, "past_sequence_length is -1"),
    (CROSS, {9: np.zeros((2, 1, 6), np.int32)}, {}, "cache_indirection is not supported"),
    (SELF, {1: f(4, 12)}, {}, "weights has shape"),
    (SELF, {1: f(5, 13), 2: None}, {}, "13 columns of weights do not split"),
    (SELF, {}, {"qkv_hidden_sizes": [2, 4, 6]}, "first two are equal"),
    (SELF, {3: np.ones((2, 1, 2, 2), np.int32)}, {}, r"mask_index .* expected \[2,1,3,3\]"),
    (SELF, {4: f(2, 2, 1, 2)}, {}, "past has shape"),
    (SELF, {4: f(2, 2, 2, 4, 2)}, {"past_present_share_buffer": 1}, "needs past_sequence_length"),
    (SELF, {}, ROTATES, "do_rotary is not supported"),
    (TURN, {1: np.int64([3])}, {}, "out of range"),
    (TURN, {1: np.int64([[0, 1, -1], [0, 1, 2]])}, {}, "out of range"),
    (TURN, {1: np.int64([[0, 1, 2]])}, {}, "position_ids has shape"),
    (TURN, {}, {"num_heads": 1}, r"cos_cache has shape \[5,2\]; expected \[5,4\]"),
    (TURN, {}, {"rotary_embedding_dim": 4}, '"num_heads" is missing'),
    (TURN, {}, {"num_heads": 2, "rotary_embedding_dim": 3}, "must be even"),
]


@pytest.mark.parametrize(("node", "inputs", "attributes", "message"), BAD)
def test_bad_input_is_refused(subjit, node, inputs, attributes, message):
    node = replace(node, attributes=node.attributes | attributes)
    with pytest.raises(RefusedError, match=message) as refusal:
        subjit(*(with_inputs(node, inputs) if inputs else node).model("dynamic"))
    assert node.op.rpartition(".")[2] in str(refusal.value)


@pytest.mark.parametrize("lengths", [[4], [4, 2]])
def test_rows_after_a_sequence_are_never_read(subjit, lengths):
    batch, lengths = len(lengths), np.int32(lengths)
    node = with_inputs(DECODE, {i: DECODE.inputs[i][:batch] for i in range(5)} | {5: lengths - 1})
    case = Case(node, reference(node), lengths, lengths)
    in_use = rows_before(lengths - 1, CACHE)
    node = with_inputs(node, {i: np.where(in_use, node.inputs[i], np.nan) for i in (3, 4)})
    outputs = subjit(*node.model("dynamic")).outputs
    assert_close(case.specified(outputs), case.specified(case.expected), 1e-4, 2e-5)


def test_a_batch_of_chunks_gives_what_each_does_alone(subjit):
    node = with_inputs(CHUNK, {5: i32(5, 4), 6: i32(6)})
    y = subjit(*node.model("dynamic")).outputs[0]
    for b, total in enumerate((6, 5)):
        alone = {i: node.inputs[i][b : b + 1] for i in range(6)} | {6: i32(total)}
        assert_close([y[b : b + 1]], reference(with_inputs(node, alone))[:1], 1e-4, 2e-5)


def test_a_mask_of_one_element_fits_any_batch(subjit):
    node = with_inputs(SELF, {0: f(2, 1, 5), 3: np.zeros((1, 1), np.int32)})
    assert_close(subjit(*node.model("dynamic")).outputs, reference(node), 1e-4, 2e-5)
