"""What a decoder's step costs, apart from attention, as its past gets longer.

PYTHONPATH=build/python .venv/bin/python bench/growing_cache.py [--device cuda]

The model has the 60 caches of SmolLM2-135M, and only appends a row to each.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser
import record
import subjit

CACHES, HEADS, SIZE = 60, 3, 64
LENGTHS = (130, 1030, 8200)  # The steps from each stay below the next power of two.
ROUNDS, STEPS_PER_ROUND = 10, 10
PAIRS = {f"past{i}": f"present{i}" for i in range(CACHES)}


def model() -> bytes:
    def declared(names: Any, length: str) -> str:
        return ", ".join(f"float[1, {HEADS}, {length}, {SIZE}] {name}" for name in names)

    nodes = (f"{present} = Concat<axis = 2>({past}, row)" for past, present in PAIRS.items())
    text = f"""<ir_version: 9, opset_import: ["": 20]>
    step ({declared(["row"], "new")}, {declared(PAIRS, "past")})
      => ({declared(PAIRS.values(), "total")}) {{ {" ".join(nodes)} }}"""
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def best_us(step: Callable[[], object], wait: Callable[[], None]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        for _ in range(STEPS_PER_ROUND):
            step()
        wait()
        return (time.perf_counter() - start) / STEPS_PER_ROUND

    return min(seconds() for _ in range(ROUNDS)) * 1e6


def measure(session: subjit.Session, length: int, on_gpu: bool) -> dict[str, float]:
    past = np.zeros((1, HEADS, length, SIZE), np.float32)
    holder = subjit.State(session, {"row": "present0"}, {"row": past[:, :, :1] + 1})
    row = {"row": holder.get("row", on_device=True)}
    times = {}
    for how, queued in [("state", False), ("state, queued", True)][: 1 + on_gpu]:
        state = subjit.State(session, PAIRS, dict.fromkeys(PAIRS, past))
        times[how] = best_us(functools.partial(state.run, row, queued=queued), session.wait)
        assert state.get("past0").sum() == ROUNDS * STEPS_PER_ROUND * HEADS * SIZE

    tensors = {name: state.get(name, on_device=True) for name in PAIRS}
    del state

    def pass_back() -> None:
        tensors.update(zip(PAIRS, session.run(row | tensors).values(), strict=True))

    return times | {"passed back": best_us(pass_back, session.wait)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    record.add_flag(parser)
    arguments = parser.parse_args()
    figures = record.Figures(arguments.json)
    session = subjit.Session(model(), device=arguments.device)
    for length in LENGTHS:
        for how, step_us in measure(session, length, arguments.device != "cpu").items():
            figures.add(f"{arguments.device}, {length} rows, {how}", step_us, "us")


if __name__ == "__main__":
    main()
