"""Runs that return before their work is done, on the emulator, which runs a stream's work only when
something waits for it."""

import contextlib
import ctypes
import gc

import numpy as np
import pytest
import subjit
from test_device_arrays import Pending, Pointer, X, hip, new_stream

UPDATE = """(float[6] cache, int64[1] at, float[1] value) => (float[6] next, float[6] twice) {
    whole = Floor(value)
    next = ScatterElements(cache, at, whole)
    twice = Add(next, next)
}"""


def step(at, value=9):
    return {"at": np.array([at]), "value": np.float32([value])}


def updated(*positions):
    return [9 if i in positions else x for i, x in enumerate(X)]


@contextlib.contextmanager
def never_blocking():
    before = hip.subjit_emulator_blocking_calls()
    yield
    assert hip.subjit_emulator_blocking_calls() == before


def raises_the_fault():
    return pytest.raises(
        subjit.Error, match=r"\(ScatterElements\): index out of range: -?\d+ is not in \[-6, 5\]"
    )


@pytest.fixture
def session(model):
    """One whose programs are ready, and whose pools have memory to give."""
    session = subjit.Session(model(UPDATE), device="hip", disk_cache=False)
    results = [{"next": Pending(X)}]
    for _ in range(8):
        results.append(session.run({"cache": results[-1]["next"], **step(0)}, queued=True))
    session.wait()
    return session


@pytest.fixture
def upload(session):
    return lambda: subjit.State(session, {"cache": "next"}, {"cache": X}).get(
        "cache", on_device=True
    )


@pytest.mark.parametrize("donate", [None, ["cache"]])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_chain_of_runs_waits_only_when_it_is_read(session, upload, donate, own_stream):
    first = cache = upload()
    stream = new_stream() if own_stream else None
    with never_blocking():
        cache = session.run({"cache": cache, **step(1)}, donate=donate, queued=True, stream=stream)
        cache = session.run({"cache": cache["next"], **step(3)}, donate=donate, queued=True)["next"]
        assert (cache.shape, cache.dtype, cache.device) == ((6,), "float32", "hip:0")
    assert (cache is first) == bool(donate)
    assert np.asarray(cache).tolist() == updated(1, 3)


def test_outputs_stay_on_the_gpu_though_the_inputs_are_on_the_host(session):
    cache = X.copy()
    result = session.run({"cache": cache, **step(1)}, queued=True)["next"]
    cache[:] = -1
    assert result.device == "hip:0"
    assert np.asarray(result).tolist() == updated(1)


def test_a_run_on_another_stream_comes_after_its_inputs(session, upload):
    cache = upload()
    for at in range(3):
        cache = session.run({"cache": cache, **step(at)}, queued=True, stream=new_stream())["next"]
    assert np.asarray(cache).tolist() == updated(0, 1, 2)


def test_everything_else_may_be_dropped_while_work_is_in_flight(model):
    session = subjit.Session(model(UPDATE), device="hip", disk_cache=False)
    state = subjit.State(session, {"cache": "next"}, {"cache": X})
    twice = state.run(step(2), queued=True, stream=new_stream())["twice"]
    del session, state
    gc.collect()
    assert (np.asarray(twice) / 2).tolist() == updated(2)


READERS = {
    "numpy": lambda session, array: np.asarray(array),
    "dlpack": lambda session, array: array.__dlpack__(max_version=(1, 0)),
    "wait": lambda session, array: session.wait(),
    "plain run": lambda session, array: session.run({"cache": array, **step(0)}),
    "other stream": lambda session, array: session.run(
        {"cache": array, **step(0)}, queued=True, stream=new_stream()
    ),
    "state": lambda session, array: subjit.State(session, {"cache": "next"}, {"cache": array}),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_fault_is_raised_before_anything_is_read(session, upload, reader, own_stream):
    cache = upload()
    stream = new_stream() if own_stream else None
    bad = session.run({"cache": cache, **step(6)}, queued=True, stream=stream)
    later = session.run({"cache": bad["next"], **step(1)}, queued=True)["next"]
    with raises_the_fault():
        READERS[reader](session, later)
    for array in (later, *bad.values()):
        with raises_the_fault():
            np.asarray(array)
        with raises_the_fault():
            session.run({"cache": array, **step(0)}, queued=True)
    session.wait()
    assert session.run({"cache": cache, **step(1)}, out={"next": later})["next"] is later
    assert np.asarray(later).tolist() == updated(1)


@pytest.mark.parametrize("other", ["copy", "run"])
def test_a_fault_that_other_work_meets_first_stays_with_its_arrays(session, upload, other):
    good = upload()
    bad = session.run({"cache": good, **step(6)}, queued=True)["next"]
    with raises_the_fault():
        np.asarray(good) if other == "copy" else session.run({"cache": X, **step(0)})
    with raises_the_fault():
        np.asarray(bad)
    assert np.asarray(good).tolist() == X.tolist()


def test_a_fault_spares_other_streams_and_what_was_complete(session, upload):
    cache, stream = upload(), new_stream()
    earlier = session.run({"cache": cache, **step(1)}, queued=True, stream=stream)["next"]
    session.wait()
    beside = session.run({"cache": cache, **step(2)}, queued=True, stream=new_stream())["next"]
    session.run({"cache": cache, **step(6)}, queued=True, stream=stream)
    assert np.asarray(beside).tolist() == updated(2)
    with raises_the_fault():
        session.wait(stream=stream)
    assert np.asarray(earlier).tolist() == updated(1)


@pytest.mark.parametrize("keyword", ["out", "donate"])
@pytest.mark.parametrize("kind", ["foreign", "exported"])
def test_a_fault_is_never_left_for_a_wait_that_the_host_would_not_make(
    session, upload, keyword, kind
):
    cache = Pending(X.copy()) if kind == "foreign" else upload()
    if kind == "exported":
        cache.__dlpack__()
    keywords = {"out": {"next": cache}} if keyword == "out" else {"donate": ["cache"]}
    # An AMD kernel cannot fail its stream with a message, so the call waits.
    with raises_the_fault():
        session.run({"cache": cache, **step(6)}, queued=True, **keywords)


def test_the_host_waits_by_itself_for_its_own_arrays(model):
    graph = model("(float[6] x) => (float[6] y) { y = Add(x, x) }")
    session = subjit.Session(graph, device="hip", disk_cache=False)
    x = Pending(X.copy())
    session.run({"x": x}, donate=["x"], queued=True, stream=x.stream)
    with never_blocking():
        assert session.run({"x": x}, out={"y": x}, queued=True, stream=x.stream)["y"] is x
    result = np.zeros_like(X)
    size = ctypes.c_size_t(X.nbytes)
    assert hip.hipMemcpyDtoHAsync(Pointer(result.ctypes.data), x.data, size, Pointer(x.stream)) == 0
    assert hip.hipStreamSynchronize(Pointer(x.stream)) == 0
    np.testing.assert_array_equal(result, 4 * X)


def test_a_state_is_queued_and_may_change_streams(session):
    state = subjit.State(session, {"cache": "next"}, {"cache": X})
    stream = new_stream()
    with never_blocking():
        for at in (0, 1):
            state.run(step(at), queued=True, stream=stream)
    state.run(step(2), queued=True, stream=new_stream())
    assert state.get("cache").tolist() == updated(0, 1, 2)
    state.run(step(6), queued=True, stream=stream)
    with raises_the_fault():
        state.get("cache")
    assert state.get("cache").tolist() == updated(0, 1, 2)


def test_a_host_node_waits_and_raises_an_earlier_fault(model):
    graph = model("""(float[6] x, int64[1] at, float[1] value) => (float[6] y) {
        scattered = ScatterElements(x, at, value)
        whole = Floor(scattered)
        y = Neg(whole)
    }""")
    session = subjit.Session(graph, device="hip", deny_ops=["Floor"], disk_cache=False)
    y = session.run({"x": X, **step(1, 9.5)}, queued=True, stream=new_stream())["y"]
    assert (-np.asarray(y)).tolist() == updated(1)
    with raises_the_fault():
        session.run({"x": X, **step(6)}, queued=True)
    session.wait()


def test_only_a_state_that_is_updated_in_place_can_be_captured(model, session):
    growing = subjit.Session(
        model("""(float[P] cache, int64[1] at, float[1] value) => (float[T] next) {
            next = Concat<axis = 0>(cache, value)
        }"""),
        device="hip",
        disk_cache=False,
    )
    states = [subjit.State(s, {"cache": "next"}, {"cache": -X}) for s in (session, growing)]
    stream, graph, replay = Pointer(new_stream()), Pointer(), Pointer()
    assert hip.hipStreamBeginCapture(stream, 0) == 0
    states[0].run(step(4), queued=True, stream=stream.value)
    with pytest.raises(subjit.Error, match='input "cache" is not updated in place'):
        states[1].run(step(4), queued=True, stream=stream.value)
    assert hip.hipStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert hip.hipGraphInstantiate(ctypes.byref(replay), graph, None, None, ctypes.c_size_t()) == 0
    states[0].set("cache", X)
    assert hip.hipGraphLaunch(replay, stream) == 0
    session.wait()
    assert states[0].get("cache").tolist() == updated(4)
    assert states[1].get("cache").tolist() == (-X).tolist()
    assert hip.hipGraphExecDestroy(replay) == hip.hipGraphDestroy(graph) == 0
