import os

import pytest


@pytest.fixture
def clean_environment(tmp_path, monkeypatch):
    """No SUBJIT_* variable is set, and the default cache folder is new."""
    for name in [name for name in os.environ if name.startswith("SUBJIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
