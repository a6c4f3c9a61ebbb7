"""Launches are explained and profiled, and tell which index was out of range."""

from xml.etree import ElementTree

import pytest
import subjit.torch
import torch


def test_both_passes_are_explained_and_profiled():
    layer = torch.nn.Linear(32, 32)
    function = torch.compile(lambda x: layer(x).relu().softmax(1), backend="subjit")
    x = torch.randn(16, 32)
    with (
        subjit.torch.record() as partitions,
        subjit.torch.explain(ir=True) as launches,
        subjit.torch.profile() as profile,
    ):
        for _ in range(2):
            y = function(x)
            y.sum().backward()
        with pytest.raises(RuntimeError, match="active already"), subjit.torch.profile():
            pass
    torch.testing.assert_close(y, layer(x).relu().softmax(1))
    keys = [key for partition in partitions for key in partition.compilation_keys]
    assert [launch.name for launch in launches] == [f"launch_{key[:16]}" for key in keys]
    forward = launches[0]
    assert str(forward).startswith("Summary") and '"addmm"' in forward.text
    assert "store b" in forward.text
    assert any(
        e.text.startswith("addmm")
        for e in ElementTree.fromstring(forward.svg).iter("{http://www.w3.org/2000/svg}text")
    )

    function(x)  # Outside the block, nothing is added.
    ops = profile.op_types
    assert (ops["_softmax"].calls, len(launches)) == (2, 2)
    assert ops["relu"].calls == 0 < ops["relu"].fused_seconds <= ops["addmm"].fused_seconds
    assert "mm" in ops and "By op type" in str(profile)


def scatter_in_place(x, i):
    x[None, None][-1, -1].scatter_(0, i[:, None], 1.0)


INDEXED = {
    "embedding": (lambda x, i: torch.embedding(x, i), False),
    "gather": (lambda x, i: x.gather(0, i[:, None]), False),
    "scatter_in_place": (scatter_in_place, False),
    "index": (lambda x, i: x[i], True),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_out_of_range_is_shown_as_it_was_written(device, name):
    if device != "cpu":
        pytest.skip("it fails the stream; see test_streams.py")
    function, counts_from_end = INDEXED[name]
    compiled = torch.compile(function, backend="subjit", dynamic=True)
    for rows, bad in [(5, 5), (7, -8 if counts_from_end else -1), (7, -(2**63))]:
        with pytest.raises(subjit.Error) as raised:
            compiled(torch.zeros(rows, 3), torch.tensor([0, bad]))
        low = -rows if counts_from_end else 0
        assert str(raised.value).endswith(f": {bad} is not in [{low}, {rows - 1}]")
