"""Runs differential_test for a long time on new seeds, and ONNX Runtime on some of its graphs."""

import argparse
import collections
import os
import platform
import re
import secrets
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peer


def run_batch(args, number):
    """Gives the failures and the counts. A failure starts with the command that repeats it."""
    first = number * args.batch
    count = min(args.batch, args.graphs - first)
    settings = {
        "SUBJIT_DEVICE": args.device,
        "SUBJIT_TEST_SEED": str(args.seed + first),
        "SUBJIT_TEST_COUNT": str(count),
        "SUBJIT_TEST_SCALE": str(args.scale),
        "SUBJIT_TEST_CANDIDATES": str(int(args.candidates)),
        "SUBJIT_TEST_GRADIENTS": str(int(args.gradients)),
    }
    if args.device == "cpu" and platform.machine() == "x86_64" and number % 2 == 1:
        settings["SUBJIT_ARCH"] = "x86-64-v3"
    program = [args.program]
    if args.ranks > 1:
        program = ["mpiexec.mpich", "-n", str(args.ranks), *program]
    command = " ".join([*(f"{name}={value}" for name, value in settings.items()), *program])
    with tempfile.TemporaryDirectory() as folder:
        if number % args.peer_every == 0 and args.ranks == 1 and not args.gradients:
            settings["SUBJIT_TEST_EXPORT"] = folder
        done = subprocess.run(program, env=os.environ | settings, capture_output=True, text=True)
        failures, counts = peer.compare(Path(folder))
    if done.returncode != 0:
        failures.append(done.stdout + done.stderr)
    configs = sum(map(int, re.findall(r"forced (\d+) configs", done.stdout)))
    counts += collections.Counter(graphs=count, configs=configs)
    return [f"{command}\n{failure}" for failure in failures], counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(2**31), help="the first one")
    parser.add_argument("--device", default="cpu", help="a CPU's two targets take turns")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes of tensors")
    parser.add_argument("--candidates", action="store_true", help="force every schedule too")
    parser.add_argument("--gradients", action="store_true", help="check those instead")
    parser.add_argument("--ranks", type=int, default=1, help="split each graph between so many")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--batch", type=int, default=500, help="graphs per process")
    parser.add_argument("--peer-every", type=int, default=10, help="batches per comparison")
    parser.add_argument("--program", default="build/bin/differential_test")
    args = parser.parse_args()
    print(f"seeds {args.seed} to {args.seed + args.graphs - 1}", flush=True)
    totals = collections.Counter()
    batches = range(-(-args.graphs // args.batch))
    with ThreadPoolExecutor(args.jobs) as pool:
        for failures, counts in pool.map(lambda number: run_batch(args, number), batches):
            totals += counts + collections.Counter(failures=len(failures))
            print(
                *failures,
                f"{totals['graphs']} graphs, {totals['compared']} of them also in ONNX Runtime"
                f" (which lacks ops for {totals['unsupported']}),"
                f" {totals['configs']} forced configs: {totals['failures']} failures",
                sep="\n",
                flush=True,
            )
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
