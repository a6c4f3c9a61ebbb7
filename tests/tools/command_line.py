"""Runs the subjit command, and makes its files in the working directory."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "build/bin/subjit"
DEMO = ROOT / "examples/models/encoder_layer.onnx"
ADD = "(float[N, 2] a, float[N, 2] b) => (float[N, 2] y) { s = Add(a, b) y = Floor(s) }"


def subjit(*arguments, status=0, **variables):
    done = subprocess.run(
        [BINARY, *arguments], capture_output=True, text=True, env=os.environ | variables, timeout=60
    )
    assert done.returncode == status, done.stderr
    return done


def model(text=ADD, path="m.onnx", rename=None):
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {text}')
    rename = rename or {}
    for value in proto.graph.input:
        value.name = rename.get(value.name, value.name)
    for node in proto.graph.node:
        node.input[:] = [rename.get(name, name) for name in node.input]
    onnx.save(proto, path)
    return path


def array(values, path="x.npy", dtype=np.float32):
    np.save(path, np.array(values, dtype))
    return path


def stats():
    return json.loads(Path("stats.json").read_text())
