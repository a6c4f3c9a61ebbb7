"""torch.compile(backend="subjit") keeps PyTorch's semantics."""

import copy
import runpy
from pathlib import Path

import pytest
import subjit
import subjit.torch
import torch
from compiling import reasons, run
from torch import nn
from torch.testing import assert_close

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/train_ctc.py"))


def step(model, x):
    model.zero_grad()
    y = model(x)
    (y * torch.linspace(-1, 1, y.numel()).view(y.shape)).sum().backward()
    return y, [p.grad for p in model.parameters()], list(model.buffers())


def test_the_example_follows_eager_for_20_steps():
    models = [EXAMPLE["make_model"]()]
    models.append(copy.deepcopy(models[0]))
    batch = EXAMPLE["make_batch"](torch.randn(11, 16))
    losses = [], []
    functions = EXAMPLE["loss_of"], torch.compile(EXAMPLE["loss_of"], backend="subjit")
    with subjit.torch.record() as partitions:
        for model, loss_of, history in zip(models, functions, losses, strict=True):
            optimizer = torch.optim.SGD(model.parameters(), 0.01)
            for _ in range(20):
                optimizer.zero_grad()
                history.append(loss_of(model, *batch))
                history[-1].backward()
                optimizer.step()
    assert [(p.kind, len(p.compilation_keys)) for p in partitions] == [
        ("forward", 1),
        ("backward", 1),
    ]
    assert losses[1][-1] < losses[1][0]
    assert_close(losses[1], losses[0], rtol=1e-4, atol=0)
    assert_close(models[1].state_dict(), models[0].state_dict(), rtol=1e-4, atol=1e-5)


def image_model():
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))


def text_model():
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    return nn.Sequential(nn.Embedding(50, 16), layer)


@pytest.mark.parametrize(
    ("make_model", "make_input"),
    [
        (image_model, lambda n: torch.randn(n // 8, 3, n, n + 4)),
        (text_model, lambda n: torch.randint(50, (n // 8, n))),
    ],
)
def test_dynamic_shapes_take_one_graph(make_model, make_input):
    model = make_model()
    ours = torch.compile(copy.deepcopy(model), backend="subjit", dynamic=True)
    with subjit.torch.record() as partitions:
        for size in 41, 49, 57:
            x = make_input(size)
            assert_close(step(ours, x), step(model, x), rtol=1e-4, atol=1e-4)
    assert [p.kind for p in partitions] == ["forward", "backward"]
    assert reasons(partitions) == {}


@pytest.mark.parametrize("denied", [[], ["Identity"], ["Reshape"], ["Where", "Mul"]])
def test_saved_images_reach_any_reader_in_their_own_layout(denied):
    model, x = image_model(), torch.randn(2, 3, 12, 14)
    ours = torch.compile(copy.deepcopy(model), backend="subjit", options={"deny_ops": denied})
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        assert_close(step(ours, x), step(model, x), rtol=1e-4, atol=1e-4)
    assert (336, 1, 56, 8) in [t.stride() for t in saved]


def test_a_new_size_generates_no_code():
    function = torch.compile(lambda x: x.view(-1, 4).softmax(1), backend="subjit", dynamic=True)
    function(torch.randn(404))
    before, x = subjit.counters()["kernels_compiled"], torch.randn(412)
    assert_close(function(x), x.view(-1, 4).softmax(1))
    assert subjit.counters()["kernels_compiled"] == before


def test_strides_are_those_of_eager_mode():
    def function(x, y):
        return x + 1, y.t() * 2, (x * 2)[:, 1:], y.exp().expand(3, -1, -1), y.t().contiguous()

    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    y = torch.randn(9, 8)[1::2, 3:]
    assert_close(run(function, x, y)[0], function(x, y), check_stride=True)


def test_outputs_alias_what_they_do_in_eager_mode():
    def function(x):
        y = x + 1
        return x[1:], y, y.t(), y.clone(), x.clone()

    x = torch.zeros(3, 2)
    (of_x, y, of_y, copy_of_y, copy_of_x), _ = run(function, x)
    x += 5
    y += 7
    assert [t.max().item() for t in (of_x, of_y, copy_of_y, copy_of_x)] == [5, 8, 1, 0]
    y.resize_(100)


def test_a_reshaped_result_may_be_changed_in_place():
    x = torch.ones(6, requires_grad=True)
    y, _ = run(lambda x: (x * 2).view(2, 3), x)
    y.mul_(3).sum().backward()
    assert_close((y, x.grad), (torch.full((2, 3), 6.0), torch.full((6,), 6.0)))


def test_inputs_are_changed_in_place():
    def function(x, y):
        x[1:, ::2] += y
        y.mul_(2)
        return x.sum()

    ours = torch.randn(3, 4), torch.randn(2)
    theirs = copy.deepcopy(ours)
    got, partitions = run(function, *ours)
    assert_close((got, ours), (function(*theirs), theirs))
    assert reasons(partitions) == {}


def test_a_result_with_gaps_is_left_to_pytorch():
    def function(x):
        return torch.ops.aten.copy(x.exp()[:, ::2], x[:, 1::2]).as_strided((2,), (4,))

    x = torch.randn(3, 4)
    got, partitions = run(function, x)
    assert_close(got, function(x))
    assert "not dense" in reasons(partitions)["aten.copy.default"]


def test_types_are_promoted():
    def function(i, h, d):
        return i / 2, i + 0.5, i * h, h + d, h * 1e5 / 1e5, (i > 0) + True, i < 0.5, i.byte() + 300

    inputs = (
        torch.arange(-2, 2),
        torch.tensor([0.1, 0.2, 0.3, 9]).half(),
        torch.tensor(2.0).double(),
    )
    assert_close(run(function, *inputs)[0], function(*inputs))


def test_autocast(device):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 4)), torch.randn(5, 8)
    ours = torch.compile(copy.deepcopy(model), backend="subjit")
    with torch.autocast(device, torch.bfloat16):
        assert_close(step(ours, x), step(model, x), rtol=2e-2, atol=2e-2)


def test_random_ops_that_are_left_to_pytorch_draw_in_order():
    def function(x):
        dropped = nn.functional.dropout(x.exp().sin(), 0.5)
        return dropped + torch.rand(x.shape, device=x.device) * torch.randn_like(x)

    x = torch.randn(100, requires_grad=True)
    torch.manual_seed(1)
    got, partitions = run(function, x, options={"fallback_random": True})
    torch.manual_seed(1)
    assert_close(got, function(x))
    assert set(reasons(partitions).values()) == {"it draws random numbers"}


def test_a_reason_is_given_for_what_stays():
    def function(x):
        return torch.fft.fft(x.sin().cummax(-1).values.cos()).abs() + 1

    x = torch.randn(8)
    got, partitions = run(function, x)
    assert_close(got, function(x))
    assert len(partitions[0].compilation_keys) == 3
    assert "(aten.cummax.default) stays in PyTorch: subjit has no lowering" in str(partitions[0])
    assert reasons(partitions)["aten.abs.default"] == "it has a tensor of complex64"


def test_shapes_that_depend_on_data_stay_in_pytorch():
    def function(x):
        return (x[x > 0] * 2).sum() + x.exp()

    x = torch.randn(8)
    got, partitions = run(function, x, fullgraph=True)
    assert_close(got, function(x))
    assert reasons(partitions)["aten.mul.Tensor"] == "one of its shapes depends on data"


@pytest.mark.parametrize("denied", ["Tanh", "Transpose", "Reshape"])
def test_options_reach_the_partitioner(denied):
    def function(x):
        return x.cummax(-1).values.view(2, 4).tanh().t() + 1

    x = torch.randn(8)
    got, partitions = run(function, x, options={"deny_ops": [denied]})
    assert_close(got, function(x))
    assert "its op is denied by deny_ops" in reasons(partitions).values()


@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_is_an_error(index, device):
    if device != "cpu" and not torch.version.hip:
        pytest.skip("it fails the stream, which test_streams.py tests")
    with pytest.raises(subjit.Error, match="embedding"):
        run(nn.Embedding(5, 2), torch.tensor([0, index]))


@pytest.mark.parametrize("mode", torch._inductor.list_mode_options())
def test_every_mode_is_accepted(mode):
    got, partitions = run(torch.neg, torch.arange(2.0), mode=mode)
    assert_close(got, -torch.arange(2.0))
    assert len(partitions) == 1 and reasons(partitions) == {}


@pytest.mark.parametrize(
    ("settings", "launches"),
    [({}, 0), ({"mode": "max-autotune"}, 2), ({"options": {"tune_seconds": 5}}, 2)],
)
def test_max_autotune_tunes_each_launch_in_its_first_call(settings, launches, caplog):
    def step(x, count):
        count.add_(1)
        return x.sin() * 2

    caplog.set_level("INFO", "subjit")
    compiled = torch.compile(step, backend="subjit", **settings)
    x, count = torch.randn(200, requires_grad=True), torch.arange(3.0)
    for _ in range(2):
        compiled(x, count).backward(x.detach())
    assert_close(x.grad, 4 * x.cos() * x)
    assert_close(count, torch.arange(3.0) + 2)
    reports = [record.args[1] for record in caplog.records if record.msg.startswith("tuned")]
    assert len(reports) == launches
    # On a GPU the forward pass's two small kernels run side by side, which leaves no choice.
    assert all(report["candidates"] > 0 for report in reports[x.is_cuda :])


def test_an_unknown_mode_is_refused():
    with pytest.raises(RuntimeError, match=r'no mode "fastest".*reduce-overhead'):
        run(torch.neg, torch.ones(2), mode="fastest")


def test_a_device_option_is_refused():
    with pytest.raises(RuntimeError, match="where its tensors are"):
        run(torch.neg, torch.ones(2), options={"device": "cpu"})


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("padding", [0, 1, (2, 3)])
def test_gradients_of_a_wide_convolution(kind, padding):
    layer = kind(40, 33, 3, padding=padding)
    x = torch.randn(3, 40, 27, 22, requires_grad=True)
    y, _ = run(layer, x)
    seed = torch.randn_like(y)
    got, want = (torch.autograd.grad(each, [x, layer.weight], seed) for each in (y, layer(x)))
    assert_close(got[0], want[0], rtol=0, atol=1e-4)
    assert_close(got[1], want[1], rtol=0, atol=1e-5 * want[1].abs().max())
