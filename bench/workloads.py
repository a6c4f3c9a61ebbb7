"""The workloads that subjit's speed is judged on.

Each fusion case is written once over an array namespace `m`, so PyTorch, JAX and the
exported ONNX graph all compute the same formula. Models use their published
architectures with seeded random weights, so they need no download.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F

Array = Any
Arrays = tuple[Array, ...]
Namespace = SimpleNamespace

TORCH = SimpleNamespace(
    gelu=F.gelu,
    silu=F.silu,
    sigmoid=torch.sigmoid,
    tanh=torch.tanh,
    sqrt=torch.sqrt,
    rsqrt=torch.rsqrt,
    softmax=lambda x: x.softmax(-1),
    log_softmax=lambda x: x.log_softmax(-1),
    concat=lambda xs: torch.cat(xs, -1),
    pick=lambda x, i: x.gather(-1, i),
    permute=lambda x, order: x.permute(order).contiguous(),
    layer_norm=lambda x, g, b: F.layer_norm(x, x.shape[-1:], g, b, 1e-5),
    group_norm=lambda x, g, b: F.group_norm(x, 32, g, b, 1e-5),
)


def jax_namespace() -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    def standardize(x: Array) -> Array:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    def group_norm(x: Array, g: Array, b: Array) -> Array:
        y = standardize(x.reshape(x.shape[0], 32, -1)).reshape(x.shape)
        return y * g[:, None, None] + b[:, None, None]

    return SimpleNamespace(
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        silu=jax.nn.silu,
        sigmoid=jax.nn.sigmoid,
        tanh=jnp.tanh,
        sqrt=jnp.sqrt,
        rsqrt=jax.lax.rsqrt,
        softmax=jax.nn.softmax,
        log_softmax=jax.nn.log_softmax,
        concat=lambda xs: jnp.concatenate(xs, -1),
        pick=lambda x, i: jnp.take_along_axis(x, i, -1),
        permute=jnp.transpose,
        layer_norm=lambda x, g, b: standardize(x) * g + b,
        group_norm=group_norm,
    )


def bias_gelu(m: Namespace, x: Array, b: Array) -> Arrays:
    return (m.gelu(x + b),)


def residual_layernorm(m: Namespace, x: Array, r: Array, bias: Array, g: Array, b: Array) -> Arrays:
    return (m.layer_norm(x + bias + r, g, b),)


def residual_rmsnorm(m: Namespace, x: Array, r: Array, g: Array) -> Arrays:
    h = x + r
    return h, h * m.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6) * g


def masked_softmax(m: Namespace, scores: Array, mask: Array) -> Arrays:
    return (m.softmax(scores * 0.125 + mask),)


def swiglu(m: Namespace, x: Array) -> Arrays:
    half = x.shape[-1] // 2
    return (m.silu(x[:, :half]) * x[:, half:],)


def rope(m: Namespace, q: Array, cos: Array, sin: Array) -> Arrays:
    half = q.shape[-1] // 2
    return (q * cos + m.concat([-q[..., half:], q[..., :half]]) * sin,)


def adamw(m: Namespace, p: Array, grad: Array, mom: Array, var: Array) -> Arrays:
    mom = 0.9 * mom + 0.1 * grad
    var = 0.999 * var * var + 0.001 * grad * grad
    return p * 0.9999 - 1e-3 * mom / (m.sqrt(var) + 1e-3), mom, var


def layernorm_backward(m: Namespace, dy: Array, xhat: Array, rstd: Array, g: Array) -> Arrays:
    d = dy * g
    dx = (d - d.mean(-1, keepdims=True) - xhat * (d * xhat).mean(-1, keepdims=True)) * rstd
    return dx, (dy * xhat).sum(0), dy.sum(0)


def cross_entropy(m: Namespace, logits: Array, labels: Array) -> Arrays:
    return (-m.pick(m.log_softmax(logits), labels).mean(),)


def groupnorm_silu(m: Namespace, x: Array, g: Array, b: Array) -> Arrays:
    return (m.silu(m.group_norm(x, g, b)),)


def bias_to_channels_first(m: Namespace, x: Array, b: Array) -> Arrays:
    return (m.permute(x + b, (0, 3, 1, 2)),)


def lstm_gates(m: Namespace, gates: Array, bias: Array, c: Array) -> Arrays:
    z, h = gates + bias, c.shape[-1]
    c = m.sigmoid(z[:, h : 2 * h]) * c + m.sigmoid(z[:, :h]) * m.tanh(z[:, 2 * h : 3 * h])
    return m.sigmoid(z[:, 3 * h :]) * m.tanh(c), c


@dataclass
class Case:
    name: str
    module: torch.nn.Module
    inputs: list[torch.Tensor]
    formula: Callable[..., Arrays] | None = None


class Formula(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, formula: Callable[..., Arrays]) -> None:
        super().__init__()
        self.formula = formula

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.formula(TORCH, *inputs)


class LastHiddenState(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).last_hidden_state


class Sequences(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, recurrent: torch.nn.Module) -> None:
        super().__init__()
        self.recurrent = recurrent

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.recurrent(x)[0]


class DecodeStep(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, *past: torch.Tensor) -> Arrays:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(token, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


# Rows per case: launch-bound, cache-resident on a CPU, and memory-bound on a CPU or a GPU.
ROWS = {"small": 16, "medium": 512, "large": 8192, "huge": 65536}


def fusion_cases(size: str) -> list[Case]:
    torch.manual_seed(0)
    n, r = ROWS[size], torch.randn
    tokens, images = max(n // 32, 1), max(n // 512, 1)
    side = 8 if size == "small" else 32
    inputs: dict[Callable[..., Arrays], Callable[[], list[torch.Tensor]]] = {
        bias_gelu: lambda: [r(n, 3072), r(3072)],
        residual_layernorm: lambda: [r(n, 768), r(n, 768), r(768), r(768), r(768)],
        residual_rmsnorm: lambda: [r(n, 2048), r(n, 2048), r(2048)],
        masked_softmax: lambda: [r(images, 12, min(n, 256), 384), r(images, 1, 1, 384)],
        swiglu: lambda: [r(n, 2816)],
        rope: lambda: [r(images, 16, min(n, 512), 64), r(min(n, 512), 64), r(min(n, 512), 64)],
        adamw: lambda: [r(n * 1000) for _ in range(4)],
        layernorm_backward: lambda: [r(n, 768), r(n, 768), r(n, 1), r(768)],
        cross_entropy: lambda: [r(tokens, 50257), torch.randint(50257, (tokens, 1))],
        groupnorm_silu: lambda: [r(images, 320, side, side), r(320), r(320)],
        bias_to_channels_first: lambda: [r(images, side, side, 320), r(320)],
        lstm_gates: lambda: [r(n, 2048), r(2048), r(n, 512)],
    }
    return [
        Case(f"{f.__name__}/{size}", Formula(f).eval(), make(), f) for f, make in inputs.items()
    ]


def perturbed(model: torch.nn.Module) -> torch.nn.Module:
    """Fresh models have zero biases, unit gains and flat attention, which would hide mistakes."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.ndim == 1 and tensor.is_floating_point():
                tensor += 0.1 * torch.randn_like(tensor)
            elif any(part in name for part in ("query", "key", "q_proj", "k_proj", "c_attn")):
                tensor *= 2
    return model.eval()


def model_cases(batch: int, seed: int = 0) -> list[Case]:
    import torchvision
    import transformers as tf

    torch.manual_seed(seed)
    minilm = tf.BertModel(
        tf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
        add_pooling_layer=False,
    )
    gpt2 = tf.GPT2Model(tf.GPT2Config(use_cache=False))
    vit = tf.ViTModel(tf.ViTConfig(), add_pooling_layer=False)
    tokens, image = torch.randint(30000, (batch, 128)), torch.randn(batch, 3, 224, 224)
    models = {
        "minilm": (LastHiddenState(minilm), tokens),
        "gpt2": (LastHiddenState(gpt2), tokens),
        "vit_base": (LastHiddenState(vit), image),
        "resnet50": (torchvision.models.resnet50(), image),
    }
    return [
        Case(f"{name}/b{batch}", perturbed(module), [x]) for name, (module, x) in models.items()
    ]


def extra_cases() -> list[Case]:
    """Models that wait for memory more than for arithmetic."""
    import torchvision
    import transformers as tf

    torch.manual_seed(0)
    mobilenet = perturbed(torchvision.models.mobilenet_v2())
    decoder = perturbed(DecodeStep(tf.GPT2LMHeadModel(tf.GPT2Config())))
    past = [torch.randn(1, 12, 128, 64) for _ in range(24)]
    return [
        Case("mobilenet_v2/b1", mobilenet, [torch.randn(1, 3, 224, 224)]),
        Case("gpt2_decode/b1", decoder, [torch.randint(30000, (1, 1)), *past]),
    ]


def breadth_cases(batch: int) -> list[Case]:
    """Other kinds of network, and layers that have no neighbour to hide behind."""
    import torchvision

    torch.manual_seed(0)
    nn, image = torch.nn, (batch, 3, 224, 224)
    dilated = [(nn.LeakyReLU(0.1), nn.Conv1d(64, 64, 7, 1, 3 * d, d)) for d in (1, 3, 5)]
    vocoder = nn.Sequential(*sum(dilated, ()), nn.ConvTranspose1d(64, 32, 16, 8, 4))
    depthwise = nn.Sequential(nn.Conv2d(96, 96, 5, padding=2, groups=96), nn.MaxPool2d(3, 2, 1))
    networks = "convnext_tiny", "efficientnet_b0", "swin_t"
    modules = {
        name: (perturbed(torchvision.models.get_model(name)), image) for name in networks
    } | {
        "lstm": (Sequences(nn.LSTM(256, 256, 2, bidirectional=True)), (200, batch, 256)),
        "conv1d_dilated": (vocoder, (batch, 64, 8000)),
        "depthwise_pool": (depthwise, (batch, 96, 112, 112)),
        "top_k": (Formula(lambda m, x: (m.pick(x, x.topk(50).indices),)), (batch, 128256)),
        "sort": (
            Formula(lambda m, x: (m.pick(x, x.sort(descending=True).indices),)),
            (batch, 50257),
        ),
        "cumsum": (Formula(lambda m, x: (m.softmax(x.float()).cumsum(-1),)), (batch, 50257)),
    }
    return [
        Case(f"{name}/b{batch}", module.eval(), [torch.randn(shape)])
        for name, (module, shape) in modules.items()
    ]


def cases(suite: str) -> list[Case]:
    """`suite` is a size from ROWS, "models:BATCH", "breadth:BATCH" or "extras"."""
    if suite.startswith("breadth:"):
        return breadth_cases(int(suite.partition(":")[2]))
    if suite.startswith("models:"):
        return model_cases(int(suite.partition(":")[2]))
    return extra_cases() if suite == "extras" else fusion_cases(suite)
