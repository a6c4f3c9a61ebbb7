"""An attribute that the op does not have in the model's opset is refused by name."""

import re
from pathlib import Path

import numpy as np
import onnx.defs
import pytest
from command import RefusedError, assert_close, parse

ROOT = Path(__file__).parents[2]
NEWEST_OPSET = 27
X = np.float32([[1, 2], [3, 4]])
SIGNATURE = "(float[2,2] x) => (float[2,2] y)"


def first_opsets():
    """Of the ops that are compiled, or run on the host."""
    compiled = re.findall(r"\n\| (\w+) \| (\d+)", (ROOT / "docs/operators.md").read_text())
    hosted = re.findall(
        r'"(\w+)", Since\((\d+)', (ROOT / "runtime/session/host_ops.cc").read_text()
    )
    firsts = {op: int(opset) for op, opset in reversed(compiled + hosted)}
    # ONNX Runtime adds these to ONNX's domain.
    del firsts["SimplifiedLayerNormalization"]
    return firsts | {"LayerNormalization": 17}


def table():
    """(op, opset, attribute) for all that the table allows."""
    source = (ROOT / "compiler/ops/onnx/attribute_names.cc").read_text()
    rows = re.findall(r'\{"(\w+)",\s+(?:Since\(|\{)(\d+)(?:, (\d+))?.,((?:\s+"[^"]*")+)\}', source)
    return {
        (op, opset, name)
        for op, first, last, names in rows
        for opset in range(int(first), int(last or NEWEST_OPSET) + 1)
        for name in re.findall(r"\w+", names)
    }


def test_the_table_has_the_attributes_of_onnx_schemas():
    supported = {
        (op, opset)
        for op, first in first_opsets().items()
        for opset in range(first, NEWEST_OPSET + 1)
    }
    assert {("Relu", 6), ("Loop", 27)} <= supported
    expected = {
        (op, opset, name)
        for op, opset in supported
        for name in onnx.defs.get_schema(op, opset).attributes
    }
    # onnx 1.23 added these to opsets that were already out.
    windows = ("left_window_size", "right_window_size")
    expected |= {("Attention", opset, name) for opset in (25, 26, 27) for name in windows}
    assert {row for row in table() if row[:2] in supported} == expected


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Softmax<dim=0>(x)", 20, 'Softmax has no attribute "dim" in opset 20; it takes axis'),
        ("y = Relu<alpha=0.1>(x)", 20, '"alpha" in opset 20; it takes none'),
        ("y = Gemm<trans=1>(x, x)", 20, '"trans"'),
        ("y = Clip<max=1.0>(x)", 11, '"max".*changed in opset 11'),
        ("y = ArgMax<select_last_index=1>(x)", 11, '"select_last_index".*added in opset 12'),
        ("y = RandomNormalLike<stddev=2.0>(x)", 20, '"stddev"'),
        ("y = Unique<sort=0>(x)", 20, '"sort"'),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--allow-ops", "Neg")])
def test_an_unknown_attribute_is_refused(subjit, body, opset, message, flags):
    with pytest.raises(RefusedError, match=message):
        subjit(parse(f"{SIGNATURE} {{ {body} }}", opset), [X], *flags)


@pytest.mark.parametrize(
    ("extra", "otherwise"),
    [("dim=0,", "Neg"), ("", "Softmax<dim=0>"), ("", "RandomUniformLike<dim=0>")],
)
def test_control_flow_and_a_branch_not_taken_are_checked(subjit, extra, otherwise):
    model = parse(
        f"""(float[2,2] x, bool c) => (float[2,2] y) {{
          y = If<{extra} then_branch = a () => (float[2,2] t) {{ t = Abs(x) }},
                 else_branch = b () => (float[2,2] e) {{ e = {otherwise}(x) }}>(c) }}"""
    )
    with pytest.raises(RefusedError, match='no attribute "dim"'):
        subjit(model, [X, np.array(True)])


@pytest.mark.parametrize(
    ("body", "opset", "expected"),
    [
        ("y = Add<broadcast=1>(x, x)", 6, X + X),
        ("y = Dropout<is_test=1, ratio=0.5>(x)", 6, X),
        ("y = Cast<to=1, saturate=0>(x)", 19, X),
        ('y = Neg<__origin="layer 3">(x)', 20, -X),
    ],
)
def test_old_unused_and_annotating_attributes_load(subjit, body, opset, expected):
    assert_close(subjit(parse(f"{SIGNATURE} {{ {body} }}", opset), [X]).outputs, [expected], 0, 0)
