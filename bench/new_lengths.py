"""What a call costs at a length that is new, beside the same call repeated.

PYTHONPATH=build/python .venv/bin/python bench/new_lengths.py [--device cuda]

The models have the architectures of all-MiniLM-L6-v2 and SmolLM2-135M, with random weights. Another
session first runs every length, so the kernels are on disk, as they are in a server after a while.
Each call has new inputs, so that the two differ in their length alone.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import record
import subjit
import torch
import transformers

Inputs = dict[str, torch.Tensor]
PAST = [f"past.{layer}.{kind}" for layer in range(30) for kind in ("key", "value")]


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        config = transformers.AutoConfig.for_model("bert", **sizes)
        self.model = transformers.AutoModel.from_config(config, attn_implementation="eager")

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(ids).last_hidden_state


class Decoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(
            "llama",
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
        )
        self.model = transformers.AutoModelForCausalLM.from_config(
            config, attn_implementation="eager"
        )

    def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        bias = torch.where(mask[:, None, None] > 0, 0.0, -3e38)
        result = self.model(ids, bias, positions, cache, use_cache=True)
        layers = result.past_key_values.layers
        return result.logits, *(x for layer in layers for x in (layer.keys, layer.values))


def encoder_inputs(length: int) -> Inputs:
    return {"ids": torch.randint(1000, (1, length))}


def decoder_inputs(past: int) -> Inputs:
    return {
        "ids": torch.randint(1000, (1, 1)),
        "mask": torch.ones(1, past + 1, dtype=torch.long),
        "positions": torch.tensor([[past]]),
    } | {name: torch.randn(1, 3, past, 64) for name in PAST}


def export(module: torch.nn.Module, inputs: Inputs, axes: dict[str, Any], path: Path) -> Path:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamic_axes=axes,
            dynamo=False,
            opset_version=17,
        )
    return path


def measure(
    name: str,
    model: Path,
    make: Callable[[int], Inputs],
    lengths: Iterable[int],
    device: str,
    figures: record.Figures,
) -> None:
    def seconds(session: subjit.Session, length: int) -> float:
        inputs = {key: x.to(device) for key, x in make(int(length)).items()}
        start = time.perf_counter()
        session.run(inputs)
        return time.perf_counter() - start

    first, *rest = lengths
    session = subjit.Session(model, device=device, cache_dir=model.with_suffix(".cache"))
    for length in (first, *rest):
        seconds(session, length)
    del session
    session = subjit.Session(model, device=device, cache_dir=model.with_suffix(".cache"))
    for _ in range(3):
        seconds(session, first)
    new, repeated = zip(*((seconds(session, n), seconds(session, n)) for n in rest), strict=True)
    extra = [a - b for a, b in zip(new, repeated, strict=True)]
    figures.add(f"{name}, a repeated length, mean", statistics.mean(repeated) * 1e3, "ms")
    figures.add(f"{name}, more at a new length, median", statistics.median(extra) * 1e6, "µs")
    figures.add(f"{name}, more at a new length, mean", statistics.mean(extra) * 1e6, "µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    record.add_flag(parser)
    args = parser.parse_args()
    figures = record.Figures(args.json, args.device)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Its workers would spin beside ours.
    with tempfile.TemporaryDirectory() as folder:
        model = export(Encoder(), encoder_inputs(9), {"ids": {1: "length"}}, Path(folder, "e.onnx"))
        lengths = np.random.default_rng(0).permutation(np.arange(8, 200))
        measure("MiniLM at 8 to 199 tokens", model, encoder_inputs, lengths, args.device, figures)

        axes = {"mask": {1: "total"}} | {name: {2: "past"} for name in PAST}
        model = export(Decoder(), decoder_inputs(9), axes, Path(folder, "d.onnx"))
        name = "SmolLM2 decoding after 200 to 299 tokens"
        measure(name, model, decoder_inputs, range(200, 300), args.device, figures)


if __name__ == "__main__":
    main()
