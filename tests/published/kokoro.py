"""Kokoro in parts, each of which takes the values that ONNX Runtime had where the model is cut.

docs/models.md says why the whole waveform cannot be compared.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import onnxruntime

Array = np.ndarray[Any, Any]
Feeds = dict[str, Array]

GENERATOR = "/decoder/decoder/generator/"
VALUES = {
    "durations": "/encoder/Div_output_0",
    "pitch": GENERATOR + "Transpose_output_0",
    "phase": GENERATOR + "m_source/l_sin_gen/Transpose_3_output_0",
    "spectrum": GENERATOR + "STFT_output_0",
    "waveform": "waveform",
}


def download(name: str) -> Path:
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    return Path(huggingface_hub.hf_hub_download(repository, f"onnx/{name}.onnx"))


def cut(path: Path, given: list[str], wanted: list[str]) -> onnx.ModelProto:
    """The model with more inputs and other outputs."""
    model = onnx.load(path)
    graph = model.graph
    kept = [node for node in graph.node if not set(node.output) & {VALUES[key] for key in given}]
    del graph.node[:], graph.output[:], graph.value_info[:]
    graph.node.extend(kept)
    for key in given:
        graph.input.append(onnx.helper.make_tensor_value_info(key, onnx.TensorProto.FLOAT, None))
        graph.node.insert(0, onnx.helper.make_node("Identity", [key], [VALUES[key]]))
    graph.output.extend(onnx.helper.make_empty_tensor_value_info(VALUES[key]) for key in wanted)
    return model


def run(model: onnx.ModelProto, feeds: Feeds) -> list[Array]:
    onnxruntime.set_default_logger_severity(3)
    return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))


def parts(name: str) -> Iterator[tuple[str, onnx.ModelProto, Feeds, Array]]:
    """Each value's name, the model that computes it, its inputs, and the float32 model's result."""
    phonemes = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]
    feeds = {
        "input_ids": np.array([phonemes]),
        "style": np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10,
        "speed": np.ones(1, np.float32),
    }
    exact = run(cut(download("model"), [], list(VALUES)), feeds)
    given: Feeds = {}
    for key, want in zip(VALUES, exact, strict=True):
        yield key, cut(download(name), list(given), [key]), feeds | given, want
        given[key] = want
