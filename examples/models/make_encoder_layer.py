"""Writes encoder_layer.onnx: a tiny transformer layer with seeded weights, for the demo."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

TEXT = """
<ir_version: 9, opset_import: ["": 20]>
encoder_layer (float[1, sequence, 16] x) => (float[1, sequence, 16] y)
<int64[4] heads = {0, 0, 2, 8}, int64[3] merged = {0, 0, 16}, float scale = {0.35355339}>
{
    qkv = MatMul(x, w_qkv)
    q, k, v = Split<axis = 2, num_outputs = 3>(qkv)
    q_heads = Reshape(q, heads)
    k_heads = Reshape(k, heads)
    v_heads = Reshape(v, heads)
    queries = Transpose<perm = [0, 2, 1, 3]>(q_heads)
    keys = Transpose<perm = [0, 2, 3, 1]>(k_heads)
    values = Transpose<perm = [0, 2, 1, 3]>(v_heads)
    scores = MatMul(queries, keys)
    scaled = Mul(scores, scale)
    attention = Softmax(scaled)
    mixed = MatMul(attention, values)
    by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
    context = Reshape(by_token, merged)
    attended = Add(x, context)
    normalized = LayerNormalization(attended, gain)

    up = MatMul(normalized, w_up)
    biased = Add(up, bias)
    activated = Gelu(biased)
    down = MatMul(activated, w_down)
    y = Add(attended, down)
}
"""

WEIGHTS = {"w_qkv": (16, 48), "gain": (16,), "w_up": (16, 16), "bias": (16,), "w_down": (16, 16)}


def main() -> None:
    model = onnx.parser.parse_model(TEXT)
    for node in model.graph.node:
        node.name = node.output[0]
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = random.normal(scale=0.25, size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("encoder_layer.onnx"))


if __name__ == "__main__":
    main()
