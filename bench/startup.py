"""Prints the time from opening a model to its first result, and the process's peak memory.

python startup.py onnxruntime|subjit MODEL.onnx INPUTS.npz THREADS CACHE_DIR
"""

import importlib
import json
import re
import sys
import time
from pathlib import Path

import numpy as np


def main(engine: str, model: str, inputs_file: str, threads: str, cache: str) -> None:
    module = importlib.import_module(engine)
    inputs = dict(np.load(inputs_file))
    start = time.perf_counter()
    if engine == "subjit":
        module.Session(model, threads=int(threads), cache_dir=cache).run(inputs)
    else:
        options = module.SessionOptions()
        options.intra_op_num_threads = int(threads)
        module.InferenceSession(model, options).run(None, inputs)
    seconds = time.perf_counter() - start
    # getrusage would count the parent's memory from before the exec.
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps({"ms": seconds * 1e3, "peak_mib": int(peak_kib) / 1024}))


if __name__ == "__main__":
    main(*sys.argv[1:])
