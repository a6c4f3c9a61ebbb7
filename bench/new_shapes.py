"""What new shapes cost, from an empty cache: in time on MiniLM, and in memory.

PYTHONPATH=build/python .venv/bin/python bench/new_shapes.py [time | memory]

Times are the CPU time of the process at one thread, so they count every thread that compiles.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx.parser
import onnxruntime
import record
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


def measure_time(cache: str, figures: record.Figures) -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours = subjit.Session(model, threads=1, cache_dir=cache)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    before = subjit.counters()
    running, baseline = 0.0, 0.0
    for length in np.random.default_rng(0).permutation(LONGEST) + 1:
        inputs = {value.name: np.ones((1, length), np.int64) for value in ours.inputs}
        running += cpu_seconds(partial(ours.run, inputs))
        baseline += cpu_seconds(partial(theirs.run, None, inputs))
    counts = {name: count - before[name] for name, count in subjit.counters().items()}
    figures.add(f"MiniLM at lengths 1 to {LONGEST} in random order", running, "s of CPU time")
    figures.add("The same in ONNX Runtime", baseline, "s of CPU time")
    figures.add("Compiled meanwhile", counts["kernels_compiled"], "kernels")
    figures.add("Planned meanwhile", counts["programs_planned"], "programs")


def measure_memory(figures: record.Figures) -> None:
    model = onnx.parser.parse_model(SMALL_MODEL).SerializeToString()
    session = subjit.Session(
        model, threads=1, bake_shapes=True, disk_cache=False, memory_cache_bytes="64M"
    )
    for count in range(1, SIGNATURES + 1):
        session.run({"x": np.ones(count, np.float32)})
        if count in (SIGNATURES // 2, SIGNATURES):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            what = f"Peak after {count:,} signatures with a kernel each, under a limit of 64 MiB"
            figures.add(what, peak, "MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "time"])
    record.add_flag(parser)
    args = parser.parse_args()
    parts, figures = args.parts, record.Figures(args.json)
    if "memory" in parts:
        measure_memory(figures)
    if "time" in parts:
        with tempfile.TemporaryDirectory() as cache:
            measure_time(cache, figures)


if __name__ == "__main__":
    main()
