"""The gradients of published models' ONNX files, against PyTorch's.

PYTHONPATH=build/python .venv/bin/python tests/published/gradients.py [--device cuda]

It draws inputs and cotangents from each of 8 seeds. For the output and each weight's gradient, the
median error against float64 must be at most twice eager mode's median, or 1e-4.
"""

import argparse
import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import safetensors.torch
import subjit
import torch
import torchvision
import transformers

EXPORTS = Path(__file__).resolve().parents[2] / ".cache/published"
TOLERANCE = 1e-4
SEEDS = 8

Inputs = dict[str, torch.Tensor]
# The file, the module, how to call that, and how to draw inputs.
Case = tuple[Path, torch.nn.Module, Callable[[Any, Inputs], torch.Tensor], Callable[[], Inputs]]


def minilm() -> Case:
    def draw() -> Inputs:
        shape = 3, int(torch.randint(20, 150, ()))
        mask = torch.arange(shape[1]) < torch.randint(5, shape[1] + 1, (3, 1))
        return {
            "input_ids": torch.randint(1, 30522, shape),
            "attention_mask": mask.long(),
            "token_type_ids": torch.randint(2, shape),
        }

    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.BertModel.from_pretrained(name, add_pooling_layer=False).eval()
    return Path(path), model, lambda model, inputs: model(**inputs).last_hidden_state, draw


def resnet18() -> Case:
    model, path = torchvision.models.resnet18().eval(), EXPORTS / "resnet18.unfolded.onnx"
    weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(weights))
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        example = (torch.randn(2, 3, 224, 224),)
        torch.onnx.export(
            model, example, path, input_names=["x"], optimize=False, external_data=False
        )
    return (
        path,
        model,
        lambda model, inputs: model(inputs["x"]),
        lambda: {"x": torch.randn(2, 3, 224, 224)},
    )


def find_weights(path: Path, model: torch.nn.Module) -> list[tuple[str, bool]]:
    """Each parameter's name in the file, and whether it is transposed there."""
    arrays = {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}
    return [
        next(
            (name, flips)
            for name, array in arrays.items()
            for flips in (False, True)
            if np.array_equal(array.T if flips else array, parameter.detach())
        )
        for parameter in model.parameters()
    ]


def distance(got: Any, want: torch.Tensor) -> float:
    return float((torch.as_tensor(got).double() - want).norm() / want.norm().clamp(min=1e-300))


def check(case: Case, device: str) -> bool:
    path, model, call, draw = case
    exact, weights = copy.deepcopy(model).double(), find_weights(path, model)
    session, errors = subjit.Session(path, device=device), []
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        inputs = draw()
        outputs, pullback = session.vjp(inputs, wrt=[name for name, _ in weights])
        name, y = next(iter(outputs.items()))
        dy = torch.randn(y.shape)
        gradients = pullback({name: dy})
        results = [
            [y, *(gradients[name].T if flips else gradients[name] for name, flips in weights)]
        ]
        for module, dtype in (model, torch.float32), (exact, torch.float64):
            y = call(
                module, {k: x.to(dtype) if x.is_floating_point() else x for k, x in inputs.items()}
            )
            results.append(
                [y.detach(), *torch.autograd.grad(y, [*module.parameters()], dy.to(dtype))]
            )
        errors.append(
            [[distance(x, truth) for x in both] for *both, truth in zip(*results, strict=True)]
        )
    ours, eager = np.median(errors, 0).T
    shares = ours / np.maximum(2 * eager, TOLERANCE)
    print(
        f"{path.name}: {(shares <= 1).sum()} of {len(shares)} tensors are within their bound,"
        f" the median at {np.median(shares):.0%} of it and the worst at {shares.max():.0%}"
    )
    return bool((shares <= 1).all())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    sys.exit(sum(not check(case(), args.device) for case in (minilm, resnet18)))
