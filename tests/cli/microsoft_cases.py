"""Seeded nodes of com.microsoft's attention ops, and what ONNX Runtime gives for them.

Its CPU kernels lack some forms, such as packed inputs. It then runs a node that means the same.
"""

from dataclasses import dataclass, replace

import numpy as np
from command import run_onnxruntime
from onnx import TensorProto
from random_nodes import Node

GQA = "com.microsoft.GroupQueryAttention"
MHA = "com.microsoft.MultiHeadAttention"
ATTENTION = "com.microsoft.Attention"
ROTARY = "com.microsoft.RotaryEmbedding"


@dataclass
class Case:
    node: Node
    expected: list
    # GroupQueryAttention leaves each sequence's later rows unspecified.
    cache_lengths: np.ndarray | None = None
    query_lengths: np.ndarray | None = None

    def specified(self, outputs):
        if self.cache_lengths is None:
            return outputs
        lengths = (self.query_lengths, self.cache_lengths, self.cache_lengths, self.query_lengths)
        return [
            np.where(rows_before(counts, x), x, x.dtype.type(0))
            for x, counts in zip(outputs, lengths, strict=False)
        ]


def rows_before(counts, x):
    return np.arange(x.shape[-2])[:, None] < counts.reshape(-1, *[1] * (x.ndim - 1))


def reference(node):
    model, inputs = node.model("dynamic")
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    return run_onnxruntime(model, inputs)


def with_inputs(node, changes):
    inputs = node.inputs + [None] * (max(changes) + 1 - len(node.inputs))
    return replace(node, inputs=[changes.get(i, x) for i, x in enumerate(inputs)])


def sometimes(r, value):
    return r.pick(value, None, None)


def split(x, heads):
    return x.reshape(*x.shape[:2], heads, -1)


def attention_bias(r, batch, heads, queries, keys):
    return sometimes(r, r.floats(r.pick(1, batch), r.pick(1, heads), queries, keys))


def padding_masks(r, batch, queries, keys):
    lengths = r.ints(0, keys, batch)
    sums = [*range(0, batch * queries + 1, queries), *np.cumsum([0, *lengths])]
    return [
        None,
        np.int32(lengths),
        np.int32(lengths + sums),
        r.rng.integers(-1, 3, (batch, keys), np.int32),
        r.rng.integers(0, 2, (batch, queries, keys), np.int32),
    ]


def encoder_attributes(r, heads, mask):
    """At the default of -10000, a query that sees only padding keeps few digits of its scores."""
    sees_a_key = mask is None or (mask.ndim > 1 and mask[..., 0].min() > 0 and mask.ndim < 4)
    return {
        "num_heads": heads,
        "unidirectional": r.int(0, 1),
        "scale": r.pick(None, 0.0, 0.7),
        "mask_filter_value": r.pick(None if sees_a_key else -20.0, -1.5),
    }


def attention(r):
    batch, heads, queries, width, size = r.ints(1, 3, 2) + r.ints(1, 7, 3)
    past = r.pick(None, None, 0, 1, 4)
    value_size = size if past is not None else r.pick(size, 3)
    sizes = [heads * size, heads * size, heads * value_size]
    keys = queries + (past or 0)
    mask = r.pick(
        *padding_masks(r, batch, queries, keys),
        np.int32(r.ints(0, keys, batch) + r.ints(0, 2, batch)),
        np.zeros((r.pick(1, batch), 1), np.int32),
    )
    inputs = [
        r.floats(batch, queries, width),
        r.floats(width, sum(sizes)),
        r.maybe(r.floats(sum(sizes))),
        mask,
        None if past is None else r.floats(2, batch, heads, past, size),
        attention_bias(r, batch, heads, queries, keys) if past is None else None,
    ]
    attributes = encoder_attributes(r, heads, mask)
    attributes["qkv_hidden_sizes"] = r.maybe(sizes) if value_size == size else sizes
    has_present = past is not None or (value_size == size and r.int(0, 1))
    node = Node(ATTENTION, 1, inputs, attributes, 1 + has_present)
    expected = reference(node)

    if mask is not None and mask.ndim == 3 and r.int(0, 1):
        square = r.rng.integers(0, 2, (batch, 1, keys + 2, keys + 2), np.int32)
        square[:, 0, keys - queries : keys, :keys] = mask
        node = with_inputs(node, {3: square})
    if past is not None and r.int(0, 1):
        room = r.floats(2, batch, heads, queries + r.int(0, 2), size)
        node = with_inputs(node, {4: np.concatenate([inputs[4], room], 3), 6: np.int32([past])})
        attributes["past_present_share_buffer"] = 1
        expected[1] = np.concatenate([expected[1], room[..., queries:, :]], 3)
    return Case(node, expected)


def multi_head_attention(r):
    batch, heads, queries, added, size, value_size = r.ints(1, 3, 2) + r.ints(1, 7, 4)
    form = r.pick("separate", "separate", "cached", "packed_kv", "packed_qkv")
    added = queries if form == "packed_qkv" else r.pick(queries, added)
    past = r.pick(None, None, 0, 1, 4)
    if form != "separate" or past is not None:
        value_size = size
    keys = added + (past or 0)
    q, k = r.floats(batch, queries, heads * size), r.floats(batch, added, heads * size)
    v = r.floats(batch, added, heads * value_size)
    if form == "cached":
        k, v = (split(x, heads).transpose(0, 2, 1, 3).copy() for x in (k, v))
    mask = r.pick(*padding_masks(r, batch, queries, keys))
    bias = r.maybe(r.floats(heads * (2 * size + value_size)))
    inputs = [q, k, v, bias, mask, attention_bias(r, batch, heads, queries, keys)]
    if past is not None:
        shares = form != "cached" and added == queries and r.int(0, 1)
        rows = keys + r.int(0, 2) if shares else past
        inputs += [r.floats(batch, heads, rows, size) for _ in "kv"]
        inputs += [np.int32([past])] if shares else []
    outputs = r.pick(3, 4) if past is not None else r.pick(1, 3, 4)
    node = Node(MHA, 1, inputs, encoder_attributes(r, heads, mask), outputs)
    expected = reference(node)

    def pack(*parts):
        return np.stack([split(x, heads) for x in parts], 3)

    if form == "packed_kv":
        node = with_inputs(node, {1: pack(k, v), 2: None})
    if form == "packed_qkv":
        node = with_inputs(node, {0: pack(q, k, v), 1: None, 2: None})
    return Case(node, expected)


def group_query_attention(r):
    batch, kv_heads, sharing = r.ints(1, 3, 3)
    heads, size = kv_heads * sharing, r.pick(16, 32)
    step = r.pick("prompt", "prompt", "token", "token", "chunk", "padded_chunk", "no_new_keys")
    queries = 1 if step == "token" else r.int(1, 6)
    if step in ("chunk", "no_new_keys") and queries > 1:
        batch = 1
    added = 0 if step == "no_new_keys" else queries
    tokens = np.int32(r.ints(0, queries, batch)) if step == "padded_chunk" else None
    if step == "prompt":
        total, lengths = added, np.int32([added, *r.ints(1, added, batch - 1)])
        rows = r.pick(None, 0, total, total + 3)
    else:
        before = np.int32(r.ints(1, 9, batch))
        total = int(before.max()) + queries
        lengths = before + (queries if tokens is None else tokens)
        rows = r.pick(total - added, total, total + 3)

    causal = step == "padded_chunk" or r.int(0, 3) > 0
    attributes = {
        "num_heads": heads,
        "kv_num_heads": kv_heads,
        "causal": r.maybe(1) if causal else 0,
        "scale": r.pick(None, 0.0, 0.7),
        "softcap": sometimes(r, 0.5),
        "local_window_size": r.pick(None, -1, 1, 3) if causal else None,
        "smooth_softmax": sometimes(r, 1),
        "qk_output": r.pick(None, None, None, 1, 2) if tokens is None else None,
    }
    q = r.floats(batch, queries, heads * size)
    k, v = (r.floats(batch, added, kv_heads * size) for _ in "kv")
    inputs = [q, k, v, None, None, lengths - 1, r.pick(np.int32(total), np.int32([total]))]
    node = Node(GQA, 1, inputs, attributes, 4 if attributes["qk_output"] else 3)
    extras = {
        10: attention_bias(r, batch, heads, queries, total),
        11: sometimes(r, r.floats(heads)),
        16: tokens,
    }
    if rows is not None:
        extras |= {i: r.floats(batch, kv_heads, rows, size) for i in (3, 4)}
    if r.int(0, 1):
        attributes |= {"do_rotary": 1, "rotary_interleaved": r.maybe(1)}
        angles = r.floats(total + 8, r.pick(8, size // 2), low=-3, high=3)
        ids = sometimes(r, r.rng.integers(0, 8, (batch, queries)))
        extras |= {7: np.cos(angles), 8: np.sin(angles), 9: ids}
    node = with_inputs(node, extras)

    if added > 0 and r.int(0, 3) == 0:
        weights = r.floats(2, size)
        normalized = {}
        for i, (x, count, epsilon) in enumerate([(q, heads, 0.25), (k, kv_heads, 0.5)]):
            root = np.sqrt(np.square(split(x, count)).mean(3, keepdims=True) + np.float32(epsilon))
            normalized[i] = (split(x, count) / root * weights[i]).reshape(x.shape)
        expected = reference(with_inputs(node, normalized))
        attributes |= {"qk_norm_epsilon": 0.25, "k_norm_epsilon": 0.5}
        node = with_inputs(node, {14: weights[0], 15: weights[1]})
    else:
        if added == queries and r.int(0, 2) == 0:
            node = with_inputs(node, {0: np.concatenate([q, k, v], 2), 1: None, 2: None})
        expected = reference(node)
    return Case(node, expected, lengths, lengths if tokens is None else tokens)


def rotary_embedding(r):
    batch, heads, length, pairs = r.ints(1, 3, 2) + r.ints(1, 6, 2)
    rest = r.pick(0, 0, 2, 6)
    size = 2 * pairs + rest
    width = 2 * pairs if rest else r.maybe(size)
    x = r.pick(r.floats(batch, heads, length, size), r.floats(batch, length, heads * size))
    first = r.int(0, 4)
    ids = r.pick(np.int64(first), np.int64([first]), r.rng.integers(0, 10, (batch, length)))
    attributes = {
        "interleaved": r.maybe(1),
        "num_heads": heads if width else r.maybe(heads),
        "rotary_embedding_dim": width,
        "scale": sometimes(r, 2.0),
        "is_packed_batching": sometimes(r, 1),
    }
    node = Node(ROTARY, 1, [x, ids, r.floats(10, pairs), r.floats(10, pairs)], attributes)
    return Case(node, reference(node))


CASES = {
    f.__name__: f
    for f in (attention, multi_head_attention, group_query_attention, rotary_embedding)
}
