"""Sequences and optional values as a model's inputs and outputs."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import subjit
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
X = np.arange(6, dtype=np.float32)
APPEND = """(seq(float[n]) s, float[m] x) => (seq(float[k]) t, float[m] y) {
  y = Neg(x)
  t = SequenceInsert(s, x) }"""


def has_containers(folder):
    graph = onnx.load(folder / "model.onnx").graph
    return any(not end.type.HasField("tensor_type") for end in [*graph.input, *graph.output])


CASES = [case for case in sorted((DATA / "node").iterdir()) if has_containers(case)]
CASES += sorted((DATA / "simple").glob("test_sequence_model*"))


def read_values(folder, kind, ends):
    """Arrays, lists of them, or None."""
    values = {}
    for i, path in enumerate(sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))):
        if ends[i].type.HasField("tensor_type"):
            value = numpy_helper.to_array(onnx.load_tensor(path))
        elif ends[i].type.HasField("sequence_type"):
            value = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        else:
            value = numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
        values[ends[i].name] = value
    return values


def assert_same(got, want):
    if isinstance(want, list):
        assert isinstance(got, list)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif want is None:
        assert got is None
    else:
        np.testing.assert_allclose(np.asarray(got), want, 1e-6, strict=True)


@pytest.mark.filterwarnings("ignore:.*was not warmed")
@pytest.mark.parametrize("device", ["cpu", "hip"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_onnx_case(folder, device):
    graph = onnx.load(folder / "model.onnx").graph
    session = subjit.Session(folder / "model.onnx", device=device)
    inputs = read_values(folder, "input", graph.input)
    session.warm(inputs)
    outputs = session.run(inputs)
    assert_same(list(outputs.values()), list(read_values(folder, "output", graph.output).values()))


def test_an_output_can_be_the_next_input(model):
    session = subjit.Session(model(APPEND), device="hip")
    kept = []
    for i in range(1, 4):
        kept = session.run({"s": kept, "x": X[:i]}, queued=True)["t"]
    assert_same(kept, [X[:1], X[:2], X[:3]])
    assert [value.dtype for value in session.inputs] == ["object", "float32"]


def test_elements_are_copied_before_their_memory_is_written(model):
    x, first = X.copy(), X[::2].copy()
    got = subjit.Session(model(APPEND)).run({"s": (first,), "x": x}, out={"y": x})
    first[:] = 0
    assert_same([got["t"], x], [[X[::2], X], -X])


def test_an_element_may_be_a_destination(model):
    text = """(seq(float[6]) s, float[6] x) => (seq(float[6]) t, float[6] y) {
      y = Neg(x)
      t = SequenceInsert(s, y) }"""
    first = X.copy()
    got = subjit.Session(model(text)).run({"s": [first], "x": X + 1}, out={"y": first})
    assert_same([got["t"], first], [[X, -X - 1], -X - 1])


def test_an_element_may_be_donated_too(model):
    text = """(seq(float[6]) s, float[6] x) => (seq(float[6]) t) {
      y = Neg(x)
      t = SequenceInsert(s, y) }"""
    x = X.copy()
    got = subjit.Session(model(text)).run({"s": [x], "x": x}, donate=["x"])
    assert_same(got["t"], [X, -X])


def test_an_optional_may_have_no_value(model):
    session = subjit.Session(
        model("(optional(float[6]) x) => (optional(float[6]) y) { y = Identity(x) }")
    )
    assert_same([session.run({"x": x})["y"] for x in (None, X)], [None, X])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (X, {}, "must be a sequence, but is a tensor"),
        (None, {}, "must be a sequence, but is an optional with no value"),
        ([X, X.astype(int)], {}, "has dtype int64"),
        ([X, [X]], {}, "element 1.* is a list"),
        ([X], {"donate": ["s"]}, "it is a sequence or an optional"),
        ([X], {"out": {"t": X.copy()}}, "only subjit can allocate it"),
    ],
)
def test_misuse_is_refused(model, given, options, message):
    with pytest.raises((subjit.Error, TypeError), match=message):
        subjit.Session(model(APPEND)).run({"s": given, "x": X}, **options)


@pytest.mark.parametrize("pairs", [{"s": "t"}, {"x": "y"}])
def test_a_state_is_for_tensors(model, pairs):
    with pytest.raises(subjit.Error, match='"s" is a sequence or an optional'):
        subjit.State(subjit.Session(model(APPEND)), pairs)
