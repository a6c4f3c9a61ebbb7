"""Sequences and optional values inside a model."""

import numpy as np
import pytest
from command import RefusedError, assert_close, parse, run_onnxruntime

X = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("seed", range(12))
def test_random_edits(subjit, seed):
    """Launches read the views that a split gives, and must not write over them."""
    rng = np.random.default_rng(seed)
    axis, size = rng.integers(-2, 2), rng.integers(1, 4)
    length = -(-X.shape[axis] // size)
    lines = [f"n = Constant<value_int={size}>()", "a = Abs(x)"]
    lines += [f"s0 = SplitToSequence<axis={axis}>(a, n)"]
    for i in range(6):
        erases = length > 1 and rng.random() < 0.3
        source, target = rng.integers(-length, length, 2)
        lines += [
            f"p{i} = Constant<value_int={source}>()",
            f"q{i} = Constant<value_int={target}>()",
        ]
        if erases:
            lines += [f"s{i + 1} = SequenceErase(s{i}, p{i})"]
        else:
            lines += [f"e{i} = SequenceAt(s{i}, p{i})", f"f{i} = Neg(e{i})"]
            lines += [f"s{i + 1} = SequenceInsert(s{i}, f{i}, q{i})"]
        length += -1 if erases else 1
    lines += [f"y = ConcatFromSequence<axis={axis}>(s6)"]
    model = parse(f"(float[4,6] x) => (float[a,b] y) {{ {' '.join(lines)} }}")
    assert_close(subjit(model, [X]).outputs, run_onnxruntime(model, [X]), 0, 0)


LOOP = """(float[4,6] x, int64 n) => (float[a,b,c] y) {
  none = SequenceEmpty()
  yes = Constant<value = bool {1}>()
  last, all = Loop(n, yes, x, none) <body = b (int64 i, bool c, float[4,6] h, seq(float[4,6]) s)
      => (bool more, float[4,6] next, seq(float[4,6]) longer) {
    more = Identity(c)
    next = Add(h, x)
    inserted = SequenceInsert(s, next)
    longer = Identity(inserted)
  }>
  y = ConcatFromSequence<axis=1, new_axis=1>(all) }"""


@pytest.mark.parametrize("flags", [(), ("--deny-ops", "Add")])
def test_a_loop_keeps_each_state_that_it_appends(subjit, flags):
    got = subjit(parse(LOOP), [X, np.int64(50)], *flags).outputs
    assert_close(got, [np.stack([X * (i + 2) for i in range(50)], 1)], 0, 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = SequenceAt(s, two)", "position 2 is out of range for a sequence of 2"),
        ("y = SequenceAt(s, x)", "must be an integer"),
        ("y = SequenceAt(x, two)", "input 0 must be a sequence, but is a tensor"),
        ("y = Neg(s)", '"s" must be a tensor, but is a sequence'),
        ("y = NonZero(s)", "input 0 must be a tensor, but is a sequence"),
        ("y = Identity(s)", "must be a tensor, but is a sequence"),
        ("t = SequenceInsert(s, two) y = SequenceLength(t)", "float32 cannot take int64"),
        ("t = SequenceInsert(s, s) y = SequenceLength(t)", "input 1 must be a tensor"),
        ("e = SequenceEmpty() t = SequenceErase(e) y = SequenceLength(t)", "out of range"),
        ("e = SequenceEmpty() y = ConcatFromSequence<axis=0>(e)", "its sequence is empty"),
        ("y = ConcatFromSequence<axis=2>(s)", "axis 2 is out of range"),
        (
            "r = Transpose(x) t = SequenceInsert(s, r) y = ConcatFromSequence<axis=0>(t)",
            "cannot be joined along axis 0",
        ),
        (
            "n = Constant<value_ints=[1, 2]>() t = SplitToSequence(x, n) y = SequenceLength(t)",
            "add up to 4",
        ),
        (
            "n = Constant<value_ints=[100000000000, 0]>() z = ConstantOfShape(n) "
            "t = SplitToSequence(z) y = SequenceLength(t)",
            "a sequence may have 1048576 tensors",
        ),
        ("o = Optional() y = OptionalGetElement(o)", "its optional has no value"),
    ],
)
def test_misuse_is_refused(subjit, body, message):
    start = "two = Constant<value_int=2>() s = SequenceConstruct(x, x)"
    with pytest.raises(RefusedError, match=message):
        subjit(parse(f"(float[4,6] x) => (float y) {{ {start} {body} }}"), [X])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(seq(float[2]) s) => (int64 y) { y = SequenceLength(s) }", '"s".* must be a sequence'),
        ("(float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }", '"y" is a sequence'),
    ],
)
def test_the_command_has_no_files_for_sequences(subjit, text, message):
    with pytest.raises(RefusedError, match=message):
        subjit(parse(text), [np.float32([1, 2])])
