"""Runs the manual's Python and its `legato` commands, on small stand-ins for the files and values that they name."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import legato
import numpy as np
import pytest
import soundfile
from harness import Net
from ir_files import Ir
from PIL import Image
from test_command import LEGATO
from test_examples import ROOT, SILERO, pytestmark  # noqa: F401

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (8, 1, 576)).astype(np.float32)
ROWS = NOISE[..., :160]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if re.search(r"(^|\| )legato ", line)]


def save(name, build, shapes=None):
    net = Net()
    Path(name).write_bytes(net.model(build(net), shapes))


def dense(net, x="x"):
    return net.Tanh(net.MatMul(net.feed(ROWS[0], x), net.random(160, 160) / 10))


def causal(net):
    return net.Conv(net.feed(NOISE[:1], "input"), net.random(1, 1, 3), pads=[1, 1], outputs=["output"])


def decoder(net):
    x, caches = net.input(1, 4), ("key", "value")
    joined = [net.Concat(net.feed(ROWS[0, :, :4], f"past_{c}"), x, axis=0, outputs=[f"present_{c}"]) for c in caches]
    return [net.Add(*joined), *joined]


def image_network(has_state=True):
    ir = Ir(11)
    weights = ir.const(np.ones((4, 3, 1, 1), np.float32), name="conv1")
    window = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0]}
    y = ir.layer("Convolution", ir.input("image", 1, 3, 224, 224), weights, out=(1, 4, 224, 224), **window)
    ir.result(ir.layer("Sigmoid", ir.layer("Relu", y, name="relu3"), name="scores", names="scores"))
    if has_state:
        ir.result(ir.layer("Tanh", ir.input("h", 1, 4), name="next_h", names="next_h"))
    return ir


@pytest.fixture
def files(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SILERO, "silero_vad.onnx")
    for name in "model", "policy", "vad", "denoiser":
        save(f"{name}.onnx", dense)
    if page.stem == "command":
        save(
            "model.onnx",
            lambda net: net.Softmax(
                net.MatMul(net.Mul(dense(net, "image"), net.feed(ROWS[0], "mask")), net.random(160, 9))
            ),
        )
    save("resnet.onnx", lambda net: net.GlobalAveragePool(net.feed(net.random(1, 3, 8, 8), "x")))
    save("gtcrn.onnx", lambda net: net.Neg(net.input(1, 257, 1, 2)))
    save("tcn.onnx", causal, {"input": [1, 1, None]})
    save("decoder.onnx", decoder, {"past_key": ["past", 4], "past_value": ["past", 4]})
    ir = image_network()
    for text, weights in ("net.xml", "net.bin"), ("model.xml", "model.bin"), ("model.xml", "weights.bin"):
        Path(text).write_text(ir.xml()), Path(weights).write_bytes(ir.weights)

    for name in "talk.wav", "noisy.flac":
        soundfile.write(name, NOISE.ravel(), 16000)
    Image.new("RGB", (30, 20), "orange").save("cat.jpg")
    for name, array in {"a": ROWS[0], "b": ROWS[1], "observations": ROWS}.items():
        np.save(name, array)
    np.savez("inputs", image=ROWS[0], mask=ROWS[1])
    np.savez("calls", image=ROWS, mask=ROWS[::-1])


def values_for(block):
    """What the text around a block has introduced."""
    program = legato.compile("silero_vad.onnx", constants={"sr": 16000}, state="auto")
    image, feeds = np.zeros((1, 3, 8, 8), np.float32), [{"x": row} for row in ROWS]
    values = {"legato": legato, "np": np, "Path": Path, "program": program, "cpu_program": program}
    values |= {"stream": program.stream(), "streams": [program.stream() for _ in NOISE]}
    values |= {"chunk": NOISE[0], "chunks": NOISE, "image": image, "images": [image] * 2, "feeds": feeds, "x": ROWS[0]}
    values |= {"model": legato.load("net.xml"), "weights": np.ones((4, 16), np.float32)}
    values |= {"xml_text_or_bytes": Path("net.xml").read_text(), "weights_bytes": Path("net.bin").read_bytes()}
    values |= {"frame": np.zeros((480, 640, 3), np.uint8), "values": ROWS[0]}
    if "run_async" in block or "Profiler" in block:
        values["program"] = legato.compile("resnet.onnx")
    if "tcn.onnx" in block:
        values["chunks"] = NOISE[:, None]
    if "formats=" in block:
        values["model"] = image_network(has_state=False).load()
    if "raw_state" in block:
        net = Net()
        later = net.Add(dense(net), net.feed(ROWS[0], "h"))
        program = legato.compile(net.model([later]), precision="fixed", samples=feeds, state={"h": later})
        values |= {"program": program, "stream": program.stream()}
    return values


@pytest.mark.parametrize(
    ("page", "block"),
    [
        pytest.param(page, block, id=f"{page.stem}-{i}")
        for page in PAGES
        for i, block in enumerate(blocks(page, "python"))
    ],
)
@pytest.mark.usefixtures("files")
def test_python(block, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", sys.modules["onnxruntime"])  # One block replaces it.
    exec(block.replace('"cuda"', '"emulated_cuda"').replace("4096", str(len(NOISE))), values_for(block))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
@pytest.mark.usefixtures("files")
def test_commands(page):
    script = "\n".join(["arecord() { head -c 8000 /dev/zero; }", *commands(page)])
    path = os.pathsep.join([str(Path(LEGATO).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-exo", "pipefail", "-c", script], env=os.environ | {"PATH": path}, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
