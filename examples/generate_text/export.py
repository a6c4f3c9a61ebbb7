"""Writes SmolLM2-135M-Instruct to a folder, as the programs beside this one read it.

    python examples/generate_text/export.py FOLDER

It needs huggingface_hub, onnx, safetensors and tokenizers, and downloads 270 MB.
"""

import argparse
import itertools
import json
import shutil
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import numpy.typing as npt
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
CHAT = """\
<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>
<|im_start|>user
{prompt}<|im_end|>
<|im_start|>assistant
"""

Array = npt.NDArray[Any]


class Decoder:
    """A Llama in ONNX's own ops: (tokens, past...) -> (the last token's logits, present...)."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self.config, self.weights = config, weights
        self.heads, self.kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_size = config["hidden_size"] // self.heads
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, array: npt.ArrayLike, name: str = "") -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, name: str) -> Array:
        return self.weights[f"model.{name}.weight"].astype(np.float32)

    def op(self, op_type: str, *inputs: str, outputs: tuple[str, ...] = (), **options: Any) -> str:
        outputs = outputs or (f"{op_type}_{len(self.nodes)}",)
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **options))
        return outputs[0]

    def linear(self, x: str, name: str) -> str:
        return self.op("MatMul", x, self.constant(self.weight(name).T, name))

    def norm(self, x: str, name: str) -> str:
        scale = self.constant(self.weight(name))
        return self.op("RMSNormalization", x, scale, epsilon=self.config["rms_norm_eps"])

    def rotation(self) -> list[str]:
        """The cosines and sines for the tokens' positions, which come after the past's."""
        first = self.op("Squeeze", self.op("Shape", "past.0.key", start=2, end=3))
        end = self.op("Add", first, self.op("Size", "tokens"))
        positions = self.op("Range", first, end, self.constant(1))
        positions = self.op("Unsqueeze", positions, self.constant([0]))
        rates = self.config["rope_theta"] ** -np.linspace(0, 1, self.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(self.config["max_position_embeddings"]), rates)
        return [self.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)] + [positions]

    def attention(self, x: str, layer: int, rotation: list[str]) -> str:
        q, k, v = (self.linear(x, f"layers.{layer}.self_attn.{part}_proj") for part in "qkv")
        q = self.op("RotaryEmbedding", q, *rotation, num_heads=self.heads)
        k = self.op("RotaryEmbedding", k, *rotation, num_heads=self.kv_heads)
        y = self.op(
            "Attention",
            *(q, k, v, "", f"past.{layer}.key", f"past.{layer}.value"),
            outputs=(f"attention_{layer}", f"present.{layer}.key", f"present.{layer}.value"),
            q_num_heads=self.heads,
            kv_num_heads=self.kv_heads,
            is_causal=1,
        )
        return self.linear(y, f"layers.{layer}.self_attn.o_proj")

    def feed_forward(self, x: str, layer: int) -> str:
        gate, up = (self.linear(x, f"layers.{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        gated = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.linear(gated, f"layers.{layer}.mlp.down_proj")

    def build(self) -> onnx.ModelProto:
        layers = range(self.config["num_hidden_layers"])
        rotation = self.rotation()
        embeddings = self.constant(self.weight("embed_tokens"), "embed_tokens")
        x = self.op("Gather", embeddings, "tokens")
        for layer in layers:
            normal = self.norm(x, f"layers.{layer}.input_layernorm")
            x = self.op("Add", x, self.attention(normal, layer, rotation))
            normal = self.norm(x, f"layers.{layer}.post_attention_layernorm")
            x = self.op("Add", x, self.feed_forward(normal, layer))
        last = self.norm(self.op("Gather", x, self.constant(-1), axis=1), "norm")
        self.op("Gemm", last, embeddings, outputs=("logits",), transB=1)

        def caches(kind: str) -> Iterator[onnx.ValueInfoProto]:
            shape = [1, self.kv_heads, kind, self.head_size]
            for layer, part in itertools.product(layers, ("key", "value")):
                yield declare(f"{kind}.{layer}.{part}", TensorProto.FLOAT, shape)

        declare = helper.make_tensor_value_info
        inputs = [declare("tokens", TensorProto.INT64, [1, "sequence"]), *caches("past")]
        logits = declare("logits", TensorProto.FLOAT, [1, self.config["vocab_size"]])
        outputs = [logits, *caches("present")]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)


def character_class(code: int) -> str:
    """L for a letter, N for a number, Z for a space, and O for any other."""
    kind = "Z" if chr(code) in "\t\n\v\f\r\x85" else unicodedata.category(chr(code))[0]
    return kind if kind in "LNZ" else "O"


def tokenizer_lines(tokenizer: dict[str, Any]) -> Iterator[str]:
    """What tokenizer.h reads, so that it needs no JSON and no Unicode library."""
    # The vocabulary spells each unprintable byte as a character from 256 up.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    bytes_of = {256 + i: byte for i, byte in enumerate(others)}
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    for text in sorted(vocabulary, key=vocabulary.get):
        spelling = text.translate(bytes_of).encode("latin-1").hex()
        yield f"{'special' if text in special else 'token'} {spelling}"
    for merge in tokenizer["model"]["merges"]:
        left, right = merge.split(" ") if isinstance(merge, str) else merge
        yield f"merge {vocabulary[left]} {vocabulary[right]} {vocabulary[left + right]}"
    for kind, codes in itertools.groupby(range(sys.maxunicode + 1), character_class):
        yield f"class {next(codes)} {kind}"


def export(checkpoint: Path, folder: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    model = Decoder(config, safetensors.numpy.load_file(checkpoint / "model.safetensors")).build()
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    shutil.copyfile(checkpoint / "tokenizer.json", folder / "tokenizer.json")
    (folder / "tokenizer.txt").write_text("\n".join(tokenizer_lines(tokenizer)) + "\n")
    (folder / "chat.txt").write_text(CHAT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkpoint", help=f"a folder with {', '.join(FILES)}, for no download")
    args = parser.parse_args()
    source = args.checkpoint or huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=FILES)
    export(Path(source), args.folder)
