"""An index out of range is reported as it was written, with the range of its own axis."""

import re

import numpy as np
import pytest
import subjit

DEVICES = ["cpu", "hip", "reference"]
LOWEST, HIGHEST = -(2**63), 2**63 - 1

# Each takes x of N rows and 3 columns, and indexes its rows by `i`, which has this many axes.
OPS = {
    "Gather": ("y = Gather(x, i)", 1),
    "GatherElements": ("y = GatherElements(x, i)", 2),
    "GatherND": ("y = GatherND(x, i)", 2),
    "ScatterElements": ("u = Cast<to = 1>(i) y = ScatterElements(x, i, u)", 2),
    "ScatterND": ("c = Cast<to = 1>(i) u = Concat<axis = 1>(c, c, c) y = ScatterND(x, i, u)", 2),
}


def failure(session, **inputs):
    with pytest.raises(subjit.Error) as raised:
        session.run(inputs)
    assert raised.value.code == subjit.Code.OUT_OF_RANGE
    return str(raised.value)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", OPS)
def test_the_value_and_the_range_of_a_run_time_size(model, device, op):
    nodes, rank = OPS[op]
    graph = f"(float[N, 3] x, int64[{'37, 1' if rank == 2 else 37}] i) => (float[] y) {{ {nodes} }}"
    session = subjit.Session(model(graph), device=device)
    for rows, bad in [(5, 5), (5, -6), (7, -8), (6, 2**32), (6, LOWEST), (6, HIGHEST)]:
        i = np.resize([rows - 1, -rows], 37).reshape((37, 1)[:rank])
        x = np.ones((rows, 3), np.float32)
        session.run({"x": x, "i": i})
        i[bad % 37] = bad
        assert failure(session, x=x, i=i).endswith(
            f"({op}): index out of range: {bad} is not in [{-rows}, {rows - 1}]"
        )


@pytest.mark.parametrize("device", DEVICES)
def test_one_of_many_bad_indices_comes_with_its_own_node_and_range(model, device):
    graph = """(float[4, 9] x, float[20] z, int64[N, 2] i, int32[N] j) => (float[N] y) {
        a = GatherND(x, i)  b = Gather(z, j)  y = Add(a, b)
    }"""
    session = subjit.Session(model(graph), device=device)
    count = 200_000 if device == "cpu" else 300
    x, z, steps = np.ones((4, 9), np.float32), np.ones(20, np.float32), np.arange(count) % 100
    bad = {("a", -4, 3): 100 + steps, ("a", -9, 8): -300 + steps, ("b", -20, 19): 500 + steps}
    for chosen in ([0], [1], [2], [0, 1, 2]):
        rows, columns, j = (v * (k in chosen) for k, v in enumerate(bad.values()))
        message = failure(session, x=x, z=z, i=np.stack([rows, columns], 1), j=j.astype(np.int32))
        node, *numbers = re.search(r'"(.)".*: (\S+) is not in \[(\S+), (\S+)\]', message).groups()
        value, low, high = map(int, numbers)
        assert [*bad].index((node, low, high)) in chosen
        assert value in bad[node, low, high]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("constant", "bad"),
    [("int64 i = {-7}", -7), ("int64 i = {5}", 5), ("int32[3] i = {1, -6, 2}", -6)],
)
@pytest.mark.parametrize("rows", ["5", "N"])
def test_a_constant_index(model, device, constant, bad, rows):
    graph = f"(float[{rows}] x) => (float[] y) <{constant}> {{ y = Gather(x, i) }}"
    session = subjit.Session(model(graph), device=device)
    if rows == "N":
        session.run({"x": np.ones(8, np.float32)})
    assert f"{bad} is not in [-5, 4]" in failure(session, x=np.ones(5, np.float32))


@pytest.mark.parametrize("device", DEVICES)
def test_lanes_that_are_masked_off_are_not_reported(model, device):
    graph = """(float[5] x, int64[3] i) => (float[13] y) <int64[2] pads = {5, 5}, int64 k = {99}> {
        j = Add(i, k)  g = Gather(x, j)  y = Pad(g, pads)
    }"""
    session = subjit.Session(model(graph), device=device)
    message = failure(session, x=np.ones(5, np.float32), i=np.array([0, 7, 1]) - 99)
    assert message.endswith(": 7 is not in [-5, 4]")


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_an_op_whose_indices_do_not_count_from_the_end(model, device):
    graph = "(float[2, 4] x, int64[2] t) => (float y) { y = NegativeLogLikelihoodLoss(x, t) }"
    session = subjit.Session(model(graph), device=device)
    message = failure(session, x=np.ones((2, 4), np.float32), t=np.array([0, -1]))
    assert message.endswith("-1 is not in [0, 3]")


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("indices", ["row", "fixed"])
def test_in_a_compiled_loop(model, device, indices):
    graph = f"""(float[3] x, int64[T, 3] i, int64[3] fixed) => (float[3] y) {{
        y = Scan<num_scan_inputs = 1, body = b (float[3] s, int64[3] row) => (float[3] t) {{
            t = Gather(s, {indices})
        }}>(x, i)
    }}"""
    session = subjit.Session(model(graph), device=device)
    i = np.array([[0, 1, 2], [0, -4, -3]])
    assert failure(session, x=np.ones(3, np.float32), i=i, fixed=i[1]).endswith(
        "-4 is not in [-3, 2]"
    )
