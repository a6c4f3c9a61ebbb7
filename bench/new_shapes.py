"""What new shapes cost, from an empty cache: in time on MiniLM, and in memory.

PYTHONPATH=build/python .venv/bin/python bench/new_shapes.py [time | memory]

Times are the CPU time of the process at one thread, so they count every thread that compiles.
"""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx.parser
import onnxruntime
import subjit
from huggingface_hub import hf_hub_download

SMALL_MODEL = """
<ir_version: 9, opset_import: ["": 20]>
negate (float[size] x) => (float[size] y) { y = Neg(x) }
"""
LONGEST = 512
SIGNATURES = 10_000


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def measure_time(cache: str) -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours = subjit.Session(model, threads=1, cache_dir=cache)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    kernels = subjit.counters()["kernels_compiled"]
    readying, running, baseline = [], 0.0, 0.0
    for length in np.random.default_rng(0).permutation(LONGEST) + 1:
        inputs = {value.name: np.ones((1, length), np.int64) for value in ours.inputs}
        before = subjit.counters()["compile_ms"]
        running += cpu_seconds(partial(ours.run, inputs))
        readying.append(subjit.counters()["compile_ms"] - before)
        baseline += cpu_seconds(partial(theirs.run, None, inputs))
    kernels = subjit.counters()["kernels_compiled"] - kernels
    print(f"MiniLM at lengths 1 to {LONGEST}, in random order")
    print(f"  subjit {running:.1f} s, with {kernels:.0f} kernels")
    print(f"  onnxruntime {baseline:.1f} s")
    print(f"  planning a new length: {statistics.median(readying):.1f} ms (median, wall clock)")


def measure_memory() -> None:
    model = onnx.parser.parse_model(SMALL_MODEL).SerializeToString()
    session = subjit.Session(
        model, threads=1, bake_shapes=True, disk_cache=False, memory_cache_bytes="64M"
    )
    print("A new kernel for each signature, under a limit of 64 MiB")
    for count in range(1, SIGNATURES + 1):
        session.run({"x": np.ones(count, np.float32)})
        if count % (SIGNATURES // 10) == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            evictions = subjit.counters()["evictions"]
            print(f"  {count:6} signatures: peak {peak} MiB, {evictions:.0f} evictions")


def main() -> None:
    parts = sys.argv[1:] or ["memory", "time"]
    if "memory" in parts:
        measure_memory()
    if "time" in parts:
        with tempfile.TemporaryDirectory() as cache:
            measure_time(cache)


if __name__ == "__main__":
    main()
