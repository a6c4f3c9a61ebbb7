"""The summary and the picture of `explain`, also for a model with unsupported ops."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
import subjit as library
from command_line import DEMO, model, stats, subjit

SVG = "{http://www.w3.org/2000/svg}"
PARTLY = """(float[N, 4] x) => (float[] y, int64[] f) <float[N, 4] b> {
    a = Relu(x)
    b = Frobnicate(a)
    c = Exp(b)
    d = Frobnicate(c)
    e = Twiddle(c)
    f = NonZero(c)
    y = Sum(d, e)
    unused = Ignored(x)
}"""


def summary_of(text):
    return re.sub(r"\s+", " ", text.partition("\n\n")[0])


def cards(path="p.svg"):
    root = ElementTree.parse(path).getroot()
    return [[text.text for text in card.iter(SVG + "text")] for card in root.iter(SVG + "g")]


def arrows(path="p.svg"):
    paths = ElementTree.parse(path).getroot().iter(SVG + "path")
    return {tuple(map(int, re.findall(r"\d+", path.get("id")))) for path in paths}


def test_the_summary_agrees_with_a_run():
    flags = [DEMO, "--shape", "sequence=32", "--deny-ops", "Softmax"]
    text = subjit("explain", *flags).stdout
    subjit("run", *flags, "--stats", "stats.json", "--no-disk-cache")
    summary, run = summary_of(text), stats()
    nodes = len(onnx.load(DEMO).graph.node)
    assert f"nodes {nodes}: {nodes - 1} compiled, 1 on the host, 0 unsupported" in summary
    assert f"launches {run['launch_ops']:.0f} kernels {run['kernels']:.0f} calls" in summary
    assert f"{run['kernels_compiled']:.0f} to compile" in summary
    assert "inputs 2.00 KiB" in summary
    assert "on the host 1 Softmax: its op is denied by deny_ops" in summary


def test_unsupported_ops_are_all_listed_and_the_rest_is_planned():
    text = subjit("explain", model(PARTLY), "--shape", "N=6", "--svg", "p.svg").stdout
    summary = summary_of(text)
    assert "the model cannot be run nodes 7: 3 compiled, 1 on the host, 3 unsupported" in summary
    assert '2 Frobnicate: the op Frobnicate is not supported "b", "d"' in summary
    assert '1 Twiddle: the op Twiddle is not supported "e"' in summary
    assert re.search(r'not planned 1 Launch: .* shape of "d".*value_info.* "launch_2"', summary)
    # The model states the shape of b, so the launch after it has its kernel.
    assert re.search(r'output "c": float32\[6, ?4\]\n.*\n  kernel 0: map.*\n    Exp "c"', text)
    assert [card[1] for card in cards()].count("unsupported") == 3
    assert arrows() == {(0, 1), (1, 2), (2, 3), (2, 4), (2, 5), (3, 6), (4, 6)}


def test_a_wrong_stated_shape_ends_only_the_planning():
    graph = """(float[2, 3] x) => (float[] y) <float[7] b> { b = Frobnicate(x)  y = Add(b, x) }"""
    assert re.search("not planned .*Add", summary_of(subjit("explain", model(graph)).stdout))


def test_a_session_with_unsupported_ops_only_explains():
    inputs = {"x": np.ones((6, 4), np.float32)}
    with pytest.raises(library.Error, match="Twiddle"):
        library.Session(model(PARTLY))
    session = library.Session("m.onnx", allow_unsupported=True)
    assert (
        session.explain(inputs)
        == subjit("explain", "m.onnx", "--shape", "N=6", "--svg", "p.svg").stdout
    )
    assert session.explain(inputs, svg=True) == Path("p.svg").read_text()
    for call in (session.run, session.warm, session.profile):
        with pytest.raises(library.Error, match=r"(?s)Frobnicate.*Twiddle"):
            call(inputs)


def test_the_picture_has_each_kernel_with_its_producers():
    graph = """(float[64, 64] x, float[64, 64] w) => (float[64, 64] y) {
        p = MatMul(x, w)  a = Relu(p)  s = Softmax(a)  q = MatMul(s, w)  y = Add(q, a)
    }"""
    subjit("explain", model(graph), "--arch", "sm_80", "--svg", "p.svg")
    assert [card[0] for card in cards()] == ["MatMul, Relu", "Softmax", "MatMul, Add"]
    assert arrows() == {(0, 1), (1, 2), (0, 2)}
    assert (cards()[0][-1], cards()[2][-1]) == ('input  "w", "x"', 'output "y"')


def test_names_stay_text_in_the_picture():
    name = b"</text><script>&lt;]]>\"'\x01\n\xff\xef\xbf\xbf\xe2\x80\xae\xc3\xa9"
    proto = onnx.load(model("(float[2] x) => (float[2] y) { a = Neg(x)  y = Odd(a) }"))
    placeholder = "@" * len(name)
    proto.graph.node[0].name = proto.graph.node[1].name = proto.graph.node[1].op_type = placeholder
    Path("m.onnx").write_bytes(proto.SerializeToString().replace(placeholder.encode(), name))
    text = subjit("explain", "m.onnx", "--svg", "p.svg").stdout
    shown = r"""</text><script>&lt;]]>"'\x01\x0a\xff\xef\xbf\xbf\xe2\x80\xaeé"""
    assert shown in text
    assert max(map(len, text.partition("\n\n")[0].splitlines())) <= 80
    assert shown in cards()[0][2]
    elements = list(ElementTree.parse("p.svg").iter())
    tags = {element.tag.removeprefix(SVG) for element in elements}
    assert tags == {"svg", "rect", "text", "g", "title", "path"}
    assert max(len(element.text) for element in elements if element.tag == SVG + "text") <= 100
