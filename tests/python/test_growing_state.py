"""A decoder's past and present, kept in a state, grow in place."""

import subprocess

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import subjit
from test_device_arrays import hip, new_stream
from test_new_sizes import CLI, planned
from test_queued_runs import never_blocking

PAIRS = {"keys": "next_keys", "values": "next_values"}
ON_DEVICE = 3  # hipMemcpyDeviceToDevice


def parse(body, inputs=""):
    text = f"""<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
    g (float[b,s,16] x, float[b,2,p,8] keys, float[b,2,p,8] values {inputs})
      => (float[b,s,16] y, float[b,2,t,8] next_keys, float[b,2,t,8] next_values) {{
      negated = Neg(x)
      {body}
    }}"""
    return onnx.parser.parse_model(text).SerializeToString()


PLAIN_BODY = """
      split = Constant<value_ints=[0, 0, 2, 8]>()
      rows = Reshape(x, split)
      q = Transpose<perm=[0,2,1,3]>(rows)
      v = Neg(q)
      next_keys = Concat<axis=-2>(keys, q)
      next_values = Concat<axis=-2>(values, v)
      turned = Transpose<perm=[0,1,3,2]>(next_keys)
      scores = MatMul(q, turned)
      weights = Softmax(scores)
      heads = MatMul(weights, next_values)
      back = Transpose<perm=[0,2,1,3]>(heads)
      joined = Constant<value_ints=[0, 0, 16]>()
"""
PLAIN = parse(PLAIN_BODY + "y = Reshape(back, joined)")
FALLIBLE = parse(
    PLAIN_BODY + "all = Reshape(back, joined) y = Gather<axis=2>(all, order)", ", int64[16] order"
)
RESULTS = "y, next_keys, next_values"
DECODERS = {
    "plain": PLAIN,
    "onnx": parse(
        f"{RESULTS} = Attention<q_num_heads=2, kv_num_heads=2>(x, x, negated, , keys, values)"
    ),
    "microsoft": parse(
        f"{RESULTS} = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>"
        "(x, x, negated, , , , keys, values)"
    ),
}


def caches(batch, length):
    random = np.random.default_rng(length)
    return {name: random.random((batch, 2, length, 8), np.float32) for name in PAIRS}


def decode(session, source, past, counts, pairs=PAIRS):
    """Checks steps of so many tokens against ONNX Runtime, and yields after each."""
    stock = onnxruntime.InferenceSession(source)
    state = subjit.State(session, pairs, {name: past[name] for name in pairs})
    random = np.random.default_rng(0)
    for count in counts:
        feeds = {"x": random.random((len(past["keys"]), count, 16), np.float32)}
        feeds |= {name: past[name] for name in PAIRS if name not in pairs}
        y, past["keys"], past["values"] = stock.run(None, feeds | past)
        np.testing.assert_allclose(state.run(feeds)["y"], y, rtol=1e-4, atol=1e-5)
        yield
    for name in pairs:
        np.testing.assert_array_equal(state.get(name), past[name], strict=True)


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("batch", [1, 3])
def test_a_decoder_agrees_with_onnx_runtime(name, batch):
    session = subjit.Session(DECODERS[name])
    counts = [planned() for _ in decode(session, DECODERS[name], caches(batch, 0), [17] + [1] * 48)]
    assert counts[1] == counts[16]  # From 17 rows to 32, and then from 33 to 64.
    assert counts[17] == counts[48]


@pytest.mark.parametrize("name", DECODERS)
def test_rows_are_copied_only_when_the_memory_doubles(name):
    session = subjit.Session(DECODERS[name], device="hip")
    copied = [
        hip.subjit_emulator_bytes_copied(ON_DEVICE)
        for _ in decode(session, DECODERS[name], caches(2, 17), [1] * 16)
    ]
    assert np.diff(copied).tolist() == [0] * 13 + [2 * caches(2, 31)["keys"].nbytes, 0]


@pytest.mark.parametrize("device", ["cpu", "hip"])
@pytest.mark.parametrize("dtype", ["float16", "int8", "int64"])
def test_elements_of_any_size_grow_along_the_last_axis(model, dtype, device):
    source = model(f"""({dtype}[b,p] past, {dtype}[b,n] new)
      => ({dtype}[b,t] present, {dtype}[t,b] y) {{
        present = Concat<axis=1>(past, new)
        y = Transpose(present)
    }}""")
    whole = np.arange(3 * 40).reshape(3, 40).astype(dtype)
    session = subjit.Session(source, device=device)
    state = subjit.State(session, {"past": "present"}, {"past": whole[:, :7]})
    for end in range(10, 41, 3):
        y = state.run({"new": whole[:, end - 3 : end]})["y"]
        np.testing.assert_array_equal(y, whole[:, :end].T, strict=True)
    np.testing.assert_array_equal(state.get("past"), whole, strict=True)


@pytest.mark.parametrize("options", [{"bake_shapes": True}, {"device": "reference"}])
def test_other_modes_serve_it(options):
    list(decode(subjit.Session(PLAIN, **options), PLAIN, caches(2, 0), [2, 1, 1]))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """Warmed for one shape, and then compiled again from what it stores."""
    folder = tmp_path_factory.mktemp("bundle")
    model, first, second = (folder / name for name in ("model.onnx", "first", "second"))
    model.write_bytes(PLAIN)
    shapes = [flag for shape in ("b=1", "s=1", "p=20") for flag in ("--shape", shape)]
    for flags in ([model, *shapes, "--bundle", first], ["--from", first, "--bundle", second]):
        subprocess.run([CLI, "warm", *flags], check=True, capture_output=True)
    return {"bundle": second, "compile_mode": "never", "disk_cache": False}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch", [1, 2])
def test_a_warmed_bundle_serves_every_length(bundle, batch):
    list(decode(subjit.Session(PLAIN, **bundle), PLAIN, caches(batch, 0), [5, 1, 1, 1, 600, 1]))


def test_a_state_that_was_not_warmed_for_is_copied(bundle):
    session = subjit.Session(PLAIN, **bundle)
    with pytest.warns(RuntimeWarning, match="each step copies the state"):
        list(decode(session, PLAIN, caches(1, 3), [1, 1, 4], {"keys": "next_keys"}))


def test_a_state_may_hold_some_of_the_caches():
    list(decode(subjit.Session(PLAIN), PLAIN, caches(1, 3), [1, 1, 4], {"values": "next_values"}))


class Queued:
    """A state on the emulator, with inputs that are on the device already."""

    def __init__(self, length):
        self.session = subjit.Session(FALLIBLE, device="hip")
        self.state = subjit.State(self.session, PAIRS, caches(1, length))
        self.x = self.upload("x", "y", np.ones((1, 1, 16), np.float32))
        identity = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 21]> g (int64[n] a) => (int64[n] b) { b = Abs(a) }'
        )
        mover = subjit.Session(identity.SerializeToString(), device="hip")
        self.good, self.bad = (
            mover.run({"a": np.arange(16) + shift}, queued=True)["b"] for shift in (0, 1)
        )
        mover.wait()

    def upload(self, name, output, array):
        return subjit.State(self.session, {name: output}, {name: array}).get(name, on_device=True)

    def step(self, order, stream=None):
        self.state.run({"x": self.x, "order": order}, queued=True, stream=stream)

    def lengths(self):
        return [self.state.get(name).shape[2] for name in PAIRS]


def test_queued_steps_do_not_wait_even_to_double_the_memory():
    stream = new_stream()
    for _ in range(2):  # The second finds its programs ready, and its memory in the pools.
        decoder = Queued(17)
        for _ in range(20):
            decoder.step(decoder.good, stream)
        decoder.session.wait()
    for name, past in caches(1, 17).items():
        decoder.state.set(name, past)
    with never_blocking():
        for _ in range(20):
            decoder.step(decoder.good, stream)
    expected = np.concatenate([caches(1, 17)["keys"], np.ones((1, 2, 20, 8), np.float32)], 2)
    np.testing.assert_array_equal(decoder.state.get("keys"), expected)


def test_a_queued_step_that_fails_is_undone_with_those_behind_it():
    decoder = Queued(29)
    for order in (decoder.good, decoder.bad, decoder.good, decoder.bad, decoder.good):
        decoder.step(order)
    with pytest.raises(subjit.Error, match=r"Gather.*out of range"):
        decoder.session.wait()
    assert decoder.lengths() == [30, 30]
    decoder.step(decoder.good)
    expected = np.concatenate([caches(1, 29)["values"], -np.ones((1, 2, 2, 8), np.float32)], 2)
    np.testing.assert_array_equal(decoder.state.get("values"), expected)

    decoder.step(decoder.bad)
    with pytest.raises(subjit.Error, match="out of range"):
        decoder.session.wait()
    decoder.state.set("keys", caches(1, 2)["keys"])
    assert decoder.lengths() == [2, 31]
