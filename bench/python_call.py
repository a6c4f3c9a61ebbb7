"""What a Python call costs once its code is cached: one Add of 16 floats.

PYTHONPATH=build/python .venv/bin/python bench/python_call.py
"""

import timeit
from collections.abc import Callable

import numpy as np
import onnx.parser
import onnxruntime
import subjit

MODEL = """
<ir_version: 9, opset_import: ["": 20]>
add (float[size] a, float[size] b) => (float[size] sum) { sum = Add(a, b) }
"""
CALLS_PER_ROUND = 1000
ROUNDS = 200


def report(name: str, call: Callable[[], object]) -> None:
    call()
    seconds = min(timeit.repeat(call, number=CALLS_PER_ROUND, repeat=ROUNDS)) / CALLS_PER_ROUND
    print(f"{name:12} {seconds * 1e6:.2f} us per call (best of {ROUNDS} rounds)")


def main() -> None:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    inputs = {name: np.arange(16, dtype=np.float32) for name in "ab"}
    ours = subjit.Session(model)
    report("subjit", lambda: ours.run(inputs))
    theirs = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    report("onnxruntime", lambda: theirs.run(None, inputs))


if __name__ == "__main__":
    main()
