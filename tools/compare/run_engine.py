"""Runs one engine for `subjit compare`, which embeds this script. engine.h describes the exchange.

python run_engine.py MODEL FOLDER

Only the engine that is measured is imported, so that the other adds nothing to its memory.
"""

import functools
import importlib.util
import json
import os
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Arrays = dict[str, Any]
Run = Callable[[Arrays], Any]
ByName = Callable[[Any], Arrays]  # Takes what a Run returns.

MOST_RUNS = 10_000  # The list of their times counts in the peak memory.
GPU_PROVIDERS = {
    "cuda": ["CUDAExecutionProvider"],
    "hip": ["MIGraphXExecutionProvider", "ROCMExecutionProvider"],
}


def load_subjit(model: str, job: Json, figures: Json) -> tuple[Run, ByName]:
    import subjit

    figures.update(version=subjit.__version__, device=job["device"])
    return subjit.Session(model, **job["options"]).run, dict


def load_onnxruntime(model: str, job: Json, figures: Json) -> tuple[Run, ByName]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)  # Its exceptions say the same.
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = job["threads"]
    source: str | bytes = model
    names = job["outputs"]
    if job["exposes"]:
        from subjit._onnx_file import with_outputs

        source, names = with_outputs(model, names)
        settings.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(Path(model).parent)
        )

    kind, _, index = job["device"].partition(":")
    gpu = {"device_id": index or "0"} | ({"use_tf32": "0"} if kind == "cuda" else {})
    available = onnxruntime.get_available_providers()
    providers = [(name, gpu) for name in GPU_PROVIDERS.get(kind, []) if name in available]
    session = onnxruntime.InferenceSession(
        source, settings, [*providers, ("CPUExecutionProvider", {})], enable_fallback=False
    )
    on_gpu = session.get_providers()[0] != "CPUExecutionProvider"
    figures.update(version=onnxruntime.__version__, device=job["device"] if on_gpu else "cpu")
    return functools.partial(session.run, names), lambda got: dict(zip(names, got, strict=False))


def peak_bytes() -> int:
    """getrusage would count what the parent held before the exec."""
    (kib,) = re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())
    return int(kib) * 1024


def timed(run: Run, inputs: Arrays) -> tuple[Any, float]:
    start = time.perf_counter()
    outputs = run(inputs)
    return outputs, time.perf_counter() - start


def repeat(run: Run, inputs: Arrays, runs: int, seconds: float) -> list[float]:
    """The times of `runs` runs, or if that is 0, of as many as start within `seconds`."""
    end = time.perf_counter() + seconds
    times = [timed(run, inputs)[1]]
    while len(times) < (runs or MOST_RUNS) and (runs or time.perf_counter() < end):
        times.append(timed(run, inputs)[1])
    return times


def measure(model: str, folder: Path, job: Json) -> Json:
    import numpy as np

    def read(case: int) -> Arrays:
        return {
            name: np.load(folder.parent / f"input_{case}_{i}.npy")
            for i, name in enumerate(job["inputs"])
        }

    def write(label: str, outputs: Any) -> None:
        arrays = by_name(outputs)
        for i, name in enumerate(job["outputs"]):
            if isinstance(arrays.get(name), np.ndarray):
                np.save(folder / f"{label}_{i}.npy", arrays[name], allow_pickle=False)

    figures: Json = {}
    first_case, *new_cases = job["cases"]
    inputs = read(first_case)
    start = time.perf_counter()
    importlib.import_module(job["engine"])
    imported = time.perf_counter()
    load = load_subjit if job["engine"] == "subjit" else load_onnxruntime
    run, by_name = load(model, job, figures)
    loaded = time.perf_counter()
    outputs, first_run = timed(run, inputs)
    write("first", outputs)
    del outputs
    figures.update(
        import_ms=(imported - start) * 1e3,
        load_ms=(loaded - imported) * 1e3,
        first_run_ms=first_run * 1e3,
        first_result_ms=(loaded - start + first_run) * 1e3,
    )
    if not job["repeats"]:
        return figures

    repeat(run, inputs, 0, 0 if job["runs"] else job["seconds"] / 10)
    times = repeat(run, inputs, job["runs"], job["seconds"])
    figures.update(
        runs=len(times),
        median_us=statistics.median(times) * 1e6,
        min_us=min(times) * 1e6,
        peak_bytes=peak_bytes(),
    )
    write("last", run(inputs))

    figures["new_shapes"] = []
    for case in new_cases:
        inputs = read(case)
        try:
            outputs, seconds = timed(run, inputs)
        except Exception as error:
            figures["new_shapes"].append({"case": case, "error": str(error).strip()})
        else:
            figures["new_shapes"].append({"case": case, "us": seconds * 1e6})
            write(str(case), outputs)
            del outputs
    figures["peak_with_new_shapes_bytes"] = peak_bytes()
    return figures


def main(model: str, folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    job = json.loads((folder / "job.json").read_bytes())
    missing = [name for name in ("onnxruntime", "subjit") if not importlib.util.find_spec(name)]
    try:
        result = {"missing": missing} if missing else measure(model, folder, job)
    except Exception as error:  # ONNX Runtime's exceptions have no other base in common.
        result = {"error": str(error).strip() or type(error).__name__}
    (folder / "result.json").write_text(json.dumps(result, ensure_ascii=False), "utf-8", "replace")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
