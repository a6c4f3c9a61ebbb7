import pytest
from subjit.onnxruntime import library_path


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    try:
        library_path()
    except FileNotFoundError as missing:
        pytest.skip(str(missing))
    monkeypatch.setenv("SUBJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)  # For profiles.
