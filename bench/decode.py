"""The time of a decode step, and how much of the memory's bandwidth reading its weights takes.

PYTHONPATH=build/python .venv/bin/python bench/decode.py [--device cuda]

One model is SmolLM2-135M in float32, as an ONNX export that takes its past and returns a longer
one. The other is a Llama through torch.compile, which updates its caches in place. Weights are
random. On a CPU the bandwidth comes from build/bin/machine_peaks.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import new_lengths
import record
import subjit
import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROUNDS, STEPS = 8, 10
HEAD, CACHE_ROWS, WORDS = 128, 2048, 32000


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, batch: int) -> None:
        super().__init__()
        hidden, shared = width * 11 // 4, width // 4
        self.norms = nn.ModuleList(nn.RMSNorm(width) for _ in range(2))
        self.inputs = nn.ModuleList(nn.Linear(width, n, False) for n in (width, shared, shared))
        self.gate, self.up = (nn.Linear(width, hidden, False) for _ in range(2))
        self.out, self.down = (nn.Linear(k, width, False) for k in (width, hidden))
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(batch, shared // HEAD, CACHE_ROWS, HEAD))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, position: Tensor) -> Tensor:
        h = self.norms[0](x)
        q, k, v = (f(h).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in self.inputs)
        q, k = (y * cos + y.roll(HEAD // 2, -1) * sin for y in (q, k))
        self.keys[:, :, position], self.values[:, :, position] = k, v
        seen = torch.arange(CACHE_ROWS, device=x.device) <= position[:, None]
        a = F.scaled_dot_product_attention(q, self.keys, self.values, seen, enable_gqa=True)
        x = x + self.out(a.transpose(1, 2).flatten(2))
        h = self.norms[1](x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, batch: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(width, batch) for _ in range(8))
        self.norm, self.words = nn.RMSNorm(width), nn.Linear(width, WORDS, False)
        self.register_buffer("turns", torch.rand(2, CACHE_ROWS, HEAD))

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        x, (cos, sin) = F.embedding(tokens, self.words.weight), self.turns[:, position]
        for layer in self.layers:
            x = layer(x, cos, sin, position)
        return self.words(self.norm(x))


def seconds(step: Callable[[], object], device: str) -> float:
    """The mean of the fastest burst, which has one wait at its end."""
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / STEPS)
    return min(times)


def read_bandwidth(device: str) -> float:
    """In bytes a second."""
    if device != "cpu":
        large = torch.rand(1 << 29, device=device)
        return float(large.nbytes / seconds(large.sum, device))
    peaks = Path(__file__).parent.parent / "build/bin/machine_peaks"
    output = subprocess.check_output([peaks, str(len(os.sched_getaffinity(0)))])
    return float(json.loads(output)["read_gb_per_s"]) * 1e9


def weight_bytes(model: nn.Module) -> int:
    return sum(weight.nbytes for weight in model.parameters())


def smol(device: str) -> tuple[float, int]:
    model = new_lengths.Decoder()
    axes = {"mask": {1: "total"}} | {name: {2: "past"} for name in new_lengths.PAST}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "smol.onnx")
        new_lengths.export(model, new_lengths.decoder_inputs(9), axes, path)
        session = subjit.Session(path, device=device)
        inputs = {name: x.to(device) for name, x in new_lengths.decoder_inputs(250).items()}
        return seconds(lambda: session.run(inputs), device), weight_bytes(model)


def llama(device: str, batch: int) -> tuple[float, int]:
    width, dtype = (1024, torch.float32) if device == "cpu" else (2048, torch.bfloat16)
    with torch.device(device), torch.no_grad():
        model = Llama(width, batch).to(dtype)
        inputs = torch.randint(WORDS, (batch, 1)), torch.tensor([1500])
    threads = len(os.sched_getaffinity(0))
    step = torch.compile(model, backend="subjit", dynamic=False, options={"threads": threads})
    with torch.no_grad():
        return seconds(lambda: step(*inputs), device), weight_bytes(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    record.add_flag(parser)
    args = parser.parse_args()
    figures = record.Figures(args.json, args.device)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Its workers would spin beside ours.
    cases: dict[str, Callable[[], tuple[float, int]]] = {
        "SmolLM2 after 250 tokens": lambda: smol(args.device),
        "Llama after 1,500 tokens": lambda: llama(args.device, 1),
        "Llama after 1,500 tokens, batch of 4": lambda: llama(args.device, 4),
    }
    bandwidth = read_bandwidth(args.device)
    figures.add("Read bandwidth", bandwidth / 1e9, "GB/s")
    for name, run in cases.items():
        step, size = run()
        figures.add(f"{name}, a step", step * 1e3, "ms")
        figures.add(f"{name}, weights' share of bandwidth", size / step / bandwidth * 100, "%")


if __name__ == "__main__":
    main()
