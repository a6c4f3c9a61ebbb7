"""examples/fine_tune.cc on one rank and on two, beside the same steps in PyTorch.

.venv/bin/python bench/fine_tuning.py [--length 128]

Both have all-MiniLM-L6-v2's published weights, and the same random sentences and targets. Engines
take turns, and the median step counts. It fails if two runs' losses are more than 1e-4 apart.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import record
import torch
import transformers

EXAMPLE = Path(__file__).parents[1] / "build/bin/fine_tune"
BATCH, RATE, STEPS, ROUNDS = 8, 0.1, 20, 3  # The first two are the example's.
TOLERANCE = 1e-4

Run = list[tuple[float, float]]  # Each step's loss and milliseconds.


def make_data(length: int) -> dict[str, Any]:
    random, shape = np.random.default_rng(0), (4 * BATCH, length)
    return {
        "input_ids": random.integers(1000, 30000, shape),
        "attention_mask": (
            np.arange(length) < random.integers(length // 2, length + 1, (shape[0], 1))
        ).astype(np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
        "target": random.normal(0, 0.3, (shape[0], 384)).astype(np.float32),
    }


def run_example(launcher: list[str], data: Path) -> Run:
    model = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    text = subprocess.check_output([*launcher, EXAMPLE, model, data, str(STEPS)], text=True)
    return [(float(a), float(b)) for a, b in re.findall(r"loss (\S+) in (\S+) ms", text)]


def loss_of(model: Any, target: torch.Tensor, **inputs: torch.Tensor) -> torch.Tensor:
    mask = inputs["attention_mask"][..., None].float()
    mean = (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
    return ((mean - target) ** 2).mean()


def pytorch_runner(data: dict[str, Any], backend: str | None) -> Callable[[], Run]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.BertModel.from_pretrained(name, add_pooling_layer=False).eval()
    start = {key: value.clone() for key, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    forward = torch.compile(loss_of, backend=backend) if backend else loss_of

    def step(number: int) -> tuple[float, float]:
        began, first = time.perf_counter(), number % 4 * BATCH
        optimizer.zero_grad()
        loss = forward(
            model, **{key: torch.tensor(rows[first : first + BATCH]) for key, rows in data.items()}
        )
        loss.backward()
        optimizer.step()
        return loss.item(), (time.perf_counter() - began) * 1e3

    def run() -> Run:
        model.load_state_dict(start)
        return [step(number) for number in range(STEPS)]

    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=128, help="tokens in a sentence")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    record.add_flag(parser)
    args = parser.parse_args()
    figures, data = record.Figures(args.json), make_data(args.length)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **data)
        engines: dict[str, Callable[[], Run]] = {
            "one rank": lambda: run_example([], Path(file.name)),
            "two ranks": lambda: run_example(
                ["mpiexec.mpich", "-n", "2", "-bind-to", "core"], Path(file.name)
            ),
            "eager": pytorch_runner(data, None),
            "Inductor": pytorch_runner(data, "inductor"),
        }
        rounds = [{name: run() for name, run in engines.items()} for _ in range(args.rounds)]
    for name in engines:
        times = [ms for runs in rounds for _, ms in runs[name][2:]]
        figures.add(
            f"{name}, a step of {BATCH}x{args.length} tokens", statistics.median(times), "ms"
        )
    losses = {name: np.array(run)[:, 0] for name, run in rounds[0].items()}
    print(f"the loss goes from {losses['one rank'][0]} to {losses['one rank'][-1]}")
    gaps = {
        name: np.abs(losses[name] - losses["one rank"]).max() for name in ("two ranks", "eager")
    }
    for name, gap in gaps.items():
        figures.add(f"{name}, most that a loss differs from one rank's", gap * 1e6, "millionths")
    return int(max(gaps.values()) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
