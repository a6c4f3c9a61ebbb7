"""Writes the first inputs of each fuzz target.

usage: seeds.py SUBJIT FOLDER

SUBJIT is the command of the fuzzers' own build, since cache entries are keyed by the build.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

TESTS = Path(__file__).parents[1]
BUNDLE = TESTS / "tools/data/v1.bundle"
NODE_CASES = Path(onnx.__file__).parent / "backend/test/data/node"
HEADER_BYTES = 40

FUNCTIONS = """
<ir_version: 10, opset_import: ["": 20, "f": 1]>
g (float[N] x, bool c) => (float[N] y) { y = f.Outer<a = 2.0>(x, c) }
<domain: "f", opset_import: ["": 20, "f": 1]>
Outer<a>(x, c) => (y) {
  y = If(c) <then_branch = t () => (u) { u = f.Inner<b: float = @a>(x) },
             else_branch = e () => (v) { v = f.Inner(x) }>
}
<domain: "f", opset_import: ["": 20]>
Inner<b: float = 1.0>(x) => (y) { y = LeakyRelu<alpha: float = @b>(x) }
"""


def node_models():
    """One small case of each op. Short inputs become constants, as shapes and axes must be."""
    models = {}
    for case in sorted(NODE_CASES.iterdir()):
        model = onnx.load(case / "model.onnx")
        model.producer_name = model.graph.name = ""
        for i, value in list(enumerate(model.graph.input))[1:]:
            path = case / f"test_data_set_0/input_{i}.pb"
            if value.type.HasField("tensor_type") and path.stat().st_size < 100:
                model.graph.initializer.append(onnx.load_tensor(path))
        kind = tuple(
            (node.op_type, *(attribute.name for attribute in node.attribute))
            for node in model.graph.node
        )
        if model.ByteSize() < 1000:
            models.setdefault(kind, model)
    return list(models.values())


def models_of_each_storage():
    """The ways to store a weight that ONNX's cases lack."""
    large = numpy_helper.from_array(np.ones(1024, np.float32), "w")
    external = helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], bytes(4), raw=True)
    onnx.external_data_helper.set_external_data(external, "w.data", offset=0, length=4)
    typed = [helper.make_tensor("w", dtype, [2], [1, 0]) for dtype in (1, 3, 7, 9, 10, 11, 13, 16)]
    sparse = helper.make_sparse_tensor(typed[0], numpy_helper.from_array(np.array([0, 3])), [2, 2])
    fields = [{"initializer": [tensor]} for tensor in (large, external, *typed)]
    for field in [*fields, {"sparse_initializer": [sparse]}]:
        node = helper.make_node("Identity", ["w"], ["y"])
        outputs = [helper.make_empty_tensor_value_info("y")]
        yield helper.make_model(helper.make_graph([node], "", [], outputs, **field))


def onnx_seeds():
    models = [*node_models(), *models_of_each_storage(), onnx.parser.parse_model(FUNCTIONS)]
    yield from (model.SerializeToString() for model in models)
    yield (TESTS / "runtime/data/partitioned_v1.onnx").read_bytes()


def npy_seeds():
    return (path.read_bytes() for path in sorted(TESTS.glob("graph/data/*.npy")))


def cache_entry_seeds(subjit, scratch):
    folder = scratch / "cache"
    subprocess.run([subjit, "warm", "--from", BUNDLE, "--cache-dir", folder], check=True)
    for position, path in enumerate(sorted(folder.iterdir())):
        yield bytes([position]) + path.read_bytes()[HEADER_BYTES:]
        yield bytes([position | 0x80]) + path.read_bytes()


def without_code(bundle):
    """The payload with its programs and subgraphs alone, which are all that rebuilding reads."""
    kept, rest = [], bundle[HEADER_BYTES + 12 :]
    while rest:
        end = 41 + int.from_bytes(rest[33:41], "little")
        if rest[0] <= 1:
            kept.append(rest[:end])
        rest = rest[end:]
    return (1).to_bytes(4, "little") + len(kept).to_bytes(8, "little") + b"".join(kept)


def bundle_seeds(subjit, scratch):
    yield BUNDLE.read_bytes()[HEADER_BYTES:]
    yield without_code(BUNDLE.read_bytes())
    for model in node_models()[::10]:
        onnx.save(model, scratch / "model.onnx")
        command = [subjit, "warm", "model.onnx", "--bundle", "bundle"]
        if subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0:
            yield without_code((scratch / "bundle").read_bytes())


def main():
    subjit, root = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        for target, seeds in {
            "bundle": bundle_seeds(subjit, Path(scratch)),
            "cache_entry": cache_entry_seeds(subjit, Path(scratch)),
            "npy": npy_seeds(),
            "onnx": onnx_seeds(),
        }.items():
            (root / target).mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(seeds):
                (root / target / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
