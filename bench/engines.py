"""Each engine makes a case into a call that returns its outputs, or gives None if it sits out."""

import importlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import onnxruntime as ort
import subjit as sj
import torch
import workloads
from workloads import Case

Call = Callable[[], Sequence[Any]]
Engine = Callable[[Case, Path], Call | None]


def feeds(case: Case) -> dict[str, Any]:
    return {f"x{i}": x if x.is_cuda else x.numpy() for i, x in enumerate(case.inputs)}


def call_module(module: Callable[..., Any], case: Case) -> Call:
    on_gpu = case.inputs[0].is_cuda

    def call() -> Sequence[Any]:
        result = module(*case.inputs)
        if on_gpu:
            torch.cuda.synchronize()
        return result if isinstance(result, tuple) else (result,)

    return call


def eager(case: Case, model: Path) -> Call:
    return call_module(case.module, case)


def inductor(case: Case, model: Path) -> Call:
    """Whole models get Inductor at its best: frozen weights, and on a GPU one CUDA graph."""
    torch.compiler.reset()
    torch._inductor.config.freezing = case.formula is None
    compiled = torch.compile(case.module, dynamic=False)
    if case.formula is not None or not case.inputs[0].is_cuda:
        return call_module(compiled, case)
    for _ in range(3):  # Capturing needs its kernels compiled and tuned.
        compiled(*case.inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = compiled(*case.inputs)

    def replay(*_: object, weights: object = compiled) -> Any:
        graph.replay()
        return outputs

    return call_module(replay, case)


def xla(case: Case, model: Path) -> Call | None:
    if (formula := case.formula) is None:
        return None
    namespace = workloads.jax_namespace()
    inputs = [jax.dlpack.from_dlpack(x) for x in case.inputs]
    compiled = jax.jit(lambda *xs: formula(namespace, *xs))
    return lambda: jax.block_until_ready(compiled(*inputs))


def onnxruntime(case: Case, model: Path) -> Call | None:
    if case.inputs[0].is_cuda:
        return None
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = feeds(case)
    return lambda: session.run(None, inputs)


def openvino(case: Case, model: Path) -> Call | None:
    if case.formula is not None or case.inputs[0].is_cuda:
        return None
    ov = importlib.import_module("openvino")  # A GPU's host need not have it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    request = ov.compile_model(model, "CPU", settings).create_infer_request()
    inputs = feeds(case)
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def open_session(case: Case, model: Path, cache: str) -> sj.Session:
    device = case.inputs[0].device.type
    return sj.Session(model, device=device, threads=torch.get_num_threads(), cache_dir=cache)


def subjit(case: Case, model: Path, cache: str | None = None) -> Call:
    session = open_session(case, model, cache or tempfile.mkdtemp())
    inputs = feeds(case)
    return lambda: list(session.run(inputs).values())


ENGINES: dict[str, Engine] = {
    engine.__name__: engine for engine in (eager, inductor, xla, onnxruntime, openvino, subjit)
}
