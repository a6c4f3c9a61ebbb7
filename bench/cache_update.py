"""Writing one row of a KV cache through torch.compile, at a short and a long cache.

PYTHONPATH=build/python .venv/bin/python bench/cache_update.py [--device cuda]
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable

import record
import torch

CALLS_PER_ROUND = 200
ROUNDS = 15
ROWS = (256, 32768)


def index_copy(cache: torch.Tensor, row: torch.Tensor, position: torch.Tensor) -> None:
    cache.index_copy_(2, position, row)


def assign_slice(cache: torch.Tensor, row: torch.Tensor, position: int) -> None:
    cache[:, :, position : position + 1] = row


def microseconds(write: Callable[[object], None], positions: list[object], device: str) -> float:
    """Per call, of which each writes another row."""
    start = time.perf_counter()
    for position in itertools.islice(itertools.cycle(positions), CALLS_PER_ROUND):
        write(position)
    if device != "cpu":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS_PER_ROUND * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    record.add_flag(parser)
    args = parser.parse_args()
    make = functools.partial(torch.ones, dtype=getattr(torch, args.dtype), device=args.device)
    numbers = range(2, 202)
    forms: list[tuple[Callable[..., None], list[object]]] = [
        (index_copy, [torch.tensor([i], device=args.device) for i in numbers]),
        (assign_slice, [*numbers]),
    ]
    figures = []
    for (function, positions), rows in itertools.product(forms, ROWS):
        torch.compiler.reset()
        cache, row = make(1, 8, rows, 64), make(1, 8, 1, 64)
        engines = {"eager": function} | {
            backend: torch.compile(function, backend=backend) for backend in ("inductor", "subjit")
        }
        times: dict[str, list[float]] = {name: [] for name in engines}
        for _, (name, engine) in itertools.product(range(ROUNDS), engines.items()):
            write = functools.partial(engine, cache, row)
            times[name].append(microseconds(write, positions, args.device))
        for name, values in times.items():
            figures.append((f"{function.__name__}, {rows} rows: {name}", min(values), "us"))
            print("{}: {:.3g} {}".format(*figures[-1]), flush=True)
    record.save(args.json, {"figures": figures}, args.device)


if __name__ == "__main__":
    main()
