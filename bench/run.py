"""Times subjit beside its peers on the CPU, and prints the tables of docs/performance.md.

Each engine's result is first checked against eager PyTorch. Engines then take turns over several
rounds, in one process, and the median call counts.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import engines
import numpy as np
import report
import torch
import workloads
from workloads import Case

BENCH = Path(__file__).parent
BINARIES = BENCH.parent / "build" / "bin"
TOLERANCE = 1e-4  # Relative L2.


def output_of(*command: object) -> str:
    return subprocess.check_output([str(part) for part in command], text=True)


def export(case: Case, folder: Path) -> Path:
    path = folder / (case.name.replace("/", "_") + ".onnx")
    if not path.exists():
        names = list(engines.feeds(case))
        torch.onnx.export(case.module, tuple(case.inputs), path, input_names=names, verbose=False)
    return path


def check(call: engines.Call, wanted: list[torch.Tensor]) -> None:
    for got, want in zip(map(np.asarray, call()), map(np.asarray, wanted), strict=True):
        error = np.linalg.norm(got - want) / np.linalg.norm(want)
        if got.shape != want.shape or not error < TOLERANCE:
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


def race(case: Case, model: Path, args: argparse.Namespace) -> dict[str, Any]:
    wanted = list(engines.eager(case, model)())
    calls, first_ms, failures = {}, {}, {}
    for name in args.engines.split(","):
        try:
            start = time.perf_counter()
            if (call := engines.ENGINES[name](case, model)) is None:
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
        "bytes": sum(x.nbytes for x in [*case.inputs, *wanted, *case.module.parameters()]),
    }


def count_flops(model: Path) -> float:
    with tempfile.NamedTemporaryFile() as trace:
        command = ["bench", model, "--runs", 1, "--no-disk-cache", "--trace", trace.name]
        output_of(BINARIES / "subjit", *command)
        return float(sum(event["args"]["flops"] for event in json.load(trace)))


def raise_peaks(peaks: dict[str, float]) -> None:
    """A neighbour on a shared machine can halve one measurement, so the best of several counts."""
    measured = json.loads(output_of(BINARIES / "machine_peaks", torch.get_num_threads()))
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
    every_suite = ["small", "medium", "large", "models:1", "models:8", "extras"]
    parser.add_argument("suites", nargs="*", default=every_suite, help=", ".join(every_suite))
    parser.add_argument("--engines", default=",".join(engines.ENGINES))
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.15, help="per engine and round")
    parser.add_argument(
        "--models",
        type=Path,
        default=BENCH.parent / ".cache" / "bench",
        help="where exported models are kept",
    )
    parser.add_argument("--json", type=Path, help="write the measurements here")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this SVG file")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    args.models.mkdir(parents=True, exist_ok=True)
    peaks: dict[str, float] = {}
    suites: dict[str, dict[str, Any]] = {}
    results = {"peaks": peaks, "suites": suites}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        tempfile.tempdir = folder
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{folder}/inductor")
        for suite in args.suites:
            raise_peaks(peaks)
            for case in workloads.cases(suite):
                if args.only not in case.name:
                    continue
                model = export(case, args.models)
                row = suites.setdefault(suite, {})[case.name] = race(case, model, args)
                if case.formula is None:
                    row["flops"] = count_flops(model)
                    row["start"] = start_up(case, model)
                print(case.name, json.dumps(row), file=sys.stderr, flush=True)
                if args.json:
                    args.json.write_text(json.dumps(results, indent=1))
    print(report.tables(results))
    if args.chart:
        report.draw_chart(results, args.chart)
    return int(any(row["failures"] for rows in suites.values() for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
