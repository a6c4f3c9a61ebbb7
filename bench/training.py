"""Training with torch.compile(backend="subjit"), in float32: its accuracy, and its speed.

PYTHONPATH=build/python .venv/bin/python bench/training.py [check] [time] [--device cuda]

The check draws weights and inputs from each of 8 seeds. For the loss, the output and each gradient,
the median error against float64 must be at most twice eager mode's median, or 1e-4.

Dropout is off. Batch normalization is in training mode.
"""

import argparse
import copy
import importlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import record
import subjit.torch
import torch
import torchvision
import workloads
from subjit.torch import _backend
from torch._dynamo.utils import compilation_time_metrics

TOLERANCE = 1e-4  # Relative L2 against float64, unless eager PyTorch's is over half of that.
SEEDS = 8
ROUNDS = 5


@dataclass
class Task:
    name: str
    model: torch.nn.Module
    inputs: list[torch.Tensor]
    forward: Callable[..., tuple[torch.Tensor, torch.Tensor]]
    """Of the model and the inputs: an output, and the loss."""

    def cloned(self, device: str, dtype: torch.dtype = torch.float32) -> "Task":
        inputs = [x.to(device, dtype if x.is_floating_point() else None) for x in self.inputs]
        return Task(self.name, copy.deepcopy(self.model).to(device, dtype), inputs, self.forward)

    def step(self) -> list[torch.Tensor]:
        """The loss, the output and the gradients."""
        self.model.zero_grad()
        output, loss = self.forward(self.model, *self.inputs)
        loss.backward()
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        return [loss.detach(), output.detach(), *gradients]

    def train(self, optimizer: torch.optim.Optimizer) -> float:
        loss = self.step()[0]
        optimizer.step()
        return float(loss)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.model.parameters(), 1e-3)


def regression(name: str, model: torch.nn.Module, x: torch.Tensor) -> Task:
    def forward(model: torch.nn.Module, x: torch.Tensor, target: torch.Tensor) -> Any:
        output = model(x)
        return output, torch.nn.functional.mse_loss(output, target)

    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
    return Task(name, model, [x, torch.randn_like(model(x))], forward)


def checked_tasks(seed: int) -> Iterator[Task]:
    for case in workloads.model_cases(2, seed):
        yield regression(case.name, case.module, *case.inputs)
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    example = importlib.import_module("train_ctc")
    torch.manual_seed(seed)
    batch = example.make_batch(torch.randn(1 + example.SYMBOLS, example.FEATURES))
    loss_of = example.loss_of
    yield Task("ctc", example.make_model(), batch, lambda *a: (loss_of(*a),) * 2)


def timed_tasks() -> Iterator[Task]:
    minilm = workloads.model_cases(8)[0]
    yield regression(minilm.name, minilm.module, *minilm.inputs)
    yield regression("resnet18/b8", torchvision.models.resnet18(), torch.randn(8, 3, 224, 224))


def distance(got: Any, want: Any) -> float:
    got, want = (torch.as_tensor(x, dtype=torch.float64) for x in (got, want))
    return float((got - want).norm() / want.norm().clamp(min=1e-300))


class Errors:
    """Each tensor's distances from float64, seed by seed: subjit's, and eager mode's."""

    def __init__(self, task: Task, device: str) -> None:
        self._device = device
        forward = torch.compile(task.forward, backend="subjit", dynamic=False)
        self._ours = replace(task.cloned(device), forward=forward)
        self._seeds: list[list[list[float]]] = []
        self._partitions: list[subjit.torch.Partition] = []

    def add(self, task: Task) -> None:
        eager, exact = task.cloned(self._device), task.cloned(self._device, torch.float64)
        self._ours.model.load_state_dict(eager.model.state_dict())
        self._ours.inputs = eager.inputs
        with subjit.torch.record() as partitions:
            results = zip(self._ours.step(), eager.step(), exact.step(), strict=True)
        self._partitions += partitions
        self._seeds.append([[distance(x, truth) for x in both] for *both, truth in results])

    def report(self) -> bool:
        ours, eager = torch.tensor(self._seeds, dtype=torch.float64).quantile(0.5, 0).T
        shares = ours / (2 * eager).clamp(min=TOLERANCE)
        compiled = sum(partition.compiled_nodes for partition in self._partitions)
        nodes = compiled + sum(len(partition.host_nodes) for partition in self._partitions)
        print(
            f"{self._ours.name}: {compiled} of {nodes} nodes compiled;"
            f" {(shares <= 1).sum()} of {len(shares)} tensors are within their bound,"
            f" the median at {shares.median():.0%} of it and the worst at {shares.max():.0%}"
        )
        return compiled > 0 and bool((shares <= 1).all())


def check(only: str, device: str) -> bool:
    torch.compiler.reset()
    errors: dict[str, Errors] = {}
    for seed in range(SEEDS):
        for task in checked_tasks(seed):
            if only in task.name:
                if task.name not in errors:
                    errors[task.name] = Errors(task, device)
                errors[task.name].add(task)
        print(f"seed {seed} is done", flush=True)
    passed = [each.report() for each in errors.values()]
    return all(passed)


def seconds(call: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def compile_seconds(task: Task, backend: str) -> float:
    """Runs the first step, and returns what the backend took of it after tracing."""
    if backend == "inductor":
        task.step()
        return float(sum(compilation_time_metrics.pop("compile_fx_inner")))
    total, compile_graph = -subjit.counters()["compile_ms"] / 1e3, _backend.compile_graph

    def timed(*args: Any) -> Any:
        nonlocal total
        start = time.perf_counter()
        module = compile_graph(*args)
        total += time.perf_counter() - start
        return module

    with mock.patch.object(_backend, "compile_graph", timed):
        task.step()
    return total + subjit.counters()["compile_ms"] / 1e3


def race(task: Task, device: str) -> dict[str, Any]:
    """A step is forward, backward and an SGD update. Engines take turns, and the median counts."""
    engines, compiling = {"eager": task.cloned(device)}, {}
    torch.compiler.reset()
    for backend in "inductor", "subjit":
        engine = engines[backend] = task.cloned(device)
        engine.forward = torch.compile(task.forward, backend=backend)
        compiling[backend] = compile_seconds(engine, backend)
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(ROUNDS):
        for name, engine in engines.items():
            optimizer = engine.optimizer()
            times[name] += [seconds(engine.train, optimizer) for _ in range(4)][1:]
    steps = {name: statistics.median(values) * 1e3 for name, values in times.items()}
    return {"step_ms": steps, "compile_s": compiling}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["check", "time"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="run the models whose name contains this")
    record.add_flag(parser)
    args = parser.parse_args()
    rows = {}
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"
        os.environ["SUBJIT_CACHE_DIR"] = f"{folder}/subjit"
        for task in timed_tasks() if "time" in args.parts else []:
            if args.only in task.name:
                rows[task.name] = race(task, args.device)
                print(task.name, rows[task.name], flush=True)
                record.save(args.json, {"training": rows}, args.device)
        return int("check" in args.parts and not check(args.only, args.device))


if __name__ == "__main__":
    sys.exit(main())
