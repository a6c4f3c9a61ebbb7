import pytest


@pytest.fixture(autouse=True)
def _isolate(clean_environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
