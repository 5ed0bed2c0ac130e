"""Bad files, options and inputs each get an error that names the cause."""

import resource
from pathlib import Path

import legato
import numpy as np
import onnx
import pytest
from harness import Net


@pytest.fixture
def net():
    net = Net()
    net.feed(net.random(2, 30), "signal"), net.feed(np.int64([1]), "gain")
    net.Mul(net.MatMul("signal", net.random(30, 40)), net.Cast("gain", to=1), outputs=["y"])
    return net


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not an ONNX model: it is empty"),
        (b"RIFF$\x00\x00\x00WAVEfmt ", "not an ONNX model"),
        (b"<!DOCTYPE html><html></html>", "no OpenVINO IR: its root is <html>"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    path = tmp_path / "modèle.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(legato.Error, match=f"modèle.onnx: .*{message}"):
        legato.load(path)


def test_a_folder_is_no_model(tmp_path):
    with pytest.raises(legato.Error, match="Is a directory"):
        legato.load(tmp_path)


def test_every_truncation_is_refused(net):
    model = onnx.load_from_string(net.model("y"))
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(1, len(content)):
        with pytest.raises(legato.Error, match="truncated"):
            legato.load(content[:length])


@pytest.fixture
def little_memory():
    """Damage can turn a small padding into a valid one of gigabytes."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**27, before[1]))
    if resource.getrlimit(resource.RLIMIT_AS) == before:
        pytest.skip("qemu-user ignores the limit on memory")
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.unsanitized
@pytest.mark.usefixtures("little_memory")
def test_damage_gives_an_error_or_a_model_that_runs():
    net = Net()
    y = net.MaxPool(net.Conv(net.input(1, 2, 9), net.random(3, 2, 2), pads=[1, 0], strides=[2]), kernel_shape=[2])
    y = net.GRU(net.Transpose(y, perm=[2, 0, 1]), net.random(1, 3, 3), net.random(1, 3, 1), hidden_size=1)
    y = net.Softmax(net.Pad(net.Slice(net.Reshape(y, [2, -1]), [1], [5], [1]), [0, 1, 0, 2], mode="edge"))
    content = net.model(net.Gather(y, [0, 3], axis=1))
    refused = 0
    for _ in range(3000):
        damaged = bytearray(content)
        damaged[net.rng.integers(len(damaged))] = (
            net.rng.integers(8) if net.rng.random() < 0.5 else net.rng.integers(256)
        )
        try:
            # A new thread cannot report that its own data finds no room under the limit.
            legato.compile(damaged, threads=1).run(list(net.feeds.values()))
        except legato.Error:
            refused += 1
    assert 500 < refused < 3000


def test_all_unsupported_operators_are_listed_at_once():
    net = Net()
    y = net.Frobnicate(net.Twiddle(net.Relu(net.Frobnicate(net.input(3))), domain="acme"))
    with pytest.raises(legato.Error, match=r"unsupported operators: Frobnicate \(2 nodes\), acme.Twiddle$"):
        legato.compile(net.model(y))


def test_an_unknown_attribute_is_not_ignored():
    net = Net()
    with pytest.raises(legato.Error, match=r"node 'act' \(Relu\): attribute 'leak' is not supported"):
        legato.compile(net.model(net.Relu(net.input(3), leak=0.5, name="act")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: {"signal": f["signal"]}, r"input 'gain' \(int64\[1\]\) is missing"),
        (lambda f: f | {"extra": f["gain"]}, "no input 'extra'; the inputs are 'signal', 'gain'"),
        (lambda f: {"Signal": f["signal"], "gain": f["gain"]}, "no input 'Signal'"),
        (lambda f: [f["signal"]], "1 inputs were given, but the inputs are 'signal', 'gain'"),
        (lambda f: f | {"signal": f["signal"].T}, r"'signal' must be float32\[2, 30\], not float32\[30, 2\]"),
        (lambda f: f | {"signal": f["signal"].astype(float)}, r"'signal' must be float32\[2, 30\], not float64"),
        (lambda f: f | {"signal": f["signal"] * 1j}, "'signal' has elements of type complex64"),
        (lambda f: f | {"gain": [1.5]}, r"'gain' must be int64\[1\], not float64\[1\]"),
        (lambda f: f | {"gain": [[1], [1, 2]]}, "'gain' is not an array"),
        (lambda f: f | {"gain": None}, "'gain' has elements of type object"),
        (lambda f: {0: f["signal"]}, "the input name 0 is not a string"),
        (lambda f: f["signal"], "must be a dict by name, or a list"),
    ],
)
def test_wrong_inputs(net, change, message):
    program = legato.compile(net.model("y"))
    program.run(net.feeds)
    with pytest.raises(legato.Error, match=message):
        program.run(change(net.feeds))


def test_shapes_that_do_not_fit_inside_name_the_node(net):
    program = legato.compile(net.model("y", open_axes=True))
    with pytest.raises(
        legato.Error, match=r"with 'signal' as float32\[2, 7\].*\(MatMul\): cannot multiply float32\[2, 7\]"
    ):
        program.run(net.feeds | {"signal": net.random(2, 7)})


def test_an_index_past_a_short_result_is_not_computed_anyway():
    net = Net()
    x = net.input(1, 1, 2)
    last_frame = net.Gather(net.Conv(x, net.random(20, 1, 3)), np.int64(-1), axis=2)
    fourth = net.Gather(net.Slice(x, [0], [-1], [2]), np.int64(1), axis=2)
    for y in (last_frame, fourth):
        with pytest.raises(legato.Error, match=r"\(Gather\).* is outside"):
            legato.compile(net.model(y, shapes={x: [1, 1, None]})).run(net.feeds)


def test_axes_of_one_name_need_not_be_equal():
    net = Net()
    a, b = net.input(2), net.input(5)
    program = legato.compile(net.model(net.Concat(a, b, axis=0), shapes={a: ["N"], b: ["N"]}))
    assert [next(iter(program.run([[1.0] * n, [2.0] * 3]).values())).sum() for n in (3, 1)] == [9, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "no device 'tpu'; the devices are cpu, reference"),
        ({"precision": "f8"}, "device 'cpu' has no precision 'f8'; it has f32"),
        ({"threads": -1}, "threads cannot be -1"),
        ({"shapes": {"signal": (3, 30)}}, r"\[3, 30\] does not fit input 'signal'"),
        ({"shapes": {"x": (3,)}}, "no input 'x'"),
        ({"constants": {"gain": 0.5}}, "does not fit input 'gain'"),
        ({"state": {"signal": "z"}}, "no output 'z'"),
        ({"state": {"signal": "y"}}, r"output 'y' is float32\[2, 40\], but state 'signal' is float32\[2, 30\]"),
        ({"state": "automatic"}, "must be 'auto' or a mapping"),
    ],
)
def test_wrong_options(net, options, message):
    with pytest.raises(legato.Error, match=message):
        legato.compile(net.model("y"), **options)


def test_an_instruction_set_that_is_missing_is_no_silent_fallback(net, monkeypatch):
    monkeypatch.setenv("LEGATO_CPU_TARGET", "avx9")
    with pytest.raises(legato.Error, match="LEGATO_CPU_TARGET is 'avx9'"):
        legato.compile(net.model("y"))


def test_external_data(net, tmp_path):
    model = onnx.load_from_string(net.model("y"))
    path = tmp_path / "inner" / "model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    np.testing.assert_equal(legato.compile(path).run(net.feeds), legato.compile(net.model("y")).run(net.feeds))
    with pytest.raises(legato.Error, match="must be loaded by its path"):
        legato.load(path.read_bytes())

    weights = path.with_name("weights.bin")
    weights.symlink_to(weights.rename(tmp_path / "private"))
    with pytest.raises(legato.Error, match="outside the model's folder"):
        legato.load(path)
    weights.unlink()
    (tmp_path / "private").rename(weights)

    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(legato.Error, match=r"tensor 'w0': weights\.bin: the file ends after"):
        legato.load(path)
    path.write_bytes(path.read_bytes().replace(b"weights.bin", b"../weig.bin"))
    with pytest.raises(legato.Error, match="outside the model's folder"):
        legato.load(path)
