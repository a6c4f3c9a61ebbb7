"""Divisions, shifts, sorts, scatters and sampling at ties, NaN, infinities and integers' limits."""

import itertools
import math

import pytest
import subjit.torch
import torch
from opinfo import compiled, outcome
from torch.nn import functional
from torch.testing import assert_close

NAN, INF = math.nan, math.inf
MAGNITUDES = [0.0, 1e-45, 1e-20, 0.1, 0.5, 1, 2.5, 3, 7, 1e9, 3e38, INF]
SPECIAL = [NAN, *MAGNITUDES, *(-x for x in MAGNITUDES)]


def both(function, *tensors):
    """Results and gradients: with no node left to PyTorch, and in eager mode."""
    with subjit.torch.record() as partitions:
        got = outcome(compiled(function), tensors)
    assert [node for partition in partitions for node in partition.host_nodes] == []
    return got, outcome(function, tensors)


def assert_same(function, *tensors):
    """With the signs of zeros."""
    for position, (got, want) in enumerate(zip(*both(function, *tensors), strict=True)):
        assert_close(got, want, rtol=0, atol=0, equal_nan=True, msg=f"{position}: {{}}".format)
        assert torch.equal(got[want == 0].signbit(), want[want == 0].signbit()), position


def pairs(values, dtype):
    return [x.clone() for x in torch.tensor([*itertools.product(values, values)], dtype=dtype).T]


def among(values, *shape):
    return torch.tensor(values)[torch.randint(len(values), shape)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exact_functions_of_two_floats(dtype):
    def functions(x, y):
        return x.copysign(y), x.nextafter(y), x.signbit(), x.fmax(y) + 0.0, x.fmin(y) + 0.0

    def divisions(x, y):
        return x % y, x.fmod(y), x // y, x.div(y, rounding_mode="trunc"), x % 0.1, 3 % y

    x, y = pairs(SPECIAL, dtype)
    assert_same(functions, x, y)
    # Eager's vector code makes a remainder NaN if the quotient overflows, and its scalar code not.
    fits = ~((x / y).isinf() & x.isfinite() & (y != 0)) & (x.abs() != 3e38) & (y.abs() != 1e-45)
    assert_same(divisions, x[fits], y[fits])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_shifts_and_divisions_of_integers(dtype):
    def functions(x, y):
        divisions = [(x % d, x.fmod(d), x // d) for d in (3, limits.max, limits.min or 1)]
        return x << y, x >> y, x << 3, x >> limits.bits, 1 << y, divisions

    limits = torch.iinfo(dtype)
    values = [limits.min, limits.min + 1, 0, 1, 5, limits.bits - 1, limits.bits, limits.max]
    assert_same(functions, *pairs(values + [-1, -7] * dtype.is_signed, dtype))


def test_special_functions_are_rounded_once():
    def functions(x, y):
        special = torch.special
        return x.exp2(), x.erfc(), special.erfcx(x), special.log_ndtr(x), x.atan2(y), x.hypot(y)

    x, y = pairs(SPECIAL, torch.float32)
    x = torch.cat([x, torch.arange(-151, 130, 0.5), torch.linspace(-11, 11, 2001)])
    y = torch.cat([y, torch.randn(len(x) - len(y))])
    got, _ = both(functions, x, y)
    truth = [each.float() for each in functions(x.double(), y.double())]
    assert_close(got, truth, rtol=2**-23, atol=0, equal_nan=True)
    assert torch.equal(got[0][x == x.round()], truth[0][x == x.round()])
    assert torch.equal(got[4].signbit()[truth[4] == 0], truth[4].signbit()[truth[4] == 0])


def test_gamma_and_bessel_functions_have_float32s_digits():
    def functions(x):
        special = torch.special
        gammas = [x.lgamma(), x.digamma(), *(x.polygamma(n) for n in (2, 3, 6))]
        return (
            *gammas,
            x.where(x != x.round(), x.abs()).polygamma(1),
            *(f(x) for f in (special.i0, special.i0e, special.i1, special.i1e, special.erfinv)),
        )

    near_one = 1 + torch.arange(-9, 9) * 2.0**-23
    x = torch.cat([torch.logspace(-30, 30, 99), near_one, near_one * 2, torch.randn(999) * 9])
    x = torch.cat([x, torch.rand(999) * 2 - 1, torch.arange(-4.0, 14), torch.tensor([NAN])])
    truth = [each.float() for each in functions(x.double())]
    assert_close(both(functions, x)[0], truth, rtol=1e-6, atol=1e-9, equal_nan=True)


def test_an_embeddings_gradient_is_a_sum_or_a_scatter():
    for rows in 2, 8, 9:
        indices, weight = torch.randint(rows, (3, 50)), torch.randn(rows, 5, requires_grad=True)
        assert_same(lambda w, i: torch.nn.functional.embedding(i, w, 1), weight, indices)


@pytest.mark.parametrize("length", [6, 100])
def test_sorts_keep_ties_in_order(length, device):
    def functions(x):
        sorts = [x.sort(stable=True, descending=way) for way in (False, True)]
        # Eager picks any of the ties on a GPU, and any place in a row of NaNs.
        medians = [x.median(1), x[1:].nanmedian(1)]
        return (
            sorts,
            x.nanmedian(1).values + 0.0,
            [each if device == "cpu" else each.values + 0.0 for each in medians],
        )

    x = among([-INF, -0.0, 0.0, 1, 2, INF], 8, length)
    x[:3] = x[:3].where(torch.rand(3, length) < 0.7, NAN)
    x[0] = NAN
    assert_same(functions, x)


def test_topk_gives_ties_to_the_lower_index():
    x = among([NAN, -INF, 0, 1, 2, INF], 4, 100)
    got, want = both(lambda x: x.topk(30), x)
    assert_close(got[0], want[0], rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got[1], x.sort(stable=True, descending=True).indices[:, :30])


def test_searches_bisect_as_eager_does():
    def functions(rows, x):
        searches = [torch.searchsorted(rows, x, right=right) for right in (False, True)]
        return searches, torch.bucketize(x, rows[0]), torch.searchsorted(rows[1], 2.5)

    assert_same(functions, among(SPECIAL, 6, 13).sort().values, among(SPECIAL, 6, 40))


def test_a_running_product_comes_back_into_range(device):
    if device != "cpu":
        pytest.skip("there, eager's product depends on its order")
    assert_same(lambda x: x.cumprod(0), torch.tensor([2.0**100, 2.0**100, 2.0**-100, 0, INF]))


@pytest.mark.parametrize("values", [[NAN, -INF, -1, 0, 2, 2, 2, 4, 4, INF], [-7, -1, 0, 2, 5]])
def test_scatters_that_reduce(values):
    def functions(x, index, source):
        cases = itertools.product(["sum", "prod", "mean", "amax", "amin"], [False, True])
        return [x.scatter_reduce(1, index, source, how, include_self=own) for how, own in cases]

    tensors = among(values, 9, 6), torch.randint(5, (8, 7)), among(values, 9, 8)
    assert_close(*both(functions, *tensors), equal_nan=True)


def test_a_source_that_is_too_short_for_its_mask_is_an_error(device):
    if device != "cpu":
        pytest.skip("it fails the stream")
    with pytest.raises(subjit.Error, match="masked_scatter"):
        compiled(torch.masked_scatter)(torch.ones(4), torch.ones(4) > 0, torch.ones(3))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3)]
)
def test_grid_sample_at_borders_and_beyond(mode, rank, padding):
    def sample(x, grid):
        op = torch.grid_sampler_2d if rank == 2 else torch.grid_sampler_3d
        modes = ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"]
        return op(x, grid, modes[0].index(mode), modes[1].index(padding), aligned)

    aligned = (len(mode) + len(padding) + rank) % 2 == 0
    x = torch.randn(60, 2, *[4, 5, 2][:rank])
    x[::7, 0, 0, 0] = INF
    places = [*(k / 4 for k in range(-14, 15)), 0.3, -0.9]
    if padding == "zeros":  # With other padding, eager's backward pass may crash at these.
        places += [NAN, INF, -INF]
    grid = among(places, 60, *[1] * (rank - 1), 2, rank)
    got, want = both(sample, x.requires_grad_(), grid.requires_grad_())
    assert_close(got, want, equal_nan=True, rtol=1e-5, atol=1e-4)


def test_adaptive_and_3d_max_pools_pick_eagers_element():
    def pools(x):
        return (
            functional.adaptive_max_pool2d(x[0], (3, 4), return_indices=True),
            functional.adaptive_max_pool3d(x, (2, 7, 3), return_indices=True),
            functional.max_pool3d(x, 2, 1, 1, return_indices=True),
        )

    x = among([NAN, *[-INF] * 8, 1, 1, INF], 2, 3, 5, 7)
    assert_close(*both(pools, x.requires_grad_()), equal_nan=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_global_pool_of_a_channels_last_image_ends_no_launch(dynamic):
    def function(x):
        return torch.nn.functional.adaptive_avg_pool2d(x.sin(), 1).flatten(1).cos()

    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    with subjit.torch.record() as partitions:
        assert_close(outcome(compiled(function, dynamic), [x]), outcome(function, [x]))
    assert [(len(p.compilation_keys), p.host_nodes) for p in partitions] == [(1, ())] * 2


def test_as_strided_of_a_whole_result_and_of_a_part():
    def function(x):
        y = x.T.sin()
        geometries = ((2, 3, 4), (1, 8, 2)), ((24,), (1,)), ((4, 6), (1, 1)), ((2, 3), (3, 1), 2)
        return [y.as_strided(*geometry).cos() for geometry in geometries]

    x = torch.randn(4, 6, requires_grad=True)
    assert_close(outcome(compiled(function), [x]), outcome(function, [x]))
