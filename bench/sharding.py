"""SmolLM2-135M's decode step on one core, two threads and two ranks, and plans for more ranks.

PYTHONPATH=build/python .venv/bin/python bench/sharding.py MODEL.onnx

The model is what examples/generate_text/export.py writes. Each setup generates 64 tokens after a
prompt of 200, in processes of its own. They take turns, and the median step counts.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import record
import subjit

COLUMNS, ROWS = ("q", "k", "v", "gate", "up"), ("o", "down")
SHARD = {f"*.{name}_proj": int(name in COLUMNS) for name in COLUMNS + ROWS} | {"embed_tokens": 0}
PROMPT, STEPS, ROUNDS = 200, 64, 3


def decode(model: Path, threads: int, is_split: bool) -> None:
    """Prints a line for this process."""
    session = subjit.Session(model, threads=threads, shard=SHARD if is_split else None)
    pairs = {x.name: x.name.replace("past", "present") for x in session.inputs[1:]}
    state = subjit.State(session, pairs, dict.fromkeys(pairs, np.zeros((1, 3, 0, 64), np.float32)))
    tokens, times, chosen = np.random.default_rng(0).integers(1000, 9000, (1, PROMPT)), [], []
    for _ in range(1 + STEPS):
        start = time.perf_counter()
        tokens = state.run({"tokens": tokens})["logits"].argmax().reshape(1, 1)
        times.append((time.perf_counter() - start) * 1e3)
        chosen.append(tokens.item())
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    os.write(1, (json.dumps({"ms": times[4:], "mib": peak, "tokens": chosen}) + "\n").encode())


def measure(launcher: list[str], model: Path, *flags: str) -> list[dict[str, Any]]:
    text = subprocess.check_output([*launcher, sys.executable, __file__, model, *flags], text=True)
    return [json.loads(line) for line in text.splitlines()]


def plan(model: Path, ranks: int) -> list[float]:
    """Rank 0's kernels, collectives and their bytes, for a decode step."""
    session = subjit.Session(model, shard=SHARD, ranks=ranks)
    past = {x.name: np.zeros((1, 3, PROMPT, 64), np.float32) for x in session.inputs[1:]}
    text = session.explain({"tokens": np.zeros((1, 1), np.int64), **past})
    collectives, size = re.findall(r"(\d+) collectives per run, of (\d+) bytes", text)[0]
    return [
        len(re.findall(r"^  kernel \d+:", text, re.MULTILINE)),
        int(collectives),
        int(size) / 1024,
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--split", action="store_true", help=argparse.SUPPRESS)
    record.add_flag(parser)
    args = parser.parse_args()
    if args.threads:
        decode(args.model, args.threads, args.split)
        return 0

    setups: dict[str, tuple[list[str], *tuple[str, ...]]] = {
        "One core": (["taskset", "-c", str(min(os.sched_getaffinity(0)))], "--threads=1"),
        "Two threads": ([], "--threads=2"),
        "Two ranks": (["mpiexec.mpich", "-n", "2", "-bind-to", "core"], "--threads=1", "--split"),
    }
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in setups}
    for _ in range(ROUNDS):
        for name, (launcher, *flags) in setups.items():
            runs[name] += measure(launcher, args.model, *flags)
    figures = record.Figures(args.json)
    for name, processes in runs.items():
        figures.add(
            f"{name}, a step", statistics.median(ms for p in processes for ms in p["ms"]), "ms"
        )
        figures.add(
            f"{name}, peak memory of a process", max(p["mib"] for p in processes[-2:]), "MiB"
        )
    for ranks in (2, 8, 64):
        what = "kernels", "collectives", "their buffers"
        for name, value, unit in zip(what, plan(args.model, ranks), ("", "", "KiB"), strict=True):
            figures.add(f"Planned for a step on {ranks} ranks, {name}", value, unit)
    answers = {tuple(p["tokens"]) for processes in runs.values() for p in processes}
    print("all chose the same tokens" if len(answers) == 1 else "their tokens differ")
    return int(len(answers) > 1)


if __name__ == "__main__":
    sys.exit(main())
