"""Seeded one-node models, for the attributes, opsets and shapes that ONNX's own cases miss.

SUBJIT_TEST_SEEDS sets how many each generator makes.
"""

import os
from dataclasses import replace

import ml_dtypes
import nn_cases  # noqa: F401
import numpy as np
import pytest
import tensor_cases  # noqa: F401
from command import assert_close, run_onnxruntime
from random_nodes import FORMS, GENERATORS, Random

SEEDS = int(os.environ.get("SUBJIT_TEST_SEEDS", "24"))

# The error allowed, relative to the largest element: four roundings, or float32's own error.
OTHER_FLOATS = ((np.float16, 2**-9), (ml_dtypes.bfloat16, 2**-6), (np.float64, 1e-5))
TAKE_ANY_FLOAT = (
    "attention conv conv_transpose deform_conv grid_sample matrix normalization pool recurrent"
    " reduction regions rows"
)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", GENERATORS)
def test_node(subjit, name, seed):
    node = GENERATORS[name](Random(seed))
    print(node)
    model, inputs = node.model(FORMS[seed % len(FORMS)])
    expected = run_onnxruntime(model, inputs)
    result = subjit(model, inputs)
    assert_close(result.outputs, expected, rtol=1e-4, atol=2e-5)
    assert result.stats["host_ops"] == 0


def converted(node, source, target):
    inputs = [x.astype(target) if x is not None and x.dtype == source else x for x in node.inputs]
    return replace(node, inputs=inputs)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
@pytest.mark.parametrize("name", TAKE_ANY_FLOAT.split())
def test_other_float_types(subjit, name, seed):
    dtype, tolerance = OTHER_FLOATS[seed % len(OTHER_FLOATS)]
    node = converted(GENERATORS[name](Random(seed)), np.float32, dtype)
    print(node)
    expected = run_onnxruntime(*converted(node, dtype, np.float32).model("static"))
    outputs = subjit(*node.model(FORMS[seed // len(OTHER_FLOATS) % len(FORMS)])).outputs
    assert outputs[0].dtype == (dtype if expected[0].dtype == np.float32 else expected[0].dtype)
    for got, want in zip(outputs, expected, strict=True):
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=largest * tolerance)
