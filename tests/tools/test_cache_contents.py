"""What a cache folder or bundle holds, who may read it, and whom it serves."""

import grp
import os
import pwd
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import BINARY, DEMO, ROOT, array, model, stats, subjit

CACHE = ["--cache-dir", "c"]
NEVER = ["--compile-mode", "never"]
TOKENS = [7391046523, 5820917364, 9146283057, 0]
OTHER_TOKENS = [token + 4000 if token else 0 for token in TOKENS]
WEIGHTS = [6402958173 + 1000 * i for i in range(12)]
CONSTANTS = f"""int64[1] one = {{1}}, int64[1] four = {{4}}, int64[1] zero = {{0}},
    int64[4] w = {{{str(WEIGHTS[:4])[1:-1]}}}, int64[12] table = {{{str(WEIGHTS)[1:-1]}}}"""

# Each computes the length `n` from `ids`.
LENGTHS = {
    "count": "s = Sign(ids) n = ReduceSum(s)",
    "largest": "m = ReduceMax(ids) n = Mod(m, four)",
    "piece": "a, b, c, z = Split<num_outputs = 4>(ids) p = Slice(x, z, one) n = Shape(p)",
    "table": "i = Mod(ids, four) t = Gather(table, i) m = ReduceMax(t) n = Mod(m, four)",
    "twice": "s = Sign(ids) k = ReduceSum(s) h = Slice(ids, one, k) m = Shape(h) n = Mul(m, k)",
    "slice": "s = Sign(ids) k = ReduceSum(s) h = Slice(s, one, k) m = ReduceSum(h) n = Mul(m, k)",
}


def prefix_model(length):
    """The ids are data too, and meet a small weight."""
    return model(f"""(int64[4] ids, float[N] x) => (float[M] y, int64[4] v) <{CONSTANTS}> {{
        {LENGTHS[length]}
        y = Slice(x, zero, n)
        v = Add(ids, w)
    }}""")


def request(tokens):
    return ["--input", "ids=" + array(tokens, "ids.npy", np.int64), "--shape", "x=9"]


def leaked(*paths):
    stored = b"".join(path.read_bytes() for path in map(Path, paths))
    assert b"Slice" in stored
    secrets = TOKENS[:3] + OTHER_TOKENS[:3] + WEIGHTS
    return [secret for secret in secrets if struct.pack("<q", secret) in stored]


@pytest.mark.parametrize("length", LENGTHS)
def test_the_cache_holds_the_shapes_that_follow_from_data_and_neither_data_nor_weights(length):
    m = prefix_model(length)
    subjit("run", m, *request(TOKENS), "--verify", *CACHE, "--stats", "stats.json")
    assert stats()["launch_ops"] == 1
    subjit("warm", "--from", "c", "--bundle", "b")
    assert leaked("b", *Path("c").iterdir()) == []
    subjit("run", m, *request(OTHER_TOKENS), "--verify", "--bundle", "b", *NEVER)


def test_data_that_gives_another_shape_is_served_unless_shapes_are_baked():
    m = prefix_model("count")
    subjit("warm", m, *request(TOKENS))
    shorter = request([5, 6, 0, 0])
    subjit("run", m, *shorter, "--verify", *NEVER)
    subjit("warm", m, *request(TOKENS), "--bake-shapes")
    done = subjit("run", m, *request([5, 6, 0, 0]), "--bake-shapes", *NEVER, status=1)
    assert 'input "n": its elements' in done.stderr


def test_an_error_names_its_node_when_the_nodes_before_it_were_cut_off():
    m = model(f"""(int64[4] ids, float[N] x) => (float[4] y) <{CONSTANTS}> {{
        {LENGTHS["count"]} p = Slice(x, zero, n) q = Neg(p) y = Gather(q, ids)
    }}""")
    assert "(Gather): index out of range" in subjit("run", m, *request(TOKENS), status=1).stderr


RESHAPE = "(float[N, 6] x, int64[2] to) => (float[A, B] y) { t = Tanh(x) y = Reshape(t, to) }"


def calls_in_the_fixture():
    yield [DEMO, "--shape", "sequence=8"]
    yield [DEMO, "--shape", "sequence=9", "--bake-shapes"]
    for to in ([4, 3], [-1, 12]):
        given = "to=" + array(to, "to.npy", np.int64)
        yield [model(RESHAPE), "--shape", "x=2x6", "--input", given]
    for length in ("count", "table"):
        yield [prefix_model(length), *request(TOKENS)]


def test_a_bundle_that_holds_tokens_and_weights_opens_whole_and_is_rebuilt_without_them():
    """Commit 19704e8 warmed it with calls_in_the_fixture for x86-64-v3, with RESHAPE's first call
    for sm_80 without vendor libraries, and with that call on a transposed x."""
    old = shutil.copy(ROOT / "tests/tools/data/v1_values.bundle", "old")
    assert leaked(old) != []
    subjit("warm", "--from", old, *CACHE)
    # The two subgraphs that differ only in how they compute a length are one.
    assert "programs of 3 subgraphs" in subjit("cache", "list", *CACHE).stdout
    assert leaked(*Path("c").iterdir()) == []
    for call in calls_in_the_fixture():
        subjit("run", *call, "--verify", *CACHE, *NEVER)


@pytest.mark.parametrize(("umask", "mode"), [(0o077, 0o600), (0o027, 0o640), (0o000, 0o644)])
def test_the_umask_decides_who_reads_and_only_the_owner_writes(umask, mode):
    for place in (CACHE, ["--bundle", "b"]):
        subprocess.run([BINARY, "warm", model(), *place], umask=umask, check=True)
    assert {path.stat().st_mode & 0o777 for path in [Path("b"), *Path("c").iterdir()]} == {mode}


def test_what_a_private_group_can_write_is_trusted():
    user = pwd.getpwuid(os.geteuid())
    group = grp.getgrgid(user.pw_gid)
    if group.gr_name != user.pw_name or group.gr_mem:
        pytest.skip("this user has no private group")
    subjit("warm", model(), *CACHE)
    subjit("warm", model(), "--bundle", "b")
    for path in [Path("b"), Path("c"), *Path("c").iterdir()]:
        os.chown(path, -1, user.pw_gid)
        path.chmod(0o775 if path.is_dir() else 0o664)
    for place in (CACHE, ["--bundle", "b"]):
        assert "warning" not in subjit("run", model(), *place, *NEVER).stderr


def test_code_for_an_older_cpu_is_run_only_where_nothing_may_be_compiled():
    if not re.search(r"\bx86-64-v4\b", subjit("devices").stdout):
        pytest.skip("this CPU has one target")
    subjit("warm", model(), "--arch", "x86-64-v3", *CACHE)
    for flags, planned in [(NEVER, 0), ([], 1), ([], 0)]:
        subjit("run", model(), *CACHE, *flags, "--stats", "stats.json")
        assert stats()["programs_planned"] == planned
    assert "for x86-64-v4" in subjit("cache", "list", *CACHE).stdout
