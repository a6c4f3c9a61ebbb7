"""subjit compare, beside the real ONNX Runtime."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import ROOT, array, model, subjit

QUICK = ["--runs", "1", "--threads", "1"]


def compare(path, *flags, status=0, **variables):
    return subjit("compare", path, *QUICK, *flags, status=status, **variables)


def report(path, *flags, status=0, **variables):
    return json.loads(compare(path, "--json", *flags, status=status, **variables).stdout)


def types(check):
    return [value["type"] for value in check["inputs"]]


def test_the_package_compares_with_no_flags_and_leaves_nothing_behind():
    Path("tmp").mkdir()
    variables = {"PYTHONPATH": str(ROOT / "build/python"), "TMPDIR": "tmp", "SUBJIT_RUNS": "2"}
    command = [sys.executable, "-m", "subjit", "compare", model()]
    text = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert 'output "y": float32[1,2], equal\nThe results match, also at 8 new shapes.\n' in text
    for row in "repeated shape", "new shape", "first result, empty cache", "peak memory":
        assert f"\n{row}" in text
    assert not Path("cache").exists()
    assert list(Path("tmp").iterdir()) == []


def test_a_decoder_gets_sizes_that_fit_each_other():
    path = model("""(int64[batch, tokens] ids, float[batch, past_length] past,
                     int64[batch, total_length] attention_mask) => (float[?, ?] y) {
        table = Constant<value = float[2] {3, 5}>()  new = Gather(table, ids)
        all = Concat<axis = 1>(past, new)  mask = Cast<to = 1>(attention_mask)  y = Div(all, mask)
    }""")
    found = report(path, "--shape", "past_length=2", "--new-shapes", "2")
    assert (found["matches"], found["first_difference"]) == (True, None)
    runs = [check["run"] for check in found["checks"]]
    assert runs == ["first", "repeated", "cached", "new shape", "new shape"]
    assert types(found["checks"][0]) == ["int64[1,128]", "float32[1,2]", "int64[1,130]"]
    assert types(found["checks"][-1]) == ["int64[1,126]", "float32[1,2]", "int64[1,128]"]
    assert found["checks"][0]["outputs"][0]["not_finite"] == 0  # The mask has no zero.

    manual = (ROOT / "docs/cli.md").read_text()
    keys = {*found, *found["subjit"], *found["onnxruntime"], *found["checks"][0]["outputs"][0]}
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_token_ids_come_from_the_whole_table():
    path = model("""(int64[seq] ids) => (float[seq] y) <float[3] table = {1, 1, 0}> {
        same = Identity(ids)  rows = Gather(table, same)  y = Log(rows)
    }""")
    found = report(path, "--new-shapes", "0")
    assert 20 < found["checks"][0]["outputs"][0]["not_finite"] < 64  # A third of 128.


def test_the_first_node_that_differs_is_one_that_the_wrong_output_depends_on():
    """A float that no int32 holds is cast to the nearest one here, and to the least one there."""
    path = model("""(float[2] x) => (float[2] right, float[2] y) <float[2] w = {1, 1e10}> {
        noise = RandomUniformLike(x)  nothing = Sub(noise, noise)  right = Add(x, nothing)
        large = Mul(x, w)  whole = Cast<to = 6>(large)  back = Cast<to = 1>(whole)  y = Add(back, x)
    }""")
    proto = onnx.load(path)
    proto.graph.node[4].name = 'the "cast"'
    weight = onnx.numpy_helper.to_array(proto.graph.initializer[0])
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weight, "w"))
    Path("a folder").mkdir()
    onnx.save(proto, "a folder/m.onnx", save_as_external_data=True, size_threshold=0)

    text = compare("a folder/m.onnx", "--input", f"x={array([1, 1])}", status=1).stdout
    assert 'output "y": float32[2], DIFFERS' in text
    assert 'output "right": float32[2], equal' in text
    assert (
        'The first node that differs is Cast "the \\"cast\\"", in its output "whole": '
        "element 1 is 2147483647, and ONNX Runtime has -2147483648.\n"
    ) in text


def test_a_difference_that_only_fusion_makes_is_traced_to_its_node():
    """ONNX Runtime turns 1 / a * a into a / a, which does not overflow."""
    path = model("""(float[1] x) => (float[1] y) <float one = {1}, float tiny = {1e-20}> {
        small = Mul(x, tiny)  a = Abs(small)  inverse = Div(one, a)  b = Mul(inverse, a)  y = Neg(b)
    }""")
    found = report(path, "--input", f"x={array([1e-19])}", status=1)["first_difference"]
    assert (found["op"], found["output"], found["fused"]) == ("Div", "inverse", True)


def test_other_shapes_nans_and_integers_differ_at_any_tolerance():
    path = model("""(float[4000] x) => (int64[1, ?] shape, float[4000] nan, int64[4000] whole) {
        r = RandomUniformLike<low = -2.0, high = 2.0, seed = 1.0>(x)
        nan = Sqrt(r)  whole = Cast<to = 7>(r)  shape = NonZero(whole)
    }""")
    found = report(path, "--tolerance", "1e30", status=1)
    outputs = found["checks"][0]["outputs"]
    assert [output["matches"] for output in outputs] == [False] * 3
    assert "and ONNX Runtime has int64[1," in outputs[0]["detail"]
    assert "nan" in outputs[1]["detail"]
    assert (found["matches"], found["first_difference"]["op"]) == (False, "Sqrt")


def test_a_difference_at_a_new_shape_counts():
    path = model("""(float[N] x) => (int32[N] y) <int64 n = {127}, float large = {1e10}> {
        size = Size(x)  is_it = Equal(size, n)  chosen = Where(is_it, large, x)
        y = Cast<to = 6>(chosen)
    }""")
    found = report(path, "--new-shapes", "2", status=1)
    assert [check["matches"] for check in found["checks"]] == [True, True, True, False, True]
    assert found["first_difference"]["output"] == "y"


def test_shapes_that_the_model_does_not_take_are_left_out():
    path = model("""(float[N] x) => (float[?, 2] y) <int64[2] to = {-1, 2}> {
        pairs = Reshape(x, to)  y = Log(pairs)
    }""")
    done = compare(path, "--input", f"x={array(np.arange(6))}", "--new-shapes", "2")
    assert "ONNX Runtime refuses 1 new shape" in done.stderr
    assert "also at 1 new shape." in done.stdout
    assert "both have NaN or infinity in 1 element" in done.stdout


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            "(uint16[2] x) => (uint16[2] y) { y = CumSum(x, x) }",
            "neither engine runs the model",
        ),
        (
            "(double[2] x) => (double[2] y) { y = Softsign(x) }",
            "subjit runs the model, but ONNX Runtime does not: ",
        ),
        (
            "(float[2] x) => (float[2] y) { s = Cast<to = 8>(x) y = Cast<to = 1>(s) }",
            "ONNX Runtime runs the model, but subjit does not: ",
        ),
        ("(bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", 'input "x" is bfloat16'),
    ],
)
def test_a_refusal_says_whose_it_is(graph, message):
    done = compare(model(graph), status=1)
    assert message in done.stderr
    assert done.stdout == ""


def test_what_is_missing_is_named():
    venv.create("bare")
    error = compare(model(), "--python", "bare/bin/python", status=1, PYTHONPATH="").stderr
    assert "pip install onnxruntime" in error
    assert "subjit's Python package is not installed" in error
    assert 'cannot start "./none"' in compare(model(), "--python", "./none", status=1).stderr
