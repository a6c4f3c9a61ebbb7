"""Small graphs of the kinds that fusing compilers get wrong."""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from command import RefusedError, assert_close, parse


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list | str  # A pattern: the run must be refused with such a message.
    rtol: float = 1e-5
    atol: float = 1e-7
    flags: tuple = ()
    needs_kernel: bool = True


NAN, INF = np.nan, np.inf
f16, f32, i32, i64 = (
    lambda x, t=t: np.array(x, t) for t in (np.float16, np.float32, np.int32, np.int64)
)

SQUARINGS = " ".join(f"v{i + 1} = Mul(v{i}, v{i})" for i in range(64))
MANY = [f"x{i}" for i in range(600)]
LATE_MASK = np.full((2, 4096), -INF, np.float32)
LATE_MASK[1, -1] = 0

CASES = [
    Case(
        "nan_survives_max_min_relu",
        parse(
            "(float[4] a, float[4] b) => (float[4] x, float[4] y, float[4] z)"
            "{ x = Max(a, b) y = Min(a, b) z = Relu(a) }"
        ),
        [f32([NAN, 1, NAN, 0]), f32([1, NAN, NAN, 0])],
        [f32([NAN, NAN, NAN, 0]), f32([NAN, NAN, NAN, 0]), f32([NAN, 1, NAN, 0])],
    ),
    Case(
        "adding_zero_clears_the_sign",
        parse(
            "(float[2] x) => (float[2] y) <float z = {0.0}>"
            "{ c = Ceil(x) s = Add(c, z) y = Reciprocal(s) }"
        ),
        [f32([-0.5, -0.25])],
        [f32([INF, INF])],
    ),
    Case(
        "negation_flips_the_sign_of_zero",
        parse("(float[2] x) => (float[2] y) { y = Neg(x) }"),
        [f32([0.0, -0.0])],
        [f32([-0.0, 0.0])],
        rtol=0,
    ),
    Case(
        "softmax_with_masked_prefix",
        parse("(float[2,4096] x) => (float[2,4096] y) { y = Softmax(x) }"),
        [LATE_MASK],
        [f32([[NAN] * 4096, [0] * 4095 + [1]])],
    ),
    Case(
        "layernorm_with_large_mean",
        parse("(float[1,4] x, float[4] g) => (float[1,4] y) { y = LayerNormalization(x, g) }"),
        [f32([[50000, 50001, 50002, 50003]]), f32([1] * 4)],
        [f32([[-1.341635, -0.447212, 0.447212, 1.341635]])],
    ),
    Case(
        "long_sum_keeps_its_digits",
        parse("(float[N] x) => (float y) { y = ReduceMean<keepdims=0>(x) }"),
        [np.full(2**25, 0.1, np.float32)],
        [f32(0.1)],
        flags=("--threads", "1"),
    ),
    Case(
        "explicit_cast_rounds",
        parse("(float[3] x) => (float[3] y) { h = Cast<to=10>(x) y = Cast<to=1>(h) }"),
        [f32([2049, 0.1, 70000])],
        [f32([2048, 0.0999755859375, INF])],
        rtol=0,
        atol=0,
    ),
    Case(
        "half_sum_accumulates_in_float",
        parse("(float16[4096] x) => (float16 y) { y = ReduceMean<keepdims=0>(x) }"),
        [f16([100] * 4096)],
        [f16(100)],
    ),
    Case(
        "pow_of_negative_base",
        parse("(float[4] x, float e) => (float[4] y) { y = Pow(x, e) }"),
        [f32([-2, -1, 0, 2]), f32(3)],
        [f32([-8, -1, 0, 8])],
    ),
    Case(
        "activations_saturate",
        parse(
            "(float[4] x) => (float[4] t, float[4] s, float[4] g)"
            '{ t = Tanh(x) s = Sigmoid(x) g = Gelu<approximate="tanh">(x) }'
        ),
        [f32([-200, -11, 11, 200])],
        [f32([-1, -1, 1, 1]), f32([0, 1.6701422e-5, 0.9999833, 1]), f32([0, 0, 11, 200])],
    ),
    Case(
        "integer_mod_in_a_vector_tail",
        parse(
            "(int32[6] a, int32[6] b) => (int32[6] x, int32[6] y)"
            "{ x = Mod(a, b) y = Mod<fmod=1>(a, b) }"
        ),
        [i32([-7, 7, -7, 7, 5, 0]), i32([3, -3, -3, 3, 8, 5])],
        [i32([2, -2, -1, 1, 5, 0]), i32([-1, 1, -1, 1, 5, 0])],
    ),
    Case(
        "integer_division_never_traps",
        parse("(int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }"),
        [i32([7, -7, 1, -(2**31)]), i32([2, 2, 0, -1])],
        [i32([3, -3, 0, -(2**31)])],
    ),
    Case(
        "cast_chain_truncates_first",
        parse("(float[3] x) => (bool[3] y) { i = Cast<to=6>(x) y = Cast<to=9>(i) }"),
        [f32([-0.4, 0.4, 1.4])],
        [np.array([False, False, True])],
    ),
    Case(
        "slice_backwards",
        parse(
            "(float[10] x) => (float[3] y)"
            "<int64[1] s = {8}, int64[1] e = {0}, int64[1] a = {0}, int64[1] k = {-3}>"
            "{ y = Slice(x, s, e, a, k) }"
        ),
        [f32(range(10))],
        [f32([8, 5, 2])],
    ),
    Case(
        "gather_wraps_negative_indices",
        parse("(float[3,2] x, int64[2] i) => (float[2,2] y) { y = Gather(x, i) }"),
        [f32([[1, 2], [3, 4], [5, 6]]), i64([0, -1])],
        [f32([[1, 2], [5, 6]])],
    ),
    Case(
        "gather_out_of_range_is_refused",
        parse("(float[3,2] x, int64[2] i) => (float[2,2] y) { y = Gather(x, i) }"),
        [f32([[1, 2], [3, 4], [5, 6]]), i64([0, 10**9])],
        "range|bounds",
    ),
    Case(
        "sum_of_an_empty_axis",
        parse(
            "(float[3,0,4] x) => (float[3,4] y) <int64[1] a = {1}>"
            "{ y = ReduceSum<keepdims=0>(x, a) }"
        ),
        [np.zeros((3, 0, 4), np.float32)],
        [np.zeros((3, 4), np.float32)],
        needs_kernel=False,
    ),
    Case(
        "input_is_also_an_output",
        parse("(float x) => (float y, float x) { y = Neg(x) }"),
        [f32(2.5)],
        [f32(-2.5), f32(2.5)],
    ),
    Case(
        "softmax_before_opset_13",
        parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }", opset=11),
        [np.zeros((2, 3, 4), np.float32)],
        [np.full((2, 3, 4), 1 / 12, np.float32)],
    ),
    Case(
        "average_pool_ceil_mode",
        parse(
            "(float[1,1,5] x) => (float[1,1,3] y)"
            "{ y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1,"
            "                  count_include_pad=1>(x) }"
        ),
        [f32([[[2, 4, 6, 8, 10]]])],
        [f32([[[3, 7, 10]]])],
    ),
    Case(
        "two_clusters_that_form_a_cycle_together",
        parse(
            "(float[1] x, float[1] y) => (float[1] c, float[1] d)"
            "{ a = Relu(x) b = Neg(y) p = Floor(b) q = Floor(a) c = Add(a, p) d = Mul(b, q) }"
        ),
        [f32([1]), f32([2])],
        [f32([-1]), f32([-2])],
        flags=("--deny-ops", "Floor"),
    ),
    Case(
        "shared_subexpressions_stay_shared",
        parse(f"(float[3] v0) => (float[3] v64) {{ {SQUARINGS} }}"),
        [f32([1, -1, 0.5])],
        [f32([1, 1, 0])],
    ),
    Case(
        "more_inputs_than_a_kernel_takes",
        parse(
            f"({', '.join('float[4] ' + x for x in MANY)}) => (float[4] y)"
            f"{{ y = Sum({', '.join(MANY)}) }}"
        ),
        [f32([1] * 4)] * len(MANY),
        [f32([len(MANY)] * 4)],
    ),
    *(
        Case(
            f"same_graph_other_weight_{w}",
            parse(
                f"(float[2] x) => (float[2] y) <float[2] w = {{{w}.0, 3.0}}> {{ y = Mul(x, w) }}"
            ),
            [f32([1, 1])],
            [f32([w, 3])],
        )
        for w in (2, 5, 7)
    ),
    Case(
        "wrong_input_dtype_is_refused",
        parse("(float[2] x) => (float[2] y) { y = Neg(x) }"),
        [i32([1, 2])],
        "int32",
    ),
    Case(
        "shapes_that_do_not_broadcast_are_refused",
        parse("(float[N] a, float[M] b) => (float[N] y) { y = Add(a, b) }"),
        [f32([1, 2, 3]), f32([1, 2])],
        "broadcast",
    ),
]


@pytest.mark.parametrize("device", ["cpu", "reference", "emulator32", "emulator64"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_edge_case(subjit, case, device):
    if isinstance(case.outputs, str):
        with pytest.raises(RefusedError, match=case.outputs):
            subjit(case.model, case.inputs, *case.flags, device=device)
        return
    result = subjit(case.model, case.inputs, *case.flags, device=device)
    assert_close(result.outputs, case.outputs, case.rtol, case.atol)
    if device != "reference":
        assert (result.stats["host_ops"] > 0) == ("--deny-ops" in case.flags)
        assert result.stats["kernels"] > 0 or not case.needs_kernel
