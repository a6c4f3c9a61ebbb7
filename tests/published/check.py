"""Checks subjit against ONNX Runtime on published models with their published weights.

Each PyTorch model is exported with both of PyTorch's exporters, and must run as one Launch node.
A Piper voice must run as a mix of Launch and host nodes. Downloads and exports are made once.
MiniLM must run as ONNX Runtime saves it at each level of optimization. Kokoro is checked in parts.
The examples that generate text with SmolLM2 must give the tokens that Transformers gives.
"""

import argparse
import functools
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import kokoro
import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from generate_text import check_examples

ROOT = Path(__file__).resolve().parents[2]
EXPORTS = ROOT / ".cache/published"
TOLERANCE = 1e-4  # Relative L2 error of each output.
EXPORTERS = ("dynamo", "torchscript")

Array = npt.NDArray[Any]
Feeds = dict[str, Array]
Cases = Iterator[tuple[str, Feeds]]
Reference = Callable[[Feeds], list[Array]]


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def integers(limit: int, *shape: int) -> Array:
    return np.random.default_rng(shape).integers(limit, size=shape)


def bert(_: Reference) -> Cases:
    for lengths in ([128], [37, 20, 5]):
        shape = len(lengths), lengths[0]
        mask = np.arange(lengths[0]) < np.array(lengths)[:, None]
        feeds = {
            "input_ids": integers(30522, *shape),
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": integers(2, *shape),
        }
        yield f"{shape[0]}x{shape[1]} tokens", feeds


def gpt2(reference: Reference) -> Cases:
    """Each step reads the keys and values that ONNX Runtime gave at the step before."""
    names = [f"past.{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    for batch, lengths in ((1, [32, 1, 1]), (2, [1, 6])):
        past: list[Array] = [np.zeros((batch, 12, 0, 64), np.float32)] * len(names)
        for length in lengths:
            start = past[0].shape[2]
            feeds = {
                "input_ids": integers(50257, batch, start + length)[:, start:],
                "attention_mask": np.ones((batch, start + length), np.int64),
                "position_ids": np.tile(np.arange(start, start + length), (batch, 1)),
                **dict(zip(names, past, strict=True)),
            }
            yield f"{batch}x{length} tokens after {start}", feeds
            past = reference(feeds)[1:]


def dense(name: str, *shapes: tuple[int, ...]) -> Callable[[Reference], Cases]:
    return lambda _: (("x".join(map(str, shape)), {name: normal(*shape)}) for shape in shapes)


def piper(_: Reference) -> Cases:
    for length in (41, 12):
        feeds = {
            "input": integers(130, 1, length),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),  # Noise, duration, and its noise.
        }
        yield f"{length} phonemes", feeds


CASES: dict[str, Callable[[Reference], Cases]] = {
    "bert": bert,
    "minilm": bert,
    "gpt2": gpt2,
    "vit": dense("pixel_values", (1, 3, 224, 224), (3, 3, 224, 224)),
    "resnet50": dense("pixel_values", (1, 3, 224, 224), (3, 3, 130, 97)),
    "whisper_encoder": dense("input_features", (1, 80, 3000), (2, 80, 3000)),
    "piper": piper,
}


def optimized(name: str, repository: str, folder: Path) -> Iterator[Path]:
    source = huggingface_hub.hf_hub_download(repository, "onnx/model.onnx")
    folder.mkdir(parents=True, exist_ok=True)
    for label, level in onnxruntime.GraphOptimizationLevel.__members__.items():
        path = folder / f"{name}.{label.removeprefix('ORT_').lower()}.onnx"
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level, settings.log_severity_level = level, 3
        settings.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(source, settings)
        yield path


def model_files(name: str, folder: Path) -> Iterator[Path]:
    if name == "piper":
        voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        yield Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", voice))
        return
    if name == "minilm":
        yield from optimized(name, "Xenova/all-MiniLM-L6-v2", folder)
        return
    for exporter in EXPORTERS:
        path = folder / f"{name}.{exporter}.onnx"
        if not path.exists():
            from export import export  # PyTorch takes seconds to import.

            export(name, exporter, path)
        yield path


def as_arguments(feeds: Feeds, folder: str) -> list[str]:
    arguments = []
    for name, array in feeds.items():
        np.save(f"{folder}/{name}.npy", array)
        arguments += ["--input", f"{name}={folder}/{name}.npy"]
    return arguments


def run_subjit(command: list[str], feeds: Feeds) -> tuple[list[Array], dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        arguments = ["--output-dir", folder, "--stats", str(stats), *as_arguments(feeds, folder)]
        subprocess.run(command + arguments, check=True, capture_output=True, text=True)
        count = len(list(Path(folder).glob("output_*.npy")))
        outputs = [np.load(f"{folder}/output_{i}.npy") for i in range(count)]
        return outputs, json.loads(stats.read_text())


def worst_error(got: list[Array], want: list[Array]) -> float:
    """The largest relative L2 error. It is infinite if the shapes or dtypes differ."""
    if [(x.shape, x.dtype) for x in got] != [(y.shape, y.dtype) for y in want]:
        return math.inf
    pairs = ((x, y.astype(np.float64)) for x, y in zip(got, want, strict=True))
    return float(np.max([np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in pairs]))


def check(command: list[str], feeds: Feeds, want: list[Array], mixed: bool) -> tuple[bool, str]:
    try:
        got, stats = run_subjit(command, feeds)
    except subprocess.CalledProcessError as failure:
        return False, f"exit status {failure.returncode}: {failure.stderr.strip()}"
    launches, hosts = stats["launch_ops"], stats["host_ops"]
    partitioned = launches > 0 and hosts > 0 if mixed else (launches, hosts) == (1, 0)
    error = worst_error(got, want)
    return partitioned and error <= TOLERANCE, f"error {error:.1e}, {launches} Launch, {hosts} host"


def serve_from_bundle(subjit: str, model: list[str], feeds: Feeds, bundle: Path) -> list[str]:
    """Warms a bundle for these inputs, and gives the options that run from it alone."""
    with tempfile.TemporaryDirectory() as folder:
        warm = [subjit, "warm", *model, "--bundle", str(bundle), *as_arguments(feeds, folder)]
        subprocess.run(warm, check=True, stdout=subprocess.DEVNULL)
    return ["--bundle", str(bundle), "--compile-mode", "never", "--no-disk-cache"]


def check_model(name: str, args: argparse.Namespace) -> Iterator[tuple[bool, str, str, str]]:
    for path in model_files(name, args.folder):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        reference = functools.partial(session.run, None)
        model = [str(path), "--device", args.device]
        command = [args.subjit, "run", *model]
        cases = list(CASES[name](reference))
        if args.bundle:
            command += serve_from_bundle(args.subjit, model, cases[0][1], args.bundle)
        for case, feeds in cases:
            passed, detail = check(command, feeds, reference(feeds), mixed=name == "piper")
            yield passed, path.stem, case, detail


def check_kokoro(args: argparse.Namespace) -> Iterator[tuple[bool, str, str, str]]:
    """A result may be 1.5 times as far from the float32 model's as ONNX Runtime's is."""
    for name in ("model", "model_quantized"):
        for part, model, feeds, want in kokoro.parts(name):
            theirs = worst_error(kokoro.run(model, feeds), [want])
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                onnx.save(model, file.name)
                got, _ = run_subjit([args.subjit, "run", file.name, "--device", args.device], feeds)
            ours = worst_error(got, [want])
            detail = f"error {ours:.1e}, ONNX Runtime's {theirs:.1e}"
            yield ours <= 1.5 * theirs + TOLERANCE, f"kokoro.{name}", part, detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    others: dict[str, Callable[[argparse.Namespace], Iterator[tuple[bool, str, str, str]]]] = {
        "kokoro": check_kokoro,
        "smollm2": lambda args: check_examples(args.folder / "smollm2", args.device),
    }
    names = [*CASES, *others]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--folder", type=Path, default=EXPORTS, help="for exports")
    parser.add_argument("--subjit", default=str(ROOT / "build/bin/subjit"), help="the command")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--bundle", type=Path, help="warm it for each first case, and never compile"
    )
    args = parser.parse_args()

    failures = 0
    for name in args.only:
        results = others[name](args) if name in others else check_model(name, args)
        for passed, subject, case, detail in results:
            failures += not passed
            print(f"{'ok' if passed else 'FAIL':5}{subject:30}{case:22}{detail}", flush=True)
    print(f"{failures} failed" if failures else "all passed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
