"""What goes to cuBLASLt and cuDNN. With SUBJIT_TEST_DEVICE=cuda, the libraries also run."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import subjit

needs_gpu = pytest.mark.skipif(os.environ.get("SUBJIT_TEST_DEVICE") != "cuda", reason="no GPU")
COMMAND = Path(__file__).parents[2] / "build/bin/subjit"

PRODUCT = "(float[1024,1024] a, float[1024,1032] b) => (float y) { y = MatMul(a, b) }"
GRADIENTS = """(float16[40,64,56,56] dy, float16[40,3,112,112] x, float16[64,3,7,7] w)
=> (float16 dx, float16 dw) {
    dx, dw = com.microsoft.ConvGrad<pads = [3, 3, 3, 3], strides = [2, 2]>(dy, x, w)
}"""

# A graph, and the lines that explain its calls of libraries.
CASES = {
    "plain": (PRODUCT, ["cuBLASLt: 1 of 1024x1024 by 1024x1032"]),
    "epilogue": (
        """(float[1025,1001] a, float[1003,1025] b, float[1003] c) => (float y) {
            z = Gemm<transA = 1, transB = 1>(a, b, c)
            y = Relu(z)
        }""",
        ["cuBLASLt: 1 of 1001x1025 by 1025x1003"],
    ),
    "batch of slices": (
        """(double[6,2,200,301] a, double[6,2,300,150] b) => (double y)
        <int64[1] from = {1}, int64[1] to = {301}, int64[1] axis = {3}> {
            s = Slice(a, from, to, axis)
            z = MatMul(s, b)
            y = Transpose<perm = [0, 3, 1, 2]>(z)
        }""",
        ["cuBLASLt: 12 of "],
    ),
    "long sum": (
        "(float16[256,65536] a, float16[65536,256] b) => (float16 y) { y = MatMul(a, b) }",
        ["cuBLASLt"],
    ),
    "gradients": (GRADIENTS, ["cuDNN: 40x3x112x112 with 64x3x7x7"]),
    "large and bare": (PRODUCT.replace("float", "float16").replace("1024", "4096"), ["cuBLASLt"]),
    "small": ("(float[128,768] a, float[768,768] b) => (float y) { y = MatMul(a, b) }", []),
    "matrix units": (PRODUCT.replace("float", "float16").replace("1024", "2048"), []),
    "forward": (
        "(float16[16,64,56,56] x, float16[64,64,3,3] w) => (float16 y) { y = Conv(x, w) }",
        [],
    ),
}


def parse(graph):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]> g {graph}'
    )
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    random = np.random.default_rng(0)
    feeds = {
        x.name: random.uniform(
            -0.25, 0.25, [d.dim_value for d in x.type.tensor_type.shape.dim]
        ).astype(onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type))
        for x in model.graph.input
    }
    return model.SerializeToString(), feeds


def calls(graph, device="cuda", arch="sm_90", **options):
    model, feeds = parse(graph)
    lines = subjit.Session(model, device=device, arch=arch, **options).explain(feeds).splitlines()
    return [line.strip() for line in lines if line.strip().startswith(("cuBLASLt", "cuDNN"))]


@pytest.mark.parametrize("name", CASES)
def test_what_is_chosen(name):
    graph, wanted = CASES[name]
    assert all(a.startswith(b) for a, b in zip(calls(graph), wanted, strict=True))
    assert calls(graph, vendor_libs=False) == []
    assert calls(graph, device="hip", arch="gfx90a") == []


def test_convolutions_have_a_switch_of_their_own():
    assert calls(GRADIENTS, vendor_convolution=False) == []
    assert len(calls(PRODUCT, vendor_convolution=False)) == 1


def test_older_gpus_leave_more_to_the_libraries():
    assert len(calls(CASES["matrix units"][0], arch="sm_80")) == 1
    assert len(calls(CASES["forward"][0], arch="sm_75")) == 1


@needs_gpu
@pytest.mark.parametrize("vendor_libs", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_results(name, vendor_libs):
    model, feeds = parse(CASES[name][0])
    session = subjit.Session(model, device="cuda", vendor_libs=vendor_libs)
    runs = [session.run(feeds) for _ in range(3)]
    for output, want in subjit.Session(model).run(feeds).items():
        error = np.linalg.norm(runs[0][output] - want.astype(float)) / np.linalg.norm(
            want.astype(float)
        )
        assert error < {2: 2e-3, 4: 3e-6, 8: 1e-14}[want.itemsize]
        assert all(np.array_equal(run[output], runs[0][output]) for run in runs)


@needs_gpu
@pytest.mark.parametrize("missing", ["", "CUBLASLT", "CUDNN"])
@pytest.mark.parametrize("graph", [PRODUCT, GRADIENTS], ids=["CUBLASLT", "CUDNN"])
def test_a_bundle_serves_with_or_without_the_library(graph, missing, tmp_path):
    path, bundle = tmp_path / "m.onnx", tmp_path / "m.bundle"
    path.write_bytes(parse(graph)[0])
    subprocess.run([COMMAND, "warm", path, "--device", "cuda", "--bundle", bundle], check=True)
    flags = ["--device", "cuda", "--bundle", bundle, "--compile-mode", "never", "--verbose"]
    variables = os.environ | {f"SUBJIT_{missing}_LIBRARY": "/nowhere"}
    done = subprocess.run(
        [COMMAND, "run", path, *flags], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    is_needed = missing == ("CUBLASLT" if graph == PRODUCT else "CUDNN")
    assert ("in place of a library" in done.stderr) == is_needed
