"""The profile's tables, from the command and from Python. No test depends on a time."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
import unicodedata

import numpy as np
import onnx
import pytest
import subjit as library
from command_line import BINARY, model, subjit

LAYERS = """(float[8, 8] x, float[8, 8] w) => (float[8, 8] y) {
    p = MatMul(x, w)  a = Relu(p)  q = MatMul(a, w)  b = Relu(q)  y = Softmax(b)
}"""
INPUTS = {"x": np.ones((8, 8), np.float32), "w": np.ones((8, 8), np.float32)}


def with_long_names():
    proto = onnx.load(model(LAYERS))
    for i, node in enumerate(proto.graph.node):
        node.name = "/encoder/层\t\n" * 40 + f"{node.op_type}_{i}"
    onnx.save(proto, "m.onnx")
    return "m.onnx"


def width(text):
    def columns(line):
        return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line)

    return max(map(columns, text.splitlines()))


def test_the_tables_fit_whatever_the_names():
    text = subjit("bench", with_long_names(), "--runs", "2", "--profile").stdout
    assert 70 < width(text) <= 80
    assert 'MatMul_0"' in text and "\t" not in text
    assert "leading op" in text
    op_types = {line.split()[-1]: line.split()[1] for line in text.splitlines()[-4:]}
    assert op_types.items() >= {("MatMul", "2"), ("Softmax", "1"), ("Relu", "-")}


def test_the_tables_take_the_terminals_width():
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    command = [BINARY, "bench", with_long_names(), "--runs", "1", "--profile"]
    subprocess.run(command, stdout=terminal, check=True)
    os.write(terminal, b"END")
    text = b""
    while not text.endswith(b"END"):
        text += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert 110 < width(text.decode()) <= 120


def test_a_fused_kernels_time_goes_to_its_leading_op():
    profile = library.Session(model(LAYERS)).profile(INPUTS, runs=3)
    kernels, ops = {row.ops: row for row in profile.kernels}, profile.op_types
    products = kernels["MatMul, Relu"]
    assert (products.calls, products.nodes) == (2, "p, a")
    assert products.flops == 2 * (2 * 8**3 + 8**2)
    assert ops["Relu"].seconds == 0 < ops["Relu"].fused_seconds == products.seconds
    assert sum(row.seconds for row in ops.values()) == pytest.approx(
        sum(row.seconds for row in profile.kernels)
    )
    assert ops["Softmax"].seconds == kernels["Softmax"].seconds
    assert width(profile.table(60)) <= 60 < width(str(profile)) <= 80


def test_bad_arguments_are_named():
    session = library.Session(model(LAYERS))
    with pytest.raises(ValueError, match="runs is 0"):
        session.profile(INPUTS, runs=0)
    with pytest.raises(library.Error, match="`columns` is 20; expected 60"):
        session.profile(INPUTS, runs=1).table(20)
