"""Session.tune. Which candidates win depends on the machine, so nothing here does."""

import numpy as np
import pytest
import subjit

# NonZero splits it into two launches, of which the second has sizes that depend on the data.
GRAPH = """(float[N] x) => (float[1, M] y) {
    r = Relu(x)  i = NonZero(r)  g = Gather(x, i)  y = Tanh(g) }"""
X = np.random.default_rng(0).standard_normal(300, np.float32)


def test_every_launch_is_tuned_once(model):
    session, lines, x = subjit.Session(model(GRAPH)), [], X.copy()
    report = session.tune({"x": x}, seconds=1000, progress=lines.append)
    assert report["candidates"] > 0 and report["is_complete"]
    assert sum(line.startswith("tuning: 0 candidates") for line in lines) == 2
    np.testing.assert_array_equal(x, X)
    del session

    compiled = subjit.counters()["kernels_compiled"]
    later = subjit.Session(model(GRAPH), compile_mode="never")
    np.testing.assert_allclose(later.run({"x": X})["y"][0], np.tanh(X[X > 0]), rtol=1e-6)
    assert later.tune({"x": X}, seconds=1000)["candidates"] == 0
    assert subjit.counters()["kernels_compiled"] == compiled


def test_what_progress_raises_ends_tuning(model):
    def stop(line):
        if line.startswith("tuning"):
            raise KeyboardInterrupt

    session = subjit.Session(model(GRAPH))
    with pytest.raises(KeyboardInterrupt):
        session.tune({"x": X}, progress=stop)
    assert session.tune({"x": X}, seconds=1000)["candidates"] > 0


def test_a_limit_must_be_a_time(model):
    with pytest.raises(subjit.Error, match="expected seconds"):
        subjit.Session(model(GRAPH)).tune({"x": X}, seconds=float("nan"))
