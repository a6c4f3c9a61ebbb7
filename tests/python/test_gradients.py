"""Session.vjp: its conventions, its refusals, and what it keeps between the passes."""

import numpy as np
import pytest
import subjit
import torch
import torch.nn.functional as F

AFFINE = """(float[N, 2] x) => (float[N, 2] y, float[N, 2] z) <float[2] w = {3, -2}> {
    y = Mul(x, w)
    z = Mul(y, y)
}"""
EDGES = [-1.0, -0.0, 0.0, 0.5, 1.0, 1.0]


def floats(values):
    return np.array(values, np.float32)


def lists(gradients):
    return {name: gradient.tolist() for name, gradient in gradients.items()}


def check(source, twin, **inputs):
    """Compares the gradients of the output y with those of a function of torch tensors."""
    leaves = {name: torch.tensor(x, dtype=torch.float64) for name, x in inputs.items()}
    want = twin(**{name: x.requires_grad_() for name, x in leaves.items()})
    dy = np.random.default_rng(1).standard_normal(want.shape).astype(np.float32)
    want.backward(torch.tensor(dy))
    outputs, pullback = subjit.Session(source).vjp(inputs, wrt=inputs)
    np.testing.assert_allclose(outputs["y"], want.detach(), rtol=1e-4, atol=1e-5)
    for name, gradient in pullback({"y": dy}).items():
        np.testing.assert_allclose(gradient, leaves[name].grad, rtol=1e-4, atol=1e-5, err_msg=name)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def test_a_pullback_gives_gradients_of_inputs_and_weights_for_any_of_the_outputs(model):
    x, ones = floats([[1, 2], [3, 4]]), np.ones((2, 2), np.float32)
    outputs, pullback = subjit.Session(model(AFFINE)).vjp({"x": x}, wrt=["w", "x"])
    assert lists(outputs) == {"y": [[3, -4], [9, -8]], "z": [[9, 16], [81, 64]]}
    assert lists(pullback({"y": ones})) == {"w": [4, 6], "x": [[3, -2], [3, -2]]}
    assert lists(pullback({"z": ones})) == {"w": [60, -80], "x": [[18, 16], [54, 32]]}
    assert pullback({"z": ones, "y": ones})["w"].tolist() == [64, -74]


def test_a_pullback_is_not_changed_by_later_runs_or_writes(model):
    session, x = subjit.Session(model(AFFINE)), floats([[1, 2]])
    outputs, pullback = session.vjp({"x": x}, wrt=["w"])
    x[:] = outputs["y"][:] = outputs["z"][:] = 7
    _, other = session.vjp({"x": floats([[5, 5]] * 3)}, wrt=["w"])
    assert pullback({"z": floats([[1, 1]])})["w"].tolist() == [6, -16]
    assert other({"y": floats([[1, 1]] * 3)})["w"].tolist() == [15, 15]


def test_weights_as_inputs_take_new_values(model):
    session = subjit.Session(model(AFFINE)).with_weights_as_inputs(["w"])
    _, pullback = session.vjp({"x": floats([[1, 2]]), "w": floats([10, 20])}, wrt=["x"])
    assert pullback({"y": floats([[1, 1]])})["x"].tolist() == [[10, 20]]


@pytest.mark.parametrize(
    ("body", "twin"),
    [
        ("y = Relu(x)", torch.relu),
        ("y = Abs(x)", torch.abs),
        ("y = Sign(x)", torch.sign),
        ("y = Floor(x)", torch.floor),
        ("y = LeakyRelu<alpha = 0.25>(x)", lambda x: F.leaky_relu(x, 0.25)),
        ("y = Elu<alpha = 0.5>(x)", lambda x: F.elu(x, 0.5)),
        ("n = Neg(x) y = Max(x, n)", lambda x: torch.maximum(x, -x)),
        ("y = ReduceMax(x)", lambda x: x.amax((0, 1, 2), keepdim=True)),
        ("y = MaxPool<kernel_shape = [2], strides = [2]>(x)", lambda x: F.max_pool1d(x, 2)),
        ("z = Sub(x, x) y = ReduceL2(z)", lambda x: (x - x).norm(2, (0, 1, 2), keepdim=True)),
    ],
)
def test_ties_and_corners_follow_pytorch(model, body, twin):
    check(model(f"(float[1, 1, 6] x) => (y) {{ {body} }}"), twin, x=floats([[EDGES]]))


def test_a_recurrent_layer(model):
    def twin(x, w, r):
        h = c = x.new_zeros(2, 4)
        for step in x:
            i, o, f, g = (step @ w[0].T + h @ r[0].T).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return h[None]

    graph = """(float[T, 2, 3] x, float[1, 16, 3] w, float[1, 16, 4] r) => (y) {
        all, y = LSTM<hidden_size = 4>(x, w, r)
    }"""
    check(model(graph), twin, x=normal(9, 2, 3), w=normal(1, 16, 3), r=normal(1, 16, 4))


def test_attention_keeps_no_scores(model):
    graph = """(float[1, 2, S, 16] q, float[1, 2, 16, S] k, float[1, 2, S, 16] v) => (y) {
        s = MatMul(q, k)
        p = Softmax(s)
        y = MatMul(p, v)
    }"""
    inputs = {
        "q": normal(1, 2, 300, 16) / 4,
        "k": normal(1, 2, 16, 300),
        "v": normal(1, 2, 300, 16),
    }
    check(model(graph), lambda q, k, v: (q @ k).softmax(-1) @ v, **inputs)
    kept = subjit.Session(model(graph))._forward(inputs, list(inputs)).run(inputs)
    assert sum(x.size for x in kept.values()) <= 3 * inputs["v"].size


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", "QuantizeLinear"),
        ("c = Greater(x, s) y = Compress(x, c)", "Compress"),
        ("q = Cast<to = 17>(x) y = Cast<to = 1>(q)", "Cast"),
    ],
)
def test_an_op_with_no_gradient_is_refused_by_name_only_where_it_is_on_the_way(model, body, op):
    graph = f"(float[2] x) => (y, z) <float s = {{0.5}}> {{ {body} z = Neg(x) }}"
    outputs, pullback = subjit.Session(model(graph)).vjp({"x": floats([1, 2])}, wrt=["x"])
    with pytest.raises(subjit.Error, match=f"{op}.* no gradient"):
        pullback({"y": np.ones_like(outputs["y"])})
    assert pullback({"z": floats([1, 2])})["x"].tolist() == [-1, -2]


def test_mistakes_name_their_cause(model):
    session, x = subjit.Session(model(AFFINE)), floats([[1, 2]])
    with pytest.raises(subjit.Error, match="nothing"):
        session.vjp({"x": x}, wrt=["nothing"])
    _, pullback = session.vjp({"x": x}, wrt=["x"])
    with pytest.raises(subjit.Error, match="nothing"):
        pullback({"nothing": x})
    for wrong in floats([[1, 2]] * 3), x[0], x.astype(np.float64):
        with pytest.raises(subjit.Error, match=r'"y"|cotangent'):
            pullback({"y": wrong})
    counts = subjit.Session(model("(int64[2] n) => (y) { y = Cast<to = 1>(n) }"))
    with pytest.raises(subjit.Error, match="not a tensor of floats"):
        counts.vjp({"n": np.array([1, 2])}, wrt=["n"])


@pytest.mark.parametrize(("mode", "torch_mode"), [("linear", "bilinear"), ("cubic", "bicubic")])
def test_a_grid_that_lies_on_the_pixels_has_a_gradient(model, mode, torch_mode):
    source = model(f"""(float[1, 2, 5, 5] x, float[1, 3, 4, 2] grid) => (float[1, 2, 3, 4] y) {{
        y = GridSample<mode = "{mode}", align_corners = 1>(x, grid) }}""")
    grid = floats(np.random.default_rng(0).integers(-3, 4, (1, 3, 4, 2)) / 2)

    def twin(x, grid):
        return F.grid_sample(x, grid, torch_mode, align_corners=True)

    check(source, twin, x=normal(1, 2, 5, 5), grid=grid)
