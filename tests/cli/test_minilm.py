"""The published all-MiniLM-L6-v2 model, on real sentences, against ONNX Runtime."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from command import BUILD
from huggingface_hub import hf_hub_download

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A compiler turns a graph of tensor operations into machine code.",
    "Short.",
    "Empty slots let sentences of different lengths, like this rather longer one, share a batch.",
]


@pytest.fixture(scope="module")
def model():
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def subjit(*arguments):
    """Returns the stats."""
    command = [BUILD / "bin/subjit", *arguments, "--cache-dir", "cache", "--stats", "stats.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("stats.json").read_text())


def tokenize(length):
    """Each word of the sentences is one token of the model's vocabulary."""
    tokenizer = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_text())
    vocabulary = tokenizer["model"]["vocab"]
    ids = np.full((len(SENTENCES), length), vocabulary["[PAD]"], np.int64)
    for row, sentence in zip(ids, SENTENCES, strict=True):
        tokens = ["[CLS]", *re.findall(r"\w+|\S", sentence.lower()), "[SEP]"]
        row[: len(tokens)] = [vocabulary[token] for token in tokens]
    mask = (ids != vocabulary["[PAD]"]).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def run_and_compare(model, length):
    """Returns the stats."""
    inputs = tokenize(length)
    for name, array in inputs.items():
        np.save(name, array)
    files = [f"--input={name}={name}.npy" for name in inputs]
    stats = subjit("run", model, *files, "--output-dir", "out")

    (want,) = onnxruntime.InferenceSession(model).run(None, inputs)
    got = np.load("out/output_0.npy")
    assert got.shape == want.shape
    assert np.linalg.norm(got - want) <= 1e-4 * np.linalg.norm(want)
    return stats


def test_it_is_one_launch_and_a_new_length_is_not_planned(model):
    first = run_and_compare(model, 96)
    assert (first["launch_ops"], first["host_ops"]) == (1, 0)
    assert first["kernels_compiled"] > 0
    second = run_and_compare(model, 100)
    assert (second["programs_planned"], second["kernels_compiled"]) == (0, 0)


def test_a_warmed_cache_leaves_nothing_to_compile(model):
    assert subjit("warm", model, "--shape", "input_ids=3x37")["kernels_compiled"] > 0
    stats = run_and_compare(model, 37)
    assert (stats["programs_planned"], stats["kernels_compiled"]) == (0, 0)


@pytest.mark.parametrize("arch", ["gfx90a", "gfx1030"])
def test_hiprtc_compiles_it(model, arch):
    stats = subjit("warm", model, "--shape", "input_ids=1x128", "--device", "hip", "--arch", arch)
    assert stats["kernels_compiled"] > 0
    images = [path.read_bytes() for path in Path("cache").glob("*.module")]
    assert images
    assert all(f"amdgcn-amd-amdhsa--{arch}".encode() in image for image in images)
