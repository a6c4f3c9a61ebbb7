"""Runs published Python packages twice, the second time with subjit's InferenceSession swapped in.

Nothing else about them changes. Each must give the same results, and must not need the plugin.
They are installed with: pip install piper-tts fastembed magika silero-vad
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import huggingface_hub
import numpy as np
import onnxruntime
import subjit
from check import ROOT, TOLERANCE, Array, worst_error

SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "Hello.",
    "A compiler turns a graph of tensor operations into kernels, once for all of its sizes.",
]


def piper() -> list[Array]:
    """The audio of each sentence, with no noise."""
    package = importlib.import_module("piper")
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (
        huggingface_hub.hf_hub_download("rhasspy/piper-voices", file)
        for file in (name, f"{name}.json")
    )
    voice = package.PiperVoice.load(model, config)
    quiet = package.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return [chunk.audio_float_array for chunk in voice.synthesize(" ".join(SENTENCES), quiet)]


def fastembed() -> list[Array]:
    """The embedding of each sentence, in batches of two."""
    package = importlib.import_module("fastembed")
    describe = importlib.import_module("fastembed.common.model_description")
    name = "Xenova/all-MiniLM-L6-v2"
    for file in ("config", "tokenizer", "tokenizer_config", "special_tokens_map"):
        huggingface_hub.hf_hub_download(name, f"{file}.json")
    folder = Path(huggingface_hub.hf_hub_download(name, "onnx/model.onnx")).parents[1]
    if all(known["model"] != name for known in package.TextEmbedding.list_supported_models()):
        package.TextEmbedding.add_custom_model(
            name, describe.PoolingType.MEAN, True, describe.ModelSource(hf=name), dim=384
        )
    model = package.TextEmbedding(name, specific_model_path=str(folder), threads=1)
    return list(model.embed(SENTENCES, batch_size=2))


def magika() -> list[Array]:
    """The label, as bytes, and the score for some of this repository's files."""
    files = ["README.md", "dev", "pyproject.toml", "CMakePresets.json", "tests/published/check.py"]
    found = importlib.import_module("magika").Magika().identify_paths([ROOT / f for f in files])
    labels = [np.frombuffer(str(each.output.label).encode(), np.uint8) for each in found]
    return [*labels, np.array([each.score for each in found])]


def silero_vad() -> list[Array]:
    """The probability of speech in each 32 ms of a rising, pulsing tone."""
    import torch

    time = torch.arange(32000) / 16000
    pitch = 2 * torch.pi * (110 * time + 20 * time**2)
    audio = sum(torch.sin(n * pitch) / n for n in range(1, 20)) * torch.sin(9 * time) ** 2 / 4
    model = importlib.import_module("silero_vad").load_silero_vad(onnx=True)
    return [model.audio_forward(audio, 16000).numpy()]


PACKAGES = {each.__name__: each for each in (piper, fastembed, magika, silero_vad)}


def compare(name: str, use: Callable[[], list[Array]]) -> bool:
    sessions: list[subjit.InferenceSession] = []

    class Counted(subjit.InferenceSession):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            sessions.append(self)

    want = use()
    with mock.patch.object(onnxruntime, "InferenceSession", Counted):
        got = use()
    error = worst_error(got, want)
    alone = sum(not session.uses_plugin for session in sessions)
    print(f"{name:12}error {error:.1e}, {alone} of {len(sessions)} sessions on subjit alone")
    return error <= TOLERANCE and alone == len(sessions) > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PACKAGES, default=list(PACKAGES))
    passed = [compare(name, PACKAGES[name]) for name in parser.parse_args().only]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
