"""`explain --dump-after` and `--times`, on the graph that docs/architecture.md follows."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import subjit

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()
pytestmark = pytest.mark.usefixtures("clean_environment")


def blocks(kind):
    return re.findall(rf"```{kind}\n(.*?)```", PAGE, re.S)


@pytest.fixture
def model(tmp_path):
    made = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {blocks("onnx")[0]}')
    for name, shape in ("w", (64, 32)), ("b", (32,)):
        made.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    onnx.save(made, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def explain(model, *flags):
    command = [ROOT / "build/bin/subjit", "explain", model, "--shape", "batch=8", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_pages_dumps_are_real(model):
    text = explain(model, "--arch", "x86-64-v3", "--dump-after", "all").stdout
    lines = iter(map(str.strip, text.splitlines()))
    assert len(blocks("dump")) == 5
    for line in map(str.strip, "".join(blocks("dump")).splitlines()):
        assert line == "..." or line in lines, line


def test_one_pass_is_dumped_and_each_is_timed(model):
    gpu = ["--device", "hip", "--arch", "gfx942"]
    text = explain(model, *gpu, "--dump-after", "order-axes", "--times").stdout
    assert re.findall(r"after (\S+):", text) == ["order-axes"]
    timed = re.findall(r"^ +(\S+) +[\d.]+ ms$", text, re.M)
    assert (timed[0], timed[-1]) == ("lower", "assemble")
    assert "fuse-siblings" in timed


def test_an_unknown_pass_is_refused_with_the_known_ones(model):
    done = explain(model, "--dump-after", "fusion")
    assert done.returncode == 1
    assert 'no pass "fusion"' in done.stderr
    assert "layout, split-reductions, fuse," in done.stderr


def test_python_has_them_too(model):
    inputs = {"x": np.ones((8, 64), "f")}
    text = subjit.Session(model, candidate=3).explain(inputs, dump_after="schedule", times=True)
    assert "candidate 3 of" in text
    assert " ms" in text
