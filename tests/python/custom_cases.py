"""The kernels in kernels/, each with its inputs, its plan and what it should give.

As a program, this compiles them all for the architectures that it is given, or with none runs them.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import subjit
from onnx import helper
from subjit import OpPlan, TensorType

DOMAIN = "com.example"
random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def model_of(nodes, inputs, outputs):
    """`inputs` are example arrays by name."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        nodes, "g", declared, [*map(helper.make_empty_tensor_value_info, outputs)]
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(DOMAIN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


@dataclass
class Case:
    name: str
    inputs: list
    compute: object
    kernel: str = ""
    tolerance: float = 0
    launch: dict = None

    @property
    def feeds(self):
        return {f"x{i}": x for i, x in enumerate(self.inputs)}

    def session(self, **options):
        outputs = [TensorType(y.dtype.name, y.shape) for y in self.compute(*self.inputs)]
        path = Path(__file__).parent / f"kernels/{self.name}.cu"
        subjit.register_op(
            DOMAIN,
            self.name,
            source=path.read_text(),
            file=path.name,
            plan=lambda *_: OpPlan(outputs=outputs, kernel=self.kernel or self.name, **self.launch),
            host=lambda inputs, _: self.compute(*inputs),
        )
        names = [f"y{i}" for i in range(len(outputs))]
        node = helper.make_node(self.name, [*self.feeds], names, domain=DOMAIN)
        return subjit.Session(model_of([node], self.feeds, names), **options)

    def check(self, device):
        got = self.session(device=device).run(self.feeds).values()
        for y, want in zip(map(np.asarray, got), self.compute(*self.inputs), strict=True):
            assert y.dtype == want.dtype
            np.testing.assert_allclose(y.astype(float), want.astype(float), *[self.tolerance] * 2)


def softmax(x):
    return [np.exp(x) / np.exp(x).sum(1, keepdims=True)]


def half_axpy(x, y):
    sums = (0.5 * x.astype(float) + y).astype(np.float16)
    return [np.maximum(sums, -1) * np.tile(np.float16([2, -2]), x.size // 2)]


def bfloat_scale(x):
    wide = x.astype(np.float32)
    largest = np.abs(wide).max(1)
    return [(wide / largest[:, None]).astype(x.dtype), largest.astype(x.dtype)]


def histogram(x):
    counts = np.bincount(x // 16, minlength=16)
    return [counts.astype(np.int32), counts.astype(np.float16)]


def votes(x):
    positive = x > 0
    masks = (positive << np.arange(32)).sum(1).astype(np.uint32)
    ranks = (positive.cumsum(1) - positive).astype(np.int32)
    return [ranks, masks, positive.any(1), positive.all(1)]


def segments(x):
    groups = x.reshape(-1, 8)
    return [
        y.reshape(x.shape)
        for y in (groups.cumsum(1), np.roll(groups, -3, 1), np.roll(2 * x, -5, 1))
    ]


def intrinsics(x, y):
    a, b = x.astype(float), y.astype(float)
    plus_two = (a + 2).astype(x.dtype).astype(float)
    lane = np.arange(32)
    ones = [a + b, a - b, a / 2, a / b, -a, plus_two * b, a * b + a, np.fmin(a, b), abs(a)]
    ones += [np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), a < b, a >= b, a == b, a != a]
    ones += [a[lane + (lane % 16 < 15)]]
    twos = [a + b, a - b, a * b, -a, a * b + a, np.fmax(a, b), a > b, (a < b) | (a > b)]
    twos += [a[lane ^ 1], a[lane ^ 2]]
    return [np.array(ones + twos).astype(x.dtype).astype(np.float32)]


def intrinsics_case(dtype, kernel):
    x, y = 4 * normal(2, 32)
    x[:5], y[:5] = [np.nan, 1, np.inf, 2.5, -0.5], [1, np.nan, 2, 2.5, 3]
    inputs = [x.astype(dtype), y.astype(dtype)]
    return Case("intrinsics", inputs, intrinsics, kernel, launch={"grid": 1, "block": 32})


CASES = [
    intrinsics_case(np.float16, "intrinsics<half, half2>"),
    intrinsics_case(ml_dtypes.bfloat16, "intrinsics<nv_bfloat16, __nv_bfloat162>"),
    Case(
        "row_sum",
        [normal(5, 700)],
        lambda x: [x.sum(1)],
        tolerance=1e-4,
        launch={"grid": 5, "block": 256, "scalars": [700]},
    ),
    Case(
        "softmax",
        [normal(7, 100)],
        softmax,
        tolerance=1e-6,
        launch={"grid": 2, "block": (32, 4), "shared_bytes": 1600, "scalars": [7, 100]},
    ),
    Case(
        "half_axpy",
        [normal(300, dtype=np.float16) for _ in range(2)],
        half_axpy,
        launch={"grid": 2, "block": 128, "scalars": [150, 0.5]},
    ),
    Case(
        "bfloat_scale",
        [normal(8, 64, dtype=ml_dtypes.bfloat16)],
        bfloat_scale,
        launch={"grid": 2, "block": 128},
    ),
    Case(
        "histogram",
        [random.integers(256, size=5000, dtype=np.uint8)],
        histogram,
        launch={"grid": 3, "block": 96, "scalars": [5000], "zero_outputs": True},
    ),
    Case(
        "transpose",
        [random.integers(1 << 40, size=(3, 20, 9))],
        lambda x: [x.swapaxes(1, 2)],
        kernel="tiles::transpose<int64_t, 8>",
        launch={"grid": (2, 3, 3), "block": (8, 8), "scalars": [20, 9]},
    ),
    Case(
        "votes",
        [normal(6, 32) + np.float32([[0], [9], [-9], [0], [-9], [9]])],
        votes,
        launch={"grid": 1, "block": 192},
    ),
    Case(
        "vector_scale",
        [normal(1003)],
        lambda x: [x * np.float32(0.3)],
        launch={"grid": 2, "block": 128, "scalars": [1003, 0.3]},
    ),
    Case(
        "segments",
        [normal(4, 32, dtype=float)],
        segments,
        tolerance=1e-14,
        launch={"grid": 1, "block": 128},
    ),
]

if __name__ == "__main__":
    for case in CASES:
        for arch in sys.argv[1:]:
            case.session(device="cuda" if "sm_" in arch else "hip", arch=arch).warm(case.feeds)
        if not sys.argv[1:]:
            case.check("hip")
