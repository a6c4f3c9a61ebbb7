"""Times every op type alone, beside ONNX Runtime and PyTorch, and lists those that lose.

A CPU runs float32 at batch 1. A GPU runs float16 at batch 32, and only the ops that PyTorch has.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

import onnx
import onnxruntime as ort
import op_cases
import record
import subjit
import torch
from op_cases import OpCase, Weight

Call = Callable[[], Any]


def placed(tensor: torch.Tensor, device: str) -> torch.Tensor:
    narrows = device != "cpu" and tensor.is_floating_point()
    return tensor.to(device, torch.float16 if narrows else None)


def engines(case: OpCase, device: str) -> dict[str, Call]:
    names, declared, weights, feeds = [], [], [], {}
    arguments: list[Any] = []
    for i, given in enumerate(case.inputs):
        names.append("" if given is None else f"x{i}")
        if given is None:
            arguments.append(None)
            continue
        arguments.append(placed(given.tensor if isinstance(given, Weight) else given, device))
        array = arguments[-1].cpu().numpy()
        if isinstance(given, Weight):
            weights.append(onnx.numpy_helper.from_array(array, names[-1]))
        else:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            declared.append(onnx.helper.make_tensor_value_info(names[-1], dtype, array.shape))
            feeds[names[-1]] = array if device == "cpu" else arguments[-1]
    outputs = [f"y{i}" for i in range(case.outputs)]
    node = onnx.helper.make_node(case.name.split(",")[0], names, outputs, **case.attributes)
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = onnx.helper.make_graph([node], "op", declared, results, weights)
    opsets = [onnx.helper.make_opsetid("", case.opset)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    threads = torch.get_num_threads()
    session = subjit.Session(model, device=device, threads=threads, disk_cache=False)
    calls: dict[str, Call] = {"subjit": lambda: list(session.run(feeds).values())}
    if device == "cpu":
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            peer = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            calls["onnxruntime"] = lambda: peer.run(None, feeds)
        except ort.capi.onnxruntime_pybind11_state.NotImplemented:
            pass
    if (twin := case.twin) is not None:
        wait = torch.cuda.synchronize if device != "cpu" else lambda: None
        calls["eager"] = lambda: (twin(*arguments), wait())[0]
    return calls


def first_of(results: Any) -> torch.Tensor:
    return torch.from_dlpack(results[0] if isinstance(results, list | tuple) else results).double()


def race(calls: dict[str, Call], seconds: float, tolerance: float) -> dict[str, float]:
    got = first_of(calls["subjit"]())
    want = first_of(calls.get("eager", calls.get("onnxruntime", list))())
    if got.shape != want.shape or not (got - want).norm() <= tolerance * want.norm():
        raise ValueError("the results differ")
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(2):
        for name, call in calls.items():
            time.sleep(seconds)  # Lets the previous engine's workers stop spinning.
            call()
            deadline = time.perf_counter() + seconds
            while (start := time.perf_counter()) < deadline:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) * 1e6 for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--seconds", type=float, default=0.04, help="for each engine and round")
    record.add_flag(parser)
    args = parser.parse_args()
    on_cpu = args.device == "cpu"
    rows, failures = {}, {}
    for case in op_cases.cases(1 if on_cpu else 32):
        if not re.search(args.only, case.name) or not (on_cpu or case.twin):
            continue
        try:
            us = rows[case.name] = race(
                engines(case, args.device), args.seconds, 2e-4 if on_cpu else 2e-2
            )
        except Exception as failure:
            failures[case.name] = str(failure)[:200]
            print(f"{case.name:28} failed: {failures[case.name]}", flush=True)
            continue
        ratio = min(each for name, each in us.items() if name != "subjit") / us["subjit"]
        print(
            f"{case.name:28}{ratio:6.2f}x",
            *(f" {name} {t:.1f}" for name, t in us.items()),
            flush=True,
        )
    record.save(args.json, {"ops": rows, "failures": failures}, args.device)
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
