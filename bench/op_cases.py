"""Each op type alone, at a size that models give it, and the same in PyTorch if it has that."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, rand, randn

Twin = Callable[..., Any] | None


@dataclass
class Weight:
    """An input that is an initializer of the model."""

    tensor: Tensor


@dataclass
class OpCase:
    name: str  # The op's type, and after a comma what kind of case it is.
    inputs: Sequence[Tensor | Weight | None]
    twin: Twin = None
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 23


def case(name: str, twin: Twin, *inputs: Tensor | Weight | None, **attributes: Any) -> OpCase:
    counts = {key: attributes.pop(key) for key in ("outputs", "opset") if key in attributes}
    return OpCase(name, inputs, twin, attributes, **counts)


def ints(*values: int) -> Weight:
    return Weight(torch.tensor(values))


def scalar(value: float, dtype: torch.dtype | None = None) -> Weight:
    return Weight(torch.tensor(value, dtype=dtype))


def weight(*shape: int) -> Weight:
    return Weight(randn(shape) / 16)


def below(limit: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(limit, shape, dtype=dtype)


def elementwise(n: int) -> Iterator[OpCase]:
    x, y, unit = randn(n, 512, 768), randn(n, 512, 768), rand(n, 512, 768) * 0.9 + 0.05
    plain = "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Relu Round Sigmoid Sign"
    for op in f"{plain} Sin Sinh Tanh".split():
        yield case(op, getattr(torch, op.lower()), x)
    for op in ["Acos", "Asin", "Atanh", "Log", "Reciprocal", "Sqrt", "Tan"]:
        yield case(op, getattr(torch, op.lower()), unit)
    for op in ["Celu", "Elu", "Gelu", "HardSwish", "Mish", "Selu", "Softplus", "Softsign"]:
        yield case(op, getattr(F, op.lower()), x)
    yield case("Acosh", torch.acosh, unit + 1)
    yield case("HardSigmoid", F.hardsigmoid, x, alpha=1 / 6)
    yield case("LeakyRelu", F.leaky_relu, x)
    yield case("Shrink", F.hardshrink, x)
    yield case("Swish", F.silu, x, opset=24)
    yield case("ThresholdedRelu", lambda x: F.threshold(x, 1, 0), x)
    yield case("Clip", lambda x, *_: x.clamp(0, 6), x, scalar(0.0), scalar(6.0))
    yield case("Cast", lambda x: x.int(), x * 100, to=6)
    yield case("CastLike", lambda x, _: x.int(), x * 100, scalar(0, torch.int32))
    yield case("Dropout", torch.clone, x)
    yield case("PRelu", None, x, weight(768))
    binary = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Sum": "add"}
    binary |= {"Max": "maximum", "Min": "minimum", "Equal": "eq", "Less": "lt", "Greater": "gt"}
    for op, name in (binary | {"LessOrEqual": "le", "GreaterOrEqual": "ge"}).items():
        yield case(op, getattr(torch, name), x, unit)
    yield case("Mean", lambda a, b: (a + b) / 2, x, y)
    yield case("Pow", torch.pow, unit + 0.5, y)
    yield case("Pow, cube", lambda x, _: x**3, x, scalar(3.0))
    yield case("Mod", torch.fmod, x, unit, fmod=1)
    yield case("Where", torch.where, x > 0, x, y)
    a, b = (below(1000, *x.shape, dtype=torch.int32) + 1 for _ in range(2))
    yield case("Mod, integers", torch.remainder, a, b)
    yield case("Div, integers", functools.partial(torch.div, rounding_mode="trunc"), a, b)
    for op in "And", "Or", "Xor":
        yield case(op, getattr(torch, f"logical_{op.lower()}"), x > 0, y > 0)
        yield case(f"Bitwise{op}", getattr(torch, f"bitwise_{op.lower()}"), a, b)
    yield case("Not", torch.logical_not, x > 0)
    yield case("BitwiseNot", torch.bitwise_not, a)
    yield case("BitShift", torch.bitwise_right_shift, a.byte(), b.byte() % 8, direction="RIGHT")


def reductions(n: int) -> Iterator[OpCase]:
    x, image = randn(n, 512, 768), randn(n, 64, 56, 56)
    twins: dict[str, Twin] = {
        "L1": lambda x, _: x.norm(1, -1, True),
        "L2": lambda x, _: x.norm(2, -1, True),
        "LogSum": lambda x, _: x.sum(-1, True).log(),
        "LogSumExp": lambda x, _: x.logsumexp(-1, True),
        "Max": lambda x, _: x.amax(-1, True),
        "Mean": lambda x, _: x.mean(-1, True),
        "Min": lambda x, _: x.amin(-1, True),
        "Prod": lambda x, _: x.prod(-1, True),
        "Sum": lambda x, _: x.sum(-1, True),
        "SumSquare": lambda x, _: x.square().sum(-1, True),
    }
    for name, twin in twins.items():
        yield case(f"Reduce{name}", twin, 1 + x / 100, ints(-1))
    yield case("ReduceSum, columns", lambda x, _: x.sum(1, True), x, ints(1))
    yield case("ArgMax", lambda x: x.argmax(-1, True), x, axis=-1)
    yield case("ArgMin", lambda x: x.argmin(-1, True), x, axis=-1)
    yield case("ArgMax, vocabulary", lambda x: x.argmax(-1, True), randn(n, 128256), axis=-1)
    yield case("ArgMax, channels", lambda x: x.argmax(1, True), randn(n, 21, 128, 128), axis=1)
    yield case("Hardmax", None, x)
    yield case("Softmax", lambda x: x.softmax(-1), x)
    yield case("Softmax, channels", lambda x: x.softmax(1), image, axis=1)
    yield case("LogSoftmax", lambda x: x.log_softmax(-1), x)
    yield case("CumSum", lambda x, _: x.cumsum(-1), x, scalar(-1))
    yield case("CumSum, columns", lambda x, _: x.cumsum(1), x, scalar(1))
    yield case(
        "CumProd", lambda x, _: x.float().cumprod(-1).to(x.dtype), 1 + x / 100, scalar(-1), opset=26
    )
    for shape, k in ((512, 768), 5), ((512, 768), 64), ((64, 3000), 3000), ((1, 25200), 300):
        name = f"TopK, {k} of {shape[1]}"
        yield case(name, lambda x, _, k=k: x.topk(k)[0], randn(n, *shape), ints(k), outputs=2)
    scores, labels = randn(128 * n, 10000), below(10000, 128 * n)
    yield case("SoftmaxCrossEntropyLoss", F.cross_entropy, scores, labels)
    yield case("NegativeLogLikelihoodLoss", F.nll_loss, scores + 3, labels)
    gain, bias, by_channel = weight(768), weight(768), (weight(64), weight(64))
    yield case("LayerNormalization", lambda x, *w: F.layer_norm(x, [768], *w), x, gain, bias)
    yield case("RMSNormalization", lambda x, w: F.rms_norm(x, [768], w, 1e-5), x, gain)
    yield case("LpNormalization", lambda x: F.normalize(x, dim=-1), x)
    yield case("MeanVarianceNormalization", None, image)
    yield case(
        "BatchNormalization",
        lambda x, gain, bias, mean, variance: F.batch_norm(x, mean, variance, gain, bias),
        *(image, *by_channel, weight(64), Weight(rand(64) + 1)),
    )
    yield case("InstanceNormalization", lambda x, *w: F.group_norm(x, 64, *w), image, *by_channel)
    yield case(
        "GroupNormalization", lambda x, *w: F.group_norm(x, 8, *w), image, *by_channel, num_groups=8
    )
    yield case("LRN", lambda x: F.local_response_norm(x, 5), image, size=5)


def movement(n: int) -> Iterator[OpCase]:
    x, image = randn(n, 512, 768), randn(n, 64, 56, 56)
    yield case("Identity", torch.clone, x)
    yield case("Flatten", None, x)
    yield case("Reshape", None, x, ints(-1, 64))
    yield case("Squeeze", None, x[None], ints(0))
    yield case("Unsqueeze", None, x, ints(0))
    yield case("Transpose", lambda x: x.mT.contiguous(), x, perm=[0, 2, 1])
    yield case(
        "Transpose, heads",
        lambda x: x.transpose(1, 2).contiguous(),
        x.view(n, 512, 12, 64),
        perm=[0, 2, 1, 3],
    )
    yield case(
        "Transpose, pixels",
        lambda x: x.permute(0, 3, 1, 2).contiguous(),
        randn(n, 360, 360, 3),
        perm=[0, 3, 1, 2],
    )
    yield case("Concat", lambda *xs: torch.cat(xs, 1), image, -image, axis=1)
    yield case(
        "Split",
        lambda x: [y.contiguous() for y in x.chunk(3, -1)],
        x,
        axis=-1,
        num_outputs=3,
        outputs=3,
    )
    yield case("Slice", lambda x, *_: x[..., :500].contiguous(), x, ints(0), ints(500), ints(2))
    yield case(
        "Slice, every other", lambda x, *_: x[..., ::2].contiguous(), x, *map(ints, (0, 768, 2, 2))
    )
    yield case(
        "Expand",
        lambda x, _: x.expand(n, 512, 768).contiguous(),
        randn(n, 1, 768),
        ints(n, 512, 768),
    )
    yield case("Tile", lambda x, _: x.repeat(1, 2, 2), x[:, :256].clone(), ints(1, 2, 2))
    for mode in "constant", "reflect":
        pads = ints(0, 0, 1, 1, 0, 0, 1, 1)
        yield case(
            f"Pad, {mode}", lambda x, _, mode=mode: F.pad(x, [1] * 4, mode), image, pads, mode=mode
        )
    yield case("CenterCropPad", None, image, ints(48, 48), axes=[2, 3])
    yield case("Trilu", torch.triu, x)
    yield case("DepthToSpace", lambda x: F.pixel_shuffle(x, 2), image, blocksize=2, mode="CRD")
    yield case("SpaceToDepth", None, image, blocksize=2)
    yield case("ReverseSequence", None, x.view(512, 8 * n, 96), below(512, 8 * n) + 1)
    yield case("OneHot", None, below(1000, n, 512), scalar(1000), Weight(torch.tensor([0.0, 1.0])))
    yield case("EyeLike", lambda x: torch.eye(768, out=torch.empty_like(x)), randn(768, 768))
    table, places = weight(30000, 768), below(768, *x.shape)
    yield case("Gather", lambda w, ids: F.embedding(ids, w), table, below(30000, n, 512))
    yield case("Gather, columns", lambda x, i: x.index_select(2, i), x, below(768, 400), axis=2)
    yield case("GatherElements", lambda x, i: x.gather(2, i), x, places, axis=2)
    yield case("GatherND", lambda w, ids: w[ids[..., 0]], table, below(30000, n, 512, 1))
    order = rand(x.shape).argsort()[..., :100].clone()
    yield case(
        "ScatterElements", lambda x, i, v: x.scatter(2, i, v), x, order, randn(order.shape), axis=2
    )
    rows, updates = torch.randperm(512 * n)[: 200 * n, None].clone(), randn(200 * n, 768)
    yield case(
        "ScatterND", lambda x, i, v: x.index_copy(0, i[:, 0], v), x.view(-1, 768), rows, updates
    )
    cache = randn(n, 8, 1024, 64)
    yield case("TensorScatter", None, cache, randn(n, 8, 1, 64), below(1024, n), opset=24)


def images(n: int) -> Iterator[OpCase]:
    image, large, deep = randn(n, 64, 56, 56), randn(n, 64, 112, 112), randn(n, 2048, 7, 7)
    same = {"pads": [1] * 4}
    yield case("Conv", lambda x, w: F.conv2d(x, w, padding=1), image, weight(64, 64, 3, 3), **same)
    yield case("Conv, 1x1", F.conv2d, image, weight(256, 64, 1, 1))
    yield case(
        "Conv, first layer",
        lambda x, w: F.conv2d(x, w, None, 2, 3),
        randn(n, 3, 224, 224),
        weight(64, 3, 7, 7),
        pads=[3] * 4,
        strides=[2, 2],
    )
    yield case(
        "Conv, depthwise",
        lambda x, w: F.conv2d(x, w, padding=1, groups=64),
        image,
        weight(64, 1, 3, 3),
        group=64,
        **same,
    )
    yield case(
        "Conv, depthwise 1-D",
        lambda x, w: F.conv1d(x, w, padding=15, groups=256),
        randn(n, 256, 500),
        weight(256, 1, 31),
        group=256,
        pads=[15, 15],
    )
    yield case(
        "ConvTranspose",
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1),
        image,
        weight(64, 32, 4, 4),
        strides=[2, 2],
        **same,
    )
    yield case("DeformConv", None, image, weight(64, 64, 3, 3), randn(n, 18, 56, 56), **same)
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    yield case("MaxPool", lambda x: F.max_pool2d(x, 3, 2, 1), large, **window, **same)
    yield case(
        "MaxPool, 5x5",
        lambda x: F.max_pool2d(x, 5, 1, 2),
        randn(n, 256, 20, 20),
        kernel_shape=[5, 5],
        pads=[2] * 4,
    )
    yield case(
        "AveragePool", lambda x: F.avg_pool2d(x, 3, 2, 1, False, False), large, **window, **same
    )
    yield case("LpPool", lambda x: F.lp_pool2d(x, 2, 3, 2), large, **window)
    yield case("GlobalAveragePool", lambda x: x.mean((2, 3), True), deep)
    yield case("GlobalMaxPool", lambda x: x.amax((2, 3), True), deep)
    yield case("GlobalLpPool", lambda x: x.norm(2, (2, 3), True), deep)
    maxima, places = F.max_pool2d(large, 2, return_indices=True)
    places += torch.arange(n * 64).view(n, 64, 1, 1) * 112 * 112
    yield case("MaxUnpool", None, maxima, places, kernel_shape=[2, 2], strides=[2, 2])
    for mode, name in ("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic"):
        twin = functools.partial(F.interpolate, scale_factor=2, mode=name)
        yield case(
            f"Resize, {mode}",
            lambda x, *_, twin=twin: twin(x),
            image,
            None,
            None,
            ints(n, 64, 112, 112),
            mode=mode,
        )
    grid = rand(n, 56, 56, 2) * 2 - 1
    yield case(
        "GridSample", lambda x, grid: F.grid_sample(x, grid, align_corners=False), image, grid
    )
    size = [n, 3, 224, 224]
    yield case(
        "AffineGrid", lambda t, _: F.affine_grid(t, size, False), randn(n, 2, 3), ints(*size)
    )
    corners = rand(100, 2) * 30
    boxes = torch.cat([corners, corners + 5 + rand(100, 2) * 20], 1)
    pooled = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield case("RoiAlign", None, image, boxes, below(n, 100), opset=21, **pooled)
    yield case(
        "MaxRoiPool", None, image, F.pad(boxes.round(), (1, 0)), pooled_shape=[7, 7], opset=21
    )
    yield case(
        "Col2Im",
        lambda x, *_: F.fold(x, 56, 3, padding=1),
        randn(n, 16 * 9, 56 * 56),
        ints(56, 56),
        ints(3, 3),
        **same,
    )


def products(n: int) -> Iterator[OpCase]:
    x, heads = randn(128 * n, 768), [randn(n, 12, 256, 64) for _ in range(3)]
    yield case("MatMul", torch.matmul, x, weight(768, 768))
    yield case("MatMul, batches", torch.matmul, heads[0], heads[1].mT.contiguous())
    yield case("MatMul, one row", torch.matmul, randn(1, 2048), weight(2048, 2048))
    yield case("Gemm", F.linear, x, weight(3072, 768), weight(3072), transB=1)
    formula = "bhqd,bhkd->bhqk"
    yield case("Einsum", functools.partial(torch.einsum, formula), *heads[:2], equation=formula)
    yield case("Attention", F.scaled_dot_product_attention, *heads)
    yield case("RotaryEmbedding", None, heads[0], randn(n, 256, 32), randn(n, 256, 32))
    yield case("Det", lambda x: x.float().det(), randn(1000 * n, 3, 3))
    for op, gates in ("RNN", 1), ("GRU", 3), ("LSTM", 4):
        weights = weight(1, gates * 256, 256), weight(1, gates * 256, 256)
        yield case(op, None, randn(100, n, 256), *weights, hidden_size=256)
    yield case(
        "DFT",
        lambda x: torch.view_as_real(torch.fft.fft(x[..., 0].float())),
        randn(100 * n, 512, 1),
    )
    yield case("STFT", None, randn(n, 48000, 1), scalar(160), Weight(torch.hann_window(400)))


def quantized(n: int) -> Iterator[OpCase]:
    x, codes = randn(n, 512, 768), below(256, 128 * n, 768, dtype=torch.uint8)
    unsigned, signed = (
        (scalar(0.05), scalar(128, torch.uint8)),
        (scalar(0.01), scalar(0, torch.int8)),
    )
    matrix = Weight(below(120, 768, 768, dtype=torch.int8) - 60)
    filters = Weight(below(120, 64, 64, 3, 3, dtype=torch.int8) - 60)
    image = below(256, n, 64, 56, 56, dtype=torch.uint8)
    result = scalar(1.0), unsigned[1]
    yield case("QuantizeLinear", None, x, *unsigned)
    yield case("DequantizeLinear", None, below(256, *x.shape, dtype=torch.uint8), *unsigned)
    yield case("DynamicQuantizeLinear", None, x, outputs=3)
    yield case("MatMulInteger", None, codes, matrix, unsigned[1])
    yield case("QLinearMatMul", None, codes, *unsigned, matrix, *signed, *result)
    yield case("ConvInteger", None, image, filters, unsigned[1], pads=[1] * 4)
    yield case("QLinearConv", None, image, *unsigned, filters, *signed, *result, pads=[1] * 4)


def cases(batch: int) -> Iterator[OpCase]:
    torch.manual_seed(0)
    for family in elementwise, reductions, movement, images, products, quantized:
        yield from family(batch)
