"""Destinations, donated inputs, states and cancellation."""

import gc
import threading

import ml_dtypes
import numpy as np
import pytest
import subjit
import torch

UPDATE = """(float[N, 2] cache, int64[1, 1] at, float[1, 2] row)
=> (float[N, 2] next, float total) {
    whole = Floor(row)
    next = ScatterND(cache, at, whole)
    total = ReduceSum<keepdims = 0>(whole)
}"""
BEFORE = np.arange(8, dtype=np.float32).reshape(4, 2)
AFTER = np.array([[0, 1], [2, 3], [9, 9], [6, 7]], np.float32)
STEP = {"at": np.array([[2]]), "row": np.full((1, 2), 9.5, np.float32)}


@pytest.fixture(params=[None, ["Floor"]], ids=["one launch", "steps"])
def session(request, model):
    return subjit.Session(model(UPDATE), deny_ops=request.param)


@pytest.mark.parametrize("make", [np.array, torch.tensor])
@pytest.mark.parametrize("how", ["donate", "out"])
def test_a_cache_is_updated_in_the_callers_own_array(session, make, how):
    cache = make(BEFORE)
    keywords = {"donate": ["cache"]} if how == "donate" else {"out": {"next": cache}}
    results = session.run({"cache": cache, **STEP}, **keywords)
    assert list(results) == ["next", "total"]
    assert results["next"] is cache
    assert results["total"] == 18
    np.testing.assert_array_equal(cache, AFTER)


def test_a_destination_may_be_strided(session):
    wide = np.full((4, 4), -1, np.float32)
    target, cache = wide[::-1, ::2], BEFORE.copy()
    assert session.run({"cache": cache, **STEP}, out={"next": target})["next"] is target
    np.testing.assert_array_equal(target, AFTER)
    np.testing.assert_array_equal(wide[:, 1::2], -1)
    np.testing.assert_array_equal(cache, BEFORE)


def test_a_donation_that_no_output_can_take_gives_a_new_array(session):
    cache = np.asfortranarray(BEFORE)
    result = session.run({"cache": cache, **STEP}, donate=["cache"])["next"]
    assert not np.shares_memory(result, cache)
    np.testing.assert_array_equal(result, AFTER)


def test_an_output_of_another_shape_keeps_the_donated_array_alive(model):
    session = subjit.Session(
        model("""(float[N, 2] x) => (float[M] y) <int64[1] flat = {-1}> {
            negated = Neg(x)
            y = Reshape(negated, flat)
        }""")
    )
    x = BEFORE.copy()
    y = session.run({"x": x}, donate=["x"])["y"]
    assert y.base is x
    np.testing.assert_array_equal(y, -BEFORE.ravel(), strict=True)


def test_bfloat16_is_written_in_place(model):
    session = subjit.Session(model("(bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }"))
    x = np.array([1, 2], ml_dtypes.bfloat16)
    assert session.run({"x": x}, donate=["x"])["y"] is x
    assert x.tolist() == [-1, -2]


class Foreign:
    """An array of a library that has only __dlpack__."""

    def __init__(self, array, **keywords):
        self.array, self.keywords = array, keywords

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **_):
        return self.array.__dlpack__(**self.keywords)


def read_only():
    array = BEFORE.copy()
    array.flags.writeable = False
    return array


def oddly_strided():
    records = np.zeros((4, 2), [("value", np.float32), ("tag", np.int8)])
    records["value"] = BEFORE
    return records["value"]


@pytest.mark.parametrize("how", ["donate", "out"])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (read_only, "read-only"),
        (lambda: BEFORE.astype(">f4"), "byte order"),
        (oddly_strided, "strides"),
        (lambda: Foreign(read_only(), max_version=(1, 0)), "writable"),
        (lambda: Foreign(BEFORE.copy(), max_version=(1, 0), copy=True), "writable"),
        (lambda: Foreign(BEFORE.copy()), "writable"),
        (lambda: torch.tensor(BEFORE, requires_grad=True), "gradient"),
        (lambda: torch.tensor(-1j * BEFORE).conj().imag, "negated"),
    ],
)
def test_an_array_that_cannot_be_written_is_refused(session, make, reason, how):
    array = make()
    keywords = {"donate": ["cache"]} if how == "donate" else {"out": {"next": array}}
    name = "input 'cache'" if how == "donate" else "output 'next'"
    with pytest.raises(subjit.Error, match=f"cannot write into the array for {name}.*{reason}"):
        session.run({"cache": array, **STEP}, **keywords)
    # It still has its values, and serves as a plain input.
    np.testing.assert_array_equal(session.run({"cache": array, **STEP})["next"], AFTER)
    unchanged = session.run({"cache": array, **STEP, "at": np.array([[0]])})["next"]
    np.testing.assert_array_equal(unchanged[1:], BEFORE[1:])


def test_another_librarys_writable_array_is_taken(session):
    cache = Foreign(BEFORE.copy(), max_version=(1, 0))
    assert session.run({"cache": cache, **STEP}, donate=["cache"])["next"] is cache
    np.testing.assert_array_equal(cache.array, AFTER)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"donate": ["next"]}, subjit.Error, r"no input 'next'; the inputs are \['cache', 'at'"),
        ({"donate": "cache"}, TypeError, "list of the names"),
        ({"donate": 3}, TypeError, "not iterable"),
        ({"out": {"cache": BEFORE}}, subjit.Error, "no output 'cache'"),
        ({"out": [BEFORE]}, TypeError, "mapping"),
        ({"out": {"next": [1, 2]}}, TypeError, "output 'next' is a list"),
        ({"out": {"next": np.zeros((3, 2), np.float32)}}, subjit.Error, r"give float32\[4,2\]"),
        ({"out": {"next": np.zeros((4, 2))}}, subjit.Error, "is float64"),
        ({"out": {"total": np.float32(0)}}, subjit.Error, "read-only"),
        ({"out": {"next": torch.zeros(2).expand(4, 2)}}, subjit.Error, "broadcast"),
        ({"cancel": threading.Event()}, TypeError, "CancelToken"),
    ],
)
def test_mistakes_are_refused(session, keywords, error, message):
    cache = BEFORE.copy()
    with pytest.raises(error, match=message):
        session.run({"cache": cache, **STEP}, **keywords)
    np.testing.assert_array_equal(cache, BEFORE)


def test_destinations_that_share_memory_are_refused(session):
    block = np.full(16, -1, np.float32)
    even, inputs = block.reshape(4, 4)[:, ::2], {"cache": BEFORE, **STEP}
    with pytest.raises(subjit.Error, match='output "next" and output "total" share memory'):
        session.run(inputs, out={"next": even, "total": block[6, ...]})
    windows = np.lib.stride_tricks.as_strided(block, (4, 2), (4, 4))
    with pytest.raises(subjit.Error, match=r'output "next" would lose elements.*\[1,1\]'):
        session.run(inputs, out={"next": windows})
    np.testing.assert_array_equal(block, -1)
    session.run(inputs, out={"next": even, "total": block[7, ...]})
    np.testing.assert_array_equal(even, AFTER)
    assert block[7] == 18


def test_a_failed_run_leaves_no_other_value_in_an_input_that_is_a_destination(model):
    source = model("""(float[2] x, int64[2] at) => (float[2] y) {
        negated = Neg(x)
        whole = Floor(negated)
        y = Gather(whole, at)
    }""")
    x = np.float32([1, 2])
    with pytest.raises(subjit.Error, match="out of range"):
        subjit.Session(source, deny_ops=["Floor"]).run(
            {"x": x, "at": np.arange(1, 3)}, out={"y": x}
        )
    assert x.tolist() == [1, 2]


def test_a_queued_run_on_a_cpu_is_complete(session):
    np.testing.assert_array_equal(
        session.run({"cache": BEFORE, **STEP}, queued=True)["next"], AFTER
    )
    session.wait()


def test_a_state_is_updated_and_can_be_read_and_set(session):
    state = subjit.State(session, {"cache": "next"}, {"cache": read_only()})
    assert state.run(STEP) == {"total": 18}
    assert session.stats()["kernels"] > 0
    saved = state.get("cache")
    total = np.zeros((), np.float32)
    assert state.run({**STEP, "at": np.array([[0]])}, out={"total": total})["total"] is total
    assert total == 18
    np.testing.assert_array_equal(saved, AFTER, strict=True)
    np.testing.assert_array_equal(state.get("cache")[:, 0], [9, 2, 9, 6])
    state.set("cache", torch.zeros(3, 2))
    state.run(STEP)
    np.testing.assert_array_equal(state.get("cache")[:, 0], [0, 0, 9])


@pytest.mark.parametrize("device", ["cpu", "hip"])
def test_a_state_grows_and_outlives_its_session(model, device):
    graph = model("""(float[P] past, float[1] x) => (float[T] present, float[1] total) {
        present = Concat<axis = 0>(past, x)
        total = ReduceSum(present)
    }""")
    state = subjit.State(subjit.Session(graph, device=device), {"past": "present"})
    gc.collect()
    state.set("past", np.zeros(0, np.float32))
    totals = [state.run({"x": np.float32([x])})["total"].item() for x in range(1, 5)]
    assert totals == [1, 3, 6, 10]
    assert state.get("past").tolist() == [1, 2, 3, 4]


def test_an_optional_input_may_be_state(model):
    graph = model("""(float x, float sum) => (float next) <float sum = {100.0}> {
        next = Add(x, sum)
    }""")
    state = subjit.State(subjit.Session(graph), {"sum": "next"}, {"sum": np.float32(1)})
    assert state.run({"x": np.float32(2)}) == {}
    assert state.get("sum") == 3


def test_a_states_mistakes_are_refused(session):
    with pytest.raises(subjit.Error, match="no input 'next'"):
        subjit.State(session, {"next": "cache"})
    with pytest.raises(subjit.Error, match="dtype"):
        subjit.State(session, {"at": "next"})
    state = subjit.State(session, {"cache": "next"})
    with pytest.raises(subjit.Error, match="set it first"):
        state.run(STEP)
    state.set("cache", BEFORE)
    with pytest.raises(subjit.Error, match="no state input 'row'"):
        state.get("row")
    with pytest.raises(subjit.Error, match="no input 'cache'"):
        state.run({"cache": BEFORE, **STEP})
    with pytest.raises(subjit.Error, match="astype"):
        state.set("cache", BEFORE.astype(np.float64))
    with pytest.raises(subjit.Error, match=r"ScatterND.*out of range"):
        state.run({**STEP, "at": np.array([[4]])})
    np.testing.assert_array_equal(state.get("cache"), BEFORE)


def test_a_cancelled_token_keeps_a_run_from_starting(session):
    token, cache = subjit.CancelToken(), BEFORE.copy()
    session.run({"cache": cache, **STEP}, cancel=token)
    assert not token.cancelled
    token.cancel()
    assert token.cancelled
    with pytest.raises(subjit.Error) as raised:
        session.run({"cache": cache, **STEP}, donate=["cache"], cancel=token)
    assert raised.value.code == subjit.Code.CANCELLED
    np.testing.assert_array_equal(cache, BEFORE)


def test_another_thread_cancels_a_run_and_the_session_stays_usable(model):
    session = subjit.Session(
        model("""(int64 trips, float x) => (float y) {
            y = Loop(trips, , x) <body = b (int64 i, bool c, float v) => (bool c, float w) {
                w = Neg(v)
            }>
        }""")
    )
    token = subjit.CancelToken()
    timer = threading.Timer(0.05, token.cancel)
    timer.start()
    with pytest.raises(subjit.Error, match="cancelled"):
        session.run({"trips": np.int64(2**62), "x": np.float32(1)}, cancel=token)
    timer.join()
    assert session.run({"trips": np.int64(3), "x": np.float32(1)})["y"] == -1


def test_a_failed_run_leaves_no_other_output_in_the_state(model):
    source = model("""
    (float[n] a, int64[1] i) => (float[?] grown, float[n] other) {
      item = Gather(a, i)
      grown = Concat<axis=0>(a, item)
      other = Neg(a)
    }""")
    start = np.array([1, 2, 3], np.float32)
    state = subjit.State(subjit.Session(source), {"a": "grown"}, {"a": start})
    with pytest.raises(subjit.Error, match="index out of range"):
        state.run({"i": np.array([99])})
    np.testing.assert_array_equal(state.get("a"), start)
