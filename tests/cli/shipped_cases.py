"""Seeded nodes of the ops that ONNX Runtime's optimizers and quantizers write."""

import numpy as np
from random_nodes import Node

# Functions from a Random to a Node, by name.
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def microsoft(op, inputs, outputs=1, **attributes):
    while inputs[-1] is None:
        inputs = inputs[:-1]
    given = {name: value for name, value in attributes.items() if value is not None}
    return Node(f"com.microsoft.{op}", 1, inputs, given, outputs)


def scale(r, *shape):
    return r.floats(*shape, low=0.01, high=0.05)


def quantized(r, dtype, *shape):
    return [r.bytes(dtype, *shape), scale(r), r.bytes(dtype)]


def any_bytes(r):
    return r.pick(np.uint8, np.int8)


def weights(r, *shape):
    """Of 7 bits, since ONNX Runtime saturates larger ones on some processors."""
    return r.bytes(np.int8, *shape) >> 1


@case
def gelu(r):
    x = r.floats(*r.ints(1, 9, r.int(1, 3)), low=-4, high=4)
    bias = r.floats(x.shape[-1])
    return r.pick(
        microsoft("Gelu", [x]),
        microsoft("BiasGelu", [x, bias]),
        microsoft("FastGelu", [x, r.maybe(bias)]),
        microsoft("QuickGelu", [x], alpha=r.maybe(1.0)),
    )


@case
def skip_layer_norm(r):
    batch, length, width = r.int(1, 3), r.int(1, 5), r.int(2, 40)
    x, skip = r.floats(batch, length, width), r.floats(r.pick(1, batch), length, width)
    vectors = [r.floats(width), r.maybe(r.floats(width)), r.maybe(r.floats(width))]
    if r.pick(True, False):
        return microsoft("SkipLayerNormalization", [x, skip, *vectors], epsilon=r.maybe(0.1))
    return microsoft("SkipSimplifiedLayerNormalization", [x, skip, *vectors[:2]], epsilon=0.01)


@case
def layer_norm_in_onnx_domain(r):
    x, axis = r.floats(2, r.int(1, 5), r.int(2, 20)), r.pick(1, -1)
    op = r.pick("LayerNormalization", "SimplifiedLayerNormalization")
    return Node(op, 13, [x, r.floats(*x.shape[axis:])], {"axis": axis})


@case
def embed_layer_norm(r):
    shape, width = (r.int(1, 3), r.int(1, 6)), r.int(2, 20)

    def ids(count):
        return r.rng.integers(0, count, shape).astype(np.int32)

    segments = r.pick([ids(2), r.floats(2, width)], [None, None])
    mask = np.int32(np.arange(shape[1]) < r.rng.integers(1, 7, (shape[0], 1)))
    inputs = [ids(9), segments[0], r.floats(9, width), r.floats(8, width), segments[1]]
    inputs += [r.floats(width), r.floats(width), r.maybe(mask), r.maybe(ids(8))]
    return microsoft("EmbedLayerNormalization", inputs, r.int(2, 3), epsilon=1e-3)


@case
def fused_matmul(r):
    m, k, n = r.ints(1, 9, 3)
    flags = {name: r.int(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def operand(side, rows, columns):
        x = r.floats(2, 3, rows, columns)
        x = x.swapaxes(2, 3) if flags[f"trans{side}"] else x
        return np.ascontiguousarray(np.moveaxis(x, 2, 0) if flags[f"transBatch{side}"] else x)

    return microsoft("FusedMatMul", [operand("A", m, k), operand("B", k, n)], alpha=0.3, **flags)


@case
def fused_gemm(r):
    m, k, n = r.ints(1, 9, 3)
    activation = r.pick(
        {"activation": r.pick("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
        {"activation": r.pick("LeakyRelu", "Elu", "ThresholdedRelu"), "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 1.5},
    )
    inputs = [r.floats(m, k), r.floats(n, k), r.maybe(r.floats(n))]
    return microsoft("FusedGemm", inputs, transB=1, alpha=0.5, beta=2.0, **activation)


@case
def fused_conv(r):
    name, parameters = r.pick(
        (r.pick("Relu", "Tanh", "Sigmoid"), None),
        ("LeakyRelu", [0.2]),
        (r.pick("Clip", "HardSigmoid"), [0.1, 0.6]),
    )
    inputs = [r.floats(2, 4, 5, 6), r.floats(6, 2, 3, 3), r.maybe(r.floats(6))]
    inputs.append(r.maybe(r.floats(2, 6, 5, 6)))
    return microsoft(
        "FusedConv", inputs, group=2, pads=[1] * 4, activation=name, activation_params=parameters
    )


@case
def qlinear_elementwise(r):
    dtype, shape = any_bytes(r), r.ints(1, 9, 2)
    x, result = quantized(r, dtype, *shape), [scale(r) * 2, r.bytes(dtype)]
    other = quantized(r, dtype, *shape[r.int(0, 1) :])
    condition = r.floats(*shape) > 0
    return r.pick(
        microsoft(r.pick("QLinearAdd", "QLinearMul"), x + other + result),
        microsoft("QLinearSigmoid", [*x, scale(r) / 8, result[1]]),
        microsoft("QLinearLeakyRelu", x + result, alpha=0.3),
        microsoft("QLinearWhere", [condition, *x, *other, *result]),
        microsoft("QLinearConcat", result + x + quantized(r, dtype, 2, shape[1]), axis=0),
    )


@case
def qlinear_pool(r):
    dtype, last = any_bytes(r), r.int(0, 1)
    inputs = [*quantized(r, dtype, 2, *r.ints(3, 7, 3)), scale(r), r.bytes(dtype)]
    window = {"kernel_shape": [2, 3], "strides": [r.int(1, 2), 1], "pads": [r.int(0, 1)] * 4}
    return r.pick(
        microsoft("QLinearGlobalAveragePool", inputs, channels_last=last),
        microsoft("QLinearAveragePool", inputs, channels_last=last, **window),
        microsoft("NhwcMaxPool", inputs[:1], **window),
    )


@case
def qlinear_softmax(r):
    dtype = any_bytes(r)
    result = [np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)]
    inputs = quantized(r, dtype, *r.ints(2, 6, 3)) + result
    return microsoft("QLinearSoftmax", inputs, axis=r.pick(1, -1), opset=r.pick(11, 13))


@case
def qlinear_conv(r):
    last, filters = r.int(0, 1), r.pick(2, 20)
    x = quantized(r, np.uint8, *((1, 6, 7, 4) if last else (1, 4, 6, 7)))
    w = [weights(r, filters, 4, 3, 3), scale(r, filters), np.zeros(filters, np.int8)]
    bias = r.rng.integers(-999, 999, filters).astype(np.int32)
    inputs = [*x, *w, scale(r) * 20, r.bytes(np.uint8), r.maybe(bias)]
    return microsoft("QLinearConv", inputs, channels_last=last, pads=[1] * 4)


@case
def qgemm(r):
    (m, k, n), (across_a, across_b) = r.ints(1, 40, 3), r.ints(0, 1, 2)
    columns = r.pick((), (n,))
    inputs = quantized(r, np.uint8, *((k, m) if across_a else (m, k)))
    inputs += [weights(r, *((n, k) if across_b else (k, n))), scale(r, *columns)]
    inputs += [weights(r, *columns), r.maybe(r.rng.integers(-999, 999, n).astype(np.int32))]
    inputs += r.pick([], [scale(r) * 20, r.bytes(np.uint8)])
    return microsoft("QGemm", inputs, transA=across_a, transB=across_b, alpha=r.maybe(0.5))


@case
def scaled_product(r):
    m, k, n = r.ints(1, 40, 3)
    columns = r.pick((), (n,))
    b, b_scale, b_zero = weights(r, k, n), scale(r, *columns), r.maybe(weights(r, *columns))
    a, a_scale, a_zero = quantized(r, np.uint8, 2, m, k)
    bias = r.maybe(r.floats(n))
    return r.pick(
        microsoft("DynamicQuantizeMatMul", [r.floats(2, m, k), b, b_scale, b_zero, bias]),
        microsoft("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias]),
    )


@case
def quantize_and_dequantize(r):
    dtype, shape = r.pick(np.uint8, np.int8), r.ints(2, 6, 3)
    parameters = [scale(r, shape[1]), r.bytes(dtype, shape[1])]
    return r.pick(
        microsoft("QuantizeLinear", [r.floats(*shape), *parameters], axis=1),
        microsoft("DequantizeLinear", [r.bytes(dtype, *shape), *parameters], axis=1),
    )


@case
def quantized_attention(r):
    batch, length, heads, size = r.int(1, 2), r.int(1, 7), r.int(1, 3), r.pick(4, 8)
    width = heads * size
    x, x_scale, x_zero = quantized(r, np.uint8, batch, length, width)
    inputs = [x, weights(r, width, 3 * width), r.floats(3 * width), x_scale / 4, scale(r) / 4]
    inputs += [r.maybe(np.int32(r.ints(1, length, batch))), x_zero, weights(r)]
    past = r.maybe(r.floats(2, batch, heads, 3, size)) if inputs[5] is None else None
    outputs = 1 if past is None else 2
    return microsoft(
        "QAttention", [*inputs, past], outputs, num_heads=heads, unidirectional=r.int(0, 1)
    )


def nbits(r, level, rows=None):
    bits, block = r.pick(2, 4, 4, 8), r.pick(16, 32, 32, 64, 128)
    k, n = r.pick(block * r.int(1, 5), r.int(1, 300)), r.pick(r.int(1, 80), 64, 256)
    blocks = -(-k // block)
    zeros = r.pick(None, r.bytes(np.uint8, n, -(-blocks * bits // 8)))
    inputs = [r.floats(*(rows or (r.int(1, 2), r.pick(1, r.int(1, 20)))), k)]
    inputs += [r.bytes(np.uint8, n, blocks, block * bits // 8), scale(r, n, blocks) / 2**bits]
    inputs += [zeros, None, r.maybe(r.floats(n))]
    return microsoft(
        "MatMulNBits", inputs, K=k, N=n, bits=bits, block_size=block, accuracy_level=level
    )


@case
def matmul_nbits(r):
    return nbits(r, r.pick(None, 1))


@case
def matmul_nbits_with_odd_inputs(r):
    n, blocks = r.int(1, 40), r.int(1, 3)
    inputs = [r.floats(3, 32 * blocks), r.bytes(np.uint8, n, blocks, 16), scale(r, n * blocks)]
    groups = r.rng.integers(0, blocks, 32 * blocks).astype(np.int32)
    inputs += r.pick([r.floats(n * blocks, low=0, high=15)], [None, groups])
    return microsoft("MatMulNBits", inputs, K=32 * blocks, N=n, block_size=32)


@case
def matmul_bnb4(r):
    block, n = r.pick(16, 64), r.int(1, 40)
    k = r.pick(block * r.int(1, 3), r.int(1, 70))
    inputs = [r.floats(r.pick(1, 13), k)]
    inputs += [r.bytes(np.uint8, (n * k + 1) // 2), scale(r, -(-n * k // block))]
    return microsoft("MatMulBnb4", inputs, K=k, N=n, block_size=block, quant_type=r.int(0, 1))


@case
def gather_block_quantized(r):
    bits, rows, width = r.pick(2, 4, 8), r.int(1, 9), 16 * r.int(1, 5)
    blocks = -(-width // 32)
    inputs = [r.bytes(np.uint8, rows, width * bits // 8), r.indices(rows, *r.ints(1, 3, 2))]
    inputs += [scale(r, rows, blocks), r.maybe(r.bytes(np.uint8, rows, -(-blocks * bits // 8)))]
    return microsoft("GatherBlockQuantized", inputs, bits=bits, block_size=32)


@case
def mixture_of_experts(r):
    tokens, width, inner, experts = r.pick(1, 3, 30), r.int(2, 20), r.int(2, 20), r.pick(2, 4, 12)
    activation = r.pick("relu", "gelu", "silu", "identity", "swiglu")
    first, attributes = inner, {}
    if activation == "swiglu":
        first = 2 * inner
        attributes = {"swiglu_fusion": 1, "swiglu_limit": 1.5, "activation_alpha": 1.7}
        attributes["activation_beta"] = 1.0
    inputs = [r.floats(tokens, width), r.floats(tokens, experts) * 3]
    inputs += [r.floats(experts, first, width), r.maybe(r.floats(experts, first))]
    inputs += [r.floats(experts, width, inner), r.maybe(r.floats(experts, width))]
    attributes |= {"k": r.int(1, 2), "normalize_routing_weights": r.int(0, 1)}
    return microsoft("MoE", inputs, activation_type=activation, **attributes)
