"""Writes what a benchmark measured as JSON, with the machine that it ran on.

The files in bench/results are those that report.py makes docs/performance.md from.
"""

import argparse
import importlib.metadata
import json
import os
import re
from pathlib import Path
from typing import Any

PEERS = ("torch", "jax", "onnxruntime", "openvino")


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, help="write the measurements here")


def machine(device: str) -> str:
    if device != "cpu":
        return str(importlib.import_module("torch").cuda.get_device_name())
    facts = Path("/proc/cpuinfo").read_text()
    name, family = (
        re.findall(rf"{key}\s*: (.*)", facts)[0] for key in ("model name", "cpu family")
    )
    vectors = "AVX-512" if "avx512f" in facts else "AVX2"
    return f"{os.cpu_count()} cores of {name} (family {family}, {vectors})"


def save(path: Path | None, results: dict[str, Any], device: str = "cpu") -> None:
    if path is None:
        return
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    peers = {name: installed[name].partition("+")[0] for name in PEERS if name in installed}
    whole = {"machine": machine(device), "peers": peers, **results}
    # Four digits are more than any of these times repeats to.
    rounded = json.loads(json.dumps(whole), parse_float=lambda text: float(f"{float(text):.4g}"))
    path.write_text(json.dumps(rounded, indent=1) + "\n")


class Figures:
    """Single figures, which are printed as they come."""

    def __init__(self, path: Path | None, device: str = "cpu") -> None:
        self.path = path
        self.device = device
        self.rows: list[tuple[str, float, str]] = []

    def add(self, what: str, value: float, unit: str) -> None:
        print(f"{what}: {value:.3g} {unit}", flush=True)
        self.rows.append((what, value, unit))
        save(self.path, {"figures": self.rows}, self.device)
