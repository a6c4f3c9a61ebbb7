"""After one length, a nearby one generates no kernel."""

import numpy as np
import pytest
from command import assert_close, parse, run, run_onnxruntime

LENGTHS = (96, 100)

# The inputs, whose dimension N is dynamic, and nodes that make y.
MODELS = {
    "conv": ("float[1,8,N,N] x, float[16,8,3,3] w", "y = Conv<pads=[1,1,1,1]>(x, w)"),
    "strided_conv": ("float[1,8,N] x, float[16,8,3] w", "y = Conv<pads=[1,1], strides=[2]>(x, w)"),
    "depthwise_conv": (
        "float[1,16,N] x, float[16,1,5] w",
        'y = Conv<group=16, auto_pad="SAME_UPPER">(x, w)',
    ),
    "conv_transpose": (
        "float[1,16,N] x, float[16,8,8] w",
        "y = ConvTranspose<strides=[4], pads=[2,2]>(x, w)",
    ),
    "pools": (
        "float[1,4,N,N] x",
        """m = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
           y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(m)""",
    ),
    "instance_normalization": ("float[2,4,N] x, float[4] g", "y = InstanceNormalization(x, g, g)"),
    "resize": (
        "float[1,3,N,N] x",
        """s = Constant<value_floats=[1.0,1.0,1.5,2.0]>()
           y = Resize<mode="linear">(x, , s)""",
    ),
    "attention": ("float[1,2,N,16] q, float[1,2,N,16] k", "y = Attention<is_causal=1>(q, k, k)"),
    "lstm": (
        "float[N,1,4] x, float[1,32,4] w, float[1,32,8] r",
        "y = LSTM<hidden_size=8>(x, w, r)",
    ),
    "shape_arithmetic": (
        "float[2,N,24] x",
        """s = Shape<end=2>(x)
           h = Constant<value_ints=[3,-1]>()
           t = Concat<axis=0>(s, h)
           r = Reshape(x, t)
           y = Transpose<perm=[0,2,1,3]>(r)""",
    ),
    "slice_pad_concat": (
        "float[3,N] x",
        """one = Constant<value_ints=[1]>()
           end = Constant<value_ints=[-2]>()
           pads = Constant<value_ints=[0,2,0,3]>()
           s = Slice(x, one, end, one)
           p = Pad<mode="reflect">(x, pads)
           y = Concat<axis=1>(s, p)""",
    ),
    "mean_and_cumulative_sum": (
        "float[N,N] x",
        """one = Constant<value_ints=[1]>()
           m = ReduceMean(x, one)
           c = Sub(x, m)
           y = CumSum(c, one)""",
    ),
    "top_k": ("float[4,N] x", "k = Constant<value_ints=[5]>() y, i = TopK(x, k)"),
}


@pytest.mark.parametrize("name", MODELS)
def test_second_length_generates_no_kernel(name, tmp_path):
    declarations, nodes = MODELS[name]
    model = parse(f"({declarations}) => (float[] y) {{ {nodes} }}", opset=23)
    rng = np.random.default_rng(0)
    generated = []
    for length in LENGTHS:
        shapes = [value.type.tensor_type.shape.dim for value in model.graph.input]
        inputs = [
            rng.random([dim.dim_value or length for dim in shape], np.float32) - 0.5
            for shape in shapes
        ]
        result = run(model, inputs, cache=tmp_path)
        assert_close(result.outputs, run_onnxruntime(model, inputs), rtol=1e-4, atol=2e-5)
        generated.append(result.stats["kernels_compiled"])
    assert generated[0] > 0
    assert generated[1] == 0
