"""Times quantized models beside ONNX Runtime on a CPU, with each engine in a process of its own.

PYTHONPATH=build/python .venv/bin/python bench/quantized.py [--arch x86-64-v3]

The models are published architectures with random weights, as ONNX Runtime's tools quantize them.
No length comes twice. A time is the mean of all requests but the first two, from an empty cache. A
result counts if it is at most 1.5 times as far from the float32 model's as ONNX Runtime's is.
"""

import argparse
import logging
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import record

Array = np.ndarray[Any, Any]
PAST = [f"past.{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]


class Outcome(NamedTuple):
    ms: float
    mib: float
    outputs: Array


def requests(family: str) -> Iterator[dict[str, Array]]:
    rng = np.random.default_rng(0)
    if family == "MiniLM":
        for length in rng.permutation(np.arange(8, 200))[:100]:
            yield {"ids": rng.integers(1000, size=(1, length))}
    elif family == "ResNet-18":
        for _ in range(30):
            yield {"x": rng.standard_normal((1, 3, 224, 224), np.float32)}
    else:
        cache = rng.standard_normal((1, 3, 300, 64), np.float32)
        for past in range(200, 300):
            yield {
                "ids": rng.integers(1000, size=(1, 1)),
                "mask": np.ones((1, past + 1), np.int64),
                "positions": np.array([[past]]),
            } | dict.fromkeys(PAST, cache[:, :, :past].copy())


def serve(engine: str, family: str, model: Path, arch: str | None) -> Outcome:
    if engine == "subjit":
        import subjit

        options: dict[str, Any] = {"arch": arch} if arch else {}
        ours = subjit.Session(model, cache_dir=model.with_suffix(".cache"), **options)

        def run(feeds: dict[str, Array]) -> Any:
            return next(iter(ours.run(feeds).values()))
    else:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = os.cpu_count(), 3
        theirs = onnxruntime.InferenceSession(model, settings)

        def run(feeds: dict[str, Array]) -> Any:
            return theirs.run(None, feeds)[0]

    seconds, outputs = [], []
    for feeds in requests(family):
        start = time.perf_counter()
        output = run(feeds)
        seconds.append(time.perf_counter() - start)
        outputs.append(output.ravel()[:1000].copy())
    kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return Outcome(statistics.mean(seconds[2:]) * 1e3, kib / 1024, np.concatenate(outputs))


def in_new_process(engine: str, family: str, model: Path, arch: str | None) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(serve, engine, family, model, arch).result()


def models(folder: Path) -> Iterator[tuple[str, Path, dict[str, Path]]]:
    """Each family with its float32 file, and its quantized ones by name."""
    import new_lengths as source
    import onnx
    import torch
    import torchvision
    from onnxruntime import quantization
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    def transformer(model: Path) -> dict[str, Path]:
        files = {name: model.with_suffix(f".{name[0]}.onnx") for name in ("int8", "4 bits")}
        quantization.quantize_dynamic(model, files["int8"], ["MatMul"], per_channel=True)
        quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, accuracy_level=4)
        quantizer.process()
        quantizer.model.save_model_to_file(str(files["4 bits"]))
        return files

    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    axes: dict[str, Any] = {"ids": {1: "length"}}
    model = source.export(source.Encoder(), source.encoder_inputs(9), axes, folder / "e.onnx")
    yield "MiniLM", model, transformer(model)

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = requests("ResNet-18")

        def get_next(self) -> dict[str, Array] | None:
            return next(self.left, None)

    image = {"x": torch.zeros(1, 3, 224, 224)}
    network = torchvision.models.resnet18()
    # Equal biases would be exported as one, and ONNX Runtime would leave their layers as floats.
    network(torch.randn(2, 3, 224, 224))
    model = source.export(network, image, {}, folder / "r.onnx")
    pairs, unsigned = folder / "qdq.onnx", quantization.QuantType.QUInt8
    quantization.quantize_static(
        model, pairs, Calibration(), per_channel=True, activation_type=unsigned
    )
    yield "ResNet-18", model, {"int8": pairs}

    axes = {"mask": {1: "total"}} | {name: {2: "past"} for name in PAST}
    model = source.export(source.Decoder(), source.decoder_inputs(9), axes, folder / "d.onnx")
    yield "SmolLM2's decode step", model, transformer(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", help="subjit's target")
    record.add_flag(parser)
    args = parser.parse_args()
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for family, exact, files in models(Path(folder)):
            want = in_new_process("onnxruntime", family, exact, None).outputs
            for name, model in files.items():
                theirs, ours = (
                    in_new_process(engine, family, model, args.arch)
                    for engine in ("onnxruntime", "subjit")
                )
                errors = [np.linalg.norm(each.outputs - want) for each in (theirs, ours)]
                if not errors[1] <= 1.5 * errors[0]:
                    raise SystemExit(f"{family}, {name}: the errors are {errors}")
                row = {"ms": [theirs.ms, ours.ms], "mib": [theirs.mib, ours.mib]}
                print(f"{family}, {name}: {row}", flush=True)
                rows[f"{family}, {name}"] = row
    record.save(args.json, {"quantized": rows})


if __name__ == "__main__":
    main()
