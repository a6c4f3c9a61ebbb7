import functools

import pytest

pytest.register_assert_rewrite("command")


@pytest.fixture(scope="session")
def subjit(tmp_path_factory):
    """command.run, with one cache for all tests, so that a key that says too little shows."""
    import command

    return functools.partial(command.run, cache=tmp_path_factory.mktemp("cache"))
