"""What sessions do to the process around them: its threads, signals, children and memory."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import subjit

ROOT = Path(__file__).parents[2]
TANH = "(float[N, M] x) => (float[N, M] y) { y = Tanh(x) }"
CPUS = sorted(os.sched_getaffinity(0))
PRELUDE = """
import ctypes, gc, os, signal, sys, threading, time
import numpy as np
import subjit
from pathlib import Path
"""

several_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")


@pytest.fixture
def script(model, tmp_path):
    """Runs Python in a process of its own, where `m.onnx` is the graph. Returns what it printed."""

    def run(graph, code, before=(), **variables):
        (tmp_path / "m.onnx").write_bytes(model(graph))
        package = {"PYTHONPATH": str(Path(subjit.__file__).parents[1])}
        done = subprocess.run(
            [*before, sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
            env=os.environ | package | {"OPENBLAS_NUM_THREADS": "1"} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


WORKERS = """
    def print_workers(**options):
        subjit.Session("m.onnx", **options).run({"x": np.ones((1000, 1000), np.float32)})
        time.sleep(0.1)  # A worker names itself.
        tasks = Path("/proc/self/task").iterdir()
        ids = [int(task.name) for task in tasks if (task / "comm").read_text() == "subjit\\n"]
        print({tuple(sorted(os.sched_getaffinity(id))) for id in ids})
"""
BIND_WITH_OPENMP = """
    ctypes.CDLL("libgomp.so.1")
    assert len(os.sched_getaffinity(0)) == 1
    print_workers(threads=2)
"""


@several_cpus
def test_workers_do_not_inherit_the_mask_of_a_pinned_thread(script):
    code = """
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print_workers(threads=2)
    threading.Thread(target=pinned).start()
    """
    assert script(TANH, WORKERS + code) == str({tuple(CPUS)})


@several_cpus
def test_workers_leave_the_core_that_openmp_binds_the_main_thread_to(script):
    assert script(TANH, WORKERS + BIND_WITH_OPENMP, OMP_PROC_BIND="true") == str({tuple(CPUS)})


@several_cpus
def test_workers_stay_within_what_taskset_allows(script):
    taskset = ["taskset", "-c", str(CPUS[-1])]
    printed = script(TANH, WORKERS + BIND_WITH_OPENMP, taskset, OMP_PROC_BIND="true")
    assert printed == str({(CPUS[-1],)})


def test_ctrl_c_stops_an_endless_loop_and_the_session_goes_on(script):
    loop = """(int64 n, float x) => (float y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float a) => (bool d, float s) {
            d = Identity(c)
            s = Neg(a)
        }>
    }"""
    code = """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session = subjit.Session("m.onnx")
    run = lambda n: session.run({"n": np.array(n), "x": np.array(2, np.float32)})["y"]
    run(1)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        run(2**62)
    except KeyboardInterrupt:
        print(run(3))
    """
    assert script(loop, code) == "-2.0"


def test_a_child_that_is_forked_during_a_compile_runs_the_same_model(script):
    layers = " ".join(
        f"x{i + 1} = {op}(x{i})" for i, op in enumerate(["Softmax", "LogSoftmax"] * 2)
    )
    code = """
    session = subjit.Session("m.onnx", disk_cache=False)
    run = lambda: session.run({"x0": np.ones((3, 50), np.float32)})["x4"]
    thread = threading.Thread(target=run)
    thread.start()
    while not subjit.counters()["programs_planned"]:
        time.sleep(0.0001)
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if np.allclose(run(), -np.log(50)) else 1)
    print(os.waitpid(child, 0)[1])
    """
    assert script(f"(float[N, M] x0) => (float[N, M] x4) {{ {layers} }}", code) == "0"


RESIDENT = """
    def mib():
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") >> 20

    session = subjit.Session("m.onnx")
    x = np.ones((4096, 4096), np.float32)
    session.run({"x": x[:512]})
    start = mib()
    is_kept = lambda: mib() - start > 32
"""


def test_pooled_memory_and_the_memory_tier_go_with_the_last_session(script):
    code = """
    other = subjit.Session("m.onnx")
    late = other.run({"x": x})
    session.run({"x": x})
    del session
    print(mib() - start > 96, subjit.counters()["memory_cache_bytes"] > 0)
    del other
    print(mib() - start > 96, subjit.counters()["memory_cache_bytes"] > 0)
    del late
    print(is_kept())
    """
    assert script(TANH, RESIDENT + code).splitlines() == ["True True", "False False", "False"]


def test_trim_memory_empties_the_pool_of_a_living_session(script):
    code = """
    session.run({"x": x})
    print(is_kept())
    subjit.trim_memory()
    print(is_kept(), np.allclose(session.run({"x": x})["y"], np.tanh(1)))
    """
    assert script(TANH, RESIDENT + code).splitlines() == ["True", "False True"]


@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_new_session_sees_a_replaced_bundle_and_an_old_one_keeps_its_own(
    replace, model, tmp_path
):
    path = tmp_path / "m.onnx"
    path.write_bytes(model(TANH))
    for rows in (2, 3):
        warm = ["warm", path, "--shape", f"x={rows}x5", "--bundle", tmp_path / f"{rows}.bundle"]
        subprocess.run([ROOT / "build/bin/subjit", *warm, "--bake-shapes"], check=True)
    options = {"bundle": tmp_path / "2.bundle", "compile_mode": "never", "disk_cache": False}
    options["bake_shapes"] = True
    old = subjit.Session(path, **options)
    replace(tmp_path / "3.bundle", tmp_path / "2.bundle")
    new = subjit.Session(path, **options)
    for session, rows in [(old, 2), (new, 3)]:
        assert session.run({"x": np.zeros((rows, 5), np.float32)})["y"].shape == (rows, 5)
    with pytest.raises(subjit.Error, match="compile_mode is never"):
        new.run({"x": np.zeros((2, 5), np.float32)})
