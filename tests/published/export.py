"""Exports a published PyTorch model to ONNX, with dynamic axes."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers


@dataclass
class Input:
    example: torch.Tensor
    dynamic_axes: dict[int, str]


@dataclass
class Recipe:
    model: torch.nn.Module
    forward: Callable[..., tuple[torch.Tensor, ...]]
    inputs: dict[str, Input]
    outputs: list[str]


class Exported(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = recipe.model
        self.function = recipe.forward

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.function(self.model, *inputs)


def tokens(length: int, axis: str = "sequence") -> Input:
    return Input(torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: axis})


def bert() -> Recipe:
    def forward(model: Any, ids: Any, mask: Any, types: Any) -> tuple[torch.Tensor, ...]:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    inputs = {name: tokens(9) for name in ("input_ids", "attention_mask", "token_type_ids")}
    inputs["attention_mask"].example[1, -2:] = 0  # Tracing drops a mask that hides nothing.
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    return Recipe(model, forward, inputs, ["last_hidden_state", "pooler_output"])


def gpt2() -> Recipe:
    """One graph serves the prefill, whose past is empty, and the decode steps."""

    def forward(model: Any, ids: Any, mask: Any, at: Any, *past: Any) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = model(ids, attention_mask=mask, position_ids=at, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    parts = [f"{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    inputs = {
        "input_ids": tokens(3),
        "attention_mask": tokens(8, "total"),
        "position_ids": tokens(3),
    }
    inputs["attention_mask"].example[1, 0] = 0
    for part in parts:
        inputs[f"past.{part}"] = Input(torch.zeros(2, 12, 5, 64), {0: "batch", 2: "past"})
    model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    return Recipe(model, forward, inputs, ["logits", *(f"present.{part}" for part in parts)])


def image_classifier(repository: str, dynamic_axes: dict[int, str]) -> Recipe:
    return Recipe(
        transformers.AutoModelForImageClassification.from_pretrained(repository),
        lambda model, pixels: (model(pixels).logits,),
        {"pixel_values": Input(torch.zeros(2, 3, 224, 224), dynamic_axes)},
        ["logits"],
    )


def whisper_encoder() -> Recipe:
    return Recipe(
        transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        lambda model, features: (model(features).last_hidden_state,),
        {"input_features": Input(torch.zeros(2, 80, 3000), {0: "batch"})},
        ["last_hidden_state"],
    )


RECIPES: dict[str, Callable[[], Recipe]] = {
    "bert": bert,
    "gpt2": gpt2,
    "vit": lambda: image_classifier("google/vit-base-patch16-224", {0: "batch"}),
    "resnet50": lambda: image_classifier(
        "microsoft/resnet-50", {0: "batch", 2: "height", 3: "width"}
    ),
    "whisper_encoder": whisper_encoder,
}


def export(name: str, exporter: str, path: Path) -> None:
    """`exporter` is "dynamo" or "torchscript". The file appears only once it is whole."""
    recipe = RECIPES[name]()
    axes = {key: value.dynamic_axes for key, value in recipe.inputs.items()}
    settings: dict[str, Any] = (
        {"dynamo": True, "dynamic_shapes": (tuple(axes.values()),), "verbose": False}
        if exporter == "dynamo"
        else {"dynamo": False, "dynamic_axes": axes, "opset_version": 17}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging, torch.no_grad():
        staged = Path(staging, path.name)
        torch.onnx.export(
            Exported(recipe).eval(),
            tuple(value.example for value in recipe.inputs.values()),
            staged,
            input_names=list(recipe.inputs),
            output_names=recipe.outputs,
            **settings,
        )
        for file in sorted(Path(staging).iterdir(), key=lambda file: file == staged):
            os.replace(file, path.with_name(file.name))
