"""The nine image networks that come with the onnx package, given seeded random weights."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import run_onnxruntime
from onnx import helper, numpy_helper

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
MODELS = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]


def random_weight(rng, shape, is_factor):
    """Scaled so that the input still matters at the last layer."""
    uniform = rng.random(shape, np.float32)
    if is_factor:
        return uniform + 0.5
    fan_in = math.prod(shape[1:]) if shape[0] > 1 else shape[-1]
    return (2 * uniform - 1) * (math.sqrt(6 / fan_in) if len(shape) > 1 else 0.1)


def with_random_weights(model, rng):
    """Replaces each ConstantOfShape, and makes what goes into a last Softmax an output too."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Unsqueeze"}
    factor_inputs = {"BatchNormalization": (1, 4), "Mul": (1,)}
    factors = {
        sources.get(node.input[i], node.input[i])
        for node in graph.node
        for i in factor_inputs.get(node.op_type, ())
    }
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = numpy_helper.to_array(constants[node.input[0]]).tolist()
        weight = random_weight(rng, shape, node.output[0] in factors)
        graph.initializer.append(numpy_helper.from_array(weight, node.output[0]))
        graph.node.remove(node)
    model.ir_version = 4  # Weights need not be inputs.
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(helper.make_empty_tensor_value_info(graph.node[-1].input[0]))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_matches_onnxruntime_as_one_launch(subjit, name):
    rng = np.random.default_rng(0)
    model = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx"), rng)
    inputs = [rng.standard_normal((1, 3, 224, 224), np.float32)]
    result = subjit(model, inputs)
    assert (result.stats["launch_ops"], result.stats["host_ops"]) == (1, 0)
    for got, want in zip(result.outputs, run_onnxruntime(model, inputs), strict=True):
        assert got.shape == want.shape
        assert np.linalg.norm(got - want) < 1e-4 * np.linalg.norm(want)
