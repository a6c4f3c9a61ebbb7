"""Writes the tables of docs/performance.md and the README from the JSON files in bench/results."""

import json
import re
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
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
        title += f": geometric mean {statistics.geometric_mean(ratio.values()):.2f}x"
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


def first_call_table(rows: dict[str, Row], kind: str) -> str:
    firsts = [row["first_ms"] for row in rows.values() if ("flops" in row) == (kind == "model")]
    lines = []
    for engine in dict.fromkeys(engine for first in firsts for engine in first):
        times = [first[engine] for first in firsts if engine in first]
        lines.append([engine, *map(number, (min(times), statistics.median(times), max(times)))])
    return f"### First call of a {kind}\n\n" + table(["ms", "least", "median", "most"], lines)


def tables(results: Results) -> str:
    peaks = results["peaks"]
    rows = {name: row for suite in results["suites"].values() for name, row in suite.items()}
    parts = [f"Peaks: {peaks['gflops']:.0f} GFLOP/s and {peaks['gb_per_s']:.1f} GB/s."]
    parts += [speed_table(suite, cases, peaks) for suite, cases in results["suites"].items()]
    if any("start" in row for row in rows.values()):
        parts.append(start_table(rows))
    parts += [first_call_table(rows, "formula"), first_call_table(rows, "model")]
    parts += [
        f"{name}: {engine} failed: {message}"
        for name, row in rows.items()
        for engine, message in row["failures"].items()
    ]
    return "\n\n".join(parts)


def training_table(rows: dict[str, Row]) -> str:
    engines = ["eager", "inductor", "subjit"]
    header = ["ms a step", *engines, "ratio", *(f"{name} compiles, s" for name in engines[1:])]
    lines = []
    for name, row in rows.items():
        steps = [row["step_ms"][engine] for engine in engines]
        ratio = f"{min(steps[:2]) / steps[2]:.2f}x"
        lines.append([name, *map(number, steps), ratio, *map(number, row["compile_s"].values())])
    return table(header, lines)


def quantized_table(rows: dict[str, Row]) -> str:
    header = ["ms a request", "onnxruntime", "subjit", "ratio", "onnxruntime, MiB", "subjit, MiB"]
    lines = []
    for name, row in rows.items():
        ratio = f"{row['ms'][0] / row['ms'][1]:.2f}x"
        lines.append([name, *map(number, row["ms"]), ratio, *map(number, row["mib"])])
    return table(header, lines)


def products_table(rows: list[tuple[str, str, float, float]]) -> str:
    lines = [[what, peer, number(a), number(b), f"{a / b:.2f}x"] for what, peer, a, b in rows]
    return table(["µs", "against", "PyTorch", "subjit", "ratio"], lines)


def tuned_table(suites: dict[str, dict[str, Row]]) -> str:
    header = ["ms", "inductor", "subjit", "ratio", "by tuning", "inductor compiles, s", "tuning, s"]
    lines = []
    for suite, rows in suites.items():
        ratio = ratios(rows)
        for name, row in rows.items():
            tuning = row["tuning"]
            steps = (row["us"][engine] / 1e3 for engine in ("inductor", "subjit"))
            gains = ratio[name], tuning["seconds_before"] / tuning["seconds_after"]
            waits = row["first_ms"]["inductor"] / 1e3, tuning["ms"] / 1e3
            lines.append(
                [name, *map(number, steps), *(f"{x:.2f}x" for x in gains), *map(number, waits)]
            )
        mean = statistics.geometric_mean(ratio.values())
        lines.append([f"**{suite}**", "", "", f"**{mean:.2f}x**", "", "", ""])
    return table(header, lines)


def ops_table(rows: dict[str, dict[str, float]]) -> str:
    ratio = ratios({name: {"us": us} for name, us in rows.items()})
    engines = sorted({engine for us in rows.values() for engine in us})
    lines = [
        [name, *(number(rows[name].get(engine)) for engine in engines), f"{ratio[name]:.2f}x"]
        for name in sorted(ratio, key=ratio.__getitem__)
        if round(ratio[name], 2) < 1
    ]
    mean = statistics.geometric_mean(ratio.values())
    summary = f"The geometric mean of {len(ratio)} cases is {mean:.2f}x. These lose:"
    return f"{summary}\n\n" + table(["µs", *engines, "ratio"], lines)


def load(name: str) -> Results:
    return dict(json.loads((ROOT / f"bench/results/{name}.json").read_text()))


def section(name: str) -> str:
    results = load(name)
    if "figures" in results:
        lines = [[what, f"{number(value)} {unit}"] for what, value, unit in results["figures"]]
        return table([f"On {results['machine']}", ""], lines)
    peers = ", ".join(f"{peer} {version}" for peer, version in results["peers"].items())
    kinds: dict[str, Callable[[Any], str]] = {
        "training": training_table,
        "quantized": quantized_table,
        "products": products_table,
        "ops": ops_table,
    }
    if name.startswith("tuned"):
        kinds["suites"] = tuned_table
    body = next((kinds[kind](results[kind]) for kind in kinds if kind in results), None)
    return f"On {results['machine']}, with {peers}.\n\n{body or tables(results)}"


def headlines() -> str:
    lines = []
    for results in map(load, ("cpu", "gpu")):
        for suite, rows in results["suites"].items():
            values = ratios(rows).values()
            figures = (statistics.geometric_mean(values), min(values))
            where = results["machine"] if suite == next(iter(results["suites"])) else ""
            lines.append([where, suite, str(len(values)), *(f"{x:.2f}x" for x in figures)])
    return table(["on", "suite", "cases", "geometric mean", "worst case"], lines)


def filled(page: str) -> str:
    """Rewrites what lies between each `<!-- NAME.json -->` or `<!-- headlines -->` and its end."""

    def fill(match: re.Match[str]) -> str:
        text = section(match[2]) if match[2] else headlines()
        return f"{match[1]}\n\n{text}\n\n<!-- end -->"

    return re.sub(r"(<!-- (?:(\w+)\.json|headlines) -->).*?<!-- end -->", fill, page, flags=re.S)


PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]

if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text()))
