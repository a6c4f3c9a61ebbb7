"""Seeded one-node models, for the attributes, opsets and shapes that ONNX's own cases miss.

SUBJIT_TEST_SEEDS sets how many each generator makes.
"""

import os

import nn_cases  # noqa: F401
import pytest
import tensor_cases  # noqa: F401
from command import assert_close, run_onnxruntime
from random_nodes import FORMS, GENERATORS, Random


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUBJIT_TEST_SEEDS", "24"))))
@pytest.mark.parametrize("name", GENERATORS)
def test_node(subjit, name, seed):
    node = GENERATORS[name](Random(seed))
    print(node.op, node.opset, node.attributes, [getattr(x, "shape", x) for x in node.inputs])
    model, inputs = node.model(FORMS[seed % len(FORMS)])
    expected = run_onnxruntime(model, inputs)
    result = subjit(model, inputs)
    assert_close(result.outputs, expected, rtol=1e-4, atol=2e-5)
    assert result.stats["host_ops"] == 0
