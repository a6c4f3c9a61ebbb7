"""The subjit command itself: flags, variables, messages and exit statuses."""

import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from command_line import BINARY, DEMO, ROOT, array, model, stats, subjit


def test_run_writes_outputs_and_stats():
    x = array([[0.75, -1]])
    flags = ["--input", f"a={x}", f"--input=b={x}", "--stats", "stats.json"]
    done = subjit("run", *flags, model(), "--output-dir", "new/out")
    assert done.stderr == ""
    assert np.load("new/out/output_0.npy").tolist() == [[1, -2]]
    counts = {"launch_ops": 1, "host_ops": 0, "kernels": 1, "kernels_compiled": 1}
    assert stats().items() >= counts.items()
    assert stats()["compile_ms"] > 0

    subjit("run", model(), *flags, "--output-dir", "new/out", "--output-format", "pb")
    output = onnx.numpy_helper.to_array(onnx.load_tensor("new/out/output_0.pb"))
    assert output.tolist() == [[1, -2]]
    assert stats()["kernels_compiled"] == 0


def test_run_prints_outputs_that_it_does_not_write():
    x = array(np.arange(8).reshape(4, 2))
    done = subjit("run", model(), "--input", f"a={x}", "--input", f"b={x}")
    assert done.stdout == 'output 0 "y": float32[4,2] = [0, 2, 4, 6, 8, 10, ...]\n'


@pytest.mark.parametrize("name", ["a=b", "b=", "x:0", "a,b", "[x]", "-x", 'é "q"', "a\nb", "../x"])
def test_inputs_may_have_odd_names(name):
    path = model(rename={"a": name})
    x = array([[1, 2]], "k=v.npy")
    done = subjit("run", path, "--input", f"{name}={x}", "--input", f"b={x}")
    assert "[2, 4]" in done.stdout
    assert "float32[3,2]" in subjit("run", path, "--shape", f"{name}=3x2").stdout


def test_a_named_dimension_comes_from_a_flag_or_another_input():
    assert "float32[5,2]" in subjit("run", model(), "--shape", "N=5").stdout
    assert "float32[0,2]" in subjit("run", model(), "--shape", "b=0x2").stdout

    done = subjit("run", model(), "--input", f"b={array(np.ones((3, 2)))}")
    assert done.stderr == 'subjit: note: input "a" is not given, so it is a random float32[3,2]\n'
    assert subjit("run", model()).stderr.count('dimension "N" is 1') == 1


@pytest.mark.parametrize("dtype", ["float", "double", "float16", "int64", "uint8", "bool"])
def test_random_inputs_follow_the_seed(dtype):
    path = model(f"({dtype}[99] x) => ({dtype}[99] y) {{ y = Identity(x) }}")

    def draw(*flags):
        subjit("run", path, "--output-dir", ".", "--verify", *flags)
        return np.load("output_0.npy").tolist()

    values = draw()
    assert values == draw() != draw("--seed", "1")
    if isinstance(values[0], float):
        assert -1 <= min(values) < -0.5 < 0.5 < max(values) <= 1
    else:
        assert set(values) == {0, 1}


def test_verify_holds_outputs_to_the_tolerance():
    flags = ["run", DEMO, "--shape", "sequence=33", "--verify"]
    assert "matches the reference" in subjit(*flags).stdout
    message = subjit(*flags, "--tolerance", "1e-12", status=1).stderr
    assert re.search(r'output 0 "y": relative L2 error .* is over 1e-12; element \d+', message)


@pytest.mark.parametrize(
    "inside",
    [
        "h = Cast<to=10>(x) s = Tanh(h) t = Mul(s, h) u = Softmax(t) y = Cast<to=1>(u)",
        "p = MatMul(x, x) q, s, z = DynamicQuantizeLinear(p) y = DequantizeLinear(q, s, z)",
    ],
)
def test_verify_goes_by_the_precision_inside_the_model(inside):
    flags = ["run", model(f"(float[700,700] x) => (float[700,700] y) {{ {inside} }}"), "--verify"]
    assert "matches the reference" in subjit(*flags).stdout
    assert "is over 1e-05" in subjit(*flags, "--tolerance", "1e-5", status=1).stderr


def test_verify_accepts_equal_nans_and_infinities():
    path = model("(float[3] x) => (float[3] y) { y = Log(x) }")
    done = subjit("run", path, "--input", f"x={array([-1, 0, 1])}", "--verify")
    assert "matches the reference" in done.stdout


def test_variables_set_options_and_flags_win():
    variables = {
        "SUBJIT_DENY_OPS": "Floor",
        "SUBJIT_STATS": "stats.json",
        "SUBJIT_OUTPUT_DIR": "out",
        "SUBJIT_SHAPE": "a=3x2\nb=3x2",
        "SUBJIT_VERIFY": "1",
    }
    assert "matches" in subjit("run", model(), **variables).stdout
    assert stats()["host_ops"] == 1
    assert np.load("out/output_0.npy").shape == (3, 2)

    subjit("run", model(), "--deny-ops", "", "--shape", "N=4", **variables)
    assert stats()["host_ops"] == 0
    assert np.load("out/output_0.npy").shape == (4, 2)
    assert "matches" not in subjit("run", model(), SUBJIT_VERIFY="0").stdout
    assert "SUBJIT_THREADS" in subjit("run", model(), status=2, SUBJIT_THREADS="x").stderr


def test_a_switch_can_be_turned_off():
    subjit("run", model(), "--no-disk-cache")
    subjit("run", model(), "--disk-cache=false")
    assert not Path("cache").exists()
    subjit("run", model(), "--disk-cache", SUBJIT_DISK_CACHE="false")
    assert Path("cache").exists()


def test_warm_goes_on_after_a_failure_and_fills_the_cache():
    flags = ["--shape", "sequence=7", "--cache-dir", "warmed", "--stats", "stats.json"]
    done = subjit("warm", "absent.onnx", model(), DEMO, *flags, status=1)
    assert "absent.onnx" in done.stderr
    assert stats()["kernels_compiled"] > 1
    subjit("run", DEMO, *flags)
    assert stats()["kernels_compiled"] == 0


def test_warm_needs_no_gpu_for_a_gpus_arch():
    assert "compiled 2 kernels" in subjit("warm", model(), "--arch", "gfx90a").stdout
    assert "compiled 0" in subjit("warm", model(), "--arch", "gfx90a", "--device", "hip").stdout


def test_explain_shows_partitions_and_saves_a_model_that_runs():
    done = subjit("explain", model(), "--deny-ops", "Floor", "--save", "p.onnx")
    assert re.search("Floor.*den", done.stdout)
    assert "Add" in done.stdout
    assert [node.op_type for node in onnx.load("p.onnx").graph.node] == ["Launch", "Floor"]
    assert subjit("run", "p.onnx").stdout == subjit("run", model()).stdout
    assert "__global__" in subjit("explain", model(), "--code", "--arch", "sm_90").stdout


def test_bench_reports_times():
    assert "median of 5 runs" in subjit("bench", DEMO, "--runs", "5", "--stats=stats.json").stdout
    assert 0 < stats()["min_us"] <= stats()["median_us"] <= stats()["p90_us"]
    assert "median of 1 run;" in subjit("bench", DEMO, "--seconds", "0").stdout


def test_devices_says_why_one_is_not_usable():
    listing = subjit("devices", SUBJIT_HIP_LIBRARY="./absent.so").stdout
    assert re.search(r"^cpu +\w", listing, re.M)
    assert re.search("^hip +not usable.*absent.so", listing, re.M)


def test_progress_is_shown_on_a_terminal_and_then_erased():
    reader, terminal = pty.openpty()
    subprocess.run([BINARY, "warm", model(), "--shape", "N=2"], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with open(reader, "rb", buffering=0) as stream, pytest.raises(OSError):
        while piece := stream.read(4096):
            shown += piece
    assert b"compiling" in shown
    assert shown.endswith(b"\r\x1b[K")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "Usage"),
        ("fly", "fly"),
        ("run", "MODEL"),
        ("run m.onnx other.onnx", "other.onnx"),
        ("run m.onnx --fast", "--fast"),
        ("run m.onnx --input x.npy", "NAME=FILE"),
        ("run m.onnx --shape a=2,2", "ids=1x128"),
        ("run m.onnx --shape a=2x", "ids=1x128"),
        ("run m.onnx --shape N=-1", "ids=1x128"),
        ("run m.onnx --shape N=99999999999999999999", "ids=1x128"),
        ("run m.onnx --device tpu", "cpu, cuda, hip or reference"),
        ("run m.onnx --threads -1", "threads"),
        ("run m.onnx --disk-cache=maybe", "maybe"),
        ("run m.onnx --seed -1", "--seed"),
        ("run m.onnx --output-format csv", "npy"),
        ("bench m.onnx --runs 0", "--runs"),
        ("bench m.onnx --seconds nan", "--seconds"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message):
    model()
    done = subjit(*arguments.split(), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("run absent.onnx", "absent.onnx"),
        ("run x.npy", "x.npy"),
        ("run .", "."),
        ("run m.onnx --input c=x.npy", 'the inputs are "a", "b"'),
        ("run m.onnx --input a=absent.npy", "absent.npy"),
        ("run m.onnx --input a=m.onnx", "m.onnx"),
        ("run m.onnx --input a=x.npy --input a=x.npy", "twice"),
        ("run m.onnx --input a=i.npy", "int32"),
        ("run m.onnx --input a=x.npy --shape a=2x2", "differs"),
        ("run m.onnx --input a=x.npy --shape N=2", "differs"),
        ("run m.onnx --shape M=2", 'the dimensions are "N"'),
        ("run m.onnx --shape N=2x2", "one size"),
        ("run m.onnx --shape a=2x3", '"a"'),
        ("run m.onnx --shape N=999999999999999", "999999999999999"),
        ("run m.onnx --output-dir x.npy/out", "x.npy/out"),
        ("run m.onnx --stats absent/stats.json", "absent/stats.json"),
        ("explain m.onnx --save absent/p.onnx", "absent/p.onnx"),
        ("warm m.onnx --arch z80", "z80"),
    ],
)
def test_a_refusal_exits_with_1(arguments, message):
    model()
    array([[1, 2]])
    array([[1, 2]], "i.npy", np.int32)
    error = subjit(*arguments.split(), status=1).stderr.partition("subjit: error: ")[2]
    assert message in error
    assert "internal" not in error


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, "run", model()], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1


@pytest.mark.parametrize("command", ["compare", "run", "bench", "explain", "warm"])
def test_the_manual_has_every_flag(command):
    listing = subjit(command, "--help").stdout.replace("[no-]", "")
    flags = re.findall(r"^  (--[a-z-]+)", listing, re.M)
    manual = (ROOT / "docs/cli.md").read_text()
    assert "--cache-dir" in flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_the_embedding_guide_quotes_examples_that_are_built():
    def lines(text):
        return "\n".join(line.strip() for line in text.splitlines())

    examples = lines("".join(path.read_text() for path in (ROOT / "examples").rglob("*.c*")))
    guide = (ROOT / "docs/embedding.md").read_text()
    blocks = re.findall(r"^```c(?:pp)?\n(.*?)^```", guide, re.M | re.S)
    assert blocks
    assert [block for block in blocks if lines(block) not in examples] == []
