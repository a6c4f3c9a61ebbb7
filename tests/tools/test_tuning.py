"""`subjit warm --tune`. Which candidates win depends on the machine, so nothing here does."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from command_line import BINARY, DEMO, model, stats, subjit

SOFTMAX = "(float[B, 48] x) => (float[B, 48] y) { e = Tanh(x) y = Softmax(e) }"
TUNE = ["--tune", "--tune-seconds", "1000"]
NEVER = ["--compile-mode", "never", "--verify"]


def test_tuning_is_done_once_and_never_by_a_run():
    flags = [model(SOFTMAX), "--shape", "B=20", "--cache-dir", "c", "--stats", "stats.json"]
    subjit("run", *flags, SUBJIT_TUNE="1")
    assert stats()["kernels_compiled"] == 1 and not list(Path("c").glob("*.tuning"))
    assert "nothing timed" in subjit("warm", *flags, "--tune", "--tune-seconds", "0").stdout

    done = subjit("warm", *flags, *TUNE, "--verbose")
    assert "m.onnx: timed " in done.stdout and "tuning: 0 candidates timed" in done.stderr
    assert "nothing left to tune" in subjit("warm", *flags, *TUNE).stdout
    assert stats()["kernels_compiled"] == 0
    subjit("run", *flags, *NEVER)
    subjit("cache", "verify", "--cache-dir", "c")


def test_ctrl_c_ends_tuning_and_still_writes_the_bundle():
    command = [BINARY, "warm", DEMO, "--shape", "sequence=16", *TUNE, "--verbose", "--bundle", "b"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("tuning: " in line for line in process.stderr)
        os.kill(process.pid, signal.SIGINT)
        assert "tuning was interrupted" in process.stderr.read()
    assert process.returncode == 0
    for length in (16, 77):
        subjit("run", DEMO, "--shape", f"sequence={length}", "--bundle", "b", *NEVER)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--arch", "sm_90"], 1, "tuning for sm_90 times kernels, so it needs such a device"),
        (["--arch", "armv8-a"], 1, "tune on that hardware"),
        (["--device", "reference"], 1, "no kernels to tune"),
        (["--candidate", "2"], 1, "leaves nothing to tune"),
        (["--tune-seconds", "-1"], 2, "expected a number from 0 up"),
    ],
)
def test_what_cannot_be_tuned_is_refused(flags, status, message):
    done = subjit("warm", model(), "--tune", *flags, status=status, SUBJIT_CUDA_LIBRARY="absent")
    assert message in done.stderr


def test_a_bundle_alone_cannot_be_tuned():
    assert "needs a MODEL" in subjit("warm", "--from", "b", "--tune", status=2).stderr
