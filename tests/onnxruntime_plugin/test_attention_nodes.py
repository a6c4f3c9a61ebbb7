"""com.microsoft's attention ops become fused nodes, unless they ask for what subjit lacks."""

import numpy as np
import onnxruntime
import pytest
from ort_models import assert_matches, model, normal, run
from subjit.onnxruntime import create_session


def decoder(attributes=""):
    return model(
        f"""g (float[1,s,64] x, float[1,1,c,16] keys, float[1,1,c,16] values, int32[1] last,
               int32 total) => (float[1,s,32] y, float[1,1,d,16] k, float[1,1,d,16] v) {{
          y, k, v = com.microsoft.GroupQueryAttention<{attributes} num_heads=2, kv_num_heads=1,
            do_rotary=1>(x, , , keys, values, last, total, cos, sin) }}""",
        cos=np.cos(normal(200, 8)),
        sin=np.sin(normal(200, 8)),
    )


def step(added, total, rows):
    caches = normal(2, 1, 1, rows, 16)
    caches[..., total - added :, :] = 0
    return {
        "x": normal(1, added, 64),
        "keys": caches[0],
        "values": caches[1],
        "last": np.int32([total - 1]),
        "total": np.array(total, np.int32),
    }


def test_an_encoder_is_one_fused_node():
    source = model(
        """g (float[b,s,32] x, int32[b] lengths, int64[1] first) => (float[b,s,32] y) {
          a = com.microsoft.Attention<num_heads=2>(x, w, bias, lengths)
          r = com.microsoft.RotaryEmbedding(a, first, cos, sin)
          y = com.microsoft.MultiHeadAttention<num_heads=2>(r, r, x, bias, lengths) }""",
        w=normal(32, 96) / 8,
        bias=normal(96),
        cos=np.cos(normal(20, 8)),
        sin=np.sin(normal(20, 8)),
    )
    for length in (5, 12):
        feeds = {"lengths": np.int32([length, 2]), "first": np.int64([3])}
        assert run(source, feeds | {"x": normal(2, length, 32)}) == ["Launch"]


def test_a_decoder_takes_any_lengths():
    assert run(decoder(), step(5, 5, 0)) == ["Launch"]
    session = create_session(decoder())
    for lengths in [(5, 5, 9), (1, 6, 5), (1, 7, 6), (1, 7, 9), (3, 9, 9), (1, 150, 149)]:
        assert_matches(session, decoder(), step(*lengths))


def test_one_buffer_may_be_the_past_and_the_present():
    feeds = step(1, 7, 9)
    expected = onnxruntime.InferenceSession(decoder()).run(None, feeds)
    session = create_session(decoder())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("k", values["keys"])
    binding.bind_ortvalue_output("v", values["values"])
    session.run_with_iobinding(binding)
    got = [binding.copy_outputs_to_cpu()[0], feeds["keys"], feeds["values"]]
    for x, want in zip(got, expected, strict=True):
        np.testing.assert_allclose(x, want, rtol=1e-4, atol=1e-4)


def test_an_unsupported_option_stays_with_onnx_runtime():
    source = decoder("sliding_window_cache=1, local_window_size=4,")
    assert run(source, step(1, 9, 4)) == ["GroupQueryAttention"]


def test_a_bad_length_fails_the_run():
    with pytest.raises(Exception, match=r"GroupQueryAttention.*out of range"):
        create_session(decoder()).run(None, step(1, 7, 9) | {"last": np.int32([9])})
