"""What it costs to write one row of a cache, at two sizes of the cache.

PYTHONPATH=build/python .venv/bin/python bench/row_update.py [--device cuda]
"""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser
import record
import subjit

WIDTH = 1024
MODEL = f"""
<ir_version: 9, opset_import: ["": 20]>
update (float[rows, {WIDTH}] cache, int64[1, 1] at, float[1, {WIDTH}] row)
    => (float[rows, {WIDTH}] next) {{ next = ScatterND(cache, at, row) }}
"""
SIZES = (256, 32768)
ROUNDS = 20
SECONDS_PER_ROUND = 0.02


def best_us(call: Callable[[], object], wait: Callable[[], None]) -> float:
    def seconds(count: int) -> float:
        return (timeit.timeit(call, number=count) + timeit.timeit(wait, number=1)) / count

    call()
    count = max(1, int(SECONDS_PER_ROUND / seconds(10)))
    return min(seconds(count) for _ in range(ROUNDS)) * 1e6


def measure(session: subjit.Session, rows: int, on_gpu: bool) -> dict[str, float]:
    def placed(name: str, array: np.ndarray[Any, Any]) -> Any:
        """A copy on the session's device."""
        holder = subjit.State(session, {name: "next"}, {name: array})
        return holder.get(name, on_device=True)

    zeros = np.zeros((rows, WIDTH), np.float32)
    step = {"at": np.array([[rows // 2]]), "row": placed("row", np.ones((1, WIDTH), np.float32))}
    inputs = {"cache": placed("cache", zeros), **step}
    state = subjit.State(session, {"cache": "next"}, {"cache": zeros})
    calls: dict[str, Callable[[], object]] = {
        "copied": lambda: session.run(inputs),
        "donated": lambda: session.run(inputs, donate=["cache"]),
        "state": lambda: state.run(step),
    }
    if on_gpu:
        calls["state, queued"] = lambda: state.run(step, queued=True)
    times = {how: best_us(call, session.wait) for how, call in calls.items()}

    zeros[rows // 2] = 1
    for updated in (inputs["cache"], state.get("cache")):
        np.testing.assert_array_equal(np.asarray(updated), zeros)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    record.add_flag(parser)
    arguments = parser.parse_args()
    figures = record.Figures(arguments.json)
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    session = subjit.Session(model, device=arguments.device)
    for rows in SIZES:
        for how, time in measure(session, rows, arguments.device != "cpu").items():
            figures.add(f"{arguments.device}, {rows} rows, {how}", time, "us")


if __name__ == "__main__":
    main()
