"""A compiled function changes its inputs as eager mode does, and touches no more than it must."""

import copy
import ctypes
import math
import mmap
import random

import pytest
import subjit
import subjit.torch
import torch
import torch.nn.functional as F
from compiling import reasons, run
from torch import nn
from torch.testing import assert_close


def check(function, make_inputs, calls=2, **settings):
    """Compares the results and the inputs with eager mode's, and returns the partitions."""
    compiled = torch.compile(function, backend="subjit", **settings)
    torch.manual_seed(1)
    ours = make_inputs()
    torch.manual_seed(1)
    theirs = make_inputs()
    with subjit.torch.record() as partitions:
        for _ in range(calls):
            assert_close((compiled(*ours), ours), (function(*theirs), theirs))
    return partitions


def assign(cache, key, value):
    cache[key] = value


def add(cache, key, value):
    cache[key] += value


def attend(cache, v, length=8):
    return F.scaled_dot_product_attention(v, cache[:, :, :length], cache[:, :, :length])


def write_and_attend(cache, at, i, v):
    cache.index_copy_(2, at, v)
    return attend(cache, v)


def write_and_attend_to_the_past(cache, at, i, v):
    cache[:, :, i : i + 2] = v
    return attend(cache, v, i + 2)


def layers_with_a_host_node_between(cache, at, i, v):
    x = v[0]
    for layer in cache[0], cache[1]:
        layer[:, at] = x
        x = x + layer[:, :8].cummax(1).values[:, -2:]
    return x


def old_rows_read_after_a_host_node(cache, at, i, v):
    y = v.neg().cummax(-1).values * cache[:, :, 2:4]
    cache[:, :, at] = v
    return y


def old_rows_read_by_a_host_node(cache, at, i, v):
    y = torch.complex(v.exp().cummax(-1).values, cache[:, :, 2:4].contiguous())
    z = torch.igamma(v.neg().cummax(-1).values, cache[:, :, 2:4]).isnan()
    cache[:, :, at] = v
    return y, z


def return_the_cache(cache, at, i, v):
    cache[:, :, at] = v
    return cache, cache[1]


ALL = slice(None)
# The cache is [2, 2, rows, 32], `at` has two positions, and `v` has two rows.
WRITES = {
    "index_put": lambda c, at, i, v: assign(c, (ALL, ALL, at), v),
    "index_copy": lambda c, at, i, v: c.index_copy_(2, at, v).shape,
    "index_fill": lambda c, at, i, v: assign(c, (ALL, ALL, at), 1.5),
    "two_indices": lambda c, at, i, v: assign(c, (at % 2, ALL, at), v[0]),
    "scatter": lambda c, at, i, v: c.scatter_(2, at[:, None].expand(v.shape), v).shape,
    "select": lambda c, at, i, v: assign(c, (ALL, ALL, i), v[:, :, 0]),
    "select_from_the_end": lambda c, at, i, v: assign(c, (ALL, ALL, -i), v[:, :, 0]),
    "slice": lambda c, at, i, v: assign(c, (ALL, ALL, slice(i, i + 2)), v),
    "slice_from_the_end": lambda c, at, i, v: assign(c, (..., slice(-i - 4, -i, 2), ALL), v),
    "long_slice": lambda c, at, i, v: assign(c, (0, ALL, slice(i, i + 70)), v[0, :, :1]),
    "added_slice": lambda c, at, i, v: add(c, (ALL, ALL, slice(i, i + 2)), v),
    "added_index": lambda c, at, i, v: add(c, (ALL, ALL, at), v),
    "shifted_rows": lambda c, at, i, v: assign(c, (ALL, ALL, i), c[:, :, i + 1]),
    "nested_slices": lambda c, at, i, v: assign(c, (1, slice(1, 2), slice(i, i + 2)), v[0, 0]),
    "nested_index": lambda c, at, i, v: assign(c[1], (ALL, at), v[0]),
    "nested_index_copy": lambda c, at, i, v: c[1].index_copy_(1, at, v[0]).shape,
    "index_in_a_slice": lambda c, at, i, v: assign(c[:1, :, 5:], (ALL, ALL, at), v[:1]),
    "flattened": lambda c, at, i, v: assign(c.view(-1, 32), at, v[0, 0]),
    **{
        function.__name__: function
        for function in (
            write_and_attend,
            write_and_attend_to_the_past,
            layers_with_a_host_node_between,
            old_rows_read_after_a_host_node,
            old_rows_read_by_a_host_node,
            return_the_cache,
        )
    },
}
CASES = [(name, torch.float32) for name in WRITES] + [
    ("index_put", torch.bfloat16),
    ("index_copy", torch.float16),
    ("scatter", torch.bfloat16),
    ("select", torch.float16),
    ("slice", torch.bfloat16),
    ("write_and_attend", torch.bfloat16),
]


def touched_share(function, shape, dtype, order):
    """How much of a tensor of zeros the function reads, writes or has a copy of."""
    size = math.prod(shape) * dtype.itemsize
    stored, back = [shape[axis] for axis in order], [order.index(axis) for axis in range(4)]
    if torch.get_default_device().type != "cpu":
        cache = torch.zeros(stored, dtype=dtype).permute(back)
        torch.cuda.reset_peak_memory_stats()
        function(cache)
        return (torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) / size
    cache = torch.frombuffer(mmap.mmap(-1, size), dtype=dtype).view(stored).permute(back)
    function(cache)
    pages = ctypes.create_string_buffer(size // mmap.PAGESIZE)
    address = ctypes.c_void_p(cache.data_ptr())
    assert ctypes.CDLL(None).mincore(address, ctypes.c_size_t(size), pages) == 0
    return sum(page & 1 for page in pages.raw) / len(pages)


def check_write(name, dtype, order=(0, 1, 2, 3)):
    function, shape = WRITES[name], (2, 2, 4096, 32)
    compiled = torch.compile(function, backend="subjit")
    ours = torch.empty_permuted(shape, order, dtype=dtype).normal_()
    theirs = ours.clone()
    tolerance = {} if dtype == torch.float32 else {"atol": 2e-2, "rtol": 2e-2}
    for i in 3, 4, 6:  # From the second on, `i` is symbolic.
        rest = torch.tensor([i, i - 1]), i, torch.randn(2, 2, 2, 32, dtype=dtype)
        assert_close(compiled(ours, *rest), function(theirs, *rest), **tolerance)
        assert torch.equal(ours, theirs)
        assert touched_share(lambda c, rest=rest: compiled(c, *rest), shape, dtype, order) < 0.1


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_a_write_touches_only_its_part_of_a_cache(name, dtype):
    check_write(name, dtype)


@pytest.mark.parametrize("name", ["index_put", "slice"])
def test_a_transposed_cache_is_written_in_place(name):
    check_write(name, torch.float32, order=(0, 2, 1, 3))


def test_a_new_position_needs_no_new_program():
    function = torch.compile(WRITES["slice"], backend="subjit", dynamic=True)
    cache, v = torch.zeros(2, 2, 64, 32), torch.ones(2, 2, 2, 32)
    function(cache, None, 5, v)
    before = subjit.counters()["launch_misses"]
    function(cache, None, 9, v)
    assert subjit.counters()["launch_misses"] == before
    assert cache[0, 0, :, 0].nonzero().flatten().tolist() == [5, 6, 9, 10]


@pytest.mark.parametrize("seed", range(12))
def test_random_writes_and_reads_in_any_order(seed):
    draw = random.Random(seed)

    def key():
        parts = [ALL, ALL, slice(1, None), slice(None, None, 2), slice(-3, -1), 0, -1]
        chosen = draw.choices(parts, k=3)
        if draw.random() < 0.4:
            chosen[draw.randrange(3)] = [2, 0]
        return tuple(chosen)

    moves = [(draw.randrange(6), draw.randrange(2), key()) for _ in range(7)]

    def function(a, b, x):
        for move, which, where in moves:
            t = (a, b)[which]
            if move == 0:
                t[where] = x[where]
            elif move == 1:
                t[where] += x[where]
            elif move == 2:
                t.mul_(0.5).add_(x)
            elif move == 3:
                x = (x + t).cummax(1).values
            elif move == 4:
                x = torch.fmax(x.cos(), t)
            else:
                x = x * t.flip(0).sin()
        return x

    def inputs():
        return torch.randn(4, 5, 6), torch.randn(6, 4, 5).permute(1, 2, 0), torch.randn(4, 5, 6)

    check(function, inputs)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[1].t(),
        lambda x: x[:, 1],
        lambda x: x[0, 1:, ::2],
        lambda x: x.view(-1)[1:21].view(4, 5),
        lambda x: x[0, :0],
        lambda x: torch._neg_view(x[1]),
    ],
)
def test_an_input_that_is_a_view_changes_its_base(view):
    def function(x, y):
        x[..., 1] = 7
        y.mul_(2)
        return x + y

    ours = torch.randn(3, 4, 6), torch.randn(3, 4, 6)
    theirs = copy.deepcopy(ours)
    got, _ = run(function, *map(view, ours))
    assert_close((got, ours), (function(*map(view, theirs)), theirs))


@pytest.mark.parametrize(
    "views",
    [lambda x: (x, x), lambda x: (x[0], x[1]), lambda x: (x[:2], x[1:]), lambda x: (x, x.T)],
)
def test_inputs_may_share_memory(views):
    def function(a, b):
        a.add_(1)
        y = b * 2
        b[1] = 5
        return y + a

    check(function, lambda: views(torch.randn(3, 3)))


def test_an_index_out_of_range_overwrites_no_other_row(device):
    if device != "cpu":
        pytest.skip("it fails the stream, which test_streams.py tests")
    cache, v = torch.zeros(2, 2, 8, 32), torch.ones(2, 2, 2, 32)
    with pytest.raises(subjit.Error, match="index_put"):
        run(WRITES["index_put"], cache, torch.tensor([8, 9]), 0, v)
    assert not cache.any()


def test_two_inputs_swap():
    def function(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        return old

    check(function, lambda: (torch.randn(999), torch.randn(999)), calls=3)


def test_an_input_is_computed_from_its_other_elements():
    def function(a):
        a.copy_(a.flip(0) + a.sum())
        a[1:] = a[:-1] * 2

    check(function, lambda: (torch.randint(9, (5000,)),))


@pytest.mark.parametrize("name", ["Identity", "Transpose", "ScatterND", "Expand", "Reshape"])
def test_a_write_may_stay_in_pytorch(name):
    def inputs():
        return torch.randn(2, 2, 16, 32), torch.tensor([3, 1]), 4, torch.randn(2, 2, 2, 32)

    def function(*inputs):
        WRITES["flattened"](*inputs)
        return layers_with_a_host_node_between(*inputs)

    assert reasons(check(function, inputs, options={"deny_ops": [name]}))


def test_masks_and_sums_at_repeated_positions():
    def function(a, b, at):
        a[a > 0] = 0
        b[1].index_put_((at,), a[:4], accumulate=True)
        b[0].scatter_add_(0, at, a)

    check(function, lambda: (torch.randn(6), torch.randn(2, 6), torch.tensor([1, 5, 1, 1])))


def test_a_result_that_is_the_input_is_that_tensor_and_a_clone_is_not():
    def function(x):
        x.add_(1)
        return x, x[1:], x.clone()

    x = torch.zeros(3)
    (same, view, clone), _ = run(function, x)
    x += 1
    assert same is x
    assert (view.tolist(), clone.tolist()) == ([2, 2], [1, 1, 1])


@pytest.mark.parametrize("denied", [[], ["Add"]])
def test_autograd_sees_the_change(denied):
    w, x = torch.ones(3, requires_grad=True), torch.ones(3)
    y, version = (w * x).sum(), x._version
    run(lambda x: x.add_(1), x, options={"deny_ops": denied})
    assert x._version == version + 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_gradients_use_the_values_of_their_own_call():
    def function(w, state):
        y = w * state.sin()
        state.add_(1)
        return y * state.cos()

    def gradient(function):
        w, state = torch.ones(3, requires_grad=True), torch.arange(3.0)
        return torch.autograd.grad((function(w, state) + function(w, state)).sum(), w), state

    def safe(w, state):
        old = state.clone()
        state.add_(1)
        return w * old.sin() * state.cos()

    assert_close(gradient(torch.compile(function, backend="subjit")), gradient(safe))


def test_a_gradient_flows_through_a_changed_input():
    def gradient(function):
        w = torch.arange(4.0, requires_grad=True)
        x = w * 2
        function(x, w)
        return x, torch.autograd.grad(x.square().sum(), w)

    def function(x, w):
        x[1:3] = w[:2].sin()

    assert_close(gradient(torch.compile(function, backend="subjit")), gradient(function))


@pytest.mark.parametrize("kind", ["Adagrad", "Adam", "Adamax", "NAdam", "RMSprop", "SGD"])
def test_a_step_over_lists_of_tensors(kind):
    def train(prepare):
        parameters = [torch.linspace(-1, 1, n, requires_grad=True) for n in (3, 40)]
        settings = {"amsgrad": True} if kind == "Adam" else {}
        make = getattr(torch.optim, kind)
        optimizer = make(parameters, 0.1, weight_decay=0.1, maximize=True, foreach=True, **settings)
        step = prepare(lambda: optimizer.step())
        for _ in range(2):
            for parameter in parameters:
                parameter.grad = parameter.detach().cos()
            step()
        return parameters

    assert_close(train(torch.compile(backend="subjit")), train(lambda function: function))


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, foreach=False),
        lambda parameters: torch.optim.AdamW(parameters, foreach=False),
        lambda parameters: torch.optim.AdamW(parameters, foreach=True),
    ],
)
def test_running_statistics_and_a_compiled_optimizer(make_optimizer):
    def train(prepare):
        torch.manual_seed(2)
        model = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4))
        model.to(memory_format=torch.channels_last)
        optimizer = make_optimizer(model.parameters())
        loss_of, step = prepare(lambda x: model(x).sin().mean()), prepare(lambda: optimizer.step())
        for _ in range(3):
            optimizer.zero_grad()
            loss_of(torch.randn(2, 3, 6, 6)).backward()
            step()
        return model.state_dict()

    with subjit.torch.record() as partitions:
        ours = train(lambda function: torch.compile(function, backend="subjit"))
    assert_close(ours, train(lambda function: function))
    assert reasons(partitions) == {}
