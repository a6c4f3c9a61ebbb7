"""Both programs of examples/generate_text, on a tiny decoder with random weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/generate_text"
PROGRAMS = {
    "python": [sys.executable, EXAMPLE / "generate.py"],
    "c++": [ROOT / "build/bin/generate_text"],
}
EMULATOR = str(ROOT / "build/lib/libsubjit_emulator.so")
PROMPT = "Why's the sky blue?"
STEPS = 20
STOP = 2
PIECES = [
    *("the", "sky", "Why", "é", "naïve", "天空", "🙂", "7", "42", "½", "'", "'s", "'ll", "?", "--"),
    *(" ", " ", " ", "  ", "\n", "\t", "\u00a0", "\u3000", "<|im_end|>", "<|im", "{prompt}"),
]

pytestmark = pytest.mark.usefixtures("clean_environment")


def random_text(seed, pieces):
    return "".join(np.random.default_rng(seed).choice(PIECES, pieces))


def train_tokenizer():
    """It is trained with no splitting, so a wrong boundary between words changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator([random_text(seed, 50) for seed in range(100)], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def write_checkpoint(folder, vocabulary):
    config = {
        "vocab_size": vocabulary,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100,
    }
    layer = {"input_layernorm": [32], "post_attention_layernorm": [32]}
    for name, rows in {"q": 32, "k": 16, "v": 16, "o": 32}.items():
        layer[f"self_attn.{name}_proj"] = [rows, 32]
    layer |= {"mlp.gate_proj": [48, 32], "mlp.up_proj": [48, 32], "mlp.down_proj": [32, 48]}
    shapes = {f"layers.{i}.{name}": shape for i in range(2) for name, shape in layer.items()}
    shapes |= {"embed_tokens": [vocabulary, 32], "norm": [32]}
    rng = np.random.default_rng(0)
    weights = {
        f"model.{name}.weight": rng.normal(0, 0.5, shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tokenizer):
    checkpoint, folder = tmp_path_factory.mktemp("checkpoint"), tmp_path_factory.mktemp("export")
    tokenizer.save(str(checkpoint / "tokenizer.json"))
    write_checkpoint(checkpoint, tokenizer.get_vocab_size())
    command = [sys.executable, EXAMPLE / "export.py", folder, "--checkpoint", checkpoint]
    subprocess.run(command, check=True)
    return folder


def encode(folder, tokenizer, prompt):
    return tokenizer.encode((folder / "chat.txt").read_text().replace("{prompt}", prompt)).ids


@pytest.fixture(scope="module")
def expected(folder, tokenizer):
    """The prompt's ids, and the new ones from ONNX Runtime, which keeps no past."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    empty = {value.name: np.zeros((1, 2, 0, 8), np.float32) for value in session.get_inputs()[1:]}
    prompt, new = encode(folder, tokenizer, PROMPT), []
    for _ in range(STEPS):
        new.append(int(session.run(None, empty | {"tokens": [prompt + new]})[0].argmax()))
    assert STOP not in new
    assert len(set(new)) > STEPS / 2
    return [prompt, new]


def run(program, *arguments, status=0, **variables):
    done = subprocess.run(
        [*PROGRAMS[program], *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "build/python")} | variables,
        capture_output=True,
    )
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode(errors="replace")


def ids(output):
    return [[int(word) for word in line.split()] for line in output.splitlines()]


@pytest.mark.parametrize("program", PROGRAMS)
def test_tokens_and_text(program, folder, tokenizer, expected):
    assert ids(run(program, folder, PROMPT, STEPS, "--ids")) == expected
    # An unfinished character at the end may be held back.
    text = tokenizer.decode(expected[1], skip_special_tokens=False)
    assert run(program, folder, PROMPT, STEPS)[:-1].rstrip("\ufffd") == text.rstrip("\ufffd")


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_an_emulated_gpu(program, folder, expected):
    gpu = {"SUBJIT_HIP_LIBRARY": EMULATOR, "SUBJIT_HIPRTC_LIBRARY": EMULATOR}
    output = run(program, folder, PROMPT, 4, "--ids", SUBJIT_DEVICE="hip", **gpu)
    assert ids(output)[1] == expected[1][:4]


@pytest.mark.parametrize("seed", range(5))
def test_the_tokenizers_agree(folder, tokenizer, seed):
    prompt = random_text(1000 + seed, 1000 * seed)
    assert ids(run("c++", folder, prompt, 0, "--ids"))[0] == encode(folder, tokenizer, prompt)


@pytest.mark.parametrize("program", PROGRAMS)
def test_mistakes_are_reported(program, folder, tmp_path):
    assert "chat.txt" in run(program, tmp_path, PROMPT, status=1)
    assert "usage" in run(program, folder, PROMPT, -1, status=2)
    assert "out of range" in run(program, folder, "7" * 256, status=1)
