from pathlib import Path

import onnx.parser
import pytest

EMULATOR = Path(__file__).parents[2] / "build/lib/libsubjit_emulator.so"


@pytest.fixture(autouse=True)
def _isolate(clean_environment, monkeypatch):
    # A process loads its driver once, in whichever test first asks for a device.
    monkeypatch.setenv("SUBJIT_HIP_LIBRARY", str(EMULATOR))
    monkeypatch.setenv("SUBJIT_HIPRTC_LIBRARY", str(EMULATOR))


@pytest.fixture
def model():
    """Makes the bytes of a model from a graph in ONNX's text form."""

    def parse(graph, opset=20):
        text = f'<ir_version: 9, opset_import: ["": {opset}]> g {graph}'
        return onnx.parser.parse_model(text).SerializeToString()

    return parse
