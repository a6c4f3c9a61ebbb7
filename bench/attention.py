"""The rate of attention through torch.compile, forward and backward, beside eager mode.

PYTHONPATH=build/python .venv/bin/python bench/attention.py [--device cuda] [--dtype bfloat16]
"""

import argparse
import functools
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import record
import subjit.torch  # noqa: F401 (registers the back end)
import torch

ROUNDS = 3
SECONDS_PER_ROUND = 0.05


@dataclass
class Case:
    batch: int
    heads: int
    key_heads: int
    length: int  # On a GPU. A CPU takes a quarter of it.
    size: int
    causal: bool


CASES = [
    Case(8, 12, 12, 1024, 64, causal=True),
    Case(2, 28, 4, 3000, 128, causal=True),
    Case(3, 10, 10, 2500, 80, causal=False),
    Case(1, 8, 4, 6000, 256, causal=True),
]


def best_seconds(call: Callable[[], object], wait: Callable[[], None]) -> float:
    def seconds(count: int) -> float:
        return (timeit.timeit(call, number=count) + timeit.timeit(wait, number=1)) / count

    seconds(2)
    count = max(1, int(SECONDS_PER_ROUND / seconds(1)))
    return min(seconds(count) for _ in range(ROUNDS))


def measure(case: Case, device: str, dtype: torch.dtype, figures: record.Figures) -> None:
    length = case.length if device == "cuda" else case.length // 4
    q, k, v, dy = (
        torch.randn(case.batch, heads, length, case.size, device=device, dtype=dtype)
        for heads in (case.heads, case.key_heads, case.key_heads, case.heads)
    )
    leaves = [x.clone().requires_grad_() for x in (q, k, v)]

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=case.causal, enable_gqa=case.heads != case.key_heads
        )

    def run(engine: Callable[..., torch.Tensor], trains: bool) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(engine(*leaves), leaves, dy) if trains else (engine(q, k, v),)

    torch.compiler.reset()
    engines = {"eager": attend, "subjit": torch.compile(attend, backend="subjit", dynamic=False)}
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    # Two products forward, and the five that a backward pass needs at least.
    product = 2 * q.numel() * length / (2 if case.causal else 1)
    name = f"{case.batch}x{case.heads}x{length}x{case.size}{', causal' if case.causal else ''}"
    for trains in (False, True):
        for got, want in zip(run(engines["subjit"], trains), run(attend, trains), strict=True):
            assert (got - want).float().norm() < 0.02 * want.float().norm()
        for label, engine in engines.items():
            seconds = best_seconds(functools.partial(run, engine, trains), wait)
            what = f"{name}, {'both passes' if trains else 'forward'}, {label}"
            figures.add(what, product * (7 if trains else 2) / seconds / 1e12, "TFLOP/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    record.add_flag(parser)
    arguments = parser.parse_args()
    figures = record.Figures(arguments.json, arguments.device)
    torch.manual_seed(0)
    for case in CASES:
        measure(case, arguments.device, getattr(torch, arguments.dtype), figures)


if __name__ == "__main__":
    main()
