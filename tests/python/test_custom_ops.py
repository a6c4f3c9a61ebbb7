"""Custom ops. They run on the emulator at wave size 64, or on SUBJIT_TEST_DEVICE."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import subjit
from custom_cases import CASES, DOMAIN, model_of, normal
from onnx import helper, numpy_helper
from subjit import OpPlan, TensorType

GPU = os.environ.get("SUBJIT_TEST_DEVICE", "hip")
ROOT = Path(__file__).parents[2]
X = normal(6, 5)
SCALE = """
__global__ void scale(const float* x, float* y, int size, float factor) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) y[i] = x[i] * factor;
}
"""
everywhere = pytest.mark.parametrize("device", ["cpu", "reference", GPU])


def plan_scale(inputs, attributes, **changes):
    size = int(np.prod(inputs[0].shape))
    scalars = [size, attributes["factor"]]
    plan = {"outputs": inputs, "kernel": "scale", "grid": -(-size // 64), "block": 64}
    return OpPlan(**plan | {"scalars": scalars} | changes)


def register(source=SCALE, host=lambda xs, a: [xs[0] * np.float32(a["factor"])], **changes):
    subjit.register_op(
        DOMAIN, "Scale", source=source, host=host, plan=lambda *a: plan_scale(*a, **changes)
    )


def scale(x, y, factor=3.0):
    return helper.make_node("Scale", [x], [y], "scaling", domain=DOMAIN, factor=factor)


def between(**options):
    """y = 3 |x^T| + 1/2 x^T"""
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"]),
        helper.make_node("Abs", ["t"], ["a"]),
        scale("a", "b"),
        scale("t", "c", 0.5),
        helper.make_node("Add", ["b", "c"], ["y"]),
    ]
    return subjit.Session(model_of(nodes, {"x": X}, ["y"]), **options)


def check(session, x=X):
    want = 3 * abs(x.T) + x.T / 2
    np.testing.assert_allclose(session.run({"x": x})["y"], want, rtol=1e-6, strict=True)


def compiled():
    return subjit.counters()["kernels_compiled"]


def in_new_process(*arguments, real_compilers=False, **variables):
    path = os.pathsep.join(map(str, [Path(subjit.__file__).parents[1], Path(__file__).parent]))
    environment = os.environ | variables | {"PYTHONPATH": path}
    if real_compilers:
        del environment["SUBJIT_HIPRTC_LIBRARY"]
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    if "compiling GPU kernels needs" in done.stderr or "cannot compile for" in done.stderr:
        pytest.skip("no compiler here has this architecture")
    assert done.returncode == 0, done.stderr
    return done.stdout


@everywhere
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kernel or case.name)
def test_kernels(case, device):
    case.check(device)


@pytest.mark.skipif(GPU != "hip", reason="it needs the emulator")
def test_kernels_at_wave_size_32():
    in_new_process("-m", "custom_cases", SUBJIT_EMULATOR_WAVE_SIZE="32")


RERUN = """
import test_custom_ops as t
t.register()
session = t.between(device="hip")
for _ in range(8):
    t.check(session, t.normal(6, 5))
"""


@pytest.mark.skipif(GPU != "hip", reason="it needs the emulator")
def test_faulty_hip_graphs_spoil_no_result():
    in_new_process("-c", RERUN, SUBJIT_EMULATOR_STALE_GRAPHS="1")


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "sm_90"])
def test_kernels_compile(arch, tmp_path):
    in_new_process("-m", "custom_cases", arch, real_compilers=True)
    code = b"".join(path.read_bytes() for path in tmp_path.glob("cache/subjit/*"))
    # Only an entry point has a bank of parameters on NVIDIA, or a descriptor on AMD.
    entry = rb"\.nv\.constant0\.(subjit_\w{24})" if "sm_" in arch else rb"(subjit_\w{24})\.kd"
    assert len(set(re.findall(entry, code))) == len(CASES) + 2  # Two fill outputs with zeros.


@everywhere
def test_it_joins_a_launch(device):
    register()
    session = between(device=device)
    for shape in (6, 5), (70, 3), (0, 4), (1, 1):
        check(session, normal(*shape))
    assert (session.stats()["launch_ops"], session.stats()["host_ops"]) == (1, 0)


def test_new_shapes_and_scalars_share_a_kernel():
    register()
    session = between(device=GPU)
    check(session, normal(40, 50))
    before = compiled()
    for _ in range(3):
        check(session, normal(41, 51))
    assert compiled() == before
    assert session.explain({"x": X}).count("custom: scale, 1x1x1 blocks of 64x1x1 threads") == 2


@everywhere
def test_constants_and_unread_outputs(device):
    source = """
    __global__ void both(const float* x, float* minus, float* twice) {
      minus[threadIdx.x] = -x[threadIdx.x], twice[threadIdx.x] = 2 * x[threadIdx.x];
    }"""
    subjit.register_op(
        DOMAIN,
        "Both",
        source=source,
        plan=lambda xs, _: OpPlan(outputs=xs * 2, kernel="both", grid=1, block=xs[0].shape),
        host=lambda xs, _: [-xs[0], 2 * xs[0]],
    )
    nodes = [
        helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.ones(3, "f"))),
        helper.make_node("Both", ["c"], ["unread", "d"], domain=DOMAIN),
        helper.make_node("Both", ["d"], ["e", ""], domain=DOMAIN),
        helper.make_node("Both", ["e"], ["f", "g"], domain=DOMAIN),
        helper.make_node("Cast", ["f"], ["shape"], to=7),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    x = normal(8)
    results = subjit.Session(model_of(nodes, {"x": x}, ["y", "g"]), device=device).run({"x": x})
    assert results["y"].shape == (2, 2, 2)
    assert results["g"].tolist() == [-4, -4, -4]


def test_a_denied_op_runs_its_host_function():
    register()
    session = between(device=GPU, deny_ops=["Scale"])
    check(session)
    assert session.stats()["host_ops"] == 2


def test_the_source_is_part_of_the_key():
    register()
    first = between(device=GPU)
    register(SCALE.replace("* factor", "* 0"))
    second = between(device=GPU)
    assert len({s.explain({"x": X}).split(", key ")[1][:64] for s in (first, second)}) == 2
    check(first)
    assert not second.run({"x": X})["y"].any()


def test_a_changed_plan_is_no_cache_hit():
    register(scalars=[X.size, 0])
    assert not between(device=GPU).run({"x": X})["y"].any()
    register()
    check(between(device=GPU))


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_the_cpu_needs_a_host_function(device):
    register(host=None)
    with pytest.raises(subjit.Error, match=r'"scaling".*no host function.*run it on a GPU'):
        between(device=device).run({"x": X})


@pytest.mark.parametrize(
    ("host", "message"),
    [
        (lambda xs, a: 1 / 0, "ZeroDivisionError"),
        (lambda xs, a: xs[0], "must return a list of 1 arrays"),
        (
            lambda xs, a: [xs[0].astype(float)],
            r"returned float64\[5, 6\], but the plan has float32",
        ),
    ],
)
def test_a_faulty_host_function_is_an_error(host, message):
    register(host=host)
    with pytest.raises(subjit.Error, match=f'(?s)"scaling".*{message}'):
        between().run({"x": X})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outputs": []}, "it has 0 outputs, but the node has 1"),
        ({"outputs": [TensorType("float32", (-1,))]}, "negative"),
        ({"outputs": [TensorType("complex64", (1,))]}, "output 0"),
        ({"kernel": "scale(); evil"}, "expected a name such as"),
        ({"grid": (1, 70000)}, "its grid is 1x70000x1"),
        ({"grid": (1, 1, 1, 1)}, "one to three extents"),
        ({"block": (64, 32)}, "its block is 64x32x1"),
        ({"block": 0}, "its block is 0x1x1"),
        ({"shared_bytes": -1}, "negative size"),
        ({"shared_bytes": 1 << 20}, "1048576 bytes of shared memory"),
        ({"scalars": [1 << 70]}, "OverflowError"),
        ({"scalars": [1]}, "the call of the kernel in Scale.cu"),
        ({"kernel": "other"}, "(?s)the call of the kernel in Scale.cu.*other"),
    ],
)
def test_a_wrong_plan_is_an_error(changes, message):
    register(**changes)
    with pytest.raises(subjit.Error, match=message):
        between(device=GPU).run({"x": X})


def test_a_pointer_must_suit_its_tensor():
    register(SCALE.replace("const float* x", "const double* x"))
    with pytest.raises(subjit.Error, match="does not suit the dtype"):
        between(device=GPU).run({"x": X})


@pytest.mark.parametrize("domain", ["", "ai.onnx", "subjit"])
def test_some_domains_are_reserved(domain):
    with pytest.raises(subjit.Error, match="reserved"):
        subjit.register_op(domain, "Relu", source="", plan=plan_scale)


@pytest.mark.parametrize(
    "mangle", [lambda s: "\ufeff" + s.replace("\n", "\r\n"), lambda s: s + "// é \\"]
)
def test_a_source_as_editors_save_it(mangle):
    register(mangle("#include <cmath>\n" + SCALE))
    check(between(device=GPU))


COMPILE = """
import sys, subjit, test_custom_ops as t
arch, source = sys.argv[1:]
subjit.register_op(t.DOMAIN, "Scale", source=source, plan=t.plan_scale, file='my "é".cu')
try:
    t.between(device="cuda" if "sm_" in arch else "hip", arch=arch).warm({"x": t.X})
except subjit.Error as error:
    if error.code != subjit.Code.INVALID_ARGUMENT or "cannot compile for" in str(error):
        raise
    print(error)
"""


def compile_log(arch, source):
    return in_new_process("-c", COMPILE, arch, source, real_compilers=True)


@pytest.mark.parametrize(("arch", "place"), [("gfx90a", '".cu:9:'), ("sm_90", '".cu(9)')])
def test_a_compiler_reports_the_users_line(arch, place):
    shuffle = "__device__ int f(int x) {\n return __shfl_sync(~0u, // All.\n x,\n 0);\n}"
    log = compile_log(arch, "#include <cstdint>\n" + shuffle + SCALE.replace("x[i] *", "z[i] *"))
    assert place in log
    assert 'my "' in log
    assert "z" in log.split(place)[1].splitlines()[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('__device__ void f() { asm volatile("exit;"); }', "inline PTX has no translation"),
        ('#include "mine.h"', "put its text into the source"),
        ("#include <mma.h>", "matrix units have no translation"),
        ("__device__ int f() { return __match_any_sync(~0u, 1); }", "assumes a warp of 32 lanes"),
    ],
)
def test_what_has_no_translation_is_reported_unless_it_is_skipped(line, message):
    log = compile_log("gfx90a", f"\n\n{line}\n{SCALE}")
    assert message in log.split('".cu:3:')[1].splitlines()[0]
    assert compile_log("gfx90a", f"#ifndef __HIP_PLATFORM_AMD__\n{line}\n#endif\n{SCALE}") == ""


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_the_example_compiles_nothing_in_a_second_process(device):
    first, second = (
        subprocess.check_output([ROOT / "build/bin/custom_kernel", device], text=True) for _ in "12"
    )
    assert first.startswith("1 Launch node, 0 others\n0 1 1 2 2 3 3 3\n")
    assert "\n0 kernels compiled" not in first
    assert second == "1 Launch node, 0 others\n0 1 1 2 2 3 3 3\n0 kernels compiled\n"


@pytest.mark.parametrize(
    "record", ["record", Path(__file__).parent / "data/custom_v1.bundle"], ids=["folder", "v1"]
)
def test_a_bundle_is_rebuilt_without_the_registration(record, tmp_path):
    """The record is for the CPU. The command, which has no ops, warms a GPU from it."""
    register()
    between(cache_dir=tmp_path / "record").warm({"x": X})
    warm = ["warm", "--from", tmp_path / record, "--device", GPU, "--bundle", tmp_path / "b"]
    subprocess.run([ROOT / "build/bin/subjit", *warm], check=True)
    check(between(device=GPU, bundle=tmp_path / "b", compile_mode="never", disk_cache=False))
