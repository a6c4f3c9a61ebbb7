"""Checks and times the ONNX Runtime plugin on MiniLM and ResNet-50, with CPU fallback disabled.

The engines take turns, and each one's fastest call counts.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import onnxruntime
import subjit
from check import CASES, EXPORTS, TOLERANCE, Feeds, model_files, worst_error
from subjit.onnxruntime import create_session

ROUNDS, CALLS_PER_ROUND = 8, 5


def fastest_ms(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(0.1)  # Lets the previous engine's workers stop spinning.
            for _ in range(CALLS_PER_ROUND):
                start = time.perf_counter()
                call()
                best[name] = min(best[name], (time.perf_counter() - start) * 1e3)
    return best


def compare(name: str, path: Path, feeds: Feeds, threads: int) -> bool:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    stock = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    plugin = create_session(path, settings)
    alone = subjit.Session(path, threads=threads)

    error = worst_error(plugin.run(None, feeds), stock.run(None, feeds))
    times = fastest_ms(
        {
            "ONNX Runtime": lambda: stock.run(None, feeds),
            "plugin": lambda: plugin.run(None, feeds),
            "Session": lambda: alone.run(feeds),
        }
    )
    cells = ", ".join(f"{engine} {ms:.1f} ms" for engine, ms in times.items())
    print(f"{name:22}error {error:.1e}, {cells}", flush=True)
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=EXPORTS, help="for exports")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    def first_case(model: str) -> Feeds:
        return next(CASES[model](lambda _: []))[1]

    minilm = Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    passed = [compare("minilm", minilm, first_case("bert"), args.threads)]
    for path in model_files("resnet50", args.folder):
        passed.append(compare(path.stem, path, first_case("resnet50"), args.threads))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
