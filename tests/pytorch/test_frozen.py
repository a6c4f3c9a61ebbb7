"""Every change of a parameter is seen, unless the user declares them frozen."""

import gc
import weakref

import pytest
import subjit.torch
import torch
from torch import nn
from torch.testing import assert_close

FROZEN = {"frozen_parameters": True}


def make_model():
    return nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Linear(64, 64)).eval()


def through_data(model):
    model[0].weight.data.mul_(2)


def by_a_fused_optimizer(model):
    weight = model[0].weight
    weight.grad = torch.ones_like(weight)
    torch.optim.AdamW([weight], 0.1, fused=True).step()


def by_new_data(model):
    model[0].weight.data = torch.randn(64, 64) / 8


def by_a_new_parameter(model):
    model[0].weight = nn.Parameter(torch.randn(64, 64) / 8)


def by_loading(model):
    model.load_state_dict(make_model().state_dict())


def of_a_buffer(model):
    model[1].running_mean.data.add_(1)


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({}, [through_data, by_a_fused_optimizer, by_new_data, by_loading, of_a_buffer]),
        (FROZEN, [by_new_data, by_a_new_parameter, by_loading, of_a_buffer]),
    ],
)
def test_changes_are_seen(options, changes):
    model, x = make_model(), torch.randn(32, 64)
    ours = torch.compile(model, backend="subjit", options=options)
    for change in changes:
        with torch.no_grad():
            before = ours(x)
            change(model)
            assert not torch.allclose(model(x), before)
            assert_close(ours(x), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", [{}, FROZEN])
def test_only_frozen_parameters_are_prepared_once(options):
    weight, x = nn.Parameter(torch.zeros(64, 64), requires_grad=False), torch.ones(32, 64)
    function = torch.compile(lambda x: x @ weight.softmax(0), backend="subjit", options=options)
    assert_close(function(x), x)
    weight.data.fill_(torch.nan)
    assert function(x).isnan().all() == (not options)


def test_modules_that_share_a_graph_keep_their_own_parameters():
    models, x = [make_model() for _ in range(3)], torch.randn(32, 64)
    function = torch.compile(lambda model, x: model(x), backend="subjit", options=FROZEN)
    with subjit.torch.record() as partitions, torch.inference_mode():
        for model in models * 2:
            assert_close(function(model, x), model(x), rtol=1e-4, atol=1e-4)
    assert len(partitions) == 1

    memory = weakref.ref(model[0].weight.untyped_storage())
    del model, models[-1]
    gc.collect()
    assert memory() is None


def test_parameters_that_are_trained_or_written_are_not_frozen():
    model, x = make_model(), torch.randn(32, 64)
    model[0].requires_grad_(False)
    count = nn.Parameter(torch.zeros(()), requires_grad=False)

    def loss(x):
        count.add_(1)
        return model(x).square().mean()

    function = torch.compile(loss, backend="subjit", options=FROZEN)
    for _ in range(2):
        results = [(y, *torch.autograd.grad(y, model[2].weight)) for y in (function(x), loss(x))]
        assert_close(*results)
        model[2].weight.data.mul_(2)
    assert count == 4


def test_the_option_is_a_bool():
    with pytest.raises(RuntimeError, match="expected True or False"):
        torch.compile(torch.neg, backend="subjit", options={"frozen_parameters": "no"})(
            torch.ones(1)
        )
