"""Markdown tables and a chart of what run.py measured."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Results = dict[str, Any]
Row = dict[str, Any]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def ratios(rows: dict[str, Row]) -> dict[str, float]:
    """subjit's speed against the fastest peer, for the cases that have both."""
    return {
        name: min(us for engine, us in row["us"].items() if engine != "subjit")
        / row["us"]["subjit"]
        for name, row in rows.items()
        if "subjit" in row["us"] and len(row["us"]) > 1
    }


def share_of_peak(row: Row, peaks: dict[str, float]) -> str:
    if (us := row["us"].get("subjit")) is None:
        return "-"
    arithmetic = row.get("flops", 0) / peaks["gflops"] / 1e3 / us
    memory = row["bytes"] / peaks["gb_per_s"] / 1e3 / us
    return f"{arithmetic:.0%} FMA" if arithmetic > memory else f"{memory:.0%} memory"


def speed_table(suite: str, rows: dict[str, Row], peaks: dict[str, float]) -> str:
    engines = list(dict.fromkeys(engine for row in rows.values() for engine in row["us"]))
    unit, scale = ("ms", 1e3) if "flops" in next(iter(rows.values())) else ("µs", 1)
    ratio = ratios(rows)
    lines = [
        [
            name.partition("/")[0],
            *(number(row["us"][e] / scale if e in row["us"] else None) for e in engines),
            f"{ratio[name]:.2f}x" if name in ratio else "-",
            share_of_peak(row, peaks),
        ]
        for name, row in rows.items()
    ]
    title = f"### {suite}"
    if ratio:
        title += f": {statistics.geometric_mean(ratio.values()):.2f}x"
    return f"{title}\n\n" + table([unit, *engines, "ratio", "of peak"], lines)


def start_table(rows: dict[str, Row]) -> str:
    header = ["model", "onnxruntime, ms", "cold, ms", "warm, ms", "onnxruntime, MiB", "cold, MiB"]
    lines = []
    for name, row in rows.items():
        if start := row.get("start"):
            times = [start[kind]["ms"] for kind in ("onnxruntime", "cold", "warm")]
            peaks = [start[kind]["peak_mib"] for kind in ("onnxruntime", "cold")]
            lines.append([name, *map(number, times + peaks)])
    return "### First result and peak memory\n\n" + table(header, lines)


def first_call_table(rows: dict[str, Row]) -> str:
    firsts = [row["first_ms"] for row in rows.values() if "start" not in row]
    lines = []
    for engine in dict.fromkeys(engine for first in firsts for engine in first):
        times = [first[engine] for first in firsts if engine in first]
        lines.append([engine, *map(number, (min(times), statistics.median(times), max(times)))])
    return "### First call of a fusion case\n\n" + table(["ms", "least", "median", "most"], lines)


def tables(results: Results) -> str:
    peaks = results["peaks"]
    rows = {name: row for suite in results["suites"].values() for name, row in suite.items()}
    parts = [f"Peaks: {peaks['gflops']:.0f} GFLOP/s and {peaks['gb_per_s']:.1f} GB/s."]
    parts += [speed_table(suite, cases, peaks) for suite, cases in results["suites"].items()]
    parts += [start_table(rows), first_call_table(rows)]
    parts += [
        f"{name}: {engine} failed: {message}"
        for name, row in rows.items()
        for engine, message in row["failures"].items()
    ]
    return "\n\n".join(parts)


def draw_chart(results: Results, path: Path) -> None:
    """One dot per case, on a line for its suite."""
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
    for suite, rows in reversed(results["suites"].items()):
        values = list(ratios(rows).values())
        colors = ["tab:blue" if value >= 1 else "tab:red" for value in values]
        axes.scatter(values, [suite] * len(values), c=colors, alpha=0.7)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("subjit's speed against the fastest peer of each case")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
