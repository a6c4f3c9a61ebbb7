"""Times subjit beside its peers on the CPU or a GPU, and prints tables of the results.

Each engine's result is first checked against eager PyTorch. Engines then take turns over several
rounds, in one process, and the median call counts.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import engines
import numpy as np
import record
import report
import torch
import workloads
from workloads import Case

BENCH = Path(__file__).parent
BINARIES = BENCH.parent / "build" / "bin"
TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2}  # Relative L2.


def output_of(*command: object) -> str:
    return subprocess.check_output([str(part) for part in command], text=True)


def export(case: Case, folder: Path, dtype: str) -> Path:
    path = folder / (case.name.replace("/", "_") + f"_{dtype}.onnx")
    if not path.exists():
        names = list(engines.feeds(case))
        torch.onnx.export(case.module, tuple(case.inputs), path, input_names=names, verbose=False)
    return path


def move(case: Case, device: str, dtype: torch.dtype) -> None:
    case.module.to(device, dtype)
    case.inputs = [x.to(device, dtype if x.is_floating_point() else None) for x in case.inputs]


def check(call: engines.Call, wanted: list[torch.Tensor]) -> None:
    for got, want in zip(map(torch.from_dlpack, call()), wanted, strict=True):
        error = (got.float() - want.float()).norm() / want.float().norm()
        if got.shape != want.shape or not error < TOLERANCE[want.dtype]:
            raise ValueError(f"shape {got.shape} and relative error {error:.1e}")


def sample(call: engines.Call, seconds: float) -> list[float]:
    time.sleep(0.25)  # Lets the previous engine's workers stop spinning.
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def tune(case: Case, model: Path, seconds: float) -> tuple[engines.Engine, dict[str, float]]:
    """Returns an engine that runs from the tuned cache, and what tuning did and took."""
    cache = tempfile.mkdtemp()
    start = time.perf_counter()
    tuning = engines.open_session(case, model, cache).tune(engines.feeds(case), seconds=seconds)
    tuning["ms"] = (time.perf_counter() - start) * 1e3
    return functools.partial(engines.subjit, cache=cache), tuning


def race(case: Case, model: Path, args: argparse.Namespace) -> dict[str, Any]:
    wanted = list(engines.eager(case, model)())
    calls, first_ms, failures = {}, {}, {}
    makers, tuning = dict(engines.ENGINES), None
    if args.tune:
        makers["subjit"], tuning = tune(case, model, args.tune_seconds)
    for name in args.engines.split(","):
        try:
            start = time.perf_counter()
            if (call := makers[name](case, model)) is None:
                continue
            call()
            first_ms[name] = (time.perf_counter() - start) * 1e3
            check(call, wanted)
            calls[name] = call
        except Exception as failure:
            failures[name] = str(failure)[:200]
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(args.rounds):
        for name, call in calls.items():
            times[name] += sample(call, args.seconds)
    return {
        "us": {name: statistics.median(values) * 1e6 for name, values in times.items()},
        "first_ms": first_ms,
        "failures": failures,
        **({"tuning": tuning} if tuning else {}),
        "bytes": sum(x.nbytes for x in [*case.inputs, *wanted, *case.module.parameters()]),
    }


def count_flops(model: Path, device: str) -> float:
    with tempfile.NamedTemporaryFile() as trace:
        command = [
            "bench",
            model,
            "--runs",
            1,
            "--no-disk-cache",
            "--trace",
            trace.name,
            "--device",
            device,
        ]
        output_of(BINARIES / "subjit", *command)
        return float(sum(event["args"]["flops"] for event in json.load(trace)))


def gpu_peaks() -> dict[str, float]:
    """The rates of a float16 product and of a copy."""

    def per_second(work: Callable[[], object]) -> float:
        def call() -> None:
            work()
            torch.cuda.synchronize()

        return 1 / min(timeit.repeat(call, number=1, repeat=10))

    side = 8192
    square = torch.randn(side, side, dtype=torch.float16, device="cuda")
    large = torch.zeros(2**30, device="cuda")
    return {
        "gflops": 2 * side**3 / 1e9 * per_second(lambda: square @ square),
        "gb_per_s": 2 * large.nbytes / 1e9 * per_second(large.clone),
    }


def cpu_peaks() -> dict[str, float]:
    return dict(json.loads(output_of(BINARIES / "machine_peaks", torch.get_num_threads())))


def raise_peaks(peaks: dict[str, float], device: str) -> None:
    """A neighbour on a shared machine can halve one measurement, so the best of several counts."""
    measured = cpu_peaks() if device == "cpu" else gpu_peaks()
    peaks.update({name: max(rate, peaks.get(name, 0)) for name, rate in measured.items()})


def start_up(case: Case, model: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        np.savez(inputs, **engines.feeds(case))
        arguments = [model, inputs, torch.get_num_threads(), Path(folder, "cache")]
        return {
            name: json.loads(output_of(sys.executable, BENCH / "startup.py", engine, *arguments))
            for name, engine in [("onnxruntime",) * 2, ("cold", "subjit"), ("warm", "subjit")]
        }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    every_suite = ["small", "medium", "large", "models:1", "models:8", "breadth:1", "extras"]
    parser.add_argument("suites", nargs="*", default=every_suite, help=", ".join(every_suite))
    parser.add_argument("--device", default="cpu", help="with cuda, whole models are in float16")
    parser.add_argument("--engines", default=",".join(engines.ENGINES))
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--tune", action="store_true", help="time subjit from a tuned cache")
    parser.add_argument("--tune-seconds", type=float, default=20, help="the limit for each case")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="per engine and round")
    parser.add_argument(
        "--models",
        type=Path,
        default=BENCH.parent / ".cache" / "bench",
        help="where exported models are kept",
    )
    record.add_flag(parser)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    args.models.mkdir(parents=True, exist_ok=True)
    peaks: dict[str, float] = {}
    suites: dict[str, dict[str, Any]] = {}
    results = {"peaks": peaks, "suites": suites}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        tempfile.tempdir = folder
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{folder}/inductor")
        for suite in args.suites:
            raise_peaks(peaks, args.device)
            for case in workloads.cases(suite):
                if args.only not in case.name:
                    continue
                dtype = "float16" if args.device != "cpu" and case.formula is None else "float32"
                move(case, args.device, getattr(torch, dtype))
                model = export(case, args.models, dtype)
                row = suites.setdefault(suite, {})[case.name] = race(case, model, args)
                if case.formula is None:
                    row["flops"] = count_flops(model, args.device)
                if case.formula is None and args.device == "cpu":
                    row["start"] = start_up(case, model)
                print(case.name, json.dumps(row), file=sys.stderr, flush=True)
                record.save(args.json, results, args.device)
    print(report.tables(results))
    return int(any(row["failures"] for rows in suites.values() for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
