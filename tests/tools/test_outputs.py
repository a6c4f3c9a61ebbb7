"""What the command writes: it loses nothing, and leaves nothing stale or half done."""

import json
import os
import resource
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import BINARY, DEMO, array, model, subjit

THREE = "(float[2] x) => (float[2] a, float[2] b, float[2] c) { a = Neg(x) b = Abs(x) c = Exp(x) }"

# Each way to write a file: the arguments, and the file that they name.
WRITERS = {
    "stats": ("run m.onnx --stats out/f", "out/f"),
    "trace": ("bench m.onnx --runs 1 --trace out/f", "out/f"),
    "model": ("explain m.onnx --save out/f", "out/f"),
    "picture": ("explain m.onnx --svg out/f", "out/f"),
    "bundle": ("warm m.onnx --bundle out/f", "out/f"),
    "npy": ("run m.onnx --output-dir out", "out/output_0.npy"),
    "pb": ("run m.onnx --output-dir out --output-format pb", "out/output_0.pb"),
}


class Writer:
    def __init__(self, kind):
        arguments, path = WRITERS[kind]
        self.kind, self.arguments, self.path = kind, arguments.split(), Path(path)
        self.path.parent.mkdir(exist_ok=True)
        model()

    def write(self, status=0):
        return subjit(*self.arguments, status=status)


@pytest.fixture(params=WRITERS)
def writer(request):
    return Writer(request.param)


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_output_replaces_its_own_kind_and_no_other():
    samples = {"notes": b"some notes\n", "settings": b'{"layers": 12}'}
    for kind in WRITERS:
        writer = Writer(kind)
        writer.write()
        samples[kind] = writer.path.read_bytes()
        writer.path.unlink()
    for writer in map(Writer, WRITERS):
        for kind, sample in samples.items():
            writer.path.write_bytes(sample)
            if kind == writer.kind:
                writer.write()
            else:
                assert "would replace a file that is not" in writer.write(status=1).stderr
                assert writer.path.read_bytes() == sample
        writer.path.unlink()


@pytest.mark.parametrize(
    "arguments",
    [
        "warm --bundle other.onnx m.onnx",
        "warm m.onnx --bundle m.onnx",
        "warm m.onnx --stats m.onnx",
        "warm --from b --bundle b",
        "run m.onnx --stats ./m.onnx",
        "run m.onnx --bundle b --stats b",
        "run m.onnx --input a=output_0.npy --output-dir .",
        "run m.onnx --input a=link.npy --output-dir .",
        "bench m.onnx --runs 1 --trace m.onnx",
        "explain m.onnx --save m.onnx",
        "explain m.onnx --save soft.onnx",
        "explain m.onnx --save hard.onnx",
        "hipify k.cu --output-dir .",
    ],
)
def test_an_output_replaces_no_input_under_any_name(arguments):
    shutil.copy(model(), "other.onnx")
    os.symlink("m.onnx", "soft.onnx")
    os.link("m.onnx", "hard.onnx")
    os.symlink(array([[1, 2]], "output_0.npy"), "link.npy")
    Path("k.cu").write_text("__global__ void k(float* x) { *x = __shfl_sync(~0u, *x, 0); }")
    os.link("k.cu", "k.hip")
    subjit("warm", "m.onnx", "--bundle", "b")
    before = contents()
    assert "would replace" in subjit(*arguments.split(), status=1).stderr
    assert contents() == before


def test_an_output_replaces_no_external_data():
    proto = onnx.load(model("(float[2] x) => (float[2] y) <float[2] w = {0, 0}> { y = Add(x, w) }"))
    weight = proto.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=array([1, 2], "output_0.npy"))
    weight.external_data.add(key="offset", value="128")
    Path("m.onnx").write_bytes(proto.SerializeToString())
    assert "replace the input" in subjit("run", "m.onnx", "--output-dir", ".", status=1).stderr
    assert np.load("output_0.npy").tolist() == [1, 2]


def test_an_output_keeps_links(writer):
    writer.path.symlink_to("../target")
    writer.write()
    writer.write()
    assert writer.path.is_symlink()
    assert Path("target").stat().st_size > 0

    writer.path.unlink()
    os.link("target", writer.path)
    writer.write()
    assert writer.path.samefile("target")
    assert Path("target").stat().st_size > 0


def test_an_output_reaches_whoever_holds_its_empty_file_open(writer):
    with open(writer.path, "w+b") as temporary:
        writer.write()
        assert temporary.read()


def test_an_output_goes_down_a_pipe(writer):
    os.mkfifo(writer.path)
    with open(os.open(writer.path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        writer.write()
        assert pipe.read()
    assert writer.path.is_fifo()


def test_stats_on_standard_output_join_what_is_printed():
    with open("log", "w") as log:
        command = [BINARY, "explain", model(), "--stats", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    explanation, brace, rest = Path("log").read_text().rpartition("{")
    assert "Launch" in explanation
    assert json.loads(brace + rest)["launch_ops"] == 1


def test_an_output_follows_the_umask_and_keeps_a_mode(writer):
    allowed = 0o644 if writer.kind == "bundle" else 0o666
    for umask in (0o002, 0o077):
        writer.path.unlink(missing_ok=True)
        subprocess.run([BINARY, *writer.arguments], umask=umask, check=True)
        assert mode(writer.path) == allowed & ~umask
    for old in (0o600, 0o660):
        writer.path.chmod(old)
        writer.write()
        assert mode(writer.path) == old & allowed


@pytest.mark.parametrize("killed", [True, False])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(writer, killed):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))

    writer.write()
    before = contents("out")
    command = [BINARY, *writer.arguments]
    done = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert list(Path("out").iterdir()) == [writer.path]
    assert contents("out") == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_bundle_leaves_no_folder(number, tmp_path):
    command = [BINARY, "warm", DEMO, "--shape", "sequence=2..5000", "--bundle", "b", "--verbose"]
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stderr.readline()
        os.killpg(process.pid, number)
        process.communicate()
    assert process.returncode == -number
    assert list(tmp_path.iterdir()) == []


def test_an_output_folder_keeps_no_stale_output():
    three = model(THREE, "three.onnx")
    subjit("run", three, "--output-dir", "out", "--output-format", "pb")
    subjit("run", three, "--output-dir", "out")
    assert sorted(os.listdir("out")) == ["output_0.npy", "output_1.npy", "output_2.npy"]
    subjit("run", model(), "--output-dir", "out")
    assert os.listdir("out") == ["output_0.npy"]


def test_an_output_folder_keeps_what_is_not_an_earlier_output():
    expected = onnx.numpy_helper.from_array(np.zeros(2, np.float32), "y")
    onnx.save_tensor(expected, "output_0.pb")
    Path("output_1.npy").write_text("notes")
    for name in ("output_2.npy", "output_03.npy", "output_x.npy"):
        array([[1, 2]], name)
    model()
    before = contents()
    done = subjit("run", "m.onnx", "--input", "a=output_2.npy", "--output-dir", ".")
    assert contents().items() > before.items()
    assert done.stderr.count("is not from this run") == 3


@pytest.mark.parametrize(
    "flags",
    [
        "--no-disk-cache",
        "--deny-ops Add,Floor",
        "--cache-dir m.onnx/cache",
        "--disk-cache-bytes 1K",
        "--cache-dir open",
    ],
)
def test_warm_fails_unless_a_later_process_gets_its_work(flags):
    Path("open").mkdir()
    Path("open").chmod(0o777)
    assert "subjit: error: " in subjit("warm", model(), *flags.split(), status=1).stderr


def test_warm_succeeds_when_its_work_is_there_already():
    subjit("warm", model())
    assert "compiled 0 kernels" in subjit("warm", model()).stdout


@pytest.mark.parametrize(
    "flags",
    [
        "explain --ir --code",
        "explain --deny-ops Floor",
        "run --verbose --verify",
        "run --compile-mode never",
        "run --input c=x.npy",
        "run --shape b=1x3",
        "bench --runs 1 --profile",
        "warm --verbose",
    ],
)
def test_names_send_nothing_to_the_terminal(flags):
    name = "\x1b]0;title\x07\x1b[2J\r\x9b31mé"
    proto = onnx.load(model(rename={"a": name}))
    proto.graph.input[1].type.tensor_type.shape.dim[0].dim_param = name
    proto.graph.output[0].name = proto.graph.node[1].output[0] = name + "y"
    for node in proto.graph.node:
        node.name = name + node.op_type
    onnx.save(proto, "m.onnx")
    done = subprocess.run([BINARY, *flags.split(), "m.onnx"], capture_output=True)
    shown = (done.stdout + done.stderr).decode()
    assert r"\x1b]0;title\x07\x1b[2J\x0d\xc2\x9b31mé" in shown
    assert shown.replace("\n", "").isprintable()
