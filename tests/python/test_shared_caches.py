"""Decoding with com.microsoft's attention ops, whose lengths are inputs."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import subjit

CAPACITY = 40
CACHES = "float[b,2,c,16] keys, float[b,2,c,16] values"
RESULTS = "(float[b,s,h] y, float[b,2,d,16] next_keys, float[b,2,d,16] next_values)"
PAIRS = {"keys": "next_keys", "values": "next_values"}


def parse(inputs, node, before=""):
    opsets = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    body = f"{{ {before} y, next_keys, next_values = com.microsoft.{node} }}"
    text = f"{opsets} g (float[b,s,32] k, float[b,s,32] v, {inputs}, {CACHES}) => {RESULTS} {body}"
    return onnx.parser.parse_model(text).SerializeToString()


NODE = "GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, k, v, keys, values, last, total)"
GROUPED = parse("float[b,s,64] q, int32[b] last, int32 total", NODE)
FROM_MASK = parse(
    "float[b,s,64] q, int64[b,t] mask",
    NODE,
    """one = Constant<value_ints=[1]>()  sums = ReduceSum(mask, one)  ends = Sub(sums, one)
       last = Cast<to=6>(ends)  width = Shape<start=1>(mask)  total = Cast<to=6>(width)""",
)
MULTI_HEAD = parse(
    "float[b,s,32] q, int32[1] past",
    "MultiHeadAttention<num_heads=2>(q, k, v, , , , keys, values, past)",
)


def step(source, lengths):
    """The inputs of the step after which the sequences have these lengths."""
    rng = np.random.default_rng(lengths)
    widths = {"q": 32 if source is MULTI_HEAD else 64, "k": 32, "v": 32}
    feeds = {name: rng.random((len(lengths), 1, n), np.float32) for name, n in widths.items()}
    if source is MULTI_HEAD:
        return feeds | {"past": np.int32(lengths[:1]) - 1}
    if source is FROM_MASK:
        return feeds | {"mask": np.int64(np.arange(max(lengths)) < np.c_[lengths])}
    return feeds | {"last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


def caches(batch, rows):
    rng = np.random.default_rng(0)
    return {name: rng.random((batch, 2, rows, 16), np.float32) for name in PAIRS}


@pytest.mark.parametrize("device", ["cpu", "hip"])
@pytest.mark.parametrize(
    ("source", "first", "rows"),
    [
        (GROUPED, [17], CAPACITY),
        (GROUPED, [17, 3], CAPACITY),
        (GROUPED, [3, 17], 16),
        (FROM_MASK, [17, 3], CAPACITY),
        (MULTI_HEAD, [17, 17], CAPACITY),
    ],
    ids=["shared", "ragged", "growing", "from_mask", "multi_head"],
)
def test_a_new_length_plans_no_program(source, first, rows, device):
    stock = onnxruntime.InferenceSession(source)
    past = caches(len(first), rows)
    session = subjit.Session(source, device=device)
    assert session.stats()["launch_ops"] == 1
    state = subjit.State(session, PAIRS, past)
    counts = []
    for later in range(1, 12):
        feeds = step(source, [length + later - 1 for length in first])
        y, past["keys"], past["values"] = stock.run(None, feeds | past)
        np.testing.assert_allclose(state.run(feeds)["y"], y, rtol=1e-4, atol=1e-5)
        counts.append(
            [subjit.counters()[name] for name in ("kernels_compiled", "programs_planned")]
        )
    assert counts[-1] == counts[2]


@pytest.mark.parametrize("source", [GROUPED, MULTI_HEAD], ids=["grouped", "multi_head"])
def test_a_donated_cache_gets_one_new_row(source):
    past, feeds = caches(2, CAPACITY), step(source, [5, 5])
    outputs = subjit.Session(source).run(feeds | past, donate=list(PAIRS))
    for (name, expected), new in zip(caches(2, CAPACITY).items(), "kv", strict=True):
        expected[:, :, 4] = feeds[new].reshape(2, 2, 16)
        assert outputs[PAIRS[name]] is past[name]
        np.testing.assert_array_equal(past[name], expected)


@pytest.mark.parametrize("last", [-1, 5, CAPACITY])
def test_an_impossible_length_leaves_its_cache_alone(last):
    past = caches(2, CAPACITY)
    feeds = step(GROUPED, [5, 5]) | {"last": np.int32([4, last])}
    with pytest.raises(subjit.Error, match=r"GroupQueryAttention.*out of range"):
        subjit.Session(GROUPED).run(feeds | past, donate=list(PAIRS))
    for name, original in caches(2, CAPACITY).items():
        np.testing.assert_array_equal(past[name][1], original[1])
